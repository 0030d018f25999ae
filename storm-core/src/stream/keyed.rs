//! The operators on a stream with keys.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::aggregates::{Aggregate, aggregate_methods};
use super::chain::{Label, Operators, Start};
use super::combiner::{Combining, KeepRecord, Panes};
use super::data_stream::{DataStream, Headed};
use super::process::{Process, ProcessOutput, Processor};
use super::records::Data;
use super::running::{Running, RunningStream};
use super::stage::{Head, Inputs, Stage};
use super::steps::{Map, adapt};
use super::window_bolts::{TupleWindows, Windows};
use super::wire::{Keyed, Partial};
use crate::api::{Entry, State, TaskContext};
use crate::builder::StreamRef;
use crate::error::Result;
use crate::store::{StateKey, StateValue};

/// A stream whose records of one key all go to one task of the next operator.
///
/// An aggregate here gives a key with its new value whenever that has changed. Records that come close
/// together are combined, so the values between are left out. Its state is that value, which
/// [`Store::get`](crate::state::Store::get) reads under the operator's [name](DataStream::named).
#[doc(
    alias = "PairStream",
    alias = "GroupedStream",
    alias = "KGroupedStream"
)]
#[must_use = "a stream needs an end, such as `to`, `print` or `discard`"]
pub struct KeyedStream<K, T, S: Operators<(K, T)>>(pub(super) DataStream<(K, T), S>);

impl<T: 'static, S: Operators<T>> DataStream<T, S> {
    /// Gives each record a key. To aggregate a whole stream, let that be `()`.
    #[doc(alias = "groupBy", alias = "mapToPair")]
    #[track_caller]
    pub fn key_by<K: StateKey>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> KeyedStream<K, T, impl Operators<(K, T)>> {
        KeyedStream(self.then("key_by", Map, adapt::key_by(key)))
    }
}

impl<K: StateKey, T: 'static, S: Operators<(K, T)>> DataStream<(K, T), S> {
    /// Takes the first of each pair as the key of the second.
    pub fn keyed(self) -> KeyedStream<K, T, S> {
        KeyedStream(self)
    }
}

impl<K: StateKey, T: 'static, S: Operators<(K, T)>> KeyedStream<K, T, S> {
    /// Makes one record of each, with the same key.
    #[track_caller]
    pub fn map_values<U: 'static>(
        self,
        map: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> KeyedStream<K, U, impl Operators<(K, U)>> {
        KeyedStream(self.0.then("map_values", Map, adapt::values(map)))
    }

    aggregate_methods!(RunningStream);

    #[track_caller]
    fn aggregate_as<G: Aggregate<T>>(
        self,
        kind: &'static str,
        aggregate: G,
    ) -> RunningStream<K, G::Value> {
        let aggregate = Arc::new(aggregate);
        let (partials, label, stage) = self.combine(kind, aggregate.clone(), Panes::Any, None);
        DataStream::of(Running::new(partials, aggregate, label), stage)
    }

    /// Ends the stage with partial aggregates, and begins the next with the operator `kind`.
    #[track_caller]
    pub(super) fn combine<G: Aggregate<T>>(
        self,
        kind: &'static str,
        aggregate: Arc<G>,
        panes: Panes,
        keep: Option<KeepRecord<(K, T)>>,
    ) -> (StreamRef<Partial<K, G::Value>>, Label, Stage) {
        let (
            DataStream {
                head,
                chain,
                mut stage,
                ..
            },
            label,
        ) = (self.0, Label::new(kind));
        let partials = head.combine(
            &mut stage,
            Combining {
                chain,
                aggregate,
                label: label.clone(),
                panes,
                keep,
            },
        );
        stage.has_positions = false;
        (partials, stage.add_label(label), stage)
    }
}

impl<K: StateKey, T: Data, S: Operators<(K, T)>> KeyedStream<K, T, S> {
    /// Ends the stage with whole records, and begins the next with the operator `kind`.
    #[track_caller]
    pub(super) fn shuffle(self, kind: &'static str) -> (Inputs<Keyed<K, T>>, Label, Stage) {
        let (streams, mut stage) = self.0.close(Keyed::new);
        stage.has_positions = false;
        (
            Inputs::by_key(streams, Keyed::KEY),
            stage.add_operator(kind),
            stage,
        )
    }

    /// Makes one record of each, with the stored value of its key at hand.
    #[doc(alias = "updateStateByKey", alias = "mapWithState")]
    #[track_caller]
    pub fn stateful_map<V: StateValue, U: Send + 'static>(
        self,
        map: impl Fn(T, &mut Entry<'_, K, V>) -> U + Send + Sync + 'static,
    ) -> DataStream<U, Start<Process<K, Keyed<K, T>, V, U>>> {
        self.process_as("stateful_map", move |record, entry, out| {
            out.emit(map(record, entry));
            Ok(())
        })
    }

    /// Like [`stateful_map`](Self::stateful_map), with any number of results. It is a
    /// [`StatefulBolt`](crate::state::StatefulBolt), and can have [timers](DataStream::on_timer).
    ///
    /// An error fails the record but does not undo a change, and a panic restarts the task from the store.
    #[doc(alias = "KeyedProcessFunction")]
    #[track_caller]
    pub fn process<V: StateValue, U: Send + 'static>(
        self,
        process: impl Fn(T, &mut Entry<'_, K, V>, &mut ProcessOutput<U>) -> Result<()>
        + Send
        + Sync
        + 'static,
    ) -> DataStream<U, Start<Process<K, Keyed<K, T>, V, U>>> {
        self.process_as("process", process)
    }

    #[track_caller]
    pub(super) fn process_as<V: StateValue, U: Send + 'static>(
        self,
        kind: &'static str,
        process: impl Fn(T, &mut Entry<'_, K, V>, &mut ProcessOutput<U>) -> Result<()>
        + Send
        + Sync
        + 'static,
    ) -> Headed<Process<K, Keyed<K, T>, V, U>> {
        let (inputs, label, stage) = self.shuffle(kind);
        DataStream::of(
            Process::new(inputs, label, move |input: Keyed<K, T>, entry, out| {
                process(input.value, entry, out)
            }),
            stage,
        )
    }

    /// Drops a record if one with its key has passed within `span`: of event time if the records have that, and
    /// otherwise of the clock.
    ///
    /// A replay is no duplicate. Without checkpoints it is known by its [position](DataStream::position_by), and
    /// `build` refuses records that can be replayed and have none.
    #[doc(alias = "distinct", alias = "deduplicate")]
    #[track_caller]
    pub fn dedupe(self, span: Duration) -> DataStream<T, impl Operators<T>> {
        let lacks_positions = !self.0.stage.has_positions;
        let (inputs, label, stage) = self.shuffle("dedupe");
        let head = Process::with(inputs, label, move || Dedupe {
            span,
            has_checkpoints: false,
        });
        DataStream::of(
            head.remembering(span)
                .described(move |spec| spec.operators.lacks_positions = lacks_positions),
            stage,
        )
    }

    /// Holds each key's records until the watermark has passed them, and gives them in the order of their event
    /// times. A replay comes out of order, and a late record is dropped with a warning.
    #[doc(alias = "sort")]
    #[track_caller]
    pub fn in_time_order(self) -> DataStream<T, impl Operators<T>> {
        let (inputs, label, stage) = self.shuffle("in_time_order");
        let head = TupleWindows::<K, _, _>::new(inputs, Windows::each_millisecond(), |window| {
            Vec::from_iter(
                window
                    .added()
                    .map(|keyed: &Keyed<K, T>| keyed.value.clone()),
            )
        });
        DataStream::of(head, stage).flatten(label)
    }
}

/// A record that has passed. It is stored, so its fields must stay.
#[derive(serde::Serialize, serde::Deserialize)]
struct First {
    time: Option<i64>,
    position: u64,
}

struct Dedupe {
    span: Duration,
    has_checkpoints: bool,
}

impl<K: Data, T: Data> Processor<K, Keyed<K, T>, Vec<First>, T> for Dedupe {
    fn prepare(&mut self, cx: &TaskContext, _: &State<K, Vec<First>>) {
        self.has_checkpoints = cx.internals().graph.has_checkpoints();
    }

    fn process(
        &mut self,
        input: Keyed<K, T>,
        entry: &mut Entry<'_, K, Vec<First>>,
        out: &mut ProcessOutput<T>,
    ) -> Result<()> {
        let (time, position) = (out.event_time(), input.position);
        let span = i64::try_from(self.span.as_millis()).unwrap_or(i64::MAX);
        let is_near = |first: &&First| {
            first
                .time
                .zip(time)
                .is_none_or(|(a, b)| (a - b).abs() <= span)
        };
        let near = || entry.get().into_iter().flatten().filter(is_near);
        if near().next().is_none() {
            // Records can come out of order, so several that are far apart may all have duplicates to come.
            let to_come = entry.watermark();
            let passed = entry.or_insert_with(|| Vec::with_capacity(1));
            passed.retain(|first| first.time.map(|time| time.saturating_add(span)) >= to_come);
            passed.push(First { time, position });
        } else if self.has_checkpoints
            || position == 0
            || near().all(|first| first.position != position)
        {
            return Ok(());
        }
        out.emit(input.value);
        Ok(())
    }
}

impl<K, T, S: Operators<(K, T)>> fmt::Debug for KeyedStream<K, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyedStream").field(&self.0).finish()
    }
}
