//! Commits a task's state in the background, and acks the inputs that each commit covers.

use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_core::future::BoxFuture;
use tokio::time::Instant;

use super::outputs::BoltOutbox;
use super::pending_inputs::PendingInputs;
use crate::ack::Anchor;
use crate::api::State;
use crate::error::{Error, Result};
use crate::runtime::deadline::Deadline;
use crate::runtime::task::{Task, TaskExit, TaskResult};
use crate::store::{Check, Contents, Kept, Rows, Session, StateKey, StateValue, TaskTime};
use crate::tuple::ValueError;
use crate::unwind::catch_async;

/// A lull this long starts a commit early. The spouts may be waiting at max pending.
const LULL: Duration = Duration::from_millis(5);
/// Urgent commits take about one part in this many of the task's time, at most.
const URGENT_SHARE: u32 = 32;
/// Bounds what waits for a store that is away, behind a spout that probes do not stop.
const MOST_HELD_TREES: usize = 1 << 21;

/// An operator changes `state`, passes each input to [`hold`](Self::hold), and forwards `is_due`,
/// `run_due_work`, `has_room` and `is_working`. Dropping it fails the inputs that are not committed.
pub(crate) struct StateCommitter<K, V> {
    pub(crate) state: State<K, V>,
    /// The event time that is stored with a fold's windows.
    pub(crate) time: Option<TaskTime>,
    stored_time: Option<TaskTime>,
    pub(crate) task: Task,
    /// The inputs whose changes are only in memory.
    held: PendingInputs,
    /// The inputs whose changes are in the commit that is under way.
    committing: PendingInputs,
    commit: Commit,
    /// Set while anything waits for a commit.
    interval: Deadline,
    lull: Deadline,
    has_new_input: bool,
    is_overdue: bool,
    /// How many commits have started, and how many are done.
    pub(crate) started: u64,
    pub(crate) done: u64,
    /// Whether something waits for the next commit, and from when on that may start.
    is_urgent: bool,
    rested_at: Instant,
    rest: Deadline,
}

enum Commit {
    Idle(Session),
    Writing(BoxFuture<'static, Result<Session>>),
    Written(Result<Session>),
    Broken,
    /// The changes go into checkpoints, so inputs need not wait for them.
    ByCheckpoints,
}

impl<K: StateKey, V: StateValue> StateCommitter<K, V> {
    /// Loads the task's keys. The bolt's spec must have been told to `keep_state`.
    pub(crate) async fn open(
        task: &Task,
        contents: Contents,
        check: Option<Check<V>>,
        combine: impl FnMut(&mut V, V) -> Kept,
    ) -> Result<Self> {
        let (mut session, entries) =
            Session::open(task.as_owner(), contents, check, combine).await?;
        task.sample_stored_keys(&entries).await;
        let (mut state, mut time) = (State::loaded(entries).await, None);
        match contents {
            Contents::Windows => time = session.read_time().await?,
            _ => {
                state
                    .restore_timers(session.read_timers().await?, task.setup.spec().expiry)
                    .await
            }
        }
        Ok(Self {
            state,
            time,
            stored_time: time,
            task: task.clone(),
            held: PendingInputs::new(task)?,
            committing: PendingInputs::new(task)?,
            commit: match task.has_checkpoints() {
                true => {
                    task.lend_session(session);
                    Commit::ByCheckpoints
                }
                false => Commit::Idle(session),
            },
            interval: Deadline::default(),
            lull: Deadline::default(),
            has_new_input: false,
            is_overdue: false,
            started: 0,
            done: 0,
            is_urgent: false,
            rested_at: Instant::now(),
            rest: Deadline::default(),
        })
    }

    /// Leaves an input of the subscription `input` open until the next commit is done. Gives what to add
    /// to its count now.
    #[inline(always)]
    #[must_use]
    pub(crate) fn hold(&mut self, anchor: Anchor, input: usize) -> i64 {
        if let Commit::ByCheckpoints = self.commit {
            self.held.count_acked(input);
            return -1;
        }
        self.held.add(anchor, input);
        self.has_new_input = true;
        0
    }

    /// Has the next commit start soon. Gives what [`done`](Self::done) will be once it has ended.
    pub(crate) fn hurry(&mut self) -> u64 {
        self.is_urgent = true;
        self.started + 1
    }

    pub(crate) fn is_due(&mut self) -> bool {
        self.held.publish_counts();
        self.is_commit_due()
            | self.held.is_renewal_due(&self.task)
            | self.committing.is_renewal_due(&self.task)
    }

    fn is_commit_due(&mut self) -> bool {
        if let Commit::Writing(commit) = &mut self.commit
            && let Poll::Ready(result) = commit.as_mut().poll(&mut self.task.poll_context())
        {
            self.commit = Commit::Written(result);
        }
        let is_wanted = !self.task.has_checkpoints() && self.wants_commit();
        match self.commit {
            Commit::Idle(_) => is_wanted,
            Commit::Written(_) => true,
            Commit::Writing(_) | Commit::Broken | Commit::ByCheckpoints => false,
        }
    }

    fn wants_commit(&mut self) -> bool {
        if self.is_urgent {
            self.rest.set(self.rested_at);
            if self.rested_at <= Instant::now() || self.rest.poll_elapsed(&self.task).is_some() {
                return true;
            }
        }
        if self.held.is_empty() && !self.state.has_changes() {
            return false;
        }
        (self.interval).set_unless_running(self.task.setup.settings.commit_interval);
        self.is_overdue = self.interval.poll_elapsed(&self.task).is_some();
        if std::mem::take(&mut self.has_new_input) {
            self.lull.set(Instant::now() + LULL);
        }
        self.is_overdue || self.lull.poll_elapsed(&self.task).is_some()
    }

    pub(crate) fn renew_if_due(&mut self) {
        self.held.renew_if_due();
        self.committing.renew_if_due();
    }

    /// Acks what has been committed, or starts a commit. It does nothing unless that is due.
    pub(crate) async fn run_due_work(&mut self, outbox: &mut BoltOutbox) -> TaskResult {
        self.renew_if_due();
        if !self.is_commit_due() {
            return Ok(());
        }
        self.commit = match std::mem::replace(&mut self.commit, Commit::Broken) {
            Commit::Idle(session) => self.start_commit(session).await.map_err(TaskExit::Fatal)?,
            Commit::Written(result) => {
                let session = result.map_err(TaskExit::Fatal)?;
                self.committing.release_all(&mut outbox.sends.deltas);
                self.done += 1;
                Commit::Idle(session)
            }
            other => other,
        };
        Ok(())
    }

    async fn start_commit(&mut self, mut session: Session) -> Result<Commit> {
        let since = Instant::now();
        let changes = self.take_changes().await?;
        (self.started, self.is_urgent) = (self.started + 1, false);
        self.rested_at = since + since.elapsed() * URGENT_SHARE;
        self.rest.clear();
        std::mem::swap(&mut self.held, &mut self.committing);
        self.interval.clear();
        self.lull.clear();
        self.is_overdue = false;
        if changes.is_empty() {
            return Ok(Commit::Written(Ok(session)));
        }
        let commit = async move { session.commit(changes).await.map(|()| session) };
        Ok(Commit::Writing(Box::pin(commit)))
    }

    pub(crate) async fn take_changes(&mut self) -> Result<Rows> {
        let mut changes = encoded(self.state.take_changes()).await?;
        // A checkpoint needs every task's time, or a task without keys would take late records as new.
        let is_wanted =
            !changes.is_empty() || (self.task.has_checkpoints() && self.time != self.stored_time);
        if let Some(time) = self.time.filter(|_| is_wanted) {
            self.stored_time = self.time;
            time.push(
                &mut changes,
                self.task.context.task_index(),
                self.task.context.task_count(),
            );
        }
        Ok(changes)
    }

    /// While the store is behind, tracked inputs are still taken: here they cannot time out, as they
    /// would in the inbox, and their spouts stop by themselves. Others have only this to stop them.
    pub(crate) fn has_room(&self) -> bool {
        !self.is_overdue || (self.held.is_latest_tracked() && self.held.trees() < MOST_HELD_TREES)
    }

    /// Whether the store is a whole interval behind.
    pub(crate) fn waits_for_store(&self) -> bool {
        self.is_overdue
    }

    /// Whether any input waits for a commit.
    pub(crate) fn is_working(&self) -> bool {
        !self.held.is_empty() || !self.committing.is_empty()
    }

    /// Commits what was changed without an input, at the task's end. After a halt that left inputs
    /// open it commits nothing, as they will be replayed.
    pub(crate) async fn close(&mut self) -> Result<()> {
        if self.is_working() || self.task.has_checkpoints() {
            return Ok(());
        }
        let mut session = match std::mem::replace(&mut self.commit, Commit::Broken) {
            Commit::Idle(session) => session,
            Commit::Writing(commit) => commit.await?,
            Commit::Written(result) => result?,
            Commit::Broken | Commit::ByCheckpoints => return Ok(()),
        };
        match self.take_changes().await? {
            changes if changes.is_empty() => Ok(()),
            changes => session.commit(changes).await,
        }
    }
}

/// A value that cannot be encoded would stop every later commit too.
async fn encoded(encode: impl Future<Output = Result<Rows, ValueError>>) -> Result<Rows> {
    let problem = match catch_async(pin!(encode)).await {
        Ok(Ok(changes)) => return Ok(changes),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => format!("panicked: {}", panic.0),
    };
    Err(Error::from(problem).context("encoding state").fatal())
}
