//! How to reach a database.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use storm_core::state::Store;
use storm_core::{Error, Result};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config, Transaction};

use crate::store::PostgresStore;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server that has vanished without a word goes unnoticed.
const SILENCE: Duration = Duration::from_secs(30);

/// A Postgres database. It opens nothing until it is used, and never shows its password.
#[derive(Clone, Serialize, Deserialize)]
pub struct Database {
    url: String,
    password_variable: Option<String>,
    authority: Option<PathBuf>,
}

impl Database {
    /// The database at a URL such as `postgres://user@host:5432/name?sslmode=require`. Without a password
    /// there, it takes that of the environment variable `PGPASSWORD`, if there is one.
    ///
    /// `sslmode=require` needs the feature `tls`, and checks the server's certificate and name.
    ///
    /// # Errors
    /// If `url` is not a Postgres URL.
    pub fn new(url: impl Into<String>) -> Result<Self> {
        let database = Self {
            url: url.into(),
            password_variable: None,
            authority: None,
        };
        database.parse().map(|_| database)
    }

    /// Takes the password from this variable of the process that runs each task. One in the URL would be
    /// submitted to Storm with the topology.
    #[must_use]
    pub fn password_from_env(mut self, variable: impl Into<String>) -> Self {
        self.password_variable = Some(variable.into());
        self
    }

    /// Trusts the certificates in this PEM file, beside the system's. This needs the feature `tls`.
    #[cfg(feature = "tls")]
    #[must_use]
    #[doc(alias = "sslrootcert")]
    pub fn trust(mut self, path: impl Into<PathBuf>) -> Self {
        self.authority = Some(path.into());
        self
    }

    /// A store in the table `storm_state`, which is made if it is missing. Its rows have `name`, so
    /// topologies with different names can share it.
    pub fn store(&self, name: impl Into<String>) -> Store {
        Store::new(PostgresStore::new(self.clone(), name.into()))
    }

    fn parse(&self) -> Result<Config> {
        self.url
            .parse()
            .map_err(|error| Error::from(error).context("the Postgres URL cannot be used"))
    }

    pub(crate) async fn connect(&self) -> Result<Client> {
        let mut config = self.parse()?;
        // The error is our own, because `VarError` would show the value.
        if let Some(name) = &self.password_variable {
            config.password(std::env::var(name).map_err(|_| {
                format!("the password needs text in the environment variable {name}")
            })?);
        } else if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let timeout = config
            .get_connect_timeout()
            .copied()
            .unwrap_or(CONNECT_TIMEOUT);
        config
            .connect_timeout(timeout)
            .keepalives_idle(SILENCE / 3)
            .keepalives_interval(SILENCE / 3)
            .tcp_user_timeout(SILENCE);
        // Its own timeout does not cover a server that accepts and then says nothing.
        let in_all = timeout.saturating_mul(config.get_hosts().len() as u32 + 1);
        tokio::time::timeout(in_all, self.open(&config))
            .await
            .map_err(|_| format!("there was no answer in {in_all:?}"))?
    }

    #[cfg(feature = "tls")]
    async fn open(&self, config: &Config) -> Result<Client> {
        let read = |path: &PathBuf| {
            std::fs::read(path).map_err(|error| Error::from(error).context(path.display()))
        };
        let authority = self.authority.as_ref().map(read).transpose()?;
        // As in libpq, a client that would go on without TLS has no use for a check.
        let checks = config.get_ssl_mode() == SslMode::Require || authority.is_some();
        let tls = crate::tls::connector(authority, checks).await?;
        let (client, connection) = config.connect(tls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    #[cfg(not(feature = "tls"))]
    async fn open(&self, config: &Config) -> Result<Client> {
        if config.get_ssl_mode() == SslMode::Require || self.authority.is_some() {
            return Err("TLS needs the feature `tls` of storm-postgres".into());
        }
        let (client, connection) = config.connect(tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// The client in `slot`, which is replaced if it is missing or closed.
    pub(crate) async fn client<'a>(&self, slot: &'a mut Option<Client>) -> Result<&'a mut Client> {
        let client = match slot.take().filter(|client| !client.is_closed()) {
            Some(client) => client,
            None => self.connect().await?,
        };
        Ok(slot.insert(client))
    }
}

/// Begins a transaction whose locks a frozen process cannot keep for long.
pub(crate) async fn begin(client: &mut Client) -> Result<Transaction<'_>, tokio_postgres::Error> {
    let transaction = client.transaction().await?;
    let settings = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '20s'";
    transaction.batch_execute(settings).await?;
    Ok(transaction)
}

/// Makes one of our own tables, unless it exists. `name` is quoted.
pub(crate) async fn create_table(
    client: &mut Client,
    name: &str,
    columns: &str,
) -> Result<(), tokio_postgres::Error> {
    let transaction = begin(client).await?;
    // Two tasks that made it at once would both find it missing.
    transaction
        .execute(
            "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))",
            &[&name],
        )
        .await?;
    // This asks for no right to create, if someone else has made it.
    if transaction
        .query_one("SELECT to_regclass($1) IS NULL", &[&name])
        .await?
        .get(0)
    {
        transaction
            .batch_execute(&format!("CREATE TABLE IF NOT EXISTS {name} ({columns})"))
            .await?;
    }
    transaction.commit().await
}

/// It reads as `Postgres at host:5432/name`.
impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = self.parse().unwrap_or_default();
        let host = match config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            #[cfg(unix)]
            Some(Host::Unix(folder)) => folder.display().to_string(),
            None => String::new(),
        };
        let (port, name) = (
            config.get_ports().first().unwrap_or(&5432),
            config.get_dbname().or(config.get_user()),
        );
        write!(f, "Postgres at {host}:{port}/{}", name.unwrap_or_default())
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Database({self})")
    }
}
