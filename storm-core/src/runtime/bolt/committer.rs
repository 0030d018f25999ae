//! Commits a task's state in the background, and acks the inputs that each commit covers.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_core::future::BoxFuture;
use tokio::time::Instant;

use super::outputs::BoltOutbox;
use crate::ack::{AckDeltas, Root};
use crate::api::State;
use crate::error::{Error, Result};
use crate::runtime::deadline::Deadline;
use crate::runtime::task::{Task, TaskExit, TaskResult};
use crate::store::{Change, Contents, Kept, Session, StateKey, StateValue};
use crate::task::TaskShared;
use crate::unwind::catch;

/// A lull this long starts a commit early. The spouts may be waiting at max pending.
const LULL: Duration = Duration::from_millis(5);

/// An operator changes `state`, passes each input to [`hold`](Self::hold), and forwards `is_due`,
/// `run_due_work`, `has_room` and `is_working`. Dropping it fails the inputs that are not committed.
pub(crate) struct StateCommitter<K, V> {
    pub(crate) state: State<K, V>,
    task: Task,
    /// The inputs whose changes are only in memory.
    held: Held,
    commit: Commit,
    /// Set while anything waits for a commit.
    interval: Deadline,
    lull: Deadline,
    has_new_input: bool,
    is_overdue: bool,
}

enum Commit {
    Idle(Session),
    Writing(BoxFuture<'static, Result<Session>>, Held),
    Written(Result<Session>, Held),
    Broken,
}

impl<K: StateKey, V: StateValue> StateCommitter<K, V> {
    /// Loads the task's keys. The bolt's spec must have been told to `keep_state`.
    pub(crate) async fn open(
        task: &Task,
        contents: Contents,
        combine: impl FnMut(&mut V, V) -> Kept,
    ) -> Result<Self> {
        let (session, entries) = Session::open(task.context.as_owner(), contents, combine).await?;
        task.sample_stored_keys(&entries);
        Ok(Self {
            state: State::loaded(entries),
            task: task.clone(),
            held: Held::new(task),
            commit: Commit::Idle(session),
            interval: Deadline::default(),
            lull: Deadline::default(),
            has_new_input: false,
            is_overdue: false,
        })
    }

    /// Leaves an input of the subscription `input` open until the next commit is done.
    #[inline(always)]
    pub(crate) fn hold(&mut self, roots: &[Root], input: usize) {
        self.held.acks.add_each(roots, -1);
        self.held.counts[input] += 1;
        self.has_new_input = true;
    }

    pub(crate) fn is_due(&mut self) -> bool {
        if let Commit::Writing(commit, _) = &mut self.commit
            && let Poll::Ready(result) = commit.as_mut().poll(&mut self.task.poll_context())
            && let Commit::Writing(_, held) = std::mem::replace(&mut self.commit, Commit::Broken)
        {
            self.commit = Commit::Written(result, held);
        }
        let is_wanted = self.wants_commit();
        match self.commit {
            Commit::Idle(_) => is_wanted,
            Commit::Written(..) => true,
            Commit::Writing(..) | Commit::Broken => false,
        }
    }

    fn wants_commit(&mut self) -> bool {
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

    /// Acks what has been committed, or starts a commit. It does nothing unless that is due.
    pub(crate) fn run_due_work(&mut self, outbox: &mut BoltOutbox) -> TaskResult {
        if !self.is_due() {
            return Ok(());
        }
        self.commit = match std::mem::replace(&mut self.commit, Commit::Broken) {
            Commit::Idle(session) => self.start_commit(session).map_err(TaskExit::Fatal)?,
            Commit::Written(result, held) => {
                let session = result.map_err(TaskExit::Fatal)?;
                held.ack(&self.task, &mut outbox.sends.deltas);
                Commit::Idle(session)
            }
            other => other,
        };
        Ok(())
    }

    fn start_commit(&mut self, mut session: Session) -> Result<Commit> {
        let changes = encoded(|| self.state.take_changes())?;
        let held = std::mem::replace(&mut self.held, Held::new(&self.task));
        self.interval.clear();
        self.lull.clear();
        self.is_overdue = false;
        if changes.is_empty() {
            return Ok(Commit::Written(Ok(session), held));
        }
        let commit = async move { session.commit(changes).await.map(|()| session) };
        Ok(Commit::Writing(Box::pin(commit), held))
    }

    /// `false` while the store is a whole interval behind, so that held inputs do not pile up.
    pub(crate) fn has_room(&self) -> bool {
        !self.is_overdue
    }

    /// Whether any input waits for a commit.
    pub(crate) fn is_working(&self) -> bool {
        match &self.commit {
            Commit::Writing(_, held) | Commit::Written(_, held) if !held.is_empty() => true,
            _ => !self.held.is_empty(),
        }
    }

    /// Commits what was changed without an input, at the task's end. After a halt that left inputs
    /// open it commits nothing, as they will be replayed.
    pub(crate) async fn close(&mut self) -> Result<()> {
        if self.is_working() {
            return Ok(());
        }
        let mut session = match std::mem::replace(&mut self.commit, Commit::Broken) {
            Commit::Idle(session) => session,
            Commit::Writing(commit, _) => commit.await?,
            Commit::Written(result, _) => result?,
            Commit::Broken => return Ok(()),
        };
        match encoded(|| self.state.take_changes())? {
            changes if changes.is_empty() => Ok(()),
            changes => session.commit(changes).await,
        }
    }
}

/// A value that cannot be encoded would stop every later commit too.
pub(crate) fn encoded<E: std::fmt::Display>(
    encode: impl FnOnce() -> Result<Vec<Change>, E>,
) -> Result<Vec<Change>> {
    let problem = match catch(encode) {
        Ok(Ok(changes)) => return Ok(changes),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => format!("panicked: {}", panic.0),
    };
    Err(Error::from(problem).context("encoding state").fatal())
}

/// Open inputs, as runs of one root.
struct Held {
    shared: Arc<TaskShared>,
    acks: AckDeltas,
    /// For each subscription.
    counts: Vec<u64>,
}

impl Held {
    fn new(task: &Task) -> Self {
        Self {
            shared: task.shared.clone(),
            acks: AckDeltas::default(),
            counts: vec![0; task.setup.spec().inputs.len()],
        }
    }

    fn is_empty(&self) -> bool {
        self.counts.iter().all(|&count| count == 0)
    }

    fn roots(&self) -> Vec<Root> {
        self.acks.sums.iter().map(|(root, _)| *root).collect()
    }

    fn ack(mut self, task: &Task, deltas: &mut AckDeltas) {
        if task.setup.settings.debug {
            self.shared.log_settlement(&self.roots(), None);
        }
        deltas.append(&mut self.acks);
        for (input, count) in self.counts.drain(..).enumerate() {
            self.shared.meter().inputs[input].acked += count;
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.is_empty() {
            return;
        }
        let failure = self.shared.reason_for_drop();
        self.shared.fail(&self.roots(), &failure);
        for (counts, &count) in self.shared.meter().inputs.iter_mut().zip(&self.counts) {
            (0..count).for_each(|_| counts.fail(failure.kind()));
        }
    }
}
