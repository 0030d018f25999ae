//! A task's transactional state: values that know which batch last wrote them.

use std::collections::HashMap;

use indexmap::IndexMap;
use tokio::task::coop::consume_budget;

use crate::api::{Entry, State, TransactionalBolt};
use crate::channel::Attempt;
use crate::error::{Error, Result};
use crate::runtime::task::Task;
use crate::store::{Contents, Rows, Session, Versioned, format, keep_newer, off_thread};

/// A table of more rows grows on another thread, as that hashes each of its keys.
const MOST_REHASHED: usize = 4096;

/// What one batch does to each of its keys.
pub(crate) type Changes<B> = IndexMap<
    <B as TransactionalBolt>::Key,
    <B as TransactionalBolt>::Change,
    foldhash::fast::RandomState,
>;

/// The rows that one commit replaces, or without a value deletes.
type Rewrites<K, V> = HashMap<K, Option<Versioned<V>>>;

pub(crate) struct Versions<B: TransactionalBolt> {
    session: Session,
    is_opaque: bool,
    /// A removed key stays, with no value, for as long as its batch can be replayed.
    rows: HashMap<B::Key, Versioned<B::Value>>,
    /// The last batch that reached its commit here.
    newest: u64,
    /// The keys that it wrote, and removed keys.
    recent: Vec<B::Key>,
}

impl<B: TransactionalBolt> Versions<B> {
    pub(crate) async fn open(task: &Task, is_opaque: bool) -> Result<Self> {
        let (session, rows) = Session::open::<B::Key, Versioned<B::Value>>(
            task.context.as_owner(),
            Contents::Transactional,
            None,
            keep_newer,
        )
        .await?;
        task.sample_stored_keys(&rows).await;
        let mut newest = 0;
        for (_, row) in &rows {
            newest = row.txid().max(newest);
            consume_budget().await;
        }
        let (mut recent, mut by_key) = (Vec::new(), HashMap::with_capacity(rows.len()));
        for (key, row) in rows {
            if row.txid() == newest || row.value().is_none() {
                recent.push(key.clone());
            }
            by_key.insert(key, row);
            consume_budget().await;
        }
        Ok(Self {
            session,
            is_opaque,
            newest,
            recent,
            rows: by_key,
        })
    }

    /// Applies and stores a batch, and gives the values of its keys. After an error nothing has
    /// changed.
    pub(crate) async fn commit(
        &mut self,
        attempt: Attempt,
        changes: Changes<B>,
        bolt: &mut B,
    ) -> Result<State<B::Key, B::Value>> {
        self.session.check_era(attempt.era)?;
        let txid = attempt.txid;
        let mut rewrites = Rewrites::with_capacity(self.recent.len() + changes.len());
        self.undo_attempt(txid, &mut rewrites).await?;
        let mut values = Vec::with_capacity(changes.len());
        for (key, change) in changes {
            consume_budget().await;
            let (stored_key, stored) = self.rows.get_key_value(&key).unzip();
            let row = rewrites.get(&key).map_or(stored, Option::as_ref);
            let before = row.and_then(Versioned::value);
            let (mut value, mut is_changed) = (before.cloned(), false);
            if row.is_none_or(|row| row.txid() != txid) {
                let mut entry = Entry::of(&key, &mut value, &mut is_changed);
                bolt.apply(change, &mut entry).await?;
            }
            if is_changed {
                let before = self.is_opaque.then(|| before.cloned());
                let row = Versioned::new(txid, value.clone(), before);
                // An equal key may have other bytes, which would give it a second row.
                rewrites.insert(stored_key.unwrap_or(&key).clone(), Some(row));
            }
            values.extend(value.map(|value| (key, value)));
        }
        self.store(txid, rewrites).await?;
        Ok(State::loaded(values).await)
    }

    /// Undoes what an earlier attempt at `txid` can undo, and forgets older removals.
    async fn undo_attempt(
        &self,
        txid: u64,
        rewrites: &mut Rewrites<B::Key, B::Value>,
    ) -> Result<()> {
        if txid < self.newest {
            let problem = format!(
                "cannot commit batch {txid} to state that has had batch {}: the position of the \
                 batch spout is older than the state",
                self.newest
            );
            return Err(Error::from(problem).fatal());
        }
        for key in &self.recent {
            consume_budget().await;
            let row = &self.rows[key];
            let rewrite = match (row.txid() == txid, row.before()) {
                (true, Some(before)) => {
                    before.map(|value| Versioned::new(txid - 1, Some(value.clone()), None))
                }
                (true, None) if self.is_opaque => {
                    let problem = format!(
                        "cannot undo batch {txid}, which was begun with transactional state: let \
                         it commit before making the spout or the state opaque"
                    );
                    return Err(Error::from(problem).fatal());
                }
                (false, _) if row.value().is_none() => None,
                _ => continue,
            };
            rewrites.insert(key.clone(), rewrite);
        }
        Ok(())
    }

    async fn store(&mut self, txid: u64, rewrites: Rewrites<B::Key, B::Value>) -> Result<()> {
        let (mut changes, mut added) = (Rows::default(), 0);
        for (key, row) in &rewrites {
            let before = changes.bytes();
            format::push_change(&mut changes, key, row.as_ref())
                .map_err(|error| Error::from(error).context("encoding state").fatal())?;
            added += usize::from(!self.rows.contains_key(key));
            format::yield_while_encoding(before, &changes).await;
        }
        if !changes.is_empty() {
            self.session.commit(changes).await?;
        }
        self.newest = txid;
        for key in std::mem::take(&mut self.recent) {
            if self.rows[&key].txid() == txid && !rewrites.contains_key(&key) {
                self.recent.push(key);
            }
            consume_budget().await;
        }
        self.make_room(added).await?;
        for (key, row) in rewrites {
            consume_budget().await;
            let Some(row) = row else {
                self.rows.remove(&key);
                continue;
            };
            if row.txid() == txid {
                self.recent.push(key.clone());
            }
            // `insert` would grow a full table even for a key that it has.
            match self.rows.get_mut(&key) {
                Some(stored) => *stored = row,
                None => _ = self.rows.insert(key, row),
            }
        }
        Ok(())
    }

    async fn make_room(&mut self, added: usize) -> Result<()> {
        if self.rows.len() <= MOST_REHASHED || self.rows.len() + added <= self.rows.capacity() {
            self.rows.reserve(added);
            return Ok(());
        }
        let mut rows = std::mem::take(&mut self.rows);
        let grown = off_thread(move || {
            rows.reserve(added);
            Ok(rows)
        });
        self.rows = grown.await.map_err(|error| Error::from(error).fatal())?;
        Ok(())
    }
}
