//! One task's right to write its keys.
//!
//! A store only offers to write if a table's header is as expected. The header names the owner of
//! each task's keys, so a commit of a task that has been replaced finds it changed.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use super::bounds::{StateKey, StateValue};
use super::equal_keys::{self, Kept, OtherRows};
use super::error::StoreError;
use super::error::StoreErrorKind::{Fenced, Unavailable, WrongType};
use super::format::{Change, Contents, HEADER_KEY, Header, Row};
use super::{Connection, Store, Write, Written, format, off_thread};
use crate::error::{Error, ReportError, Result};
use crate::tuple::key::task_of_hash;

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(2);

/// The task whose keys a [`Session`] writes.
pub(crate) struct Owner {
    pub(crate) store: Store,
    pub(crate) component: String,
    pub(crate) task_index: usize,
    pub(crate) task_count: usize,
    pub(crate) report_error: ReportError,
}

pub(crate) struct Session {
    owner: Owner,
    connection: Box<dyn Connection>,
    token: u64,
    /// As it was last seen in the store.
    header: Vec<u8>,
    /// Those of this task and its predecessors. A store that has fewer has lost some.
    commits: u64,
    /// For the header, with the next commit.
    era: Option<u64>,
    other_rows: OtherRows,
}

impl Session {
    /// Takes over the keys of the task, and loads them. Nothing is written unless all of the
    /// component's state can be read. `combine` makes one value of two that are stored for one key.
    pub(crate) async fn open<K: StateKey, V: StateValue>(
        owner: Owner,
        contents: Contents,
        combine: impl FnMut(&mut V, V) -> Kept,
    ) -> Result<(Self, Vec<(K, V)>), StoreError> {
        let mut session = Self {
            connection: owner.store.connect(),
            owner,
            token: RandomState::new().hash_one(()),
            header: Vec::new(),
            commits: 0,
            era: None,
            other_rows: OtherRows::default(),
        };
        let rows = session.take_over(contents).await;
        let rows = rows.map_err(|error| session.named(error))?;
        let entries;
        (session.other_rows, entries) = OtherRows::split_off(rows, combine);
        Ok((session, entries))
    }

    async fn take_over<K: StateKey, V: StateValue>(
        &mut self,
        contents: Contents,
    ) -> Result<Vec<Row<K, V>>, StoreError> {
        let all = self.load::<K, V>(contents, |_| true).await?;
        let (task, tasks) = (self.owner.task_index, self.owner.task_count);
        let merges_all = contents == Contents::Windows && tasks == 1;
        if task == 0
            && !merges_all
            && let Some(problem) = equal_keys::find(&all)
        {
            let error = self.named(StoreError::new(WrongType, problem));
            (self.owner.report_error)(&error.into());
        }
        drop(all);
        loop {
            let mut header = Header::new::<K, V>(contents);
            if !self.header.is_empty() {
                let stored = Header::parse(&self.header)?;
                stored.expect(contents)?;
                header.inherit(stored);
            }
            header.set_owner(self.token, task, tasks);
            if self.write(header.next_version(), Arc::default()).await? {
                break;
            }
        }
        // Until now, the task's predecessor could still commit.
        let is_own = move |hash| task_of_hash(hash, tasks) == task;
        self.load(contents, is_own).await
    }

    async fn load<K: StateKey, V: StateValue>(
        &mut self,
        contents: Contents,
        wanted: impl Fn(u64) -> bool + Send + 'static,
    ) -> Result<Vec<Row<K, V>>, StoreError> {
        let rows = self.connection.read(&self.owner.component).await?;
        let Some(header) = Header::of(&rows)? else {
            return Ok(Vec::new());
        };
        header.expect(contents)?;
        if self.header.is_empty() {
            self.header.clone_from(&rows[HEADER_KEY]);
        }
        self.commits = format::count_in(&rows, self.owner.task_index)?;
        if format::entries_in(&rows).next().is_none() {
            return Ok(Vec::new());
        }
        off_thread(move || format::decode(&header, &rows, wanted)).await
    }

    /// Ties the state to the batches of one coordinator, as another's ids would mean nothing to it.
    pub(crate) fn check_era(&mut self, era: u64) -> Result<()> {
        if self.era.is_none() {
            self.era = Header::parse(&self.header)?.era;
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
    pub(crate) async fn commit(&mut self, mut changes: Vec<Change>) -> Result<()> {
        self.other_rows.delete_stale(&mut changes);
        let commits = self.commits.saturating_add(1);
        changes.push(format::count_change(self.owner.task_index, commits));
        let changes = Arc::new(changes);
        let (mut delay, mut is_retry) = (FIRST_DELAY, false);
        while let Err(error) = self.commit_with_cas(&changes, is_retry).await {
            if error.kind() != Unavailable {
                return Err(self.fatal(error));
            }
            (self.owner.report_error)(&self.named(error).into());
            tokio::time::sleep(delay).await;
            (delay, is_retry) = (LONGEST_DELAY.min(delay * 2), true);
        }
        self.commits = commits;
        Ok(())
    }

    /// Commits, however often the task's siblings change the header.
    async fn commit_with_cas(
        &mut self,
        changes: &Arc<Vec<Change>>,
        is_retry: bool,
    ) -> Result<(), StoreError> {
        if is_retry {
            self.check_for_loss().await?;
        }
        while !self.try_commit(changes, is_retry).await? {}
        Ok(())
    }

    /// A server may come back with an older copy. The keys that never change again would then keep
    /// their old values there, unnoticed.
    async fn check_for_loss(&mut self) -> Result<(), StoreError> {
        let rows = self.connection.read(&self.owner.component).await?;
        let (kept, made) = (
            format::count_in(&rows, self.owner.task_index)?,
            self.commits,
        );
        if kept < made {
            let problem = format!("it has come back with only {kept} of a task's {made} commits");
            return Err(StoreError::damaged(problem));
        }
        Ok(())
    }

    async fn try_commit(
        &mut self,
        changes: &Arc<Vec<Change>>,
        is_retry: bool,
    ) -> Result<bool, StoreError> {
        if self.header.is_empty() {
            return Err(StoreError::damaged("it has vanished while in use"));
        }
        let mut header = Header::parse(&self.header)?;
        if !header.is_owner(self.token) {
            let problem = "has been taken over by a newer task, so this one must stop";
            return Err(StoreError::new(Fenced, problem));
        }
        let is_new_era = header.era.is_none() && self.era.is_some();
        header.era = header.era.or(self.era);
        // A request that timed out may still arrive, and must not undo the commits after it.
        let header = match is_retry || is_new_era {
            true => header.next_version(),
            false => self.header.clone(),
        };
        self.write(header, changes.clone()).await
    }

    /// `false` if the header had changed, which is now known.
    async fn write(
        &mut self,
        header: Vec<u8>,
        changes: Arc<Vec<Change>>,
    ) -> Result<bool, StoreError> {
        let write = Write {
            expected: self.header.clone(),
            header: header.clone(),
            changes,
        };
        let written = self.connection.write(&self.owner.component, write).await?;
        let is_done = matches!(written, Written::Done);
        self.header = match written {
            Written::Done => header,
            Written::Refused { header } => header,
        };
        Ok(is_done)
    }

    fn fatal(&self, error: StoreError) -> Error {
        Error::from(self.named(error)).fatal()
    }

    fn named(&self, error: StoreError) -> StoreError {
        self.owner.store.blame(&self.owner.component, error)
    }
}
