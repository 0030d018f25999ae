//! Driving one bolt.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::emits::outputs;
use super::harness::TaskHarness;
use super::time::Senders;
use super::{Emits, Fed, Outputs, stand_in};
use crate::ack::Anchor;
use crate::api::Prototype;
use crate::builder::{BoltDeclarer, BoltRef, StreamRef, TopologyBuilder};
use crate::channel::{Attempt, Batch, Body, Gate, Message, SenderId, Signal, TaskId};
use crate::error::Result;
use crate::graph::DeadLetter;
use crate::runtime::{BasicKind, Bolt};
use crate::stats::ComponentStats;
use crate::tuple::{NoOutput, Tuple};

/// One task of a bolt of any kind, with the test in the place of the rest of the topology.
///
/// Feeding returns once the bolt has dealt with the input and waits for more. If the bolt sleeps
/// on the way, a paused clock moves on by as much. Inputs never time out here.
///
/// # Panics
/// A method that waits for the bolt panics after ten minutes on tokio's clock.
pub struct BoltTest<B: Bolt<Kind>, Kind = BasicKind> {
    /// What the bolt has emitted, with the same fields as its collector.
    pub out: Outputs<B>,
    pub(super) harness: Arc<TaskHarness>,
    /// The attempts that a batch bolt has been fed.
    pub(super) attempts: Vec<Attempt>,
    pub(super) senders: Senders,
    kind: PhantomData<fn() -> Kind>,
}

impl<B: Bolt<Kind>, Kind> BoltTest<B, Kind> {
    /// Prepares `bolt`, under the id `bolt` and with one task upstream.
    ///
    /// # Errors
    /// With the error or panic of `prepare`, or a mistake in the bolt's settings.
    pub async fn start(bolt: B) -> Result<Self>
    where
        B: Prototype,
    {
        Self::start_with(bolt, |bolt| bolt).await
    }

    /// Like [`start`](Self::start), with settings as in a topology: `|bolt| bolt.tick(period)`.
    ///
    /// # Errors
    /// As [`start`](Self::start).
    pub async fn start_with(
        bolt: B,
        settings: impl FnOnce(BoltDeclarer<'_, B, Kind>) -> BoltDeclarer<'_, B, Kind>,
    ) -> Result<Self>
    where
        B: Prototype,
    {
        Self::start_alone(bolt, false, settings).await
    }

    pub(super) async fn start_alone(
        bolt: B,
        has_event_time: bool,
        settings: impl FnOnce(BoltDeclarer<'_, B, Kind>) -> BoltDeclarer<'_, B, Kind>,
    ) -> Result<Self>
    where
        B: Prototype,
    {
        // An input need not be a tuple. So the stream is declared with a type that has no values,
        // and carries inputs that are already converted.
        let mut t = TopologyBuilder::new();
        let stream = stand_in::<DeadLetter<NoOutput>>(&mut t, "input").output();
        if has_event_time {
            t.event_time(&stream, |_| None).manual_watermarks();
        }
        let stream = stream.map(|never| -> B::Input { match never.tuple {} });
        let bolt = t.bolt("bolt", bolt).global(&stream);
        let bolt = settings(bolt.change(|spec| spec.inputs[0].conversion = None)).bolt_ref();
        Self::start_in(t, &bolt).await
    }

    /// Starts the first task of one bolt of `builder`, and nothing else. This serves bolts with
    /// several inputs or senders, a factory, direct subscribers or `DynTuple` outputs. Declare
    /// its sources with [`stand_in`], or use the real ones.
    ///
    /// # Errors
    /// With the error of `build`, or the error or panic of `prepare`.
    pub async fn start_in(builder: TopologyBuilder, bolt: &BoltRef<B, Kind>) -> Result<Self> {
        let harness = TaskHarness::start(builder, (bolt.builder, bolt.index)).await?;
        let test = Self {
            out: outputs::<B>(&harness),
            harness,
            attempts: Vec::new(),
            senders: Senders::default(),
            kind: PhantomData,
        };
        test.settle().await;
        Ok(test)
    }

    /// Gives the bolt one tracked input, from the first task of its first subscription.
    ///
    /// # Panics
    /// If that stream's tuples are not of the input's type. Use [`feed_from`](Self::feed_from).
    pub async fn feed(&mut self, input: B::Input) -> Fed {
        let fed = self.enqueue(input);
        self.settle().await;
        fed
    }

    /// Like [`feed`](Self::feed) for several inputs, which arrive together.
    pub async fn feed_all(&mut self, inputs: impl IntoIterator<Item = B::Input>) -> Vec<Fed> {
        let records = inputs.into_iter().map(|input| {
            let fed = self.start_tree();
            ((input, Anchor::one(fed.root)), fed)
        });
        let (records, fed) = records.unzip();
        self.deliver(self.first_sender(), records);
        self.settle().await;
        fed
    }

    /// Like [`feed`](Self::feed), for an input that belongs to no tree.
    pub async fn feed_untracked(&mut self, input: B::Input) {
        self.deliver(self.first_sender(), vec![(input, Anchor::NONE)]);
        self.settle().await;
    }

    /// Like [`feed`](Self::feed), but does not wait, so that a test can watch a call in progress.
    pub fn enqueue(&mut self, input: B::Input) -> Fed {
        self.deliver_tracked(self.first_sender(), input)
    }

    /// Gives the bolt one tracked tuple of `stream`, from the sender's task at `task_index`.
    ///
    /// # Panics
    /// If the bolt does not subscribe to the stream, or there is no such task.
    pub async fn feed_from<T: Tuple>(
        &mut self,
        stream: &StreamRef<T>,
        task_index: usize,
        tuple: T,
    ) -> Fed {
        let fed = self.deliver_tracked(self.sender(stream, task_index), tuple);
        self.settle().await;
        fed
    }

    /// Waits until the bolt has no input left and no call in progress.
    pub async fn settle(&self) {
        let shared = self.harness.mailbox.shared();
        let has_calls = || B::CONCURRENT && shared.has_tickets_out();
        let is_at_rest = || !has_calls() && shared.meter().is_idle();
        let what = "the bolt's calls to return";
        self.harness.driver.parked_with(what, is_at_rest).await;
    }

    /// Lets exactly `span` pass, with every tick and timer on the way. Unless tokio's clock is
    /// paused, that takes as long.
    pub async fn advance(&mut self, span: Duration) {
        self.harness.advance(span).await;
    }

    /// Fails the next `count` results of a fold, or of other windows that have been given a
    /// [`retry`](TopologyBuilder::retry). They can still be read. Any other result is acked at once.
    pub fn refuse_results(&mut self, count: usize) {
        self.harness.recorder.log().refusals = count;
    }

    /// Lets one tick period pass, and waits for that tick to return.
    ///
    /// # Panics
    /// If the bolt has no tick period.
    pub async fn tick(&mut self) {
        let period = self.harness.settings.tick;
        (self.advance(period.expect("the bolt has no tick period"))).await;
        self.settle().await;
    }

    /// Says that no sender has anything new, so the bolt releases what it holds. Replays may
    /// still be fed.
    pub async fn exhaust(&mut self) {
        self.broadcast(&Signal::Exhausted);
        self.settle().await;
    }

    /// Like [`exhaust`](Self::exhaust), for one sender.
    ///
    /// # Panics
    /// As [`feed_from`](Self::feed_from).
    pub async fn exhaust_from<T: Tuple>(&mut self, stream: &StreamRef<T>, task_index: usize) {
        (self.signal_from(stream, task_index, Signal::Exhausted)).await;
    }

    /// Sends any signal. Part of the unstable [`internal`](crate::internal).
    #[doc(hidden)]
    pub async fn signal_from<T: Tuple>(
        &mut self,
        stream: &StreamRef<T>,
        task_index: usize,
        signal: Signal,
    ) {
        self.deliver_signal(self.sender(stream, task_index), signal);
        self.settle().await;
    }

    /// Ends the input as a finite topology does, and waits for `cleanup`. The outputs can still
    /// be read.
    ///
    /// # Errors
    /// If the bolt met a fatal error or passed the restart limit, now or earlier.
    pub async fn finish(&mut self) -> Result<()> {
        self.exhaust().await;
        self.broadcast(&Signal::Finished);
        self.harness.ended().await
    }

    /// Stops the bolt as a shutdown does at its deadline, and waits for `cleanup`.
    ///
    /// # Errors
    /// As [`finish`](Self::finish).
    pub async fn stop(&mut self) -> Result<()> {
        self.harness.mailbox.halt();
        self.harness.ended().await
    }

    /// The bolt's output `stream`, which reads from the same tuples as [`out`](Self::out).
    ///
    /// # Panics
    /// If it is another component's.
    pub fn stream<T: Tuple>(&self, stream: &StreamRef<T>) -> Emits<T> {
        Emits::of(&self.harness, stream)
    }

    /// The errors and panics that have been reported, oldest first.
    pub fn errors(&self) -> Vec<String> {
        self.harness.errors()
    }

    /// The task's counts, such as [`acked`](ComponentStats::acked) and restarts.
    pub fn stats(&self) -> ComponentStats {
        self.harness.stats()
    }

    pub(super) fn tasks_of(&self, input: usize) -> &[TaskId] {
        self.harness
            .layout
            .tasks(self.harness.spec().inputs[input].source)
    }

    pub(super) fn first_sender(&self) -> SenderId {
        assert!(
            self.harness.spec().inputs[0].conversion.is_none(),
            "the bolt's first stream is converted to its input: use `feed_from`"
        );
        (0, self.tasks_of(0)[0])
    }

    pub(super) fn sender<T>(&self, stream: &StreamRef<T>, task_index: usize) -> SenderId {
        let wanted = self.harness.locate(stream);
        let mut inputs = self.harness.spec().inputs.iter();
        let input = inputs.position(|input| (input.source, input.stream) == wanted);
        let input = input.expect("the bolt does not subscribe to this stream");
        let tasks = self.tasks_of(input);
        assert!(
            task_index < tasks.len(),
            "the stream's {} tasks have no index {task_index}",
            tasks.len()
        );
        (input, tasks[task_index])
    }

    pub(super) fn start_tree(&self) -> Fed {
        Fed {
            harness: self.harness.clone(),
            root: self.harness.recorder.log().start_tree(),
        }
    }

    pub(super) fn deliver_tracked<T: Send + 'static>(&self, sender: SenderId, tuple: T) -> Fed {
        let fed = self.start_tree();
        self.deliver(sender, vec![(tuple, Anchor::one(fed.root))]);
        fed
    }

    pub(super) fn deliver<T: Send + 'static>(&self, sender: SenderId, records: Vec<(T, Anchor)>) {
        match self.harness.driver.end() {
            None if self.has_source_time(sender) => {
                (records.into_iter()).for_each(|record| self.deliver_at(sender, None, record))
            }
            None => self.deliver_message(sender, Body::Batch(Batch::new(records))),
            Some(Ok(())) => panic!("the bolt was fed after its end"),
            Some(Err(error)) => panic!("the bolt was fed after its end: {error}"),
        }
    }

    fn broadcast(&self, signal: &Signal) {
        for input in 0..self.harness.spec().inputs.len() {
            for &task in self.tasks_of(input) {
                self.deliver_signal((input, task), signal.clone());
            }
        }
    }

    pub(super) fn deliver_signal(&self, sender: SenderId, signal: Signal) {
        self.deliver_message(sender, Body::Signal(signal));
    }

    pub(super) fn deliver_message(&self, (input, sender): SenderId, body: Body) {
        let message = Message {
            attempt: 0,
            sender,
            input,
            body,
        };
        self.harness.mailbox.deliver(message, &Gate::new());
    }
}

impl<B: Bolt<Kind>, Kind> fmt::Debug for BoltTest<B, Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoltTest").finish_non_exhaustive()
    }
}
