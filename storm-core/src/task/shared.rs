//! The part of a task that its tickets and emitters reach, from any thread.

use std::sync::Arc;
use std::task::{Wake, Waker};

use futures_util::task::AtomicWaker;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use slab::Slab;

use crate::ack::{AckDeltas, Anchor, Failure, FailureKind, Groups, HOLD, Root, Roots};
use crate::stats::Meter;

type Renew = Arc<dyn Fn(&[Root]) + Send + Sync>;

/// Settlements wait here for the task, so that they reach the spout in order with its other sums.
pub(crate) struct TaskShared {
    component: Arc<str>,
    state: Mutex<State>,
    waker: AtomicWaker,
}

struct State {
    deltas: AckDeltas,
    /// The inputs that have a ticket.
    held: Slab<Held>,
    untracked_held: usize,
    /// The anchors of the batch that is being executed.
    current_batch: (Vec<Anchor>, Groups),
    /// Set while a crashed bolt is dropped, so that its tickets give the true reason.
    blame: Option<Failure>,
    renew: Option<Renew>,
    debug: bool,
    meter: Meter,
}

struct Held {
    roots: Roots,
    input: usize,
}

impl TaskShared {
    pub(crate) fn new(component: Arc<str>, meter: Meter) -> Self {
        let state = State {
            deltas: AckDeltas::default(),
            held: Slab::new(),
            untracked_held: 0,
            current_batch: Default::default(),
            blame: None,
            renew: None,
            debug: false,
            meter,
        };
        Self {
            component,
            state: Mutex::new(state),
            waker: AtomicWaker::new(),
        }
    }

    pub(crate) fn component(&self) -> &Arc<str> {
        &self.component
    }

    /// A failure that happened in this task.
    pub(crate) fn failure(&self, kind: FailureKind) -> Failure {
        Failure::new(kind).with_component(self.component.clone())
    }

    pub(crate) fn meter(&self) -> MappedMutexGuard<'_, Meter> {
        MutexGuard::map(self.state.lock(), |state| &mut state.meter)
    }

    pub(crate) fn open(&self, renew: Renew, debug: bool) {
        let mut state = self.state.lock();
        state.renew = Some(renew);
        state.debug = debug;
    }

    /// Lets go of the transport, which in turn holds this desk.
    pub(crate) fn close(&self) {
        let _dropped_unlocked = self.state.lock().renew.take();
    }

    pub(crate) fn register(&self, waker: &Waker) {
        self.waker.register(waker);
    }

    pub(crate) fn wake_task(&self) {
        self.waker.wake();
    }

    /// Starts the timeouts of `roots` again. It does not wait for the task, which may be blocked.
    pub(crate) fn renew(&self, roots: &[Root]) {
        let renew = self.state.lock().renew.clone();
        if let Some(renew) = renew.filter(|_| !roots.is_empty()) {
            renew(roots);
        }
    }

    /// Keeps an input's trees open until it is settled. Only the task itself calls this.
    #[inline]
    pub(crate) fn hold(&self, roots: Roots, input: usize) -> usize {
        let mut state = self.state.lock();
        state.deltas.add_each(&roots, HOLD);
        state.untracked_held += usize::from(roots.is_empty());
        state.held.insert(Held { roots, input })
    }

    /// Ends a hold: with the number of children that were anchored to it, or with a failure.
    #[inline]
    pub(crate) fn settle(&self, key: usize, outcome: Result<i64, Failure>) {
        let mut state = self.state.lock();
        let Held { roots, input } = state.held.remove(key);
        // A task always collects the ledger before it parks.
        let task_will_look = !state.deltas.is_empty();
        state.untracked_held -= usize::from(roots.is_empty());
        match &outcome {
            Ok(children) => {
                state.deltas.add_each(&roots, children - 1 - HOLD);
                state.meter.inputs[input].acked += 1;
            }
            Err(failure) => {
                state.deltas.fail_each(&roots, failure);
                state.meter.inputs[input].fail(failure.kind());
            }
        }
        let debug = state.debug;
        drop(state);
        if debug {
            self.log_settlement(&roots, outcome.as_ref().err());
        }
        if !task_will_look {
            self.wake_task();
        }
    }

    #[cold]
    pub(crate) fn log_settlement(&self, roots: &[Root], failure: Option<&Failure>) {
        let component = &*self.component;
        match failure {
            None => tracing::info!(component, ?roots, "ack"),
            Some(failure) => tracing::info!(component, ?roots, %failure, "fail"),
        }
    }

    /// Counts one more child for each of `roots`, which tickets of this desk hold open.
    pub(crate) fn count_child(&self, roots: &[Root]) {
        self.state.lock().deltas.add_each(roots, 1);
        self.wake_task();
    }

    pub(crate) fn fail(&self, roots: &[Root], failure: &Failure) {
        self.state.lock().deltas.fail_each(roots, failure);
        self.wake_task();
    }

    /// Why a ticket that is being dropped fails.
    pub(crate) fn reason_for_drop(&self) -> Failure {
        let blame = self.state.lock().blame.clone();
        blame.unwrap_or_else(|| match std::thread::panicking() {
            true => self.failure(FailureKind::Panicked),
            false => self.failure(FailureKind::Dropped),
        })
    }

    pub(crate) fn set_drop_reason(&self, failure: Option<Failure>) {
        self.state.lock().blame = failure;
    }

    pub(crate) fn collect_into(&self, deltas: &mut AckDeltas) {
        deltas.append(&mut self.state.lock().deltas);
    }

    /// How many tickets are out: all of them, and those of untracked inputs.
    pub(crate) fn tickets_out(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.held.len(), state.untracked_held)
    }

    /// Notes which trees the task is working on, in case one of them times out.
    pub(crate) fn set_current_batch(
        &self,
        anchors: impl IntoIterator<Item = Anchor>,
        groups: &Groups,
    ) {
        let current_batch = &mut self.state.lock().current_batch;
        current_batch.0.clear();
        current_batch.0.extend(anchors);
        current_batch.1 = groups.clone();
    }

    pub(crate) fn for_each_current(&self, visit: impl FnMut(Root)) {
        let (anchors, groups) = &self.state.lock().current_batch;
        let roots = anchors.iter().flat_map(|anchor| groups.roots(anchor));
        roots.copied().for_each(visit);
    }

    pub(crate) fn for_each_held(&self, mut visit: impl FnMut(Root)) {
        for (_, held) in &self.state.lock().held {
            held.roots.iter().copied().for_each(&mut visit);
        }
    }
}

impl Wake for TaskShared {
    fn wake(self: Arc<Self>) {
        self.wake_task();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.wake_task();
    }
}

impl std::fmt::Debug for TaskShared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Desk").field(&self.component).finish()
    }
}
