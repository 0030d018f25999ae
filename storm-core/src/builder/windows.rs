//! Giving a bolt its windows.

use std::sync::Arc;
use std::time::Duration;

use super::declarer::{BoltDeclarer, Sealed};
use super::stream_ref::StreamRef;
use crate::api::{FoldKind, JoinKind, WindowedKind};
#[cfg(feature = "time-zones")]
use crate::graph::{BuildError, BuildErrorKind, Calendar, CalendarUnit};
use crate::graph::{EventTime, Shape, Span, WindowSpec};
use crate::runtime::{Bolt, LateStream};
use crate::tuple::Tuple;

/// A kind of bolt that has windows.
#[diagnostic::on_unimplemented(
    message = "this kind of bolt has no windows",
    label = "implement `WindowedBolt` or `FoldBolt` for it"
)]
pub trait HasWindows: Sealed {}

impl Sealed for WindowedKind {}
impl Sealed for FoldKind {}
impl Sealed for JoinKind {}

#[diagnostic::do_not_recommend]
impl HasWindows for WindowedKind {}
#[diagnostic::do_not_recommend]
impl HasWindows for FoldKind {}
#[diagnostic::do_not_recommend]
impl HasWindows for JoinKind {}

/// The length or the slide of a window: a [`Duration`], a [`Span::Count`], or whatever is `Into<Span>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say how long a window is",
    label = "write `Duration::from_secs(30)` for a time, or `Span::Count(30)` for a number of tuples"
)]
pub trait IntoSpan: Into<Span> {}

#[diagnostic::do_not_recommend]
impl<T: Into<Span>> IntoSpan for T {}

/// The settings of a bolt with [windows](crate::window).
impl<B: Bolt<Kind>, Kind> BoltDeclarer<'_, B, Kind> {
    /// Windows that follow one another, so that each tuple is in exactly one. The length is a
    /// [`Duration`] or a [`Span::Count`].
    #[doc(alias = "withTumblingWindow")]
    pub fn tumbling_window(self, length: impl IntoSpan) -> Self
    where
        Kind: HasWindows,
    {
        let length: Span = length.into();
        self.sliding_window(length, length)
    }

    /// A window over the latest `length` after each `slide`. Either is a [`Duration`] or a
    /// [`Span::Count`]. The first windows fire before they are full.
    #[doc(alias = "withWindow")]
    pub fn sliding_window(self, length: impl IntoSpan, slide: impl IntoSpan) -> Self
    where
        Kind: HasWindows,
    {
        let (length, slide) = (length.into(), slide.into());
        self.shaped(Shape::Sliding { length, slide })
    }

    /// A window for each run of tuples, which ends after `gap` without one.
    pub fn session_window(self, gap: Duration) -> Self
    where
        Kind: HasWindows,
    {
        self.shaped(Shape::Session { gap })
    }

    /// Tumbling windows of the days, weeks or months of a time zone such as `Europe/Berlin`, which
    /// follow its changes of clock. They cover `[start, end)`. This needs the feature `time-zones`.
    #[cfg(feature = "time-zones")]
    pub fn calendar_window(self, unit: CalendarUnit, time_zone: &str) -> Self
    where
        Kind: HasWindows,
    {
        let mut bolt = self.tumbling_window(Duration::from_secs(32 * 24 * 3600));
        match (Calendar::new(unit, time_zone), bolt.spec_mut()) {
            (Ok(calendar), _) => {
                return bolt.change_windows(|windows| windows.calendar = Some(calendar));
            }
            (Err(problem), Some(spec)) => {
                let mistake = BuildError::at(BuildErrorKind::InvalidSetting, &spec.id, problem);
                bolt.builder.mistake.get_or_insert(mistake);
            }
            (Err(_), None) => {}
        }
        bolt
    }

    /// Moves the bounds of windows of time later by `offset`, so that hours can start at a quarter
    /// past, or a calendar day at six on the local clock. In processing time it implies
    /// [`align_to_clock`](Self::align_to_clock).
    pub fn offset(self, offset: Duration) -> Self
    where
        Kind: HasWindows,
    {
        self.change_windows(|windows| windows.offset = Some(offset))
    }

    /// Places tuples by their arrival, although a spout has given them event time.
    pub fn processing_time(self) -> Self
    where
        Kind: HasWindows,
    {
        self.change_windows(|windows| windows.in_processing_time = true)
    }

    /// Keeps a window for `span` of event time after it has fired. Each late tuple in that time makes
    /// it fire again, whole, as an [update](crate::Output::is_update).
    #[doc(alias = "allowedLateness", alias = "grace")]
    pub fn allowed_lateness(self, span: Duration) -> Self
    where
        Kind: HasWindows,
    {
        self.change_windows(|windows| windows.allowed_lateness = Some(span))
    }

    /// Once all input has been silent for `span`, lets event time go on by the clock from where it
    /// stood, so that the last windows close.
    pub fn close_when_quiet(self, span: Duration) -> Self
    where
        Kind: HasWindows,
    {
        self.change_windows(|windows| windows.quiet_span = Some(span))
    }

    /// Places tuples by their own time, in milliseconds since the Unix epoch, as Storm does. Behind
    /// other bolts, prefer [`TopologyBuilder::event_time`](crate::TopologyBuilder::event_time): only
    /// that keeps ordered sources from making each other's tuples late.
    ///
    /// The watermark is the highest timestamp of the slowest upstream task or partition, less the
    /// [`lag`](Self::lag). A window fires once that has passed its end, and a tuple behind it is
    /// [`late`](Self::late). Senders may call `timestamp` too, and any conversion to the bolt's input.
    #[doc(alias = "withTimestampExtractor", alias = "withTimestampField")]
    pub fn event_time(self, timestamp: impl Fn(&B::Input) -> i64 + Send + Sync + 'static) -> Self
    where
        Kind: HasWindows,
    {
        let event_time = EventTime::new::<B::Input>(Arc::new(timestamp));
        self.change_windows(|windows| windows.event_time = Some(event_time))
    }

    /// How far a tuple may be behind its sender's highest timestamp. The default is zero.
    #[doc(alias = "withLag")]
    pub fn lag(self, lag: Duration) -> Self
    where
        Kind: HasWindows,
    {
        self.change_windows(|windows| windows.lag = Some(lag))
    }

    /// See [`TimeDeclarer::max_time_jump`](crate::TimeDeclarer::max_time_jump).
    pub fn max_time_jump(self, span: Duration) -> Self
    where
        Kind: HasWindows,
    {
        self.change_windows(|windows| windows.max_jump = Some(span))
    }

    /// Lets the watermark leave behind an upstream task that has been silent for this long. By
    /// default it waits for every one that has not ended.
    pub fn idle_timeout(self, silence: Duration) -> Self
    where
        Kind: HasWindows,
    {
        self.change_windows(|windows| windows.idle_timeout = Some(silence))
    }

    /// Makes windows with their own [`event_time`](Self::event_time) cover `[start, end)`, as all others
    /// do, in place of Storm's `(start, end]`.
    pub fn include_start(self) -> Self
    where
        Kind: HasWindows,
    {
        self.change_windows(|windows| windows.includes_start = true)
    }

    /// Makes processing-time windows end at multiples of the slide on the system's clock, so that
    /// all tasks agree on them. By default each task counts from its own start, as in Storm.
    pub fn align_to_clock(self) -> Self
    where
        Kind: HasWindows,
    {
        self.change_windows(|windows| windows.is_aligned = true)
    }

    /// The stream, called `late`, of the inputs that come behind the watermark. Each is anchored
    /// to itself. Without it, they are counted in a warning and acked.
    #[doc(alias = "withLateTupleStream")]
    pub fn late(&mut self) -> StreamRef<B::Input>
    where
        Kind: HasWindows,
        B::Input: Tuple,
    {
        self.late_as(|input| input)
    }

    /// Like [`late`](Self::late), for an input that must first be made a tuple.
    pub fn late_as<T: Tuple>(&mut self, convert: fn(B::Input) -> T) -> StreamRef<T>
    where
        Kind: HasWindows,
    {
        self.add_late_stream("late".to_owned(), None, convert)
    }

    pub(super) fn add_late_stream<T: Tuple>(
        &mut self,
        id: String,
        input: Option<usize>,
        convert: fn(B::Input) -> T,
    ) -> StreamRef<T> {
        let late = self.add_stream(id);
        if let Some(windows) = self.spec_mut().and_then(|spec| spec.windows.as_mut()) {
            windows.has_late_stream = true;
        }
        if let Some(launcher) = self.builder.launchers.get_mut(late.address.component) {
            launcher
                .late_streams
                .push(LateStream::new(late.address.stream, input, convert));
        }
        late
    }

    fn shaped(self, shape: Shape) -> Self {
        self.change_windows(|windows| {
            windows.shape = Some(shape);
            #[cfg(feature = "time-zones")]
            windows.calendar.take();
        })
    }

    pub(crate) fn change_windows(self, change: impl FnOnce(&mut WindowSpec)) -> Self {
        self.change(|spec| {
            if let Some(windows) = &mut spec.windows {
                change(windows);
            }
        })
    }
}
