//! Runs user code, and sends its output whenever it waits.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use tokio::time::Instant;

use super::pending_sends::PendingSends;
use super::stream_output::{AckTracking, Backlog, StreamOutput};
use crate::channel::{Body, Signal, Stamp};
use crate::graph::ComponentSpec;
use crate::runtime::task::Task;
use crate::runtime::time::StreamTime;
use crate::runtime::time_budget::TimeBudget;
use crate::runtime::yielding;
use crate::stats::Activity;
use crate::task::Target;
use crate::unwind::{Panic, catch};

/// A task's output side. It outlives the component, so a panic loses nothing that was emitted.
///
/// Every way in which a task waits goes through here, and pumps first.
pub(crate) struct Outbox<K> {
    pub(crate) tracking: K,
    pub(crate) sends: PendingSends,
    streams: Vec<Box<dyn StreamOutput<K>>>,
    budget: TimeBudget,
    activity: Activity,
    /// When the call in progress returned `Pending`.
    waiting_since: Option<Instant>,
    /// Whether the last thing that the task did was to pump.
    pumped: bool,
    /// Whether a call of the current chunk has returned `Pending`.
    has_waited: bool,
}

impl<K: AckTracking> Outbox<K> {
    pub(crate) fn new(task: &Task, tracking: K, streams: Vec<Box<dyn StreamOutput<K>>>) -> Self {
        Self {
            tracking,
            sends: PendingSends::new(task.clone()),
            streams,
            budget: TimeBudget::new(&task.setup),
            activity: Activity::Idle,
            waiting_since: None,
            pumped: false,
            has_waited: false,
        }
    }

    /// Routes what the gates allow, reports the sums, and only then sends the batches: a child's
    /// ack must not reach the spout before the sum that adds the child.
    pub(crate) fn pump(&mut self) {
        self.tracking.begin_pump(&mut self.sends.deltas);
        for output in &mut self.streams {
            output.drain(&mut self.tracking, &mut self.sends);
        }
        let is_flushed = || self.streams.iter().all(|output| output.backlog().is_empty);
        self.tracking.add_probes(&mut self.sends, is_flushed);
        if let Some(failure) = self.sends.deltas.untracked_failure.take() {
            self.sends.task.fail_epoch(failure);
        }
        self.tracking.end_pump(&mut self.sends.deltas);
        if self.sends.task.context.internals().is_flushing() {
            self.sends.note_receivers(self.is_flushed());
        }
        self.sends.send();
        self.sends.task.transport.note_activity();
        if self.sends.owes_catching_up && self.sends.task.shared.is_caught_up() && self.is_flushed()
        {
            self.sends.owes_catching_up = false;
            self.signal_each(|_, _, _| Some(Signal::CaughtUp));
        }
    }

    /// Stops marking batches as replays once those have left. A task that `holds_inputs` may have some
    /// among them, so it waits until they are unlikely.
    pub(crate) fn end_replays(&mut self, holds_inputs: impl FnOnce() -> bool) {
        if self
            .sends
            .replays_until
            .is_some_and(|until| !holds_inputs() || until <= Instant::now())
        {
            self.pump();
            if self.is_flushed() {
                self.sends.replays_until = None;
            }
        }
    }

    /// How many emits are sure not to wait.
    pub(crate) fn room(&self) -> usize {
        self.backlog().room
    }

    /// Whether all that was emitted has been sent.
    pub(crate) fn is_flushed(&self) -> bool {
        self.backlog().is_empty
    }

    pub(crate) fn backlog(&self) -> Backlog {
        let each = self.streams.iter().map(|output| output.backlog());
        each.fold(self.tracking.backlog(), Backlog::and)
    }

    /// The event time of each stream that has any.
    pub(crate) fn stream_times(&mut self) -> impl Iterator<Item = &mut StreamTime> {
        self.streams.iter_mut().filter_map(|output| output.time())
    }

    /// Sets the event time of the calls that follow, and of their emits.
    pub(crate) fn set_stamp(&mut self, stamp: Stamp) {
        self.sends.task.shared.time.set_stamp(stamp);
        self.streams
            .iter_mut()
            .for_each(|output| output.set_stamp(stamp));
        self.tracking.set_stamp(stamp);
    }

    /// Runs user code to its end or its panic.
    pub(crate) async fn call<T>(&mut self, user_code: impl Future<Output = T>) -> Result<T, Panic> {
        let mut user_code = pin!(user_code);
        poll_fn(|cx| {
            if self.waiting_since.is_some() {
                self.resume_call();
            }
            let poll = catch(|| user_code.as_mut().poll(cx))?;
            if poll.is_pending() {
                self.suspend_call();
            }
            poll.map(Ok)
        })
        .await
    }

    /// Sees a call to its end whose first poll, with the task's own waker, was `Pending`.
    pub(crate) fn finish_call<'a, T: 'a>(
        &'a mut self,
        mut user_code: Pin<&'a mut (dyn Future<Output = T> + Send + 'a)>,
    ) -> impl Future<Output = T> + Send {
        let mut was_just_polled = true;
        poll_fn(move |cx| {
            if !std::mem::take(&mut was_just_polled) {
                self.resume_call();
                if let Poll::Ready(value) = user_code.as_mut().poll(cx) {
                    return Poll::Ready(value);
                }
            }
            self.suspend_call();
            Poll::Pending
        })
    }

    #[inline(never)]
    fn suspend_call(&mut self) {
        let is_blocked = self.room() == 0;
        self.has_waited = true;
        self.pump();
        let now = Instant::now();
        self.waiting_since = Some(now);
        self.switch_to(
            if is_blocked {
                Activity::Blocked
            } else {
                Activity::Busy
            },
            now,
        );
    }

    #[inline(never)]
    fn resume_call(&mut self) {
        let now = Instant::now();
        if let (Some(since), Activity::Blocked) = (self.waiting_since.take(), self.activity) {
            self.budget.exclude(now.saturating_duration_since(since));
        }
        self.budget.start_slice(now);
        self.switch_to(Activity::Busy, now);
    }

    fn switch_to(&mut self, activity: Activity, now: Instant) {
        if std::mem::replace(&mut self.activity, activity) != activity {
            self.sends.task.shared.meter().switch_to(activity, now);
        }
    }

    /// Starts a chunk, and gives the most calls that it should have.
    pub(crate) fn start_chunk(&mut self) -> usize {
        let now = Instant::now();
        if self.activity != Activity::Busy {
            self.budget.start_slice(now);
            self.switch_to(Activity::Busy, now);
        }
        self.budget.start_chunk(now);
        self.has_waited = false;
        self.budget.chunk_size()
    }

    /// Whether the chunk must end after this call. Its size was chosen for calls that do not wait,
    /// and ticks, timers and commits are looked at only between chunks.
    #[inline]
    pub(crate) fn is_chunk_over(&self) -> bool {
        self.has_waited
    }

    /// Gives the time that the chunk's `calls` took.
    pub(crate) fn end_chunk(&mut self, calls: usize) -> Duration {
        self.budget.end_chunk(calls)
    }

    /// Follows a round of the task's loop that did some work.
    pub(crate) async fn yield_if_due(&mut self) {
        self.pumped = false;
        if self.budget.slice_is_over() {
            self.pump();
            yielding::yield_now().await;
            self.budget.start_slice(Instant::now());
        } else if self.room() == 0 {
            self.pump();
        }
    }

    /// Lets other tasks run between the steps of a long piece of work, such as the windows of
    /// many keys.
    pub(crate) async fn yield_if_overdue(&mut self) {
        if self.budget.is_overdue_after_step() {
            self.has_waited = true;
            self.pump();
            yielding::yield_now().await;
            self.budget.start_slice(Instant::now());
        }
    }

    /// Notes that there is something new for a pump to send.
    pub(crate) fn pump_before_parking(&mut self) {
        self.pumped = false;
    }

    /// Follows a round that found nothing to do. A pump may bring work, so the loop looks once more
    /// after it, and only then does the task sleep until something wakes it.
    pub(crate) async fn park_or_pump(&mut self, activity: Activity) {
        self.pumped = !self.pumped;
        if self.pumped {
            return self.pump();
        }
        let activity = if self.room() == 0 {
            Activity::Blocked
        } else {
            activity
        };
        self.switch_to(activity, Instant::now());
        yielding::park().await;
    }

    /// Sends `signal` to every downstream task, behind all that has been emitted.
    pub(crate) async fn broadcast(&mut self, signal: Signal) {
        self.flush().await;
        self.signal_each(|_, _, _| Some(signal.clone()));
    }

    /// Waits until all that has been emitted is sent.
    pub(crate) async fn flush(&mut self) {
        self.pump();
        while !self.is_flushed() {
            self.park_or_pump(Activity::Blocked).await;
        }
    }

    /// Sends each downstream task the signal for its component, stream and target, if there is one.
    pub(crate) fn signal_each(
        &mut self,
        signal_for: impl Fn(&ComponentSpec, usize, Target) -> Option<Signal>,
    ) {
        let task = self.sends.task.clone();
        for (subscriber, stream, target) in task.setup.receivers() {
            if let Some(signal) = signal_for(subscriber, stream, target) {
                self.sends.add(stream, target, Body::Signal(signal));
            }
        }
        self.sends.send();
        self.pumped = false;
    }
}

impl<K> Drop for Outbox<K> {
    fn drop(&mut self) {
        self.sends
            .task
            .shared
            .meter()
            .switch_to(Activity::Idle, Instant::now());
    }
}
