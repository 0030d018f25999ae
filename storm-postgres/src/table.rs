//! A user's table, and how values get in and out of its columns.
//!
//! Rows travel as one bound parameter of JSON, which the server converts to the types of the columns.

use serde_json::Value as Json;
use storm_core::{Result, Value};
use tokio_postgres::Client;

const COLUMNS: &str = "\
    SELECT c.oid::regclass::text, c.relnamespace::regnamespace::text, a.attname::text, \
           format_type(a.atttypid, a.atttypmod), a.atttypid::regtype::text, \
           a.attnotnull AND NOT a.atthasdef AND a.attidentity = '' \
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid \
    WHERE c.oid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";

pub(crate) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(crate) struct Table {
    /// These are quoted.
    pub(crate) name: String,
    pub(crate) schema: String,
    pub(crate) columns: Vec<Column>,
}

#[derive(Clone)]
pub(crate) struct Column {
    pub(crate) name: String,
    /// As the server writes it, so it is valid SQL.
    sql_type: String,
    kind: Kind,
    /// Whether an insert must give it a value.
    pub(crate) is_required: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Bytes,
    Timestamp,
    Other,
}

impl Table {
    /// `name` is `table` or `schema.table`.
    pub(crate) async fn find(client: &Client, name: &str) -> Result<Self> {
        let quoted = Vec::from_iter(name.splitn(2, '.').map(quote)).join(".");
        let rows = client.query(COLUMNS, &[&quoted]).await?;
        let first = rows.first().ok_or("there is no such table")?;
        let columns = rows.iter().map(|row| Column {
            name: row.get(2),
            sql_type: row.get(3),
            kind: match row.get(4) {
                "bytea" => Kind::Bytes,
                "timestamp with time zone" | "timestamp without time zone" => Kind::Timestamp,
                _ => Kind::Other,
            },
            is_required: row.get(5),
        });
        Ok(Self {
            name: first.get(0),
            schema: first.get(1),
            columns: columns.collect(),
        })
    }

    pub(crate) fn columns_named<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<Vec<Column>> {
        let find = |name| {
            self.columns
                .iter()
                .find(|column| column.name == name)
                .cloned()
                .ok_or_else(|| {
                    let all = Vec::from_iter(self.columns.iter().map(|column| &column.name));
                    format!("it has no column `{name}`, only {all:?}").into()
                })
        };
        names.into_iter().map(find).collect()
    }
}

/// A query for the rows of the parameter `$1`, with the columns `c0`, `c1` and so on, and their number in `n`.
pub(crate) fn rows_of_parameter(columns: &[Column]) -> String {
    let (mut declared, mut selected) = (Vec::new(), Vec::new());
    for (index, Column { sql_type, kind, .. }) in columns.iter().enumerate() {
        if *kind == Kind::Timestamp {
            declared.push(format!("c{index} json"));
            selected.push(format!(
                "CASE json_typeof(c{index}) WHEN 'number' THEN 'epoch'::{sql_type} + (c{index}::text || ' ms')::interval \
                 ELSE (c{index} #>> '{{}}')::{sql_type} END AS c{index}"
            ));
        } else {
            declared.push(format!("c{index} {sql_type}"));
            selected.push(format!("c{index}"));
        }
    }
    let (selected, declared) = (selected.join(", "), declared.join(", "));
    format!(
        "SELECT {selected}, ordinality AS n FROM ROWS FROM (json_to_recordset($1::text::json) AS ({declared})) WITH ORDINALITY"
    )
}

/// One row of that parameter.
pub(crate) fn to_json(columns: &[Column], values: Vec<Value>) -> Result<String> {
    let each = columns
        .iter()
        .zip(values)
        .enumerate()
        .map(|(index, (column, value))| {
            let value = match value {
                Value::Bytes(_) | Value::List(_) if column.kind == Kind::Bytes => {
                    let bytes = value
                        .as_bytes()
                        .map_or_else(|| value.clone().into_serde(), |bytes| Ok(bytes.to_vec()))?;
                    Value::Text(format!("\\x{}", hex::encode(bytes)).into())
                }
                other => with_named_floats(other),
            };
            Ok(format!("\"c{index}\":{}", serde_json::to_string(&value)?))
        });
    Ok(format!(
        "{{{}}}",
        each.collect::<Result<Vec<_>>>()?.join(",")
    ))
}

/// JSON has no NaN and no infinity, but Postgres reads their names.
fn with_named_floats(value: Value) -> Value {
    match value {
        Value::Float(number) if !number.is_finite() => Value::Text(number.to_string().into()),
        Value::List(items) => Value::List(items.into_iter().map(with_named_floats).collect()),
        Value::Map(entries) => Value::Map(
            entries
                .into_iter()
                .map(|(key, value)| (key, with_named_floats(value)))
                .collect(),
        ),
        other => other,
    }
}

/// Reads a JSON array with a value for each of `columns`.
pub(crate) fn from_json(columns: &[Column], text: &str) -> Result<Vec<Value>> {
    let each = columns
        .iter()
        .zip(serde_json::from_str::<Vec<Json>>(text)?)
        .map(|(column, value)| match value {
            Json::String(text) if column.kind == Kind::Bytes => Ok(Value::from_serde(
                &hex::decode(text.trim_start_matches("\\x"))?,
            )?),
            other => Ok(Value::from_serde(&other)?),
        });
    each.collect()
}
