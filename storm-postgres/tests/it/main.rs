//! The sink, the lookup and the store against the server of `scripts/with-postgres`.

mod connecting;
mod lookup;
mod sink;
mod store;

use std::time::Duration;

use storm_core::prelude::*;
use storm_postgres::{Database, PostgresSink};
use tokio_postgres::{Client, NoTls};

fn url() -> String {
    // `POSTGRES_URL` alone may be the developer's own server.
    std::env::var_os("POSTGRES_DIR").expect("this test runs under scripts/with-postgres");
    std::env::var("POSTGRES_URL").unwrap()
}

fn database() -> Database {
    Database::new(url()).unwrap()
}

/// A client of its own, which has run `statements`.
async fn prepared(statements: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(&url(), NoTls).await.unwrap();
    tokio::spawn(connection);
    client.batch_execute(statements).await.unwrap();
    client
}

/// Each row of a query as Postgres writes it, in order.
async fn rows(client: &Client, query: &str) -> Vec<String> {
    let query = format!("SELECT found::text FROM ({query}) AS found ORDER BY 1");
    client
        .query(&query, &[])
        .await
        .unwrap()
        .iter()
        .map(|row| row.get(0))
        .collect()
}

/// With a store, it has checkpoints.
fn builder(store: Option<&Store>) -> TopologyBuilder {
    let mut t = TopologyBuilder::new();
    if let Some(store) = store {
        t.store(store.clone());
        t.checkpoints(Duration::from_millis(50));
    }
    t
}

async fn write<T: Tuple + Sync>(
    store: Option<&Store>,
    sink: PostgresSink<T>,
    all: Vec<T>,
) -> Result<()> {
    let mut t = builder(store);
    let all = t.spout_iter("rows", all).output();
    t.bolt("save", sink).global(&all);
    t.build()?.run().await?;
    Ok(())
}

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Stock {
    item: String,
    left: i64,
}

fn stock(all: &[(&str, i64)]) -> Vec<Stock> {
    all.iter()
        .map(|&(item, left)| Stock {
            item: item.into(),
            left,
        })
        .collect()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, cause: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}
