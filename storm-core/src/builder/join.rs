//! Declaring a join, one stream at a time.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::declarer::BoltDeclarer;
use super::stream_ref::StreamRef;
use super::topology::TopologyBuilder;
use crate::api::{Append, Join, JoinInput, JoinKind, JoinsWith, Select, Side};
use crate::tuple::{Key, NoOutput, Tuple};

/// All joins have one type of input, so a subscription need not know what follows it.
type AnyJoin<'t> = BoltDeclarer<'t, Join<(), NoOutput>, JoinKind>;

/// A join that is being declared. See [`TopologyBuilder::join`].
#[must_use = "a join is added by `select`"]
pub struct JoinBuilder<'t, KeyValue, Sides> {
    builder: &'t mut TopologyBuilder,
    id: String,
    is_optional: Vec<bool>,
    subscriptions: Vec<Box<dyn FnOnce(AnyJoin<'t>) -> AnyJoin<'t>>>,
    types: PhantomData<fn() -> (KeyValue, Sides)>,
}

impl TopologyBuilder {
    /// Starts a join of `stream` with others, on equal keys within a window.
    ///
    /// The join subscribes to each stream by its key, so equal keys meet at any parallelism. Each
    /// key has windows of its own, and a key of `None` matches nothing. A row is anchored to the
    /// tuples that formed it. To go on by another key, join this join's output.
    ///
    /// ```
    /// use std::time::Duration;
    /// use storm_core::prelude::*;
    ///
    /// #[derive(Clone, Tuple)]
    /// struct Order {
    ///     id: u64,
    ///     millis: i64,
    /// }
    ///
    /// #[derive(Clone, Tuple)]
    /// struct Payment {
    ///     order: u64,
    ///     millis: i64,
    /// }
    ///
    /// #[derive(Clone, Tuple)]
    /// struct Status {
    ///     order: u64,
    ///     is_paid: bool,
    /// }
    ///
    /// # let mut t = TopologyBuilder::new();
    /// # let orders = t.spout_iter("orders", Vec::<Order>::new()).output();
    /// # let payments = t.spout_iter("payments", Vec::<Payment>::new()).output();
    /// let statuses = t
    ///     .join("status", &orders, Order::ID)
    ///     .left(&payments, Payment::ORDER)
    ///     .select(|order, payment| Status { order: order.id, is_paid: payment.is_some() })
    ///     .session_window(Duration::from_secs(600))
    ///     .event_times(|order| order.millis, |payment| payment.millis)
    ///     .parallelism(4)
    ///     .output();
    /// # t.build().unwrap();
    /// ```
    #[doc(alias = "JoinBolt")]
    pub fn join<T: Tuple + Sync, K: Key<T>>(
        &mut self,
        id: impl Into<String>,
        stream: &StreamRef<T>,
        key: K,
    ) -> JoinBuilder<'_, K::Value, (T,)> {
        let empty = JoinBuilder::<_, ()> {
            builder: self,
            id: id.into(),
            is_optional: Vec::new(),
            subscriptions: Vec::new(),
            types: PhantomData,
        };
        empty.add(*stream, key, false)
    }
}

impl<'t, KeyValue, Sides> JoinBuilder<'t, KeyValue, Sides> {
    /// Keeps the rows that `stream` has a match for, once for each match.
    #[doc(alias = "join")]
    pub fn inner<T, K>(
        self,
        stream: &StreamRef<T>,
        key: K,
    ) -> JoinBuilder<'t, KeyValue, Sides::Longer>
    where
        T: Tuple + Sync,
        K: Key<T, Value: JoinsWith<KeyValue>>,
        Sides: Append<T>,
    {
        self.add(*stream, key, false)
    }

    /// Like [`inner`](Self::inner), but a row without a match is kept too, with `None`.
    #[doc(alias = "leftJoin")]
    pub fn left<T, K>(
        self,
        stream: &StreamRef<T>,
        key: K,
    ) -> JoinBuilder<'t, KeyValue, Sides::Longer>
    where
        T: Tuple + Sync,
        K: Key<T, Value: JoinsWith<KeyValue>>,
        Sides: Append<Option<T>>,
    {
        self.add(*stream, key, true)
    }

    fn add<T: Tuple + Sync, Longer>(
        mut self,
        stream: StreamRef<T>,
        key: impl Key<T>,
        is_optional: bool,
    ) -> JoinBuilder<'t, KeyValue, Longer> {
        let side = self.is_optional.len();
        let inputs = stream.map(move |tuple| JoinInput {
            side,
            tuple: Box::new(tuple),
        });
        self.is_optional.push(is_optional);
        (self.subscriptions).push(Box::new(move |join| join.fields(&inputs, key)));
        JoinBuilder {
            builder: self.builder,
            id: self.id,
            is_optional: self.is_optional,
            subscriptions: self.subscriptions,
            types: PhantomData,
        }
    }

    fn declare<Row: Tuple>(
        self,
        select: Arc<Select<Row>>,
    ) -> BoltDeclarer<'t, Join<Sides, Row>, JoinKind>
    where
        Sides: 'static,
    {
        let is_optional = Arc::<[bool]>::from(self.is_optional);
        let join = self.builder.bolt_with(self.id, move |_| {
            std::future::ready(Ok(Join::<Sides, Row> {
                is_optional: is_optional.clone(),
                select: select.clone(),
                sides: PhantomData,
            }))
        });
        let subscriptions = self.subscriptions.into_iter();
        (subscriptions.fold(join.retype(), |join, subscribe| subscribe(join))).retype()
    }
}

macro_rules! join_of {
    ($($Side:ident $timestamp:ident $index:tt),*) => {
        impl<'t, KeyValue, $($Side: Side),*> JoinBuilder<'t, KeyValue, ($($Side,)*)> {
            /// Adds the join, which emits what `row` makes of each match. `row` takes a `&T` for
            /// each stream in order, or an `Option<&T>` for a left join. A panic fails that match.
            pub fn select<Row: Tuple>(
                self,
                row: impl Fn($($Side::Ref<'_>),*) -> Row + Send + Sync + 'static,
            ) -> BoltDeclarer<'t, Join<($($Side,)*), Row>, JoinKind> {
                self.declare(Arc::new(move |inputs| row($($Side::of_row(inputs[$index])),*)))
            }
        }

        impl<$($Side: Side,)* Row: Tuple> BoltDeclarer<'_, Join<($($Side,)*), Row>, JoinKind> {
            /// The [`event_time`](Self::event_time) of a join: a function for each stream, in order.
            pub fn event_times(
                self,
                $($timestamp: impl Fn(&$Side::Tuple) -> i64 + Send + Sync + 'static),*
            ) -> Self {
                self.event_time(move |input| match input.side {
                    $($index => $timestamp(input.tuple()),)*
                    _ => unreachable!("a join's inputs come from its own streams"),
                })
            }
        }
    };
}
join_of!(A a 0, B b 1);
join_of!(A a 0, B b 1, C c 2);
join_of!(A a 0, B b 1, C c 2, D d 3);
join_of!(A a 0, B b 1, C c 2, D d 3, E e 4);
join_of!(A a 0, B b 1, C c 2, D d 3, E e 4, F f 5);

impl<KeyValue, Sides> fmt::Debug for JoinBuilder<'_, KeyValue, Sides> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut join = f.debug_struct("JoinBuilder");
        join.field("id", &self.id).finish_non_exhaustive()
    }
}

/// The settings of a [`Join`].
impl<Sides: 'static, Row: Tuple> BoltDeclarer<'_, Join<Sides, Row>, JoinKind> {
    /// Emits a row only from the first window that has all of its tuples. By default a sliding
    /// window repeats it for as long as it has them, as in Storm.
    pub fn new_matches_only(self) -> Self {
        self.change_windows(|windows| windows.new_matches_only = true)
    }

    /// The tuples of `stream` that come behind the watermark. The first joined stream's go on
    /// `late-0`, the second's on `late-1`, and so on. `build` fails if `stream` is not joined.
    pub fn late_of<T: Tuple>(&mut self, stream: &StreamRef<T>) -> StreamRef<T> {
        let input = self.input_of(stream);
        let id = format!("late-{}", input.unwrap_or_default());
        self.add_late_stream(id, input, JoinInput::into_tuple)
    }
}
