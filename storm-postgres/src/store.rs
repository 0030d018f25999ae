//! A store in one table.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use storm_core::state::backend::{
    Backend, Connection, KeyRange, Reply, Rows, StoreScope, Write, Written,
};
use storm_core::state::{StoreError, StoreErrorKind};
use storm_core::{Error, Result};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use crate::database::{Database, begin, create_table};

const COLUMNS: &str = "store text, component text, id bytea, key bytea NOT NULL, content bytea NOT NULL, PRIMARY KEY (store, component, id)";

/// An index cannot have a long key. So a row's id is the start of its key, and then a digest if there is more.
const ID_OF_K: &str = "substr(k, 1, 256) || CASE WHEN length(k) > 256 THEN sha256(k) ELSE '' END";
const READ: &str = "\
    SELECT key, content FROM storm_state WHERE store = $1 AND component = $2 AND key >= $3 AND key < $4 \
    AND id >= substr($3, 1, 256) AND id < substr($4, 1, 256) || decode(repeat('ff', 33), 'hex') ORDER BY key";

/// A large write goes to the server in statements of about this size.
const STATEMENT_BYTES: usize = 512 << 10;

pub(crate) struct PostgresStore {
    database: Database,
    name: String,
}

impl PostgresStore {
    pub(crate) fn new(database: Database, name: String) -> Self {
        Self { database, name }
    }
}

impl fmt::Display for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` of {}", self.name, self.database)
    }
}

impl Backend for PostgresStore {
    fn scope(&self) -> StoreScope {
        StoreScope::Network
    }

    fn connect(self: Arc<Self>) -> Box<dyn Connection> {
        Box::new(PostgresConnection {
            store: self,
            client: None,
        })
    }
}

struct PostgresConnection {
    store: Arc<PostgresStore>,
    client: Option<Client>,
}

fn is_missing(error: &tokio_postgres::Error) -> bool {
    error.code() == Some(&SqlState::UNDEFINED_TABLE)
}

fn unavailable(cause: Error) -> StoreError {
    StoreError::new(
        StoreErrorKind::Unavailable,
        format_args!("is unavailable: {cause}"),
    )
}

impl PostgresConnection {
    async fn try_read(&mut self, component: &str, range: KeyRange) -> Result<Rows> {
        let (client, keys) = (
            self.store.database.client(&mut self.client).await?,
            range.bounds(),
        );
        let rows = match client
            .query(
                READ,
                &[&self.store.name, &component, &keys.start, &keys.end],
            )
            .await
        {
            Err(error) if is_missing(&error) => return Ok(Rows::default()),
            rows => rows?,
        };
        let pack = move || {
            rows.iter()
                .map(|row| (row.get::<_, &[u8]>(0), row.get::<_, &[u8]>(1)))
                .collect()
        };
        Ok(tokio::task::spawn_blocking(pack).await?)
    }

    async fn try_list(&mut self) -> Result<Vec<String>> {
        let client = self.store.database.client(&mut self.client).await?;
        let headers = "SELECT component FROM storm_state WHERE store = $1 AND id = ''";
        match client.query(headers, &[&self.store.name]).await {
            Err(error) if is_missing(&error) => Ok(Vec::new()),
            rows => Ok(rows?.iter().map(|row| row.get(0)).collect()),
        }
    }

    async fn try_write(&mut self, component: &str, write: &Write) -> Result<Written> {
        let client = self.store.database.client(&mut self.client).await?;
        match apply(client, [&self.store.name, component], write).await {
            Err(error) if is_missing(&error) => {
                create_table(client, "storm_state", COLUMNS).await?;
                Ok(apply(client, [&self.store.name, component], write).await?)
            }
            written => Ok(written?),
        }
    }
}

async fn apply(
    client: &mut Client,
    [store, component]: [&str; 2],
    write: &Write,
) -> Result<Written, tokio_postgres::Error> {
    let own = format!(
        "store = $1 AND component = $2 AND id = ANY(ARRAY(SELECT {ID_OF_K} FROM unnest($3::bytea[]) AS k))"
    );
    let transaction = begin(client).await?;
    // A row that is absent cannot be locked.
    transaction
        .execute(
            "SELECT pg_advisory_xact_lock(hashtext($1), hashtext($2))",
            &[&store, &component],
        )
        .await?;
    let select = format!("SELECT key, content FROM storm_state WHERE {own}");
    let found = transaction
        .query(
            &select,
            &[&store, &component, &Vec::from_iter(write.conditions())],
        )
        .await?;
    let found =
        HashMap::<&[u8], Vec<u8>>::from_iter(found.iter().map(|row| (row.get(0), row.get(1))));
    let Ok(refusal) =
        write.refusal::<Infallible>(|key| Ok(found.get(key).cloned().unwrap_or_default()));
    if let Some(refusal) = refusal {
        return Ok(refusal);
    }
    let change = format!(
        "WITH deleted AS (DELETE FROM storm_state WHERE {own}) \
         INSERT INTO storm_state SELECT $1, $2, {ID_OF_K}, k, c FROM unnest($4::bytea[], $5::bytea[]) AS rows(k, c) \
         ON CONFLICT (store, component, id) DO UPDATE SET content = EXCLUDED.content"
    );
    let (change, mut changes) = (
        transaction.prepare(&change).await?,
        write.changes().peekable(),
    );
    while changes.peek().is_some() {
        let (mut deleted, mut keys, mut contents, mut bytes) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        while let Some((key, content)) = changes.next_if(|_| bytes < STATEMENT_BYTES) {
            bytes += key.len() + content.len();
            match content {
                [] => deleted.push(key),
                _ => {
                    keys.push(key);
                    contents.push(content);
                }
            }
        }
        transaction
            .execute(&change, &[&store, &component, &deleted, &keys, &contents])
            .await?;
    }
    transaction.commit().await.map(|()| Written::Done)
}

impl Connection for PostgresConnection {
    fn components(&mut self) -> Reply<'_, Vec<String>> {
        Box::pin(async move { self.try_list().await.map_err(unavailable) })
    }

    fn read<'a>(&'a mut self, component: &'a str, range: KeyRange) -> Reply<'a, Rows> {
        Box::pin(async move { self.try_read(component, range).await.map_err(unavailable) })
    }

    fn write<'a>(&'a mut self, component: &'a str, write: Write) -> Reply<'a, Written> {
        Box::pin(async move { self.try_write(component, &write).await.map_err(unavailable) })
    }
}
