//! The head of a stage that keeps a value for each key.

use std::fmt;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use super::chain::{FirstError, Label, Start};
use super::data_stream::DataStream;
use super::records::Data;
use super::stage::{Head, Inputs, Stage};
use super::tail::{Ports, Tail};
use super::wire::Keyed;
use crate::api::{Collector, Entry, State, StatefulBolt, TaskContext, Timer, streams_like};
use crate::builder::Address;
use crate::error::Result;
use crate::graph::{ComponentSpec, Expiry};
use crate::store::{StateKey, StateValue};
use crate::task::TaskShared;
use crate::tuple::Tuple;

/// Takes the records that a [`process`](super::KeyedStream::process) gives.
pub struct ProcessOutput<U> {
    records: Vec<U>,
    task: Arc<TaskShared>,
}

impl<U> ProcessOutput<U> {
    /// Gives a record to the operators that follow, once the closure has returned `Ok`.
    #[inline]
    pub fn emit(&mut self, record: U) {
        self.records.push(record);
    }

    /// See [`Output::event_time`](crate::Output::event_time).
    pub fn event_time(&self) -> Option<i64> {
        self.task.time.stamp().time()
    }

    /// See [`Output::watermark`](crate::Output::watermark).
    pub fn watermark(&self) -> Option<i64> {
        self.task.time.watermark()
    }
}

impl<U> fmt::Debug for ProcessOutput<U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcessOutput").finish_non_exhaustive()
    }
}

/// What one task does with its inputs `W`.
pub(super) trait Processor<K, W, V, U>: Send {
    fn prepare(&mut self, _cx: &TaskContext, _state: &State<K, V>) {}

    fn process(
        &mut self,
        input: W,
        entry: &mut Entry<'_, K, V>,
        out: &mut ProcessOutput<U>,
    ) -> Result<()>;
}

impl<K, W, V, U, F> Processor<K, W, V, U> for Arc<F>
where
    F: Fn(W, &mut Entry<'_, K, V>, &mut ProcessOutput<U>) -> Result<()> + Send + Sync,
{
    #[inline]
    fn process(
        &mut self,
        input: W,
        entry: &mut Entry<'_, K, V>,
        out: &mut ProcessOutput<U>,
    ) -> Result<()> {
        self(input, entry, out)
    }
}

type MakeProcessor<K, W, V, U> = dyn Fn() -> Box<dyn Processor<K, W, V, U>> + Send + Sync;
type OnTimer<K, V, U> =
    dyn Fn(Timer, &mut Entry<'_, K, V>, &mut ProcessOutput<U>) -> Result<()> + Send + Sync;
type Describe = Box<dyn FnOnce(&mut ComponentSpec) + Send>;

#[expect(missing_debug_implementations, reason = "users cannot name it")]
pub struct Process<K, W: Tuple, V, U> {
    inputs: Inputs<W>,
    make: Box<MakeProcessor<K, W, V, U>>,
    on_timer: Option<Arc<OnTimer<K, V, U>>>,
    label: Label,
    describe: Vec<Describe>,
    pub(super) expiry: Option<Expiry>,
    pub(super) has_one_task: bool,
}

impl<K: StateKey, W: Tuple, V: StateValue, U: Send + 'static> Process<K, W, V, U> {
    pub(super) fn with<P: Processor<K, W, V, U> + 'static>(
        inputs: Inputs<W>,
        label: Label,
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> Self {
        let make = Box::new(move || Box::new(make()) as _);
        Self {
            inputs,
            make,
            on_timer: None,
            label,
            describe: Vec::new(),
            expiry: None,
            has_one_task: false,
        }
    }

    pub(super) fn new(
        inputs: Inputs<W>,
        label: Label,
        process: impl Fn(W, &mut Entry<'_, K, V>, &mut ProcessOutput<U>) -> Result<()>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let process = Arc::new(process);
        Self::with(inputs, label, move || process.clone())
    }

    pub(super) fn described(
        mut self,
        describe: impl FnOnce(&mut ComponentSpec) + Send + 'static,
    ) -> Self {
        self.describe.push(Box::new(describe));
        self
    }

    /// Keeps a key for all of `span` after its last write, in the time of the inputs, and for any replay.
    pub(super) fn remembering(mut self, span: Duration) -> Self {
        let span = Duration::from_millis(u64::try_from(span.as_millis() + 1).unwrap_or(u64::MAX));
        self.expiry = Some(Expiry::after(span));
        self.described(|spec| spec.operators.expires_behind_replays = true)
    }
}

impl<K: StateKey, W: Tuple, V: StateValue, U: Send + 'static> Head for Process<K, W, V, U> {
    type Output = U;
    type Record = U;

    #[inline(always)]
    fn open(record: U) -> (U, u64) {
        (record, 0)
    }

    fn declare<P: Ports>(self, stage: &mut Stage, tail: Tail<U, P>) -> Address {
        let (
            Self {
                inputs,
                make,
                on_timer,
                label,
                describe,
                expiry,
                has_one_task,
            },
            tails,
        ) = (self, tail.into_factory());
        if has_one_task {
            stage.parallelism = 1;
        }
        stage.declare(Box::new(move |builder, id, index| {
            builder.bolt_with(id, move |cx| {
                let emits = ProcessOutput {
                    records: Vec::new(),
                    task: cx.shared().clone(),
                };
                ready(Ok(ProcessBolt {
                    processor: make(),
                    on_timer: on_timer.clone(),
                    label: label.clone(),
                    emits,
                    tail: tails(),
                }))
            });
            inputs.subscribe(builder, index);
            builder.components[index].expiry = expiry;
            describe
                .into_iter()
                .for_each(|describe| describe(&mut builder.components[index]));
        }))
    }
}

/// The settings of a [`process`](super::KeyedStream::process), a `stateful_map` or a `table`.
impl<K: StateKey, T: Data, V: StateValue, U: Send + 'static>
    DataStream<U, Start<Process<K, Keyed<K, T>, V, U>>>
{
    /// Handles the [timers](Entry::set_timer), as [`StatefulBolt::on_timer`] does.
    pub fn on_timer(
        mut self,
        on_timer: impl Fn(Timer, &mut Entry<'_, K, V>, &mut ProcessOutput<U>) -> Result<()>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.head.on_timer = Some(Arc::new(on_timer));
        self
    }

    /// See [`BoltDeclarer::expire_after`](crate::BoltDeclarer::expire_after).
    pub fn expire_after(mut self, span: Duration) -> Self {
        self.head.expiry = Some(Expiry::after(span));
        self
    }

    /// See [`BoltDeclarer::expire_after_event_time`](crate::BoltDeclarer::expire_after_event_time).
    pub fn expire_after_event_time(mut self, span: Duration) -> Self {
        self.head.expiry = Some(Expiry::after_event_time(span));
        self
    }
}

struct ProcessBolt<K, W, V, U, P> {
    processor: Box<dyn Processor<K, W, V, U>>,
    on_timer: Option<Arc<OnTimer<K, V, U>>>,
    label: Label,
    emits: ProcessOutput<U>,
    tail: Tail<U, P>,
}

streams_like!(ProcessBolt<K: Send, W: Send, V: Send, U: Send, P: Ports>, P);

impl<K, W, V, U: Send + 'static, P: Ports> ProcessBolt<K, W, V, U, P> {
    #[inline(always)]
    async fn pass_on(&mut self, called: Result<()>, out: &mut Collector<P>) -> Result<()> {
        let records = self.emits.records.drain(..);
        called.map_err(|error| self.label.blame(error))?;
        let mut first = FirstError::default();
        for record in records {
            if let Err(error) = self.tail.push(record, out).await {
                first.keep(error)?;
            }
        }
        first.take()
    }
}

impl<K: StateKey, W: Tuple, V: StateValue, U: Send + 'static, P: Ports> StatefulBolt
    for ProcessBolt<K, W, V, U, P>
{
    type Input = W;
    type Key = K;
    type Value = V;

    async fn prepare(
        &mut self,
        cx: &TaskContext,
        state: &State<K, V>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        self.processor.prepare(cx, state);
        Ok(())
    }

    #[inline(always)]
    async fn execute(
        &mut self,
        input: W,
        entry: &mut Entry<'_, K, V>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let called = self.processor.process(input, entry, &mut self.emits);
        self.pass_on(called, out).await
    }

    async fn on_timer(
        &mut self,
        timer: Timer,
        entry: &mut Entry<'_, K, V>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let called = match &self.on_timer {
            Some(on_timer) => on_timer(timer, entry, &mut self.emits),
            None => Err(crate::Error::from("it has set a timer, but has no `on_timer`").fatal()),
        };
        self.pass_on(called, out).await
    }
}
