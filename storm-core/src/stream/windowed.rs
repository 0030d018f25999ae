//! The operators on a stream with windows.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::aggregates::{Aggregate, aggregate_methods};
use super::chain::{Label, Operators, Start};
use super::combiner::KeepRecord;
use super::data_stream::{DataStream, Headed};
use super::keyed::KeyedStream;
use super::records::{Data, WindowResult};
use super::steps::FilterMap;
use super::subscription::Subscription;
use super::window_bolts::{Folding, Late, TupleWindows, Windows, result_of};
use super::wire::{Item, Keyed};
use crate::builder::IntoSpan;
use crate::graph::{Retry, Shape, Span};
use crate::store::StateKey;
use crate::tuple::Value;

/// A stream in which each key has windows of its own.
///
/// They are in event time if the source has that, and otherwise aligned to the clock. An aggregate gives one
/// result for each window that has had records.
#[must_use = "a stream needs an end, such as `to`, `print` or `discard`"]
pub struct WindowedStream<K, T, S: Operators<(K, T)>> {
    keyed: KeyedStream<K, T, S>,
    windows: Windows,
    keep: Option<KeepRecord<(K, T)>>,
}

pub(super) type FoldStream<K, A> = DataStream<WindowResult<K, A>, Start<Folding<K, A>>>;

impl<K: StateKey, T: 'static, S: Operators<(K, T)>> KeyedStream<K, T, S> {
    /// Windows that follow one another. The length is a [`Duration`] or a [`Span::Count`].
    #[doc(alias = "tumbling_window")]
    pub fn tumbling(self, length: impl IntoSpan) -> WindowedStream<K, T, S> {
        let length: Span = length.into();
        self.sliding(length, length)
    }

    /// A window over the latest `length` after each `slide`. Either is a [`Duration`] or a [`Span::Count`].
    #[doc(alias = "sliding_window")]
    pub fn sliding(self, length: impl IntoSpan, slide: impl IntoSpan) -> WindowedStream<K, T, S> {
        self.windowed(Windows::of(Shape::Sliding {
            length: length.into(),
            slide: slide.into(),
        }))
    }

    /// A window for each run of records, which ends after `gap` without one.
    #[doc(alias = "session_window")]
    pub fn session(self, gap: Duration) -> WindowedStream<K, T, S> {
        self.windowed(Windows::of(Shape::Session { gap }))
    }

    /// See [`BoltDeclarer::calendar_window`](crate::BoltDeclarer::calendar_window).
    #[cfg(feature = "time-zones")]
    #[doc(alias = "calendar_window")]
    pub fn calendar(
        self,
        unit: crate::graph::CalendarUnit,
        time_zone: &str,
    ) -> WindowedStream<K, T, S> {
        // This gives the panes. Zones have had offsets of odd seconds, but of no less.
        let mut stream = self.tumbling(Duration::from_secs(1));
        stream.windows.calendar = Some((unit, time_zone.to_owned()));
        stream
    }

    fn windowed(self, windows: Windows) -> WindowedStream<K, T, S> {
        WindowedStream {
            keyed: self,
            windows,
            keep: None,
        }
    }
}

impl<K: StateKey, T: 'static, S: Operators<(K, T)>> WindowedStream<K, T, S> {
    /// See [`BoltDeclarer::offset`](crate::BoltDeclarer::offset).
    pub fn offset(mut self, offset: Duration) -> Self {
        self.windows.offset = Some(offset);
        self
    }

    /// Keeps a window for `span` of event time after it has fired. Each late record in that time gives a
    /// result that [is an update](WindowResult::is_update).
    pub fn allowed_lateness(mut self, span: Duration) -> Self {
        self.windows.allowed_lateness = Some(span);
        self
    }

    /// See [`BoltDeclarer::close_when_quiet`](crate::BoltDeclarer::close_when_quiet).
    pub fn close_when_quiet(mut self, span: Duration) -> Self {
        self.windows.quiet_span = Some(span);
        self
    }

    /// Places records by their arrival, although they have event time.
    pub fn processing_time(mut self) -> Self {
        self.windows.in_processing_time = true;
        self
    }

    /// Says how often a result that fails is sent again, in place of the default of
    /// [`TopologyBuilder::retry`](crate::TopologyBuilder::retry). Then its records fail for good, or if they
    /// have been acked, an error is reported.
    ///
    /// Without checkpoints, a closure that is fused behind `group` or a join fails the window's records and not
    /// its result, so the source's `retry` holds for that.
    pub fn retry(mut self, policy: Retry) -> Self {
        self.windows.retry = Some(policy);
        self
    }

    /// Gives `take` the stream of the records that come too late for their windows, with their keys. Without it
    /// they are counted in a warning. With it, no records are combined.
    #[doc(alias = "withLateTupleStream", alias = "sideOutputLateData")]
    #[track_caller]
    pub fn on_late(mut self, take: impl FnOnce(DataStream<(K, T)>) + Send + 'static) -> Self
    where
        T: Data,
    {
        let label = Label::new("on_late");
        self.keep = Some(Value::from_serde);
        self.windows.on_late = Some(Box::new(move |late, mut stage| {
            stage.add_label(label.clone());
            let records = DataStream::of(Subscription::<Late>::to(vec![late]), stage);
            let decode = |mut values: Vec<Value>| {
                Ok(Some(
                    values
                        .pop()
                        .ok_or("a late record cannot be encoded")?
                        .into_serde()?,
                ))
            };
            take(records.fuse::<_, FilterMap>(label, decode).share());
        }));
        self
    }

    aggregate_methods!(FoldStream);

    #[track_caller]
    fn aggregate_as<G: Aggregate<T>>(
        self,
        kind: &'static str,
        aggregate: G,
    ) -> FoldStream<K, G::Value> {
        let (aggregate, windows) = (Arc::new(aggregate), self.windows);
        let panes = windows.panes(self.keyed.0.stage.has_time);
        let (partials, _, stage) = self
            .keyed
            .combine(kind, aggregate.clone(), panes, self.keep);
        let merge = Arc::new(move |value: &mut _, later| aggregate.merge(value, later));
        DataStream::of(
            Folding {
                partials,
                windows,
                merge,
            },
            stage,
        )
    }
}

impl<K: StateKey, T: Data, S: Operators<(K, T)>> WindowedStream<K, T, S> {
    /// All the records of each window, in the order of their times.
    #[doc(alias = "groupByKey", alias = "apply")]
    #[track_caller]
    pub fn group(
        self,
    ) -> DataStream<WindowResult<K, Vec<T>>, impl Operators<WindowResult<K, Vec<T>>>> {
        self.group_as("group").0
    }

    #[track_caller]
    pub(super) fn group_as(self, kind: &'static str) -> (Grouped<K, T>, Label) {
        let (inputs, label, stage) = self.keyed.shuffle(kind);
        let mut head = TupleWindows::new(inputs, self.windows, |window| {
            result_of(
                &window,
                Vec::from_iter(window.iter().map(|keyed: &Keyed<K, T>| keyed.value.clone())),
            )
        });
        head.late = |keyed| {
            Item::new(
                Vec::from_iter(Value::from_serde(&(keyed.key, keyed.value))),
                0,
            )
        };
        (DataStream::of(head, stage), label)
    }
}

type Grouped<K, T> = Headed<TupleWindows<K, Keyed<K, T>, WindowResult<K, Vec<T>>>>;

impl<K, T, S: Operators<(K, T)>> fmt::Debug for WindowedStream<K, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WindowedStream").field(&self.keyed).finish()
    }
}
