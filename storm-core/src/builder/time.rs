//! Declaring event time at a source, and when state expires.

use std::fmt;

use std::time::Duration;

use super::declarer::BoltDeclarer;
use super::stream_ref::StreamRef;
use super::topology::TopologyBuilder;
use crate::api::StatefulKind;
use crate::graph::{Expiry, SourceTime, WatermarkRules};
use crate::runtime::Bolt;
use crate::tuple::Tuple;

impl TopologyBuilder {
    /// Gives the tuples of a spout's stream their event time, in milliseconds since the Unix epoch.
    ///
    /// The time travels with each tuple, and what a bolt emits inherits it. Every window after the
    /// stream is placed by it, and covers `[start, end)`. The watermark is the highest time of the
    /// slowest [partition](crate::SpoutOutput::emit_from), less the [lag](TimeDeclarer::lag).
    ///
    /// `timestamp` gives an `i64`, or an `Option<i64>` if some tuples have no time; those take the
    /// watermark's. A panic, or a time beyond ±2⁶⁰, fails the tuple.
    ///
    /// ```
    /// use std::time::Duration;
    /// use storm_core::prelude::*;
    ///
    /// #[derive(Clone, Tuple)]
    /// struct Reading {
    ///     millis: i64,
    /// }
    ///
    /// let mut t = TopologyBuilder::new();
    /// let readings = t.spout_iter("readings", [Reading { millis: 5 }]).output();
    /// t.event_time(&readings, |reading| reading.millis).lag(Duration::from_secs(10));
    /// # t.build().unwrap();
    /// ```
    #[doc(alias = "assignTimestampsAndWatermarks", alias = "TimestampExtractor")]
    pub fn event_time<T: Tuple, Millis: Into<Option<i64>>>(
        &mut self,
        stream: &StreamRef<T>,
        timestamp: impl Fn(&T) -> Millis + Send + Sync + 'static,
    ) -> TimeDeclarer<'_> {
        let time = SourceTime::new(move |tuple: &T| timestamp(tuple).into());
        let stream = self.stream_mut(stream.address);
        TimeDeclarer(stream.map(|stream| &mut stream.time.insert(time).rules))
    }
}

/// Sets how the timestamps of a spout's stream move its watermark. See
/// [`TopologyBuilder::event_time`].
pub struct TimeDeclarer<'a>(Option<&'a mut WatermarkRules>);

impl TimeDeclarer<'_> {
    /// How far a tuple may be behind the highest time of its partition. The default is zero.
    #[doc(alias = "forBoundedOutOfOrderness")]
    pub fn lag(self, lag: Duration) -> Self {
        self.change(|rules| rules.lag = lag)
    }

    /// Stops waiting for a partition that has been silent for this long, until it sends again. Time
    /// in which the spout was held back does not count. By default the watermark waits for all.
    #[doc(alias = "withIdleness")]
    pub fn idle_timeout(self, silence: Duration) -> Self {
        self.change(|rules| rules.idle_timeout = Some(silence))
    }

    /// A lone timestamp that is further than this ahead of both the system's clock and its
    /// neighbours moves no watermark, and is reported. The default is a day.
    pub fn max_time_jump(self, span: Duration) -> Self {
        self.change(|rules| rules.max_jump = span)
    }

    /// Lets only the spout's own [`emit_watermark`](crate::SpoutOutput::emit_watermark) move the
    /// watermark.
    pub fn manual_watermarks(self) -> Self {
        self.change(|rules| rules.is_manual = true)
    }

    fn change(mut self, change: impl FnOnce(&mut WatermarkRules)) -> Self {
        if let Some(rules) = &mut self.0 {
            change(rules);
        }
        self
    }
}

impl fmt::Debug for TimeDeclarer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimeDeclarer").finish_non_exhaustive()
    }
}

/// The settings of a [`StatefulBolt`](crate::state::StatefulBolt).
impl<B: Bolt<StatefulKind>> BoltDeclarer<'_, B, StatefulKind> {
    /// Removes a key's value once it has not been written for `span` of processing time.
    #[doc(alias = "ttl", alias = "StateTtlConfig")]
    pub fn expire_after(self, span: Duration) -> Self {
        self.change(|spec| spec.expiry = Some(Expiry::after(span)))
    }

    /// Removes a key's value once the watermark is `span` past its last write. That is at the time of
    /// its input, or at the watermark if that is later.
    pub fn expire_after_event_time(self, span: Duration) -> Self {
        self.change(|spec| spec.expiry = Some(Expiry::after_event_time(span)))
    }
}
