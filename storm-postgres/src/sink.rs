//! Writing rows to a table.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use storm_core::prelude::*;
use storm_core::{Key, Marker, Sink, SinkBatch};
use tokio_postgres::{Client, Statement, Transaction};

use crate::database::{Database, begin, create_table};
use crate::table::{Column, Table, quote, rows_of_parameter, to_json};

/// A batch goes to the server in statements of about this size, all in one transaction.
const STATEMENT_BYTES: usize = 1 << 20;

/// The marker belongs to the very table, so one that is dropped and made again has none.
const MARKER_COLUMNS: &str =
    "target regclass, slot text, marker text NOT NULL, PRIMARY KEY (target, slot)";

/// Writes each input as a row, with a column for each of its fields.
///
/// A missing table or column is an error at the start. A row that the table will not take, for its data or a
/// constraint, is [refused](storm_core::BoltDeclarer::refused) alone. Under checkpoints the sink is exactly
/// once, by a table `storm_markers` that it makes in the same schema.
#[bolt]
pub struct PostgresSink<T> {
    database: Database,
    table: String,
    /// The columns of an upsert's key. An insert has none.
    key: Vec<String>,
    #[transient]
    client: Option<Client>,
    #[transient]
    plan: Option<Plan>,
    #[transient]
    rows: PhantomData<fn(T)>,
}

/// What the sink has found out about its table.
struct Plan {
    target: String,
    markers: String,
    columns: Vec<Column>,
    insert: String,
}

impl<T: Tuple> PostgresSink<T> {
    /// Adds each row to `table`, which may be written `schema.table`. Names are taken as they are, with
    /// their case.
    pub fn insert(database: &Database, table: impl Into<String>) -> Self {
        Self {
            database: database.clone(),
            table: table.into(),
            key: Vec::new(),
            client: None,
            plan: None,
            rows: PhantomData,
        }
    }

    /// Like [`insert`](Self::insert), but a row replaces an earlier one with the same `key`, which needs a
    /// unique index. With several tasks, group by that key, so that its rows stay in order.
    pub fn upsert(database: &Database, table: impl Into<String>, key: impl Key<T>) -> Self {
        Self {
            key: key.names(),
            ..Self::insert(database, table)
        }
    }

    fn blame(&self, error: Error) -> Error {
        error.context(format_args!("`{}` in {}", self.table, self.database))
    }

    async fn make_plan(&mut self, cx: &TaskContext) -> Result<Plan> {
        let (components, own) = (cx.internals().graph.components(), cx.internals().component);
        let of_input = || {
            components[own].inputs.first().map(|input| {
                components[input.source].streams[input.stream]
                    .fields
                    .clone()
            })
        };
        let fields = T::fields()
            .or_else(of_input)
            .filter(|fields| !fields.is_empty())
            .ok_or("its rows have no fields")?;
        let client = self.database.client(&mut self.client).await?;
        let table = Table::find(client, &self.table).await?;
        let columns = table.columns_named(fields.iter())?;
        if let Some(lacking) = table
            .columns
            .iter()
            .find(|it| it.is_required && fields.position(&it.name).is_none())
        {
            return Err(format!(
                "its column `{}` needs a value, and the rows have no such field",
                lacking.name
            )
            .into());
        }
        let insert = statement(&table.name, &columns, &self.key);
        // Planning finds a missing right or unique index.
        client
            .execute(&format!("EXPLAIN {insert}"), &[&"[]"])
            .await?;
        Ok(Plan {
            markers: format!("{}.storm_markers", table.schema),
            target: table.name,
            columns,
            insert,
        })
    }

    async fn parts(&mut self) -> Result<(&mut Client, &Plan)> {
        let plan = self.plan.as_ref().ok_or("the sink is not open")?;
        Ok((self.database.client(&mut self.client).await?, plan))
    }

    /// Gives the rows that are refused, in which case it has written none.
    async fn try_write(
        &mut self,
        rows: &[T],
        marker: Option<&Marker>,
    ) -> Result<Vec<(usize, String)>>
    where
        T: Sync,
    {
        let (client, plan) = self.parts().await?;
        let (mut encoded, mut refused) = (Vec::with_capacity(rows.len()), Vec::new());
        for (index, row) in rows.iter().enumerate() {
            match row
                .to_values()
                .map_err(Error::from)
                .and_then(|values| to_json(&plan.columns, values))
            {
                Ok(json) => encoded.push(json),
                Err(error) => refused.push((index, error.to_string())),
            }
            tokio::task::coop::consume_budget().await;
        }
        if !refused.is_empty() {
            return Ok(refused);
        }
        let transaction = begin(client).await?;
        if let Some(marker) = marker {
            move_marker(&transaction, plan, marker).await?;
        }
        let refused = insert_all(
            &transaction,
            &transaction.prepare(&plan.insert).await?,
            &encoded,
        )
        .await?;
        match refused.is_empty() {
            true => transaction.commit().await?,
            false => transaction.rollback().await?,
        }
        Ok(refused)
    }

    async fn try_read_marker(&mut self, slot: &str) -> Result<Option<String>> {
        let (client, plan) = self.parts().await?;
        create_table(client, &plan.markers, MARKER_COLUMNS).await?;
        let query = format!(
            "SELECT marker FROM {} WHERE target = to_regclass($1) AND slot = $2",
            plan.markers
        );
        Ok(client
            .query_opt(&query, &[&plan.target, &slot])
            .await?
            .map(|row| row.get(0)))
    }
}

fn statement(table: &str, columns: &[Column], key: &[String]) -> String {
    let list = |each: &dyn Fn(usize, &Column) -> Option<String>| {
        Vec::from_iter(
            columns
                .iter()
                .enumerate()
                .filter_map(|(index, column)| each(index, column)),
        )
        .join(", ")
    };
    let (names, values) = (
        list(&|_, column| Some(quote(&column.name))),
        list(&|index, _| Some(format!("c{index}"))),
    );
    let (start, rows) = (
        format!("INSERT INTO {table} ({names})"),
        rows_of_parameter(columns),
    );
    if key.is_empty() {
        return format!("{start} SELECT {values} FROM ({rows}) AS rows");
    }
    let key_values = list(&|index, column| key.contains(&column.name).then(|| format!("c{index}")));
    let key_names = Vec::from_iter(key.iter().map(|name| quote(name))).join(", ");
    let changes = list(&|_, column| {
        (!key.contains(&column.name)).then(|| format!("{0} = EXCLUDED.{0}", quote(&column.name)))
    });
    let action = if changes.is_empty() {
        "NOTHING".to_owned()
    } else {
        format!("UPDATE SET {changes}")
    };
    // One statement may change a row only once, so it takes the last of each key.
    format!(
        "{start} SELECT DISTINCT ON ({key_values}) {values} FROM ({rows}) AS rows ORDER BY {key_values}, n DESC \
         ON CONFLICT ({key_names}) DO {action}"
    )
}

/// The marker's row stays locked until the transaction ends, so of two writers of one batch only one passes.
async fn move_marker(transaction: &Transaction<'_>, plan: &Plan, marker: &Marker) -> Result<()> {
    let (
        Plan {
            markers, target, ..
        },
        slot,
        value,
    ) = (plan, marker.slot(), marker.value());
    let moved = match marker.previous() {
        None => {
            let insert = format!(
                "INSERT INTO {markers} VALUES (to_regclass($1), $2, $3) ON CONFLICT DO NOTHING"
            );
            transaction
                .execute(&insert, &[target, &slot, &value])
                .await?
        }
        Some(previous) => {
            let update = format!(
                "UPDATE {markers} SET marker = $3 WHERE target = to_regclass($1) AND slot = $2 AND marker = $4"
            );
            transaction
                .execute(&update, &[target, &slot, &value, &previous])
                .await?
        }
    };
    match moved {
        1 => Ok(()),
        _ => Err(format!("the marker of slot `{slot}` is not the one that was expected").into()),
    }
}

/// Inserts what the table takes, and halves each statement that fails for its rows until those are found.
async fn insert_all(
    transaction: &Transaction<'_>,
    insert: &Statement,
    rows: &[String],
) -> Result<Vec<(usize, String)>> {
    let (mut parts, mut bytes, mut refused) = (Vec::<Range<usize>>::new(), 0, Vec::new());
    for (index, row) in rows.iter().enumerate() {
        match parts.last_mut().filter(|_| bytes < STATEMENT_BYTES) {
            Some(part) => (part.end, bytes) = (index + 1, bytes + row.len()),
            None => {
                parts.push(index..index + 1);
                bytes = row.len();
            }
        }
    }
    parts.reverse();
    // A deferred constraint would fail the commit, and name no row.
    transaction
        .batch_execute("SET CONSTRAINTS ALL IMMEDIATE; SAVEPOINT part")
        .await?;
    while let Some(part) = parts.pop() {
        let Err(error) = transaction
            .execute(insert, &[&format!("[{}]", rows[part.clone()].join(","))])
            .await
        else {
            if !parts.is_empty() {
                transaction
                    .batch_execute("RELEASE part; SAVEPOINT part")
                    .await?;
            }
            continue;
        };
        // Bad data, a constraint, a view's check, a limit of size, or an exception that a trigger has raised.
        let is_for_rows = |cause: &&tokio_postgres::error::DbError| {
            ["22", "23", "44", "54", "P0"]
                .iter()
                .any(|class| cause.code().code().starts_with(class))
        };
        let Some(cause) = error.as_db_error().filter(is_for_rows) else {
            return Err(error.into());
        };
        transaction.batch_execute("ROLLBACK TO part").await?;
        match part.len() {
            1 => refused.push((part.start, cause.message().to_owned())),
            length => parts.extend([
                part.start + length / 2..part.end,
                part.start..part.start + length / 2,
            ]),
        }
    }
    Ok(refused)
}

impl<T: Tuple + Sync> Sink for PostgresSink<T> {
    type Input = T;

    async fn open(&mut self, cx: &TaskContext) -> Result<()> {
        self.plan = Some(
            self.make_plan(cx)
                .await
                .map_err(|error| self.blame(error))?,
        );
        Ok(())
    }

    async fn write(&mut self, batch: &SinkBatch<'_, T>) -> Result<()> {
        match self.try_write(batch.rows(), batch.marker()).await {
            Ok(refused) if refused.is_empty() => Ok(()),
            Ok(refused) => Err(batch.refuse(refused)),
            Err(error) => Err(self.blame(error)),
        }
    }

    async fn read_marker(&mut self, slot: &str) -> Result<Option<String>> {
        self.try_read_marker(slot)
            .await
            .map_err(|error| self.blame(error))
    }
}

impl<T> fmt::Debug for PostgresSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresSink")
            .field(&self.database)
            .field(&self.table)
            .finish()
    }
}
