//! The operators on two streams with the same keys.

#![expect(missing_debug_implementations, reason = "users cannot name the head")]
use std::any::Any;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::chain::{Operators, Start};
use super::data_stream::DataStream;
use super::keyed::KeyedStream;
use super::process::{Process, ProcessOutput};
use super::records::{Data, Side, WindowResult};
use super::stage::{Head, Inputs, Stage};
use super::steps::{FlatMap, Map};
use super::subscription::Subscription;
use super::tail::{Ports, Tail};
use super::windowed::WindowedStream;
use super::wire::{Keyed, Plain, position_within};
use crate::api::Entry;
use crate::builder::{Address, StreamRef};
use crate::error::Result;
use crate::store::StateKey;

/// The head of a stream whose records have their keys already.
pub struct Connected<K: Data, T: Data>(Vec<StreamRef<Keyed<K, T>>>);

impl<K: Data, T: Data> Head for Connected<K, T> {
    type Output = Keyed<K, T>;
    type Record = (K, T);

    #[inline(always)]
    fn open(keyed: Keyed<K, T>) -> ((K, T), u64) {
        ((keyed.key, keyed.value), keyed.position)
    }

    fn declare<P: Ports>(self, stage: &mut Stage, tail: Tail<Keyed<K, T>, P>) -> Address {
        Subscription::<Plain<_>>::to(self.0).declare(stage, tail)
    }

    fn passes_on(&self) -> Option<&dyn Any> {
        Some(&self.0)
    }
}

impl<K: StateKey, L: Data, S: Operators<(K, L)>> KeyedStream<K, L, S> {
    /// Brings the records of equal keys together, for a join in windows, an interval join or a
    /// [`process`](Self::process) of both.
    #[doc(alias = "join", alias = "coGroupByKey")]
    pub fn connect<R: Data>(
        self,
        other: KeyedStream<K, R, impl Operators<(K, R)>>,
    ) -> KeyedStream<K, Side<L, R>, Start<Connected<K, Side<L, R>>>> {
        let (left, mut stage) = self.0.declare(|(key, record), position| {
            Keyed::new((key, Side::Left(record)), position_within(position, 0))
        });
        let (right, other) = other.0.declare(|(key, record), position| {
            Keyed::new((key, Side::Right(record)), position_within(position, 1))
        });
        stage.unite(&other);
        KeyedStream(DataStream::of(Connected(vec![left, right]), stage))
    }

    /// Pairs each record with the row that its key has in a table just then. Each of `updates` sets its key's
    /// row, or deletes it if it is `None`.
    ///
    /// The spouts of this stream read nothing until the table is loaded: until each spout of `updates` has ended
    /// or [caught up](crate::SpoutOutput::caught_up), as files, Kafka and inlets do. A spout that feeds a table
    /// itself does not wait. [`Store::get`](crate::state::Store::get) reads a row under the operator's name.
    #[doc(alias = "stateQuery", alias = "KTable")]
    #[track_caller]
    pub fn join_table<V: Data>(
        self,
        updates: KeyedStream<K, Option<V>, impl Operators<(K, Option<V>)>>,
    ) -> DataStream<(L, Option<V>), impl Operators<(L, Option<V>)>> {
        let (mut stream, table) = (self.0, updates.0);
        // A row in an `Option` could be taken for a deletion on its way.
        let (table, _) = table.declare(|(key, row), _| {
            Keyed::new((key, Side::<L, _>::Right(Vec::from_iter(row))), 0)
        });
        stream.stage.has_positions = false;
        let (records, mut stage) =
            stream.declare(|(key, record), _| Keyed::new((key, Side::Left(record)), 0));
        let (inputs, label) = (
            Inputs::by_key(vec![table, records], Keyed::KEY),
            stage.add_operator("join_table"),
        );
        let head = Process::new(
            inputs,
            label,
            |input: Keyed<K, Side<L, Vec<V>>>, row: &mut Entry<'_, K, V>, out| {
                match input.value {
                    Side::Left(record) => out.emit((record, row.get().cloned())),
                    Side::Right(mut update) => set_row(row, update.pop()),
                }
                Ok(())
            },
        );
        DataStream::of(
            head.described(|spec| spec.operators.table_inputs = 1),
            stage,
        )
    }
}

fn set_row<K, V>(row: &mut Entry<'_, K, V>, update: Option<V>) {
    match update {
        Some(update) => row.insert(update),
        None => row.remove(),
    };
}

impl<K: StateKey, V: Data, S: Operators<(K, Option<V>)>> KeyedStream<K, Option<V>, S> {
    /// Keeps each key's latest row, or deletes it at a `None`, and passes the updates on.
    /// [`Store::get`](crate::state::Store::get) reads a row under the operator's name.
    #[doc(alias = "toTable")]
    #[track_caller]
    pub fn table(
        self,
    ) -> DataStream<(K, Option<V>), Start<Process<K, Keyed<K, Option<V>>, V, (K, Option<V>)>>> {
        self.process_as("table", |update, row: &mut Entry<'_, K, V>, out| {
            out.emit((row.key().clone(), update.clone()));
            set_row(row, update);
            Ok(())
        })
    }
}

/// The records of a key that may yet be one of a pair, with their times. It is stored, so its fields must stay.
#[derive(Serialize, Deserialize)]
struct Recent<L, R> {
    left: Vec<(i64, L)>,
    right: Vec<(i64, R)>,
}

impl<K: StateKey, L: Data, R: Data, S: Operators<(K, Side<L, R>)>> KeyedStream<K, Side<L, R>, S> {
    /// Pairs each left record with each right one whose event time is at most `before` earlier and at most `after`
    /// later. A pair goes on as soon as both have come, with the time of the second. A late record finds only
    /// those that are still kept.
    #[doc(alias = "intervalJoin")]
    #[track_caller]
    pub fn interval_join(
        self,
        before: Duration,
        after: Duration,
    ) -> DataStream<(L, R), impl Operators<(L, R)>> {
        let millis = |span: Duration| i64::try_from(span.as_millis()).unwrap_or(i64::MAX);
        let (span, before, after) = (before.max(after), millis(before), millis(after));
        let mut pairs = self.process_as("interval_join", move |record, entry, out| {
            pair(record, entry, out, before, after)
        });
        pairs.head = pairs
            .head
            .remembering(span)
            .described(|spec| spec.operators.needs_event_time = true);
        pairs
    }
}

fn pair<K, L: Clone, R: Clone>(
    record: Side<L, R>,
    entry: &mut Entry<'_, K, Recent<L, R>>,
    out: &mut ProcessOutput<(L, R)>,
    before: i64,
    after: i64,
) -> Result<()> {
    let (time, to_come) = (
        out.event_time().ok_or("a record has no event time")?,
        entry.watermark(),
    );
    let Recent { left, right } = entry.or_insert_with(|| Recent {
        left: Vec::new(),
        right: Vec::new(),
    });
    let is_pair = |left: i64, right: i64| (-before..=after).contains(&(right - left));
    match record {
        Side::Left(new) => {
            right
                .iter()
                .filter(|(own, _)| is_pair(time, *own))
                .for_each(|(_, old)| out.emit((new.clone(), old.clone())));
            left.push((time, new));
        }
        Side::Right(new) => {
            left.iter()
                .filter(|(own, _)| is_pair(*own, time))
                .for_each(|(_, old)| out.emit((old.clone(), new.clone())));
            right.push((time, new));
        }
    }
    left.retain(|(own, _)| Some(own.saturating_add(after)) >= to_come);
    right.retain(|(own, _)| Some(own.saturating_add(before)) >= to_come);
    Ok(())
}

type Groups<K, L, R> = WindowResult<K, (Vec<L>, Vec<R>)>;

fn by_side<K, L, R>(window: WindowResult<K, Vec<Side<L, R>>>) -> Groups<K, L, R> {
    window.map(|records| {
        let (mut left, mut right) = (Vec::new(), Vec::new());
        for record in records {
            match record {
                Side::Left(record) => left.push(record),
                Side::Right(record) => right.push(record),
            }
        }
        (left, right)
    })
}

/// Each left record with each right one. They are made one at a time, as there can be very many.
struct Pairs<K, L, R> {
    window: WindowResult<K, ()>,
    left: Vec<L>,
    right: Vec<R>,
    next: usize,
}

impl<K: Clone, L: Clone, R: Clone> Iterator for Pairs<K, L, R> {
    type Item = WindowResult<K, (L, R)>;

    fn next(&mut self) -> Option<Self::Item> {
        let left = self.left.get(self.next.checked_div(self.right.len())?)?;
        let right = &self.right[self.next % self.right.len()];
        self.next += 1;
        Some(self.window.clone().map(|()| (left.clone(), right.clone())))
    }
}

/// For the side whose records a row can do without.
fn or_none<T>(records: Vec<T>) -> Vec<Option<T>> {
    match records.is_empty() {
        true => vec![None],
        false => records.into_iter().map(Some).collect(),
    }
}

/// The joins of [connected](KeyedStream::connect) streams. Each gives its rows when a window fires.
impl<K: StateKey, L: Data, R: Data, S: Operators<(K, Side<L, R>)>>
    WindowedStream<K, Side<L, R>, S>
{
    /// The records of each side in each window.
    #[track_caller]
    pub fn co_group(self) -> DataStream<Groups<K, L, R>, impl Operators<Groups<K, L, R>>> {
        let (windows, label) = self.group_as("co_group");
        windows.fuse::<_, Map>(label, by_side)
    }

    /// Each left record with each right one.
    #[track_caller]
    pub fn inner_join(
        self,
    ) -> DataStream<WindowResult<K, (L, R)>, impl Operators<WindowResult<K, (L, R)>>> {
        self.join("inner_join", |left| left, |right| right)
    }

    /// Like [`inner_join`](Self::inner_join), and also each left record of a window that has no right one.
    #[doc(alias = "leftOuterJoin")]
    #[track_caller]
    pub fn left_join(
        self,
    ) -> DataStream<WindowResult<K, (L, Option<R>)>, impl Operators<WindowResult<K, (L, Option<R>)>>>
    {
        self.join("left_join", |left| left, or_none)
    }

    /// Like [`inner_join`](Self::inner_join), and also each right record of a window that has no left one.
    #[doc(alias = "rightOuterJoin")]
    #[track_caller]
    pub fn right_join(
        self,
    ) -> DataStream<WindowResult<K, (Option<L>, R)>, impl Operators<WindowResult<K, (Option<L>, R)>>>
    {
        self.join("right_join", or_none, |right| right)
    }

    /// Like [`inner_join`](Self::inner_join), and also each record of a window that has none of the other side.
    #[doc(alias = "fullOuterJoin")]
    #[track_caller]
    pub fn full_join(
        self,
    ) -> DataStream<
        WindowResult<K, (Option<L>, Option<R>)>,
        impl Operators<WindowResult<K, (Option<L>, Option<R>)>>,
    > {
        self.join("full_join", or_none, or_none)
    }

    #[track_caller]
    fn join<A: Data, B: Data>(
        self,
        kind: &'static str,
        left: fn(Vec<L>) -> Vec<A>,
        right: fn(Vec<R>) -> Vec<B>,
    ) -> DataStream<WindowResult<K, (A, B)>, impl Operators<WindowResult<K, (A, B)>>> {
        let (windows, label) = self.group_as(kind);
        windows.fuse::<_, FlatMap<Option<Pairs<K, A, B>>>>(label, move |window| {
            let mut sides = (Vec::new(), Vec::new());
            let window = by_side(window).map(|groups| sides = groups);
            Ok(Pairs {
                window,
                left: left(sides.0),
                right: right(sides.1),
                next: 0,
            })
        })
    }
}
