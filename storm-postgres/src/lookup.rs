//! Finding a row by its key.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use quick_cache::sync::Cache;
use serde::Serialize;
use storm_core::{Error, Fields, Result, Tuple, Value};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_postgres::{Client, Statement};

use crate::database::Database;
use crate::table::{Column, Table, from_json, quote, rows_of_parameter, to_json};

const DEFAULT_CAPACITY: usize = 10_000;
const DEFAULT_LIFETIME: Duration = Duration::from_secs(60);

/// Finds the rows of a table by one column, and remembers the answers for a while. `Row` has a field for each
/// column that it reads.
///
/// Open one for each task, with [`bolt_with`](storm_core::TopologyBuilder::bolt_with). Concurrent calls share
/// its connection, and those for one key share a query.
pub struct Lookup<K, Row> {
    database: Database,
    table: String,
    query: String,
    key: Vec<Column>,
    columns: Vec<Column>,
    fields: Fields,
    connection: Mutex<Option<Arc<(Client, Statement)>>>,
    cache: Cache<K, (Instant, Option<Row>)>,
    lifetime: Duration,
}

impl<K: Clone + Eq + Hash + Serialize, Row: Tuple> Lookup<K, Row> {
    /// A lookup in `table` by its column `key`. It remembers about 10,000 answers, each for a minute, and
    /// those that a key has no row too.
    ///
    /// # Errors
    /// If the database cannot be reached, or lacks the table or a column.
    pub async fn open(database: &Database, table: &str, key: &str) -> Result<Self> {
        let opened = async {
            let fields = Row::fields().ok_or("the type of its rows must have fields")?;
            let client = database.connect().await?;
            let found = Table::find(&client, table).await?;
            let (key, columns) = (
                found.columns_named([key])?,
                found.columns_named(fields.iter())?,
            );
            let names = Vec::from_iter(
                columns
                    .iter()
                    .map(|column| format!("to_json(found.{})", quote(&column.name))),
            )
            .join(", ");
            let query = format!(
                "SELECT array_to_json(ARRAY[{names}]::json[])::text FROM {} AS found WHERE found.{} = (SELECT c0 FROM ({}) AS keys) LIMIT 2",
                found.name,
                quote(&key[0].name),
                rows_of_parameter(&key),
            );
            let statement = client.prepare(&query).await?;
            Ok(Self {
                database: database.clone(),
                table: table.to_owned(),
                connection: Mutex::new(Some(Arc::new((client, statement)))),
                cache: Cache::new(DEFAULT_CAPACITY),
                lifetime: DEFAULT_LIFETIME,
                query,
                key,
                columns,
                fields,
            })
        };
        opened
            .await
            .map_err(|error: Error| error.context(format_args!("`{table}` in {database}")))
    }

    /// Remembers about `answers` of them, each for `lifetime`. With no lifetime, every call asks the database.
    #[must_use]
    pub fn cache(self, answers: usize, lifetime: Duration) -> Self {
        Self {
            cache: Cache::new(answers),
            lifetime,
            ..self
        }
    }

    /// The row that has `key`, if there is one.
    ///
    /// # Errors
    /// If the database cannot be reached, several rows have the key, or a value does not fit its field.
    pub async fn get(&self, key: &K) -> Result<Option<Row>> {
        if self
            .cache
            .peek(key)
            .is_some_and(|(since, _)| since.elapsed() >= self.lifetime)
        {
            self.cache.remove(key);
        }
        let found = self.cache.get_or_insert_async(key, async {
            self.ask(key).await.map(|row| (Instant::now(), row))
        });
        let blame =
            |error: Error| error.context(format_args!("`{}` in {}", self.table, self.database));
        found.await.map(|(_, row)| row).map_err(blame)
    }

    async fn ask(&self, key: &K) -> Result<Option<Row>> {
        let parameter = format!("[{}]", to_json(&self.key, vec![Value::from_serde(key)?])?);
        let connection = self.connection().await?;
        match &*connection.0.query(&connection.1, &[&parameter]).await? {
            [] => Ok(None),
            [row] => Ok(Some(Row::from_values(
                from_json(&self.columns, row.get(0))?,
                &self.fields,
            )?)),
            _ => Err(format!("several rows have the same `{}`", self.key[0].name).into()),
        }
    }

    async fn connection(&self) -> Result<Arc<(Client, Statement)>> {
        let mut slot = self.connection.lock().await;
        if let Some(open) = slot.as_ref().filter(|it| !it.0.is_closed()) {
            return Ok(open.clone());
        }
        let client = self.database.connect().await?;
        let statement = client.prepare(&self.query).await?;
        Ok(slot.insert(Arc::new((client, statement))).clone())
    }
}

impl<K, Row> fmt::Debug for Lookup<K, Row> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lookup")
            .field(&self.database)
            .field(&self.table)
            .finish()
    }
}
