//! A store and targets that outlive a simulated process, which can die at any of their writes.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use storm_core::state::backend::{
    Backend, Connection, KeyRange, Reply, Rows, StoreScope, Write, Written,
};
use storm_core::{Sink, SinkBatch};
use tokio::sync::Notify;

use super::*;

type StoredRows = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Clone, Default)]
pub(crate) struct World(Arc<Shared>);

#[derive(Default)]
struct Shared {
    tables: Mutex<BTreeMap<String, StoredRows>>,
    life: Mutex<Life>,
    death: Notify,
}

#[derive(Default)]
struct Life {
    steps: u64,
    last_step: Option<u64>,
    bytes: usize,
    /// Gives each step its delay.
    random: Option<Rng>,
    /// What each step takes besides.
    delay: Duration,
}

impl World {
    pub(super) fn store(&self) -> Store {
        Store::new(self.clone())
    }

    pub(super) fn begin_life(&self, seed: u64, last_step: Option<u64>) {
        *self.0.life.lock().unwrap() = Life {
            last_step,
            random: Some(Rng::with_seed(seed)),
            ..Life::default()
        };
    }

    pub(super) fn slow_down(&self, delay: Duration) {
        self.0.life.lock().unwrap().delay = delay;
    }

    /// Changes one of all stored rows, in its key or its content.
    pub(super) fn change_row(
        &self,
        choose: impl Fn(usize) -> usize,
        change: impl Fn(&[u8]) -> Vec<u8>,
    ) {
        let mut tables = self.0.tables.lock().unwrap();
        let rows = tables
            .iter()
            .flat_map(|(name, table)| table.keys().map(|key| (name.clone(), key.clone())));
        let rows = Vec::from_iter(rows);
        let chosen = choose(4 * rows.len());
        let (name, key) = &rows[chosen / 4];
        let table = tables.get_mut(name).unwrap();
        let content = table.remove(key).unwrap();
        match chosen % 4 {
            0 => table.insert(change(key), content),
            _ => table.insert(key.clone(), change(&content)),
        };
    }

    pub(super) fn steps(&self) -> u64 {
        self.0.life.lock().unwrap().steps
    }

    /// What this life has written to the store.
    pub(super) fn bytes(&self) -> usize {
        self.0.life.lock().unwrap().bytes
    }

    pub(super) async fn death(&self) {
        self.0.death.notified().await;
    }

    /// Comes before each write. From the last step on, no write happens.
    async fn step(&self) {
        let delay =
            (self.0.life.lock().unwrap().random.as_mut()).map_or(0, |random| random.u64(..8));
        let delay = millis(delay) + self.0.life.lock().unwrap().delay;
        tokio::time::sleep(delay).await;
        let is_dead = {
            let mut life = self.0.life.lock().unwrap();
            life.steps += 1;
            life.last_step.is_some_and(|last| life.steps > last)
        };
        if is_dead {
            self.0.death.notify_one();
            std::future::pending::<()>().await;
        }
    }
}

impl fmt::Display for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the simulated store")
    }
}

impl Backend for World {
    fn scope(&self) -> StoreScope {
        StoreScope::Network
    }

    fn connect(self: Arc<Self>) -> Box<dyn Connection> {
        Box::new((*self).clone())
    }
}

impl Connection for World {
    fn read<'a>(&'a mut self, component: &'a str, range: KeyRange) -> Reply<'a, Rows> {
        Box::pin(async move {
            let tables = self.0.tables.lock().unwrap();
            let rows = tables
                .get(component)
                .into_iter()
                .flat_map(|table| table.range(range.bounds()));
            Ok(rows.collect())
        })
    }

    fn write<'a>(&'a mut self, component: &'a str, write: Write) -> Reply<'a, Written> {
        Box::pin(async move {
            self.step().await;
            let mut tables = self.0.tables.lock().unwrap();
            let table = tables.entry(component.to_owned()).or_default();
            let Ok(refusal) = write
                .refusal(|key| Ok::<_, Infallible>(table.get(key).cloned().unwrap_or_default()));
            if let Some(refusal) = refusal {
                return Ok(refusal);
            }
            for (key, content) in write.changes() {
                self.0.life.lock().unwrap().bytes += key.len() + content.len();
                match content {
                    [] => table.remove(key),
                    _ => table.insert(key.to_vec(), content.to_vec()),
                };
            }
            Ok(Written::Done)
        })
    }
}

/// An exactly-once sink that only appends, so a repeat shows. Its clones share its rows.
#[bolt]
#[derive(Clone)]
pub(crate) struct Table<T> {
    #[shared]
    world: World,
    #[shared]
    content: Arc<Mutex<Content<T>>>,
}

pub(crate) struct Content<T> {
    pub(crate) rows: Vec<T>,
    pub(crate) markers: BTreeMap<String, String>,
    /// The size and time of each call of `write`.
    pub(crate) calls: Vec<(usize, tokio::time::Instant)>,
    /// The calls that fail without writing, and those that fail after it.
    pub(crate) fails: Vec<usize>,
    pub(crate) loses_reply: Vec<usize>,
    pub(crate) refuses: fn(&T) -> bool,
}

impl<T> Table<T> {
    pub(crate) fn new(world: &World) -> Self {
        let content = Content {
            rows: Vec::new(),
            markers: BTreeMap::new(),
            calls: Vec::new(),
            fails: Vec::new(),
            loses_reply: Vec::new(),
            refuses: |_| false,
        };
        Self {
            world: world.clone(),
            content: Arc::new(Mutex::new(content)),
        }
    }

    pub(crate) fn content(&self) -> std::sync::MutexGuard<'_, Content<T>> {
        self.content.lock().unwrap()
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self::new(&World::default())
    }
}

impl Table<N> {
    pub(crate) fn numbers(&self) -> Vec<u64> {
        let mut numbers = Vec::from_iter(self.content().rows.iter().map(|row| row.n));
        numbers.sort_unstable();
        numbers
    }
}

impl Table<DeadLetter<N>> {
    /// Each number with its attempts.
    pub(crate) fn letters(&self) -> Vec<(u64, u32)> {
        let mut letters = Vec::from_iter(
            self.content()
                .rows
                .iter()
                .map(|it| (it.tuple.n, it.attempts)),
        );
        letters.sort_unstable();
        letters
    }
}

impl<T: Tuple + Sync> Sink for Table<T> {
    type Input = T;

    async fn write(&mut self, batch: &SinkBatch<'_, T>) -> Result<()> {
        self.world.step().await;
        let mut content = self.content();
        let call = content.calls.len();
        content
            .calls
            .push((batch.rows().len(), tokio::time::Instant::now()));
        if content.fails.contains(&call) {
            return Err("the table is away".into());
        }
        if let Some(index) = batch.rows().iter().position(content.refuses) {
            return Err(batch.refuse([(index, "it breaks a rule")]));
        }
        if let Some(marker) = batch.marker() {
            let previous = content
                .markers
                .insert(marker.slot().into(), marker.value().into());
            assert_eq!(previous.as_deref(), marker.previous());
        }
        content.rows.extend_from_slice(batch.rows());
        match content.loses_reply.contains(&call) {
            true => Err("the reply is lost".into()),
            false => Ok(()),
        }
    }

    async fn read_marker(&mut self, slot: &str) -> Result<Option<String>> {
        Ok(self.content().markers.get(slot).cloned())
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_of_the_users_own_conforms() {
    storm_core::testing::check_store(&World::default().store())
        .await
        .unwrap();
}
