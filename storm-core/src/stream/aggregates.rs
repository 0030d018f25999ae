//! The aggregates that a key can have, with or without windows.

use std::cmp::Ordering;
use std::ops::AddAssign;

use super::chain::Label;
use super::records::Data;
use crate::error::Result;

/// `add` and `merge` change state, so their panics restart the task.
pub trait Aggregate<T>: Send + Sync + 'static {
    type Value: Data;

    /// The aggregate of one record.
    fn first(&self, record: T, label: &Label) -> Result<Self::Value>;

    #[inline(always)]
    fn add(&self, value: &mut Self::Value, record: T, label: &Label) -> Result<()> {
        self.merge(value, self.first(record, label)?);
        Ok(())
    }

    fn merge(&self, value: &mut Self::Value, later: Self::Value);
}

/// What each record is worth, and how two such values merge.
struct Reduce<First, Merge>(First, Merge);

impl<T, A: Data, First, Merge> Aggregate<T> for Reduce<First, Merge>
where
    First: Fn(T) -> A + Send + Sync + 'static,
    Merge: Fn(&mut A, A) + Send + Sync + 'static,
{
    type Value = A;

    #[inline(always)]
    fn first(&self, record: T, label: &Label) -> Result<A> {
        label.call(|| Ok((self.0)(record)))
    }

    #[inline(always)]
    fn merge(&self, value: &mut A, later: A) {
        (self.1)(value, later);
    }
}

/// Where it starts, how a record is added in place, and how two merge.
struct Fold<A, Add, Merge>(A, Add, Merge);

impl<T, A: Data, Add, Merge> Aggregate<T> for Fold<A, Add, Merge>
where
    Add: Fn(&mut A, T) + Send + Sync + 'static,
    Merge: Fn(&mut A, A) + Send + Sync + 'static,
{
    type Value = A;

    fn first(&self, record: T, label: &Label) -> Result<A> {
        label.call(|| {
            let mut value = self.0.clone();
            (self.1)(&mut value, record);
            Ok(value)
        })
    }

    #[inline(always)]
    fn add(&self, value: &mut A, record: T, _: &Label) -> Result<()> {
        (self.1)(value, record);
        Ok(())
    }

    fn merge(&self, value: &mut A, later: A) {
        (self.2)(value, later);
    }
}

pub(super) fn reduce<T: 'static, A: Data>(
    first: impl Fn(T) -> A + Send + Sync + 'static,
    merge: impl Fn(&mut A, A) + Send + Sync + 'static,
) -> impl Aggregate<T, Value = A> {
    Reduce(first, merge)
}

pub(super) fn fold<T, A: Data>(
    empty: A,
    add: impl Fn(&mut A, T) + Send + Sync + 'static,
    merge: impl Fn(&mut A, A) + Send + Sync + 'static,
) -> impl Aggregate<T, Value = A> {
    Fold(empty, add, merge)
}

pub(super) fn count<T: 'static>() -> impl Aggregate<T, Value = u64> {
    sum(|_| 1)
}

pub(super) fn sum<T: 'static, V: Data + AddAssign>(
    value: impl Fn(&T) -> V + Send + Sync + 'static,
) -> impl Aggregate<T, Value = V> {
    reduce(move |record| value(&record), V::add_assign)
}

/// Keeps the value that is `wanted` in comparison with the others. A NaN gives way to any.
pub(super) fn extreme<T: 'static, V: Data + PartialOrd>(
    wanted: Ordering,
    value: impl Fn(&T) -> V + Send + Sync + 'static,
) -> impl Aggregate<T, Value = V> {
    reduce(
        move |record| value(&record),
        move |best: &mut V, later: V| {
            if later.partial_cmp(best) == Some(wanted) || is_nan(best) {
                *best = later;
            }
        },
    )
}

pub(super) fn top<T: Data, V: PartialOrd>(
    most: usize,
    value: impl Fn(&T) -> V + Clone + Send + Sync + 'static,
) -> impl Aggregate<T, Value = Vec<T>> {
    let add = move |best: &mut Vec<T>, record: T| {
        let own = value(&record);
        let place = best.partition_point(|other| compare(&value(other), &own).is_ge());
        if place < most {
            best.truncate(most - 1);
            best.insert(place, record);
        }
    };
    let add_each = add.clone();
    fold(Vec::new(), add, move |best, later| {
        later.into_iter().for_each(|record| add_each(best, record))
    })
}

fn is_nan<V: PartialOrd>(value: &V) -> bool {
    value.partial_cmp(value).is_none()
}

/// An order in which a NaN is least.
pub(super) fn compare<V: PartialOrd>(a: &V, b: &V) -> Ordering {
    a.partial_cmp(b)
        .unwrap_or_else(|| is_nan(b).cmp(&is_nan(a)))
}

/// The methods of a stream with keys `K` and records `T`, whose `aggregate_as` gives a `$Result`.
macro_rules! aggregate_methods {
    ($Result:ident) => {
        /// Counts each key's records.
        #[doc(alias = "countByKey")]
        #[track_caller]
        pub fn count(self) -> $Result<K, u64> {
            self.aggregate_as("count", $crate::stream::aggregates::count())
        }

        /// Adds up a value of each key's records, with `+=`, so choose a type that cannot overflow.
        #[track_caller]
        pub fn sum<V: Data + std::ops::AddAssign>(
            self,
            value: impl Fn(&T) -> V + Send + Sync + 'static,
        ) -> $Result<K, V> {
            self.aggregate_as("sum", $crate::stream::aggregates::sum(value))
        }

        /// The least value of each key's records. A NaN counts only if there is nothing else.
        #[track_caller]
        pub fn min<V: Data + PartialOrd>(
            self,
            value: impl Fn(&T) -> V + Send + Sync + 'static,
        ) -> $Result<K, V> {
            self.aggregate_as(
                "min",
                $crate::stream::aggregates::extreme(std::cmp::Ordering::Less, value),
            )
        }

        /// The greatest value of each key's records. For the record itself, use [`top`](Self::top).
        #[track_caller]
        pub fn max<V: Data + PartialOrd>(
            self,
            value: impl Fn(&T) -> V + Send + Sync + 'static,
        ) -> $Result<K, V> {
            self.aggregate_as(
                "max",
                $crate::stream::aggregates::extreme(std::cmp::Ordering::Greater, value),
            )
        }

        /// The `most` records of each key that have the greatest values, the greatest first.
        #[doc(alias = "maxBy", alias = "FirstN")]
        #[track_caller]
        pub fn top<V: PartialOrd + 'static>(
            self,
            most: usize,
            value: impl Fn(&T) -> V + Clone + Send + Sync + 'static,
        ) -> $Result<K, Vec<T>>
        where
            T: Data,
        {
            self.aggregate_as("top", $crate::stream::aggregates::top(most, value))
        }

        /// Merges each key's records into its first. How they are grouped must not change the result, since
        /// each task merges its own before it sends them.
        #[doc(alias = "reduceByKey")]
        #[track_caller]
        pub fn reduce(self, merge: impl Fn(&mut T, T) + Send + Sync + 'static) -> $Result<K, T>
        where
            T: Data,
        {
            self.aggregate_as(
                "reduce",
                $crate::stream::aggregates::reduce(std::convert::identity, merge),
            )
        }

        /// Aggregates each key's records. Each task `add`s its own to copies of `empty`, and `merge` adds one
        /// such part to another. So merging `empty` must change nothing.
        #[doc(alias = "aggregateByKey", alias = "CombinerAggregator", alias = "fold")]
        #[track_caller]
        pub fn aggregate<A: Data>(
            self,
            empty: A,
            add: impl Fn(&mut A, T) + Send + Sync + 'static,
            merge: impl Fn(&mut A, A) + Send + Sync + 'static,
        ) -> $Result<K, A> {
            self.aggregate_as(
                "aggregate",
                $crate::stream::aggregates::fold(empty, add, merge),
            )
        }
    };
}
pub(super) use aggregate_methods;
