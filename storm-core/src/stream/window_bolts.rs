//! The heads of stages with windows: one that merges aggregates, and one that keeps records.

#![expect(
    missing_debug_implementations,
    reason = "users cannot name these types"
)]

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use super::combiner::{Merge, Panes};
use super::records::{Data, WindowResult};
use super::stage::{Head, Inputs, Stage};
use super::tail::{Ports, Tail};
use super::wire::{Item, Partial};
use crate::api::{Bounds, Collector, FoldBolt, TaskContext, Window, WindowedBolt, streams_like};
use crate::builder::{Address, BoltDeclarer, HasWindows, StreamRef};
use crate::error::Result;
use crate::graph::{Retry, Shape, Span};
use crate::runtime::Bolt;
use crate::store::StateKey;
use crate::task::{TaskShared, millis};
use crate::tuple::{Tuple, Value};

/// A late record with its key, as a list of one value. It is empty if the record has none.
pub(super) type Late = Item<Vec<Value>>;
pub(super) type OnLate = Box<dyn FnOnce(StreamRef<Late>, Stage) + Send>;

/// What a stream has been told of its windows.
pub(super) struct Windows {
    pub(super) shape: Shape,
    #[cfg(feature = "time-zones")]
    pub(super) calendar: Option<(crate::graph::CalendarUnit, String)>,
    pub(super) offset: Option<Duration>,
    pub(super) allowed_lateness: Option<Duration>,
    pub(super) quiet_span: Option<Duration>,
    pub(super) in_processing_time: bool,
    pub(super) needs_event_time: bool,
    aggregates: bool,
    pub(super) on_late: Option<OnLate>,
    pub(super) retry: Option<Retry>,
}

impl Windows {
    pub(super) fn of(shape: Shape) -> Self {
        Self {
            shape,
            #[cfg(feature = "time-zones")]
            calendar: None,
            offset: None,
            allowed_lateness: None,
            quiet_span: None,
            // Records are counted as they arrive.
            in_processing_time: matches!(
                shape,
                Shape::Sliding {
                    length: Span::Count(_),
                    slide: Span::Count(_)
                }
            ),
            needs_event_time: false,
            aggregates: false,
            on_late: None,
            retry: None,
        }
    }

    /// Windows that fire as soon as the watermark has passed their records.
    pub(super) fn each_millisecond() -> Self {
        let span = Duration::from_millis(1).into();
        Self {
            needs_event_time: true,
            ..Self::of(Shape::Sliding {
                length: span,
                slide: span,
            })
        }
    }

    /// The length and the slide, if both are times.
    pub(super) fn spans(&self) -> Option<(Duration, Duration)> {
        match self.shape {
            Shape::Sliding {
                length: Span::Time(length),
                slide: Span::Time(slide),
            } => Some((length, slide)),
            _ => None,
        }
    }

    /// The longest stretches that no bound of a window cuts through.
    pub(super) fn panes(&self, has_time: bool) -> Panes {
        fn gcd(a: i64, b: i64) -> i64 {
            if b == 0 { a } else { gcd(b, a % b) }
        }
        // Beyond this, `build` refuses a span.
        let millis = |span: Duration| millis(span.min(Duration::from_secs(1 << 36)));
        match (self.spans(), self.shape) {
            _ if self.on_late.is_some() => Panes::None,
            (Some((length, slide)), _) => Panes::Millis(
                gcd(
                    gcd(millis(length), millis(slide)),
                    self.offset.map_or(0, millis),
                )
                .max(1),
            ),
            // By the clock, a wait in a combiner could be taken for a gap.
            (_, Shape::Session { gap }) if has_time && !self.in_processing_time => {
                Panes::Session(millis(gap).max(1))
            }
            _ => Panes::None,
        }
    }

    /// Whether a fold cannot have them.
    fn mixes_counts_with_time(&self) -> bool {
        matches!(self.shape, Shape::Sliding { length, slide } if matches!(length, Span::Count(_)) != matches!(slide, Span::Count(_)))
    }

    /// Declares the bolt that `make` gives, with these windows. `late` gives the key and record of an input.
    fn declare<Kind: HasWindows, B: Bolt<Kind, Input: Tuple>>(
        mut self,
        stage: &mut Stage,
        inputs: Inputs<B::Input>,
        late: fn(B::Input) -> Late,
        streams: usize,
        make: impl Fn(&TaskContext) -> B + Send + Sync + 'static,
    ) -> Address {
        let on_late = self.on_late.take();
        let has_late_stream = on_late.is_some();
        stage.has_time &= !self.in_processing_time;
        let address = stage.declare(Box::new(move |builder, id, index| {
            let mut bolt = self.set(builder.bolt_with(id, move |cx| ready(Ok(make(&cx)))));
            if has_late_stream {
                bolt.late_as(late);
            }
            inputs.subscribe(builder, index);
        }));
        if let Some(on_late) = on_late {
            on_late(
                StreamRef::new(Address {
                    stream: streams,
                    ..address
                }),
                Stage {
                    has_time: false,
                    ..stage.clone()
                },
            );
        }
        address
    }

    fn set<'a, Kind: HasWindows, B: Bolt<Kind>>(
        self,
        bolt: BoltDeclarer<'a, B, Kind>,
    ) -> BoltDeclarer<'a, B, Kind> {
        let bolt = bolt
            .change(|spec| {
                spec.operators.needs_event_time = self.needs_event_time;
                spec.operators.aggregates = self.aggregates;
            })
            .change_windows(|windows| {
                (windows.shape, windows.offset) = (Some(self.shape), self.offset);
                (windows.allowed_lateness, windows.quiet_span) =
                    (self.allowed_lateness, self.quiet_span);
                windows.in_processing_time = self.in_processing_time;
                windows.retry = self.retry.clone();
            });
        #[cfg(feature = "time-zones")]
        if let Some((unit, zone)) = &self.calendar {
            return bolt.calendar_window(*unit, zone);
        }
        bolt
    }
}

/// The head of a stage that merges partial aggregates.
pub struct Folding<K: Data, A: Data> {
    pub(super) partials: StreamRef<Partial<K, A>>,
    pub(super) windows: Windows,
    pub(super) merge: Merge<A>,
}

impl<K: StateKey, A: Data> Head for Folding<K, A> {
    type Output = WindowResult<K, A>;
    type Record = WindowResult<K, A>;

    #[inline(always)]
    fn open(record: Self::Output) -> (Self::Record, u64) {
        (record, 0)
    }

    fn declare<P: Ports>(self, stage: &mut Stage, tail: Tail<Self::Output, P>) -> Address {
        let inputs = Inputs::by_key(vec![self.partials], Partial::KEY);
        declare_fold(stage, inputs, self.windows, self.merge, tail)
    }
}

pub(super) fn declare_fold<K: StateKey, A: Data, P: Ports>(
    stage: &mut Stage,
    inputs: Inputs<Partial<K, A>>,
    mut windows: Windows,
    merge: Merge<A>,
    tail: Tail<WindowResult<K, A>, P>,
) -> Address {
    windows.aggregates = true;
    let late =
        |partial: Partial<K, A>| Item::new(Vec::from_iter(partial.record.map(|record| *record)), 0);
    if windows.mixes_counts_with_time() {
        let mut head = TupleWindows::new(inputs, windows, move |window| {
            let mut values = window.iter().map(|partial| partial.value.clone());
            let mut value = values.next().expect("a window is never empty");
            values.for_each(|later| merge(&mut value, later));
            result_of(&window, value)
        });
        head.late = late;
        return head.declare(stage, tail);
    }
    let tails = tail.into_factory();
    windows.declare(stage, inputs, late, P::count(), move |cx| Fold {
        merge: merge.clone(),
        tail: tails().prepared(cx),
        task: cx.shared().clone(),
    })
}

pub(super) fn result_of<K: Clone, W, V>(window: &Window<'_, W, K>, value: V) -> WindowResult<K, V> {
    WindowResult::of(
        window.key().clone(),
        window.bounds(),
        value,
        window.is_update(),
    )
}

struct Fold<K, A, P> {
    merge: Merge<A>,
    tail: Tail<WindowResult<K, A>, P>,
    task: Arc<TaskShared>,
}

streams_like!(Fold<K: Send, A: Send, P: Ports>, P);

impl<K, A: Clone, P> Fold<K, A, P> {
    #[inline]
    fn add(&self, total: &mut Option<(A,)>, later: &A) {
        match total {
            Some((total,)) => (self.merge)(total, later.clone()),
            None => *total = Some((later.clone(),)),
        }
    }
}

impl<K: StateKey, A: Data, P: Ports> FoldBolt for Fold<K, A, P> {
    type Input = Partial<K, A>;
    type Key = K;
    /// The tuple keeps an aggregate that is itself `None` or `()` apart from none.
    type Accumulator = Option<(A,)>;

    #[inline]
    fn fold(&mut self, total: &mut Option<(A,)>, partial: &Partial<K, A>) -> Result<()> {
        self.add(total, &partial.value);
        Ok(())
    }

    fn merge(&mut self, total: &mut Option<(A,)>, later: &Option<(A,)>) {
        later.iter().for_each(|(later,)| self.add(total, later));
    }

    async fn finish(
        &mut self,
        key: &K,
        bounds: Bounds,
        total: Option<(A,)>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let Some((value,)) = total else { return Ok(()) };
        let is_update = self.task.time.stamp().is_update();
        self.tail
            .push(WindowResult::of(key.clone(), bounds, value, is_update), out)
            .await
    }
}

type Read<K, W, U> = dyn Fn(Window<'_, W, K>) -> U + Send + Sync;

/// The head of a stage that keeps its inputs `W`, and makes a `U` of each window.
pub(super) struct TupleWindows<K, W: Tuple, U> {
    inputs: Inputs<W>,
    windows: Windows,
    read: Arc<Read<K, W, U>>,
    pub(super) late: fn(W) -> Late,
}

impl<K, W: Tuple, U> TupleWindows<K, W, U> {
    pub(super) fn new(
        inputs: Inputs<W>,
        windows: Windows,
        read: impl Fn(Window<'_, W, K>) -> U + Send + Sync + 'static,
    ) -> Self {
        Self {
            inputs,
            windows,
            read: Arc::new(read),
            late: |_| Item::new(Vec::new(), 0),
        }
    }
}

impl<K: StateKey, W: Tuple + Sync, U: Send + 'static> Head for TupleWindows<K, W, U> {
    type Output = U;
    type Record = U;

    #[inline(always)]
    fn open(record: U) -> (U, u64) {
        (record, 0)
    }

    fn declare<P: Ports>(self, stage: &mut Stage, tail: Tail<U, P>) -> Address {
        let (read, tails) = (self.read, tail.into_factory());
        self.windows
            .declare(stage, self.inputs, self.late, P::count(), move |_| {
                ReadWindows {
                    read: read.clone(),
                    tail: tails(),
                }
            })
    }
}

struct ReadWindows<K, W, U, P> {
    read: Arc<Read<K, W, U>>,
    tail: Tail<U, P>,
}

streams_like!(ReadWindows<K: Send, W: Send, U: Send, P: Ports>, P);

impl<K: StateKey, W: Tuple + Sync, U: Send + 'static, P: Ports> WindowedBolt
    for ReadWindows<K, W, U, P>
{
    type Input = W;
    type Key = K;

    async fn execute(&mut self, window: Window<'_, W, K>, out: &mut Collector<Self>) -> Result<()> {
        let record = (self.read)(window);
        self.tail.push(record, out).await
    }
}
