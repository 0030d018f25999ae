//! A task's transactional state: values that know which batch last wrote them.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::api::{Entry, State, TransactionalBolt};
use crate::channel::Attempt;
use crate::error::{Error, Result};
use crate::runtime::task::Task;
use crate::store::{Contents, Session, Versioned, format, keep_newer};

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
            keep_newer,
        )
        .await?;
        task.sample_stored_keys(&rows);
        let newest = rows.iter().map(|(_, row)| row.txid()).max().unwrap_or(0);
        let recent = (rows.iter())
            .filter(|(_, row)| row.txid() == newest || row.value().is_none())
            .map(|(key, _)| key.clone());
        Ok(Self {
            session,
            is_opaque,
            newest,
            recent: recent.collect(),
            rows: rows.into_iter().collect(),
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
        let mut rewrites = self.undo_attempt(txid)?;
        let mut values = Vec::with_capacity(changes.len());
        for (key, change) in changes {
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
        Ok(State::loaded(values))
    }

    /// Undoes what an earlier attempt at `txid` can undo, and forgets older removals.
    fn undo_attempt(&self, txid: u64) -> Result<Rewrites<B::Key, B::Value>> {
        if txid < self.newest {
            let problem = format!(
                "cannot commit batch {txid} to state that has had batch {}: the position of the \
                 batch spout is older than the state",
                self.newest
            );
            return Err(Error::from(problem).fatal());
        }
        let mut rewrites = Rewrites::new();
        for key in &self.recent {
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
        Ok(rewrites)
    }

    async fn store(&mut self, txid: u64, rewrites: Rewrites<B::Key, B::Value>) -> Result<()> {
        if !rewrites.is_empty() {
            let changes = (rewrites.iter()).map(|(key, row)| format::change(key, row.as_ref()));
            let changes = changes.collect::<Result<_, _>>();
            let unencodable = |error| Error::from(error).context("encoding state").fatal();
            self.session.commit(changes.map_err(unencodable)?).await?;
        }
        self.newest = txid;
        (self.recent).retain(|key| self.rows[key].txid() == txid && !rewrites.contains_key(key));
        for (key, row) in rewrites {
            let Some(row) = row else {
                self.rows.remove(&key);
                continue;
            };
            if row.txid() == txid {
                self.recent.push(key.clone());
            }
            self.rows.insert(key, row);
        }
        Ok(())
    }
}
