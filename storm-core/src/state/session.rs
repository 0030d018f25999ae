//! One task's right to write its keys.
//!
//! A store only offers to write if a table's header is as expected. The header names the owner of
//! each task's keys, so a commit of a task that has been replaced finds it changed.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use super::StoreErrorKind::{Fenced, Unavailable};
use super::format::{self, Change, Contents, HEADER_KEY, Header};
use super::store::{Connection, Write, Written, off_thread};
use super::{StateKey, StateValue, StoreError};
use crate::component::TaskContext;
use crate::error::{Error, Result};
use crate::topology::task_of_hash;

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(2);

pub(crate) struct Session {
    cx: TaskContext,
    connection: Box<dyn Connection>,
    token: u64,
    /// As it was last seen in the store.
    header: Vec<u8>,
}

impl Session {
    /// Takes over the keys of the task, and loads them. Nothing is written unless all of the
    /// component's state can be read.
    pub(crate) async fn open<K: StateKey, V: StateValue>(
        cx: &TaskContext,
        contents: Contents,
    ) -> Result<(Self, Vec<(K, V)>), StoreError> {
        let mut session = Self {
            cx: cx.clone(),
            connection: cx.store().connect(),
            token: RandomState::new().hash_one(()),
            header: Vec::new(),
        };
        match session.take_over(contents).await {
            Ok(entries) => Ok((session, entries)),
            Err(error) => Err(session.named(error)),
        }
    }

    async fn take_over<K: StateKey, V: StateValue>(
        &mut self,
        contents: Contents,
    ) -> Result<Vec<(K, V)>, StoreError> {
        self.load::<K, V>(contents, |_| true).await?;
        let (task, tasks) = (self.cx.task_index(), self.cx.task_count());
        loop {
            let mut header = Header::new::<K, V>(contents);
            if !self.header.is_empty() {
                let stored = Header::parse(&self.header)?;
                stored.expect(contents)?;
                header.succeed(stored);
            }
            header.seat(self.token, task, tasks);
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
    ) -> Result<Vec<(K, V)>, StoreError> {
        let rows = self.connection.read(self.cx.component_id()).await?;
        let Some(header) = Header::of(&rows)? else {
            return Ok(Vec::new());
        };
        header.expect(contents)?;
        if self.header.is_empty() {
            self.header.clone_from(&rows[HEADER_KEY]);
        }
        if rows.len() == 1 {
            return Ok(Vec::new());
        }
        off_thread(move || format::decode(&header, &rows, wanted)).await
    }

    /// Writes all of `changes` or none. While the store is unavailable, it reports that and tries
    /// again. Any other error is fatal: a stale task that restarted would unseat its successor.
    pub(crate) async fn commit(&mut self, changes: Vec<Change>) -> Result<()> {
        let changes = Arc::new(changes);
        let (mut delay, mut is_retry) = (FIRST_DELAY, false);
        loop {
            match self.try_commit(&changes, is_retry).await {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(error) if error.kind() == Unavailable => {
                    self.cx.report_error(self.named(error));
                    tokio::time::sleep(delay).await;
                    (delay, is_retry) = (LONGEST_DELAY.min(delay * 2), true);
                }
                Err(error) => return Err(Error::from(self.named(error)).fatal()),
            }
        }
    }

    async fn try_commit(
        &mut self,
        changes: &Arc<Vec<Change>>,
        is_retry: bool,
    ) -> Result<bool, StoreError> {
        if self.header.is_empty() {
            return Err(StoreError::damaged("it has vanished while in use"));
        }
        let header = Header::parse(&self.header)?;
        if !header.is_owner(self.token) {
            let problem = "has been taken over by a newer task, so this one must stop";
            return Err(StoreError::new(Fenced, problem));
        }
        // A request that timed out may still arrive, and must not undo the commits after it.
        let header = match is_retry {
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
        let written = self.connection.write(self.cx.component_id(), write).await?;
        let is_done = matches!(written, Written::Done);
        self.header = match written {
            Written::Done => header,
            Written::Refused { header } => header,
        };
        Ok(is_done)
    }

    fn named(&self, error: StoreError) -> StoreError {
        self.cx.store().blame(self.cx.component_id(), error)
    }
}
