//! The command that reads a topology's store.

use std::collections::BTreeSet;

use indicatif::{HumanBytes, HumanCount};
use serde_json::{Value as Json, json};
use storm_core::internal::{StoreScope, StoredTable};
use storm_core::state::Store;
use storm_core::{Result, Topology, Value};

use super::table::{printable, table};

#[derive(Debug)]
pub(super) enum Query {
    List {
        json: bool,
    },
    Entries {
        component: String,
        key: Option<String>,
    },
}

pub(super) async fn run(topology: &Topology, query: Query) -> Result<Vec<String>> {
    let with_stores = || {
        topology
            .components()
            .iter()
            .filter_map(|spec| Some((spec.id.to_string(), spec.store.as_ref()?)))
    };
    let store = with_stores()
        .map(|(_, store)| store)
        .find(|store| store.scope() != StoreScope::Memory);
    let store =
        store.ok_or("with these arguments, the topology keeps no state in a durable store")?;
    match query {
        Query::List { json } => {
            let ids = BTreeSet::from_iter(
                with_stores()
                    .map(|(id, _)| id)
                    .chain(store.components().await?),
            );
            list(store, ids, json).await
        }
        Query::Entries { component, key } => {
            let stored = store.inspect(&component).await?;
            entries(
                &stored.ok_or_else(|| format!("`{component}` has stored nothing"))?,
                key.as_deref(),
            )
        }
    }
}

async fn list(store: &Store, ids: BTreeSet<String>, as_json: bool) -> Result<Vec<String>> {
    let (mut objects, mut rows, mut positions) = (serde_json::Map::new(), Vec::new(), Vec::new());
    for id in ids {
        let Some(stored) = store.inspect(&id).await? else {
            continue;
        };
        let own = if stored.is_position {
            pairs(&stored)
        } else {
            Vec::new()
        };
        positions.extend(
            own.iter()
                .map(|pair| printable(&format!("{id} has {} at {}", pair["key"], pair["value"]))),
        );
        let (keys, bytes) = (stored.entries.len() as u64, stored.bytes as u64);
        objects.insert(id.clone(), json!({"contents": stored.contents, "types": stored.types, "keys": keys, "bytes": bytes, "positions": own}));
        rows.push([
            id,
            stored.contents.to_owned(),
            HumanCount(keys).to_string(),
            HumanBytes(bytes).to_string(),
            stored.types,
        ]);
    }
    Ok(match (as_json, rows.is_empty()) {
        (true, _) => vec![serde_json::to_string_pretty(&objects)?],
        (false, true) => vec!["The store is empty.".to_owned()],
        (false, false) => [
            table(["COMPONENT", "HOLDS", ">KEYS", ">SIZE", "TYPES"], rows),
            positions,
        ]
        .concat(),
    })
}

/// The value of one key, or a line for each key.
fn entries(stored: &StoredTable, key: Option<&str>) -> Result<Vec<String>> {
    let Some(text) = key else {
        return Ok(pairs(stored).iter().map(Json::to_string).collect());
    };
    // A shell takes the quotes off a text, which may then look like a number.
    let mut wanted = serde_json::from_str(text)
        .into_iter()
        .chain([Json::from(text)]);
    let found = wanted.find_map(|wanted: Json| {
        stored
            .entries
            .iter()
            .find(|(key, _)| to_json(key) == wanted)
    });
    let (_, value) = found.ok_or_else(|| format!("there is no key {text}"))?;
    Ok(vec![to_json(value).to_string()])
}

fn pairs(stored: &StoredTable) -> Vec<Json> {
    let mut pairs = Vec::from_iter(
        stored
            .entries
            .iter()
            .map(|(key, value)| json!({"key": to_json(key), "value": to_json(value)})),
    );
    pairs.sort_by_cached_key(|pair| pair["key"].to_string());
    pairs
}

/// A number that JSON lacks becomes text, and a map whose keys are no texts a list of pairs.
fn to_json(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Bool(flag) => json!(flag),
        Value::Int(number) => serde_json::Number::from_i128(*number)
            .map_or_else(|| number.to_string().into(), Json::Number),
        Value::Float(number) => serde_json::Number::from_f64(*number)
            .map_or_else(|| number.to_string().into(), Json::Number),
        Value::Text(text) => json!(text),
        Value::Bytes(bytes) => json!(bytes),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(entries) => {
            let named = entries.iter().map(|(key, value)| match key {
                Value::Text(name) => Some((name.to_string(), to_json(value))),
                _ => None,
            });
            let as_pairs = || {
                entries
                    .iter()
                    .map(|(key, value)| json!([to_json(key), to_json(value)]))
                    .collect()
            };
            named
                .collect::<Option<_>>()
                .map_or_else(as_pairs, Json::Object)
        }
        other => other.to_string().into(),
    }
}
