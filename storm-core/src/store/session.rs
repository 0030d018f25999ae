//! One task's right to write its keys.
//!
//! A store only offers to write if a table's header is as expected. The header names the owner of
//! each task's keys, so a commit of a task that has been replaced finds it changed.

use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::bounds::{StateKey, StateValue};
use super::equal_keys::{self, Kept, OtherRows, Separated};
use super::error::StoreError;
use super::error::StoreErrorKind::{Unavailable, WrongType};
use super::format::{Contents, Header};
use super::layout::{self, RowKind, Section};
use super::rows::{Rows, parse_number};
use super::table::{Check, Table};
use super::time::{StoredTimers, TaskTime, decode_timers};
use super::{Refusal, Siblings, Store, Swap, Written, off_thread};
use crate::backoff::Backoff;
use crate::channel::Attempt;
use crate::error::{Error, ReportError, Result};

pub(super) const BACKOFF: Backoff = Backoff::millis(50, 2_000);

/// The task whose keys a [`Session`] writes.
pub(crate) struct Owner {
    pub(crate) store: Store,
    pub(crate) component: String,
    pub(crate) task_index: usize,
    pub(crate) task_count: usize,
    /// There if all of the component's tasks start in this process.
    pub(crate) siblings: Option<Arc<Siblings>>,
    pub(crate) report_error: ReportError,
    /// There under checkpoints.
    pub(crate) attempt: Option<Attempt>,
}

pub(crate) struct Session {
    pub(super) owner: Owner,
    table: Table,
    token: u64,
    /// The commits of this task and its predecessors. A store that has fewer has lost some.
    commits: u64,
    /// The era to put in the header with the next commit.
    era: Option<u64>,
    pub(super) other_rows: OtherRows,
}

impl Session {
    /// Loads the task's keys and takes them over. Nothing is written unless they can be read and
    /// pass `check`. `combine` makes one value of two that are stored for one key.
    pub(crate) async fn open<K: StateKey, V: StateValue>(
        owner: Owner,
        contents: Contents,
        check: Option<Check<V>>,
        combine: impl FnMut(&mut V, V) -> Kept,
    ) -> Result<(Self, Vec<(K, V)>), StoreError> {
        let mut session = Self {
            table: Table::new(&owner.store, &owner.component),
            owner,
            token: RandomState::new().hash_one(()),
            commits: 0,
            era: None,
            other_rows: OtherRows::default(),
        };
        let check = check.unwrap_or_else(|| Arc::new(|_| Ok(())));
        let rows = session.take_over(contents, &check).await;
        let rows = rows.map_err(|error| session.named(error))?;
        if contents != Contents::Windows
            && let Some(problem) = equal_keys::find(&rows.irregular)
        {
            let error = session.named(StoreError::new(WrongType, problem));
            (session.owner.report_error)(&error.into());
        }
        let entries;
        (session.other_rows, entries) = rows.combine(combine);
        Ok((session, entries))
    }

    async fn take_over<K: StateKey, V: StateValue>(
        &mut self,
        contents: Contents,
        check: &Check<V>,
    ) -> Result<Separated<K, V>, StoreError> {
        let (task, tasks) = (self.owner.task_index, self.owner.task_count);
        let (own, siblings) = (
            Section::entries_of(task, tasks),
            self.owner.siblings.clone(),
        );
        let turn = match &siblings {
            Some(siblings) => Some(siblings.take_turn().await),
            None => None,
        };
        let root = self.table.read_root::<K, V>(contents, own.clone(), check);
        let (header, before) = root.await?;
        drop(turn);
        let header = header.unwrap_or_else(|| Header::new::<K, V>(contents));
        if self.owner.attempt.is_none()
            && header.attempt.is_some()
            && !self.table.read(Section::staged()).await?.is_empty()
        {
            let problem = "has a checkpoint that is not finished: start the topology once more with checkpoints";
            return Err(StoreError::new(WrongType, problem));
        }
        // The header will name the new types, after which no task would check the others' keys.
        if siblings.is_none() && tasks > 1 && !header.has_types::<K, V>() {
            let all = self.table.read(Section::all_entries()).await?;
            Table::decode::<K, V, ()>(&header, all, check, drop).await?;
        }
        let rows = self.table.read(own.clone()).await?;
        let rows = Table::decode(&header, rows, check, equal_keys::separate).await?;
        if let Some(siblings) = &siblings {
            siblings.accept().await;
        }
        self.claim::<K, V>(contents).await?;

        // Until now, the task's predecessors could still commit.
        let after = self.table.read(Section::Root).await?;
        self.commits = after.number_at(&layout::count_key(task, tasks))?;
        if self.counts_of_predecessors(&before) == self.counts_of_predecessors(&after) {
            return Ok(rows);
        }
        tokio::task::spawn_blocking(move || drop(rows));
        let rows = self.table.read(own).await?;
        Table::decode(&header, rows, check, equal_keys::separate).await
    }

    async fn claim<K, V>(&mut self, contents: Contents) -> Result<(), StoreError> {
        loop {
            let mut header = Header::new::<K, V>(contents);
            if !self.table.header.is_empty() {
                let stored = Header::parse(&self.table.header)?;
                stored.expect(contents)?;
                if !stored.is_current() {
                    let problem = "an earlier release has just begun to write it";
                    return Err(StoreError::unavailable(problem));
                }
                header.inherit(stored);
            }
            if let Some(attempt) = self.owner.attempt {
                header.enter(attempt)?;
            }
            header.set_owner(self.token, self.owner.task_index, self.owner.task_count);
            let claim = (self.table).write(header.next_version(), None, Arc::default());
            if let Written::Done = claim.await? {
                return Ok(());
            }
        }
    }

    /// All counts but those of the task's siblings, whose commits never touch its keys.
    fn counts_of_predecessors<'a>(&self, root: &'a Rows) -> Vec<(&'a [u8], &'a [u8])> {
        let (task, tasks) = (self.owner.task_index, self.owner.task_count);
        let (own, prefix) = (layout::count_key(task, tasks), layout::count_prefix(tasks));
        let counts = root.iter().filter(|(key, _)| layout::is_count(key));
        (counts.filter(|(key, _)| *key == own || !key.starts_with(&prefix))).collect()
    }

    pub(crate) async fn read_timers<K: StateKey>(
        &mut self,
    ) -> Result<Vec<(K, StoredTimers)>, StoreError> {
        let own = Section::timers_of(self.owner.task_index, self.owner.task_count);
        let timers = match self.table.read(own).await {
            Ok(rows) if rows.is_empty() => Ok(Vec::new()),
            Ok(rows) => off_thread(move || decode_timers(&rows)).await,
            Err(error) => Err(error),
        };
        timers.map_err(|error| self.named(error))
    }

    pub(crate) async fn read_time(&mut self) -> Result<Option<TaskTime>, StoreError> {
        let (rows, owner) = (self.table.read(Section::watermarks()).await, &self.owner);
        let time =
            rows.and_then(|rows| TaskTime::decode(&rows, owner.task_index, owner.task_count));
        time.map_err(|error| self.named(error))
    }

    pub(crate) async fn read_rows(
        &mut self,
        kind: RowKind,
        hashes: RangeInclusive<u64>,
    ) -> Result<Rows, StoreError> {
        let rows = self
            .table
            .read(Section::Hashed {
                kind: kind as u8,
                hashes,
            })
            .await;
        rows.map_err(|error| self.named(error))
    }

    /// The entries of all tasks.
    pub(crate) async fn read_all<K: StateKey, V: StateValue>(
        &mut self,
    ) -> Result<Vec<(K, V)>, StoreError> {
        let read = async {
            let rows = self.table.read(Section::all_entries()).await?;
            let rows = super::format::decode(&Header::parse(&self.table.header)?, rows.iter())?;
            Ok(rows.into_iter().map(|row| (row.key, row.value)).collect())
        };
        read.await.map_err(|error| self.named(error))
    }

    /// Ties the state to the batches of one coordinator, as another's ids would mean nothing to it.
    pub(crate) fn check_era(&mut self, era: u64) -> Result<()> {
        if self.era.is_none() {
            self.era = Header::parse(&self.table.header)?.era;
        }
        if *self.era.get_or_insert(era) == era {
            return Ok(());
        }
        let problem = "has had other batches: the id of its batch spout has changed, or that \
                       spout's position is missing from the store";
        Err(self.fatal(StoreError::new(WrongType, problem)))
    }

    /// Writes all of `changes` or none. While the store is unavailable, it reports that and tries
    /// again. Any other error is fatal: a stale task that restarted would unseat its successor.
    pub(crate) async fn commit(&mut self, mut changes: Rows) -> Result<()> {
        self.other_rows.delete_stale(&mut changes).await;
        self.commit_exactly(changes).await
    }

    pub(super) async fn commit_exactly(&mut self, changes: Rows) -> Result<()> {
        let changes = Arc::new(changes);
        let mut failures = 0_u32;
        while let Err(error) = self.commit_with_cas(&changes, failures > 0).await {
            if error.kind() != Unavailable {
                return Err(self.fatal(error));
            }
            (self.owner.report_error)(&self.named(error).into());
            failures = failures.saturating_add(1);
            tokio::time::sleep(BACKOFF.after(failures)).await;
        }
        self.commits = self.commits.saturating_add(1);
        Ok(())
    }

    /// Commits, however often the task's siblings change the header.
    ///
    /// The write expects the task's count. So a request that timed out and arrives late cannot undo
    /// later commits, and a server that has gone back to an older copy is noticed.
    async fn commit_with_cas(
        &mut self,
        changes: &Arc<Rows>,
        is_retry: bool,
    ) -> Result<(), StoreError> {
        let (made, next) = (self.commits, self.commits.saturating_add(1));
        loop {
            let count = Swap {
                key: layout::count_key(self.owner.task_index, self.owner.task_count),
                expected: match made {
                    0 => Vec::new(),
                    _ => made.to_string().into_bytes(),
                },
                content: next.to_string().into_bytes(),
            };
            let (header, expected) = (self.header_to_commit()?, count.expected.clone());
            let written = self.table.write(header, Some(count), changes.clone());
            let Written::Refused(Refusal { count, .. }) = written.await? else {
                return Ok(());
            };
            let kept = parse_number(&count)?;
            if kept < made {
                let problem =
                    format!("it has come back with only {kept} of a task's {made} commits");
                return Err(StoreError::damaged(problem));
            }
            // A successor's commits are counted too, so only an owner may believe the count.
            self.header_to_commit()?;
            if is_retry && kept == next {
                return Ok(());
            }
            if count != expected {
                let problem = format!("it counts {kept} commits of a task that has made {made}");
                return Err(StoreError::damaged(problem));
            }
        }
    }

    /// The header that a commit leaves, if the last one seen lets this task commit.
    fn header_to_commit(&self) -> Result<Vec<u8>, StoreError> {
        if self.table.header.is_empty() {
            return Err(StoreError::damaged("it has vanished while in use"));
        }
        let mut header = Header::parse(&self.table.header)?;
        if !header.is_owner(self.token) {
            return Err(StoreError::fenced());
        }
        if header.era.is_some() || self.era.is_none() {
            return Ok(self.table.header.clone());
        }
        header.era = self.era;
        Ok(header.next_version())
    }

    fn fatal(&self, error: StoreError) -> Error {
        Error::from(self.named(error)).fatal()
    }

    pub(crate) fn named(&self, error: StoreError) -> StoreError {
        self.owner.store.blame(&self.owner.component, error)
    }
}
