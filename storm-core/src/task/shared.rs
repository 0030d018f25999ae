//! The part of a task that its tickets and emitters reach, from any thread.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

use foldhash::HashMap;

use super::Transport;
use super::time::CurrentTime;
use crate::ack::{AckDeltas, Anchor, Failure, FailureKind, HOLD, Root};
use crate::channel::Stamp;
use crate::stats::Meter;
use crate::sync::{AtomicWaker, Mutex, MutexGuard};

/// Settlements wait here for the task, so that they reach the spout in order with its other sums.
pub(crate) struct TaskShared {
    component: Arc<str>,
    state: Mutex<State>,
    pub(crate) time: CurrentTime,
    /// Whether the task has emitted all that its sources had at their start.
    is_caught_up: AtomicBool,
    waker: AtomicWaker,
}

struct State {
    /// The `HOLD` of each ticket that was opened. Another thread can settle a ticket before the
    /// task has opened it, so these are kept apart and reported first.
    opened: AckDeltas,
    settled: AckDeltas,
    /// How many tickets each tree has out. It is negative for one that is settled and not opened.
    tickets: HashMap<Anchor, i64>,
    /// The same for each event time.
    ticket_times: BTreeMap<i64, i64>,
    /// The anchors of the batch that is being executed.
    current_batch: Vec<Anchor>,
    /// Set while a crashed bolt is dropped, so that its tickets give the true reason.
    drop_reason: Option<Failure>,
    /// `None` before the task's launch and after its end.
    transport: Option<Arc<dyn Transport>>,
    debug: bool,
    meter: Meter,
}

impl State {
    fn count_tickets(&mut self, anchor: Anchor, stamp: Stamp, change: i64) {
        // The watermark has passed a late record already.
        if let Some(time) = stamp.time().filter(|_| !stamp.is_late()) {
            let count = self.ticket_times.entry(time).or_default();
            *count += change;
            if *count == 0 {
                self.ticket_times.remove(&time);
            }
        }
        match self.tickets.entry(anchor) {
            Entry::Occupied(count) if *count.get() + change == 0 => _ = count.remove(),
            count => *count.or_default() += change,
        }
    }
}

impl TaskShared {
    pub(crate) fn new(component: Arc<str>, meter: Meter) -> Self {
        let state = State {
            opened: AckDeltas::default(),
            settled: AckDeltas::default(),
            tickets: HashMap::default(),
            ticket_times: BTreeMap::new(),
            current_batch: Vec::new(),
            drop_reason: None,
            transport: None,
            debug: false,
            meter,
        };
        Self {
            component,
            state: Mutex::new(state),
            time: CurrentTime::default(),
            is_caught_up: AtomicBool::new(false),
            waker: AtomicWaker::default(),
        }
    }

    pub(crate) fn component(&self) -> &Arc<str> {
        &self.component
    }

    pub(crate) fn is_caught_up(&self) -> bool {
        self.is_caught_up.load(Ordering::Relaxed)
    }

    pub(crate) fn set_caught_up(&self, is_caught_up: bool) {
        self.is_caught_up.store(is_caught_up, Ordering::Relaxed);
    }

    /// A failure that happened in this task.
    pub(crate) fn failure(&self, kind: FailureKind) -> Failure {
        Failure::new(kind).with_component(self.component.clone())
    }

    pub(crate) fn meter(&self) -> MeterGuard<'_> {
        MeterGuard(self.state.lock())
    }

    pub(crate) fn open(&self, transport: Arc<dyn Transport>, debug: bool) {
        let mut state = self.state.lock();
        state.transport = Some(transport);
        state.debug = debug;
    }

    /// Drops the transport, which refers back to this task and would otherwise leak with it.
    pub(crate) fn close(&self) {
        let _dropped_unlocked = self.state.lock().transport.take();
    }

    pub(super) fn transport(&self) -> Option<Arc<dyn Transport>> {
        self.state.lock().transport.clone()
    }

    pub(crate) fn register(&self, waker: &Waker) {
        self.waker.register(waker);
    }

    pub(crate) fn wake_task(&self) {
        self.waker.wake();
    }

    /// Starts the timeouts of `roots` again. It does not wait for the task, which may be blocked.
    pub(crate) fn renew(&self, roots: &[Root]) {
        if let Some(transport) = self.transport().filter(|_| !roots.is_empty()) {
            transport.renew(roots);
        }
    }

    /// Keeps an input's tree open until its ticket is settled. Only the task itself calls this,
    /// and it does so before its next pump.
    pub(super) fn open_ticket(&self, anchor: Anchor, stamp: Stamp) {
        let mut state = self.state.lock();
        state.opened.add_to(anchor, HOLD);
        state.count_tickets(anchor, stamp, 1);
    }

    /// Settles a ticket: with the number of children that were anchored to it, or with a failure.
    pub(super) fn settle_ticket(
        &self,
        anchor: Anchor,
        stamp: Stamp,
        input: usize,
        outcome: Result<i64, Failure>,
    ) {
        let mut state = self.state.lock();
        // Whoever added the first entry has woken the task, which collects them all at once.
        let is_woken = !state.settled.is_empty();
        state.count_tickets(anchor, stamp, -1);
        match &outcome {
            Ok(children) => {
                state.settled.add_to(anchor, children - 1 - HOLD);
                state.meter.inputs[input].acked += 1;
            }
            Err(failure) => {
                state.settled.fail(anchor.root(), failure);
                state.meter.inputs[input].fail(failure.kind());
            }
        }
        let debug = state.debug;
        drop(state);
        if debug {
            self.log_settlement(anchor.root().as_slice(), outcome.as_ref().err());
        }
        if !is_woken {
            self.wake_task();
        }
    }

    /// Notes in the statistics and the log that an input without a ticket has failed.
    #[cold]
    pub(crate) fn count_failed(&self, anchor: Anchor, input: usize, failure: &Failure) {
        let mut state = self.state.lock();
        state.meter.inputs[input].fail(failure.kind());
        if state.debug {
            drop(state);
            self.log_settlement(anchor.root().as_slice(), Some(failure));
        }
    }

    /// Notes in the statistics and the log that inputs without tickets were acked. While debugging,
    /// a chunk has only one input, `first`.
    pub(crate) fn count_acked(&self, first: Anchor, input: usize, acked: u64) {
        let mut state = self.state.lock();
        state.meter.inputs[input].acked += acked;
        if state.debug && acked > 0 {
            drop(state);
            self.log_settlement(first.root().as_slice(), None);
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

    pub(crate) fn fail(&self, roots: impl IntoIterator<Item = Root>, failure: &Failure) {
        let failures = roots.into_iter().map(|root| (root, failure.clone()));
        self.state.lock().settled.failures.extend(failures);
        self.wake_task();
    }

    /// Why an input that is being dropped fails.
    pub(crate) fn reason_for_drop(&self) -> Failure {
        let reason = self.state.lock().drop_reason.clone();
        reason.unwrap_or_else(|| match std::thread::panicking() {
            true => self.failure(FailureKind::Panicked),
            false => self.failure(FailureKind::Dropped),
        })
    }

    pub(crate) fn set_drop_reason(&self, failure: Option<Failure>) {
        self.state.lock().drop_reason = failure;
    }

    pub(crate) fn collect_into(&self, deltas: &mut AckDeltas) {
        let state = &mut *self.state.lock();
        deltas.append(&mut state.opened);
        deltas.append(&mut state.settled);
    }

    pub(crate) fn has_tickets_out(&self) -> bool {
        !self.state.lock().tickets.is_empty()
    }

    /// The earliest event time of an input whose ticket is out.
    pub(crate) fn oldest_ticket(&self) -> Option<i64> {
        self.state.lock().ticket_times.keys().next().copied()
    }

    pub(crate) fn has_untracked_tickets_out(&self) -> bool {
        self.state.lock().tickets.contains_key(&Anchor::NONE)
    }

    /// Notes which trees the task is working on, in case one of them times out.
    pub(crate) fn set_current_batch(&self, anchors: impl IntoIterator<Item = Anchor>) {
        let current = &mut self.state.lock().current_batch;
        current.clear();
        current.extend(anchors);
    }

    pub(crate) fn current_roots(&self) -> Vec<Root> {
        let state = self.state.lock();
        state
            .current_batch
            .iter()
            .filter_map(|anchor| anchor.root())
            .collect()
    }

    pub(super) fn roots_with_tickets(&self) -> Vec<Root> {
        let state = self.state.lock();
        state
            .tickets
            .keys()
            .filter_map(|anchor| anchor.root())
            .collect()
    }
}

/// A task's meter, locked.
pub(crate) struct MeterGuard<'a>(MutexGuard<'a, State>);

impl Deref for MeterGuard<'_> {
    type Target = Meter;

    fn deref(&self) -> &Meter {
        &self.0.meter
    }
}

impl DerefMut for MeterGuard<'_> {
    fn deref_mut(&mut self) -> &mut Meter {
        &mut self.0.meter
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
        f.debug_tuple("TaskShared").field(&self.component).finish()
    }
}
