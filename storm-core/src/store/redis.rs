//! The store in Redis: one hash for each component.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, RedisError};

use super::error::{StoreError, StoreErrorKind};
use super::format::Rows;
use super::{Backend, Connection, Reply, StoreScope, Write, Written};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(20);
const ROWS_PER_SCAN: usize = 4096;

/// Takes the expected header, the new one, then pairs of key and row. An empty row is a deletion.
const WRITE: &str = "
local header = redis.call('HGET', KEYS[1], '') or ''
if header ~= ARGV[1] then return header end
redis.call('HSET', KEYS[1], '', ARGV[2])
for i = 3, #ARGV, 2 do
  if ARGV[i + 1] == '' then redis.call('HDEL', KEYS[1], ARGV[i])
  else redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1]) end
end
return false";

pub(super) struct Redis {
    client: Client,
    name: String,
}

impl Redis {
    pub(super) fn new(url: &str, name: &str) -> Result<Self, StoreError> {
        let client = Client::open(url).map_err(|error| {
            let problem = format!("the URL of a Redis store cannot be used: {error}");
            StoreError::new(StoreErrorKind::Unavailable, problem)
        })?;
        // Or the name `a:b` with the component `c` would meet the name `a` with `b:c`.
        let name = name.replace('%', "%25").replace(':', "%3A");
        Ok(Self { client, name })
    }

    fn key(&self, component: &str) -> String {
        format!("storm-state:{}:{component}", self.name)
    }
}

impl Backend for Redis {
    fn scope(&self) -> StoreScope {
        StoreScope::Network
    }

    fn connect(self: Arc<Self>) -> Box<dyn Connection> {
        Box::new(RedisConnection {
            server: self,
            socket: None,
        })
    }
}

struct RedisConnection {
    server: Arc<Redis>,
    socket: Option<MultiplexedConnection>,
}

impl RedisConnection {
    async fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T, StoreError> {
        let mut socket = match self.socket.take() {
            Some(socket) => socket,
            None => {
                let config = AsyncConnectionConfig::new()
                    .set_connection_timeout(Some(CONNECT_TIMEOUT))
                    .set_response_timeout(Some(RESPONSE_TIMEOUT));
                let client = &self.server.client;
                let connecting = client.get_multiplexed_async_connection_with_config(&config);
                connecting.await.map_err(explain)?
            }
        };
        let answer = command.query_async(&mut socket).await.map_err(explain)?;
        self.socket = Some(socket);
        Ok(answer)
    }
}

fn explain(error: RedisError) -> StoreError {
    match error.code() {
        Some("WRONGTYPE") => StoreError::damaged("its Redis key is not a hash"),
        _ => StoreError::unavailable(error),
    }
}

impl Connection for RedisConnection {
    fn read<'a>(&'a mut self, component: &'a str) -> Reply<'a, Rows> {
        Box::pin(async {
            let (key, mut rows, mut cursor) = (self.server.key(component), Rows::new(), 0_u64);
            loop {
                let mut scan = redis::cmd("HSCAN");
                scan.arg(&key).arg(cursor).arg("COUNT").arg(ROWS_PER_SCAN);
                let (next, page): (u64, Rows) = self.ask(&scan).await?;
                rows.extend(page);
                cursor = next;
                if cursor == 0 {
                    return Ok(rows);
                }
            }
        })
    }

    fn write<'a>(&'a mut self, component: &'a str, write: Write) -> Reply<'a, Written> {
        Box::pin(async move {
            let mut script = redis::cmd("EVAL");
            script.arg(WRITE).arg(1).arg(self.server.key(component));
            script.arg(&*write.expected).arg(&*write.header);
            for (key, row) in write.changes.iter() {
                script.arg(&**key).arg(row.as_deref().unwrap_or_default());
            }
            let refusal: Option<Vec<u8>> = self.ask(&script).await?;
            Ok(refusal.map_or(Written::Done, |header| Written::Refused { header }))
        })
    }
}

impl fmt::Display for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.client.get_connection_info().addr();
        write!(f, "`{}` of Redis at {address}", self.name)
    }
}
