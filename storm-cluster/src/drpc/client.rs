//! Calling a function.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use storm_core::Config;

use super::DrpcError;
use super::servers::Servers;
use crate::rpc::settings::read;
use crate::rpc::thrift::{Struct, ThriftValue};
use crate::rpc::{Connection, exception_text};

/// As many as a server has threads by default.
const MOST_IDLE: usize = 64;
/// Of Storm's `DRPCExceptionType`.
const SERVER_TIMEOUT: i32 = 2;

/// Calls the functions that topologies serve through a cluster's DRPC servers, in any language.
///
/// Clones share their connections. Any number of calls may run at once, and any may be cancelled.
///
/// ```no_run
/// use storm_cluster::{ClientConfig, DrpcClient};
///
/// # async fn example() -> storm_core::Result<()> {
/// let client = DrpcClient::new(&ClientConfig::load()?.merged())?;
/// assert_eq!(client.execute("exclaim", "calm").await?, "calm!");
/// # Ok(()) }
/// ```
#[doc(alias = "DRPCClient")]
#[derive(Clone)]
pub struct DrpcClient(Arc<Pool>);

struct Pool {
    servers: Servers,
    timeout: Duration,
    idle: Mutex<Vec<Connection>>,
    opened: AtomicUsize,
}

impl DrpcClient {
    /// A client of the servers that `drpc.servers` and `drpc.port` name. It does not connect yet. Each call
    /// has `drpc.request.timeout.secs`.
    ///
    /// # Errors
    /// If a key that the client reads cannot be used.
    pub fn new(config: &Config) -> Result<Self, DrpcError> {
        let seconds = read(config, "drpc.request.timeout.secs")?.map_or(600, NonZeroU32::get);
        Ok(Self(Arc::new(Pool {
            servers: Servers::new(config, "drpc", 3772)?,
            timeout: Duration::from_secs(seconds.into()),
            idle: Mutex::default(),
            opened: AtomicUsize::new(0),
        })))
    }

    /// Gives the result of `function` for `arguments`. A request is never sent twice.
    ///
    /// # Errors
    /// If no server can be reached, or the request is refused, fails or times out.
    pub async fn execute(&self, function: &str, arguments: &str) -> Result<String, DrpcError> {
        let mut connection = self.connection().await?;
        let arguments = Struct::new().with(1, function).with(2, arguments);
        let reply = self
            .0
            .servers
            .call(&mut connection, "execute", arguments, 2)
            .await?;
        let result = match reply.optional(1) {
            Some(ThriftValue::Struct(failure)) => Err(match failure.optional(2) {
                Some(ThriftValue::I32(SERVER_TIMEOUT)) => DrpcError::TimedOut {
                    address: connection.address.to_string(),
                },
                _ => DrpcError::Failed {
                    reason: exception_text(failure, function),
                },
            }),
            _ => Ok(connection.decode(reply.into_field(0), ThriftValue::as_text)?),
        };
        let mut idle = self.0.idle.lock();
        if idle.len() < MOST_IDLE {
            idle.push(connection);
        }
        result
    }

    /// Like [`execute`](Self::execute), for a function that takes and gives [JSON](super::DrpcFunction::json).
    ///
    /// # Errors
    /// As [`execute`](Self::execute), or if the result is no `A`.
    pub async fn call<A: DeserializeOwned>(
        &self,
        function: &str,
        request: &(impl Serialize + ?Sized),
    ) -> Result<A, DrpcError> {
        let unfit = |what, error| DrpcError::Json {
            problem: format!("the {what} of `{function}`: {error}"),
        };
        let arguments =
            serde_json::to_string(request).map_err(|error| unfit("arguments", error))?;
        serde_json::from_str(&self.execute(function, &arguments).await?)
            .map_err(|error| unfit("result", error))
    }

    /// One that is idle, or a new one to the next server that takes it.
    async fn connection(&self) -> Result<Connection, DrpcError> {
        let Pool {
            servers,
            idle,
            opened,
            timeout,
        } = &*self.0;
        while let Some(mut connection) = { idle.lock().pop() } {
            if !connection.is_closed() {
                return Ok(connection);
            }
        }
        let (first, count) = (
            opened.fetch_add(1, Ordering::Relaxed),
            servers.addresses.len(),
        );
        let connect =
            |tried: usize| servers.connect(&servers.addresses[(first % count + tried) % count]);
        let mut connection = connect(0).await;
        for tried in 1..count {
            if connection.is_err() {
                connection = connect(tried).await;
            }
        }
        let mut connection = connection?;
        connection.timeout = *timeout;
        Ok(connection)
    }
}

impl fmt::Debug for DrpcClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DrpcClient")
            .field(&self.0.servers.addresses)
            .finish()
    }
}
