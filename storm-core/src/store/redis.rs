//! The store in Redis: for each component a root hash, and a hash for each key group.
//!
//! A commit of one page is one script. A larger one is staged in a list, page by page, and one
//! script then commits it by making that list the component's journal. The journal is applied page
//! by page. Until it is empty, reads lay it over the hashes, and no other write passes.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, RedisError};

use super::error::{StoreError, StoreErrorKind};
use super::layout::{HEADER_KEY, Section};
use super::rows::{PAGE_BYTES, Rows};
use super::{
    Backend, Connection, KeyRange, Refusal, Reply, StoreScope, Swap, Write, Written, off_thread,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long the pages outlast a task that died while it staged them.
const STAGED_SECONDS: u64 = 300;

const SCRIPT: &str = include_str!("redis.lua");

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

    /// Starts the names of a component's other keys. No component's id starts with `__`.
    fn prefix(&self) -> String {
        self.key("__")
    }

    fn other_key(&self, component: &str, name: &str) -> String {
        format!("{}{name}:{component}", self.prefix())
    }

    fn step(&self, component: &str, step: &str) -> Cmd {
        let mut script = redis::cmd("EVAL");
        script.arg(SCRIPT).arg(1).arg(self.key(component));
        (script.arg(self.prefix()).arg(format!(":{component}"))).arg(step);
        script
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
            staged: None,
        })
    }
}

struct RedisConnection {
    server: Arc<Redis>,
    socket: Option<MultiplexedConnection>,
    staged: Option<Staged>,
}

/// A list of pages in the server, which is kept for the next try at the same commit.
struct Staged {
    name: String,
    /// Dangles until the list is whole.
    changes: Weak<Rows>,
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

    /// Reads from the end, as another task may be taking pages from the start.
    async fn read_journal(&mut self, component: &str) -> Result<Rows, StoreError> {
        let (key, mut rows) = (self.server.other_key(component, "journal"), Rows::default());
        for back in 1_i64.. {
            match self.ask(redis::cmd("LINDEX").arg(&key).arg(-back)).await? {
                Some(page) => rows.push_page(page),
                None => break,
            }
        }
        Ok(rows)
    }

    /// Adds the rows of one kind whose hashes are among `hashes`. Kind 0 is the root.
    async fn scan(
        &mut self,
        component: &str,
        kind: u8,
        hashes: &RangeInclusive<u64>,
        rows: &mut Rows,
    ) -> Result<(), StoreError> {
        let [first, last] = [hashes.start(), hashes.end()].map(|it| it.to_be_bytes());
        let (mut group, mut cursor) = (u16::from(first[0]), 0_u64);
        while group <= last[0].into() {
            let mut scan = self.server.step(component, "scan");
            scan.arg(kind).arg(group).arg(cursor);
            scan.arg(&*[first, last].concat()).arg(PAGE_BYTES);
            let page;
            (group, cursor, page) = self.ask(&scan).await?;
            rows.push_page(page);
        }
        Ok(())
    }

    async fn drain_journal(&mut self, component: &str) -> Result<(), StoreError> {
        let drain = self.server.step(component, "drain");
        while self.ask::<u64>(&drain).await? > 0 {}
        Ok(())
    }

    /// Gives the name of a list that has the pages of `changes`.
    async fn stage(&mut self, component: &str, changes: &Arc<Rows>) -> Result<String, StoreError> {
        let whole = Arc::downgrade(changes);
        if let Some(staged) = (self.staged.as_ref()).filter(|it| it.changes.ptr_eq(&whole)) {
            return Ok(staged.name.clone());
        }
        self.unstage(component).await?;
        // A page whose request timed out may still arrive, so each try has its own list.
        let name = format!("staged-{:016x}", RandomState::new().hash_one(()));
        let staged = |changes| Staged {
            name: name.clone(),
            changes,
        };
        self.staged = Some(staged(Weak::new()));
        for page in changes.pages() {
            let mut stage = self.server.step(component, "stage");
            (stage.arg(&name).arg(&**page)).arg(STAGED_SECONDS);
            self.ask::<()>(&stage).await?;
        }
        self.staged = Some(staged(whole));
        Ok(name)
    }

    async fn unstage(&mut self, component: &str) -> Result<(), StoreError> {
        if let Some(staged) = &self.staged {
            let key = self.server.other_key(component, &staged.name);
            self.ask::<()>(redis::cmd("UNLINK").arg(key)).await?;
        }
        self.staged = None;
        Ok(())
    }
}

fn explain(error: RedisError) -> StoreError {
    match error.code() {
        Some("WRONGTYPE") => StoreError::damaged("its Redis key is not a hash"),
        _ => StoreError::unavailable(error),
    }
}

impl Connection for RedisConnection {
    fn components(&mut self) -> Reply<'_, Vec<String>> {
        Box::pin(async {
            let (start, mut cursor, mut ids) = (self.server.key(""), 0_u64, Vec::new());
            // The store's name is text, not a pattern.
            let pattern = String::from_iter(start.chars().flat_map(|c| ['\\', c]).chain(['*']));
            loop {
                let keys: Vec<String>;
                (cursor, keys) = self
                    .ask(
                        redis::cmd("SCAN")
                            .arg(cursor)
                            .arg("MATCH")
                            .arg(&pattern)
                            .arg("COUNT")
                            .arg(1000),
                    )
                    .await?;
                let own = keys.iter().filter_map(|key| key.strip_prefix(&start));
                ids.extend(own.filter(|id| !id.starts_with("__")).map(String::from));
                if cursor == 0 {
                    return Ok(ids);
                }
            }
        })
    }

    fn header<'a>(&'a mut self, component: &'a str) -> Reply<'a, Vec<u8>> {
        Box::pin(async {
            let mut get = redis::cmd("HGET");
            get.arg(self.server.key(component)).arg(HEADER_KEY);
            Ok((self.ask::<Option<Vec<u8>>>(&get).await?).unwrap_or_default())
        })
    }

    fn read<'a>(&'a mut self, component: &'a str, KeyRange(section): KeyRange) -> Reply<'a, Rows> {
        Box::pin(async move {
            let mut rows = self.read_journal(component).await?;
            match &section {
                Section::Root => self.scan(component, 0, &(0..=0), &mut rows).await?,
                Section::Hashed { kind, hashes } => {
                    self.scan(component, *kind, hashes, &mut rows).await?
                }
                Section::Row(key) => {
                    let mut get = self.server.step(component, "get");
                    rows.push(key, &self.ask::<Vec<u8>>(get.arg(&**key)).await?);
                }
            }
            // The journal has other sections' rows and deletions, and a scan may repeat a row.
            let keys = section.keys();
            let is_kept = move |(key, content): &(&[u8], &[u8])| {
                !content.is_empty() && (&*keys.start..&*keys.end).contains(key)
            };
            off_thread(move || Ok(rows.sorted().into_iter().filter(is_kept).collect())).await
        })
    }

    fn write<'a>(&'a mut self, component: &'a str, write: Write) -> Reply<'a, Written> {
        Box::pin(async move {
            let (no_count, pages) = (Swap::default(), write.changes.pages());
            let (header, count) = (&write.header, write.count.as_ref().unwrap_or(&no_count));
            loop {
                let (page, name) = match pages {
                    [] => (&[][..], String::new()),
                    [page] => (&page[..], String::new()),
                    _ => (&[][..], self.stage(component, &write.changes).await?),
                };
                let mut commit = self.server.step(component, "commit");
                commit.arg(&*header.expected).arg(&*header.content);
                (commit.arg(&*count.key).arg(&*count.expected)).arg(&*count.content);
                commit.arg(page).arg(&name).arg(pages.len());
                let (outcome, header, count): (String, _, _) = self.ask(&commit).await?;
                match &*outcome {
                    "busy" => self.drain_journal(component).await?,
                    "lost" => self.unstage(component).await?,
                    "refused" => return Ok(Written::Refused(Refusal { header, count })),
                    _ if name.is_empty() => return Ok(Written::Done),
                    _ => {
                        self.staged = None;
                        self.drain_journal(component).await?;
                        return Ok(Written::Done);
                    }
                }
            }
        })
    }
}

impl fmt::Display for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.client.get_connection_info().addr();
        write!(f, "`{}` of Redis at {address}", self.name)
    }
}
