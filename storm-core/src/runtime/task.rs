//! What every part of a running task shares, and what it makes of user code's results.

use std::future::poll_fn;
use std::ops::Deref;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;

use super::checkpoint::Epochs;
use super::setup::TaskSetup;
use crate::ack::{Failure, FailureKind};
use crate::api::{Placement, TaskContext, TaskInternals};
use crate::error::{Error, ReportError, Result};
use crate::store::StateKey;
use crate::task::{Command, SystemClock, TaskEvent, TaskShared, Transport};
use crate::unwind::Panic;

/// How long a halted task's last calls may take.
pub(crate) const GRACE: Duration = Duration::from_secs(2);

/// How a call of user code ended.
pub(crate) type CallResult<T = ()> = Result<Result<T>, Panic>;

/// Why a component cannot go on.
pub(crate) enum TaskExit {
    /// It is replaced by a fresh one. This has been reported.
    Restart(Failure),
    /// The task ends with this error.
    Fatal(Error),
}

pub(crate) type TaskResult<T = ()> = Result<T, TaskExit>;

/// A cheap handle on a running task's setup, transport and context.
#[derive(Clone)]
pub(crate) struct Task(Arc<TaskInner>);

pub(crate) struct TaskInner {
    pub(crate) setup: TaskSetup,
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) shared: Arc<TaskShared>,
    pub(crate) context: TaskContext,
    pub(crate) clock: SystemClock,
    /// There under checkpoints, for all but their coordinator.
    pub(super) epochs: Option<Mutex<Epochs>>,
    /// The blocks of roots that it has used. A rollback must not hand them out again.
    pub(super) root_blocks: AtomicU64,
    /// Wakes the task. With it, the loops can poll timers and streams without awaiting them.
    pub(crate) waker: Waker,
}

impl Deref for Task {
    type Target = TaskInner;

    #[inline(always)]
    fn deref(&self) -> &TaskInner {
        &self.0
    }
}

impl Task {
    /// Lets the bolt's key sample compare later keys with those that the task has loaded.
    pub(crate) async fn sample_stored_keys<K: StateKey, V: Sync>(&self, entries: &[(K, V)]) {
        let (spec, tasks) = (self.setup.spec(), self.context.task_count());
        for some in entries.chunks(8) {
            if let Some(problem) = spec.sample_stored_keys(some.iter().map(|(key, _)| key), tasks) {
                self.context.report_error(problem);
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    pub(crate) fn new(setup: TaskSetup, transport: Arc<dyn Transport>) -> Self {
        let shared = setup.mailbox.shared().clone();
        shared.open(transport.clone(), setup.settings.debug);
        let (meter, listener, task) = (
            shared.clone(),
            transport.clone(),
            u32::from(setup.task_id()),
        );
        let report_error: ReportError = Arc::new(move |error| {
            let message = error.to_string();
            tracing::error!(parent: None, component = &**meter.component(), task, "{message}");
            meter.meter().errors += 1;
            listener.notify(TaskEvent::Error(&message));
        });
        let components = setup.topology.components().iter().enumerate();
        let placement = Placement {
            topology: setup.name.clone(),
            components: components
                .map(|(index, spec)| (spec.id.clone(), setup.layout.tasks(index).clone()))
                .collect(),
            component: setup.component,
            task_index: setup.task_index,
            shared: setup.mailbox.shared().clone(),
            config: setup.settings.config.clone(),
            internals: TaskInternals::new(
                setup.topology.graph.clone(),
                setup.component,
                setup.max_record_bytes,
            ),
            store: setup
                .spec()
                .store
                .clone()
                .unwrap_or_else(|| setup.default_store.clone()),
            siblings: setup.siblings.clone(),
        };
        Self(Arc::new(TaskInner {
            context: TaskContext::new(placement, report_error),
            waker: Waker::from(shared.clone()),
            clock: SystemClock::start(),
            epochs: (setup.topology.graph.checkpoint_interval)
                .filter(|_| setup.coordinator().is_some())
                .map(|interval| Mutex::new(Epochs::new(interval))),
            root_blocks: AtomicU64::new(0),
            setup,
            transport,
            shared,
        }))
    }

    #[inline(always)]
    pub(crate) fn poll_context(&self) -> Context<'_> {
        Context::from_waker(&self.waker)
    }

    /// Whether the end of input leaves its windows and timers in the store, for a later run.
    pub(crate) fn leaves_state_open(&self) -> bool {
        self.setup.spec().store.is_some() && self.setup.mailbox.is_suspending()
    }

    /// Reports a call that did not succeed. Gives the failure of its input, and whether to go on.
    #[cold]
    pub(crate) fn report_failure(&self, cause: Result<Error, Panic>) -> (Failure, TaskResult) {
        match cause {
            Ok(error) => {
                let failure = self
                    .shared
                    .failure(FailureKind::Failed)
                    .with_message(&error);
                if error.is_fatal() {
                    return (failure, Err(TaskExit::Fatal(error)));
                }
                let next = match error.restarts() {
                    true => Err(TaskExit::Restart(failure.clone())),
                    false => Ok(()),
                };
                self.context.report_error(error);
                (failure, next)
            }
            Err(Panic(message)) => {
                self.context.report_error(format!("panicked: {message}"));
                let failure = self
                    .shared
                    .failure(FailureKind::Panicked)
                    .with_message(message);
                (failure.clone(), Err(TaskExit::Restart(failure)))
            }
        }
    }

    /// Gives a call's value, or reports its error or panic as
    /// [`report_failure`](Self::report_failure) does.
    #[inline(always)]
    pub(crate) fn split_result<T>(
        &self,
        called: CallResult<T>,
    ) -> Result<T, (Failure, TaskResult)> {
        match called {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) => Err(self.report_failure(Ok(error))),
            Err(panic) => Err(self.report_failure(Err(panic))),
        }
    }

    /// For a call that has no input to fail.
    #[inline(always)]
    pub(crate) fn check(&self, called: CallResult) -> TaskResult {
        self.split_result(called).or_else(|(_, next)| next)
    }

    /// For `open` and `prepare`. An error or panic is fatal at the first start, and causes another
    /// restart at a later one.
    pub(crate) fn check_start<T>(&self, called: CallResult<T>, is_first: bool) -> TaskResult<T> {
        match called {
            Ok(Err(error)) if is_first => Err(TaskExit::Fatal(error)),
            Err(Panic(message)) if is_first => {
                Err(TaskExit::Fatal(format!("panicked: {message}").into()))
            }
            later => (self.split_result(later))
                .map_err(|(failure, next)| next.err().unwrap_or(TaskExit::Restart(failure))),
        }
    }

    /// For `cleanup` and `close`, after which there is nothing to restart.
    pub(crate) fn check_end(&self, called: CallResult) -> Result<()> {
        match self.check(called) {
            Err(TaskExit::Fatal(error)) => Err(error),
            Ok(()) | Err(TaskExit::Restart(_)) => Ok(()),
        }
    }

    /// Runs `work`, or drops it once the task is told to halt.
    pub(crate) async fn unless_halted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        poll_fn(|cx| match self.setup.mailbox.command() {
            Command::Halt => Poll::Ready(None),
            _ => work.as_mut().poll(cx).map(Some),
        })
        .await
    }

    /// Gives the last calls of a task that ends early their [`GRACE`].
    pub(crate) async fn within_grace(&self, last_calls: impl Future<Output = Result<()>>) {
        let ended = tokio::time::timeout(GRACE, last_calls).await;
        let late = |_| Err(format!("did not end within {GRACE:?} of being stopped").into());
        if let Err(error) = ended.unwrap_or_else(late) {
            self.context.report_error(error);
        }
    }
}
