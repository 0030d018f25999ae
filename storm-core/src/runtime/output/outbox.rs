//! Runs user code, and sends its output whenever it waits.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use tokio::time::Instant;

use super::pending_sends::Post;
use super::stream_output::{Books, Lane};
use crate::channel::{Body, Signal};
use crate::graph::ComponentSpec;
use crate::runtime::task::Task;
use crate::runtime::time_budget::Pace;
use crate::runtime::yielding;
use crate::stats::Activity;
use crate::task::{Route, Target};
use crate::unwind::{Panic, catch};

/// A task's output side. It outlives the component, so a panic loses nothing that was emitted.
///
/// Every way in which a task waits goes through here, and pumps first.
pub(crate) struct Outbox<K> {
    pub(crate) books: K,
    pub(crate) post: Post,
    lanes: Vec<Box<dyn Lane<K>>>,
    pace: Pace,
    activity: Activity,
    /// When the call in progress returned `Pending`.
    waiting_since: Option<Instant>,
    /// Whether the last thing that the task did was to pump.
    pumped: bool,
}

impl<K: Books> Outbox<K> {
    pub(crate) fn new(task: &Task, books: K, lanes: Vec<Box<dyn Lane<K>>>) -> Self {
        Self {
            books,
            post: Post::new(task.clone()),
            lanes,
            pace: Pace::new(),
            activity: Activity::Idle,
            waiting_since: None,
            pumped: false,
        }
    }

    /// Reports the ledger, then sends whatever the gates allow.
    pub(crate) fn pump(&mut self) {
        self.books.open(&mut self.post.ledger);
        for lane in &mut self.lanes {
            lane.drain(&mut self.books, &mut self.post);
        }
        self.books.close(&mut self.post.ledger);
        if self.post.task.context.backstage().is_flushing() {
            self.post.tell_backstage(self.is_flushed());
        }
        self.post.send();
        self.post.task.transport.note_activity();
    }

    /// How many emits are sure not to wait.
    pub(crate) fn room(&self) -> usize {
        let rooms = self.lanes.iter().map(|lane| lane.backlog().room);
        rooms.min().unwrap_or(usize::MAX)
    }

    /// Whether all that was emitted has been sent.
    pub(crate) fn is_flushed(&self) -> bool {
        self.lanes.iter().all(|lane| lane.backlog().is_empty)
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
    ///
    /// Loops over tuples make that first poll themselves. The compiler then knows the state of
    /// the future, and a call that never waits costs what a plain function would.
    pub(crate) fn finish<'a, T: 'a>(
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
        self.pump();
        let now = Instant::now();
        self.waiting_since = Some(now);
        self.turn_to(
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
            self.pace.excuse(now.saturating_duration_since(since));
        }
        self.pace.start_slice(now);
        self.turn_to(Activity::Busy, now);
    }

    fn turn_to(&mut self, activity: Activity, now: Instant) {
        if std::mem::replace(&mut self.activity, activity) != activity {
            self.post.task.desk.meter().turn_to(activity, now);
        }
    }

    /// Starts a lap, and gives the most calls that it should have.
    pub(crate) fn start_lap(&mut self) -> usize {
        let now = Instant::now();
        if self.activity != Activity::Busy {
            self.pace.start_slice(now);
            self.turn_to(Activity::Busy, now);
        }
        self.pace.start_lap(now);
        self.pace.stride()
    }

    /// Gives the time that the lap's `calls` took.
    pub(crate) fn end_lap(&mut self, calls: usize) -> Duration {
        self.pace.end_lap(calls)
    }

    /// Follows a round of the task's loop that did some work.
    pub(crate) async fn carry_on(&mut self) {
        self.pumped = false;
        if self.pace.slice_is_over() {
            self.pump();
            yielding::step_aside().await;
            self.pace.start_slice(Instant::now());
        } else if self.room() == 0 {
            self.pump();
        }
    }

    /// Follows a round that found nothing to do. A pump may bring work, so the loop looks once more
    /// after it, and only then does the task sleep until something wakes it.
    pub(crate) async fn rest(&mut self, activity: Activity) {
        self.pumped = !self.pumped;
        if self.pumped {
            return self.pump();
        }
        let activity = if self.room() == 0 {
            Activity::Blocked
        } else {
            activity
        };
        self.turn_to(activity, Instant::now());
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
            self.rest(Activity::Blocked).await;
        }
    }

    /// Sends each downstream task the signal for its component, stream and target, if there is one.
    pub(crate) fn signal_each(
        &mut self,
        signal_for: impl Fn(&ComponentSpec, usize, Target) -> Option<Signal>,
    ) {
        let task = self.post.task.clone();
        for (stream, routes) in task.setup.routes.iter().enumerate() {
            for route in routes {
                let Route::Subscriber { component, input } = *route else {
                    continue;
                };
                let subscriber = &task.setup.topology.components()[component];
                for &task in task.setup.layout.tasks(component).iter() {
                    let target = Target::Task { task, input };
                    if let Some(signal) = signal_for(subscriber, stream, target) {
                        self.post.add(stream, target, Body::Signal(signal));
                    }
                }
            }
        }
        self.post.send();
        self.pumped = false;
    }
}

impl<K> Drop for Outbox<K> {
    fn drop(&mut self) {
        self.post
            .task
            .desk
            .meter()
            .turn_to(Activity::Idle, Instant::now());
    }
}
