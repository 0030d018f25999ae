//! What a combiner keeps of one key in one pane.

use super::aggregates::Aggregate;
use super::chain::Label;
use super::records::Data;
use super::wire::Partial;
use crate::error::Result;

pub(super) trait PaneValue<A: Data>: Send + 'static {
    fn new(value: A, time: Option<i64>) -> Self;

    fn add<T>(
        &mut self,
        record: T,
        time: impl FnOnce() -> Option<i64>,
        aggregate: &impl Aggregate<T, Value = A>,
        label: &Label,
    ) -> Result<()>;

    /// Hands over its partial aggregates, each with `pane` or a time of its own.
    fn give<K: Data>(self, key: K, pane: i64, take: &mut dyn FnMut(Partial<K, A>, i64));
}

pub(super) struct Whole<A>(A);

impl<A: Data> PaneValue<A> for Whole<A> {
    fn new(value: A, _: Option<i64>) -> Self {
        Self(value)
    }

    #[inline(always)]
    fn add<T>(
        &mut self,
        record: T,
        _: impl FnOnce() -> Option<i64>,
        aggregate: &impl Aggregate<T, Value = A>,
        label: &Label,
    ) -> Result<()> {
        aggregate.add(&mut self.0, record, label)
    }

    fn give<K: Data>(self, key: K, pane: i64, take: &mut dyn FnMut(Partial<K, A>, i64)) {
        take(Partial::new(key, self.0), pane);
    }
}

/// A partial aggregate has one time, and a session two. So the latest record stays apart from the others,
/// which go with the earliest time. A pane is no longer than the gap, so the two meet again.
pub(super) struct Spanning<A> {
    earlier: Option<(A, Option<i64>)>,
    latest: (A, Option<i64>),
}

impl<A: Data> PaneValue<A> for Spanning<A> {
    fn new(value: A, time: Option<i64>) -> Self {
        Self {
            earlier: None,
            latest: (value, time),
        }
    }

    #[inline(always)]
    fn add<T>(
        &mut self,
        record: T,
        time: impl FnOnce() -> Option<i64>,
        aggregate: &impl Aggregate<T, Value = A>,
        label: &Label,
    ) -> Result<()> {
        let time = time();
        if time == self.latest.1 {
            return aggregate.add(&mut self.latest.0, record, label);
        }
        let mut other = (aggregate.first(record, label)?, time);
        if time > self.latest.1 {
            std::mem::swap(&mut other, &mut self.latest);
        }
        match &mut self.earlier {
            Some((value, earliest)) => {
                aggregate.merge(value, other.0);
                *earliest = other.1.min(*earliest);
            }
            None => self.earlier = Some(other),
        }
        Ok(())
    }

    fn give<K: Data>(self, key: K, pane: i64, take: &mut dyn FnMut(Partial<K, A>, i64)) {
        if let Some((value, time)) = self.earlier {
            take(Partial::new(key.clone(), value), time.unwrap_or(pane));
        }
        take(
            Partial::new(key, self.latest.0),
            self.latest.1.unwrap_or(pane),
        );
    }
}
