//! The head of a stage that keeps nothing.

#![expect(
    missing_debug_implementations,
    reason = "users cannot name these types"
)]

use std::any::Any;
use std::future::ready;
use std::marker::PhantomData;
use std::time::Duration;

use tokio::time::Instant;

use super::aggregates::Aggregate;
use super::chain::Chain;
use super::combiner::{self, Combining};
use super::stage::{Head, Inputs, Stage};
use super::tail::{Ports, Tail};
use super::wire::{Carrier, Partial};
use crate::api::{BasicBolt, Collector, streams_like};
use crate::builder::{Address, StreamRef};
use crate::error::Result;
use crate::store::StateKey;

/// `Origin` says which further methods its stream has.
pub struct Subscription<C: Carrier, Origin = ()> {
    pub(super) streams: Vec<StreamRef<C::Tuple>>,
    pub(super) is_shuffled: bool,
    /// The most records per second, of all tasks together.
    pub(super) rate: Option<f64>,
    origin: PhantomData<fn() -> Origin>,
}

impl<C: Carrier, Origin> Subscription<C, Origin> {
    pub(super) fn to(streams: Vec<StreamRef<C::Tuple>>) -> Self {
        Self {
            streams,
            is_shuffled: false,
            rate: None,
            origin: PhantomData,
        }
    }

    pub(super) fn into_inputs(self) -> Inputs<C::Tuple> {
        let Self {
            streams,
            is_shuffled,
            ..
        } = self;
        Inputs::new(move |bolt| {
            streams.iter().fold(bolt, |bolt, stream| {
                if is_shuffled {
                    bolt.shuffle(stream)
                } else {
                    bolt.forward(stream)
                }
            })
        })
    }
}

impl<C: Carrier> Clone for Subscription<C> {
    fn clone(&self) -> Self {
        Self {
            streams: self.streams.clone(),
            ..*self
        }
    }
}

impl<C: Carrier, Origin: 'static> Head for Subscription<C, Origin> {
    type Output = C::Tuple;
    type Record = C::Record;

    #[inline(always)]
    fn open(tuple: C::Tuple) -> (C::Record, u64) {
        C::open(tuple)
    }

    fn declare<P: Ports>(self, stage: &mut Stage, tail: Tail<C::Tuple, P>) -> Address {
        let (rate, inputs, tails) = (self.rate, self.into_inputs(), tail.into_factory());
        stage.declare(Box::new(move |builder, id, index| {
            builder.bolt_with(id, move |cx| {
                let pace = rate.map(|rate| Pace::new(rate / cx.task_count() as f64));
                ready(Ok(Stateless {
                    tail: tails(),
                    pace,
                }))
            });
            inputs.subscribe(builder, index);
        }))
    }

    fn passes_on(&self) -> Option<&dyn Any> {
        (!self.is_shuffled && self.rate.is_none()).then_some(&self.streams)
    }

    fn combine<Ops, K, T, G>(
        self,
        stage: &mut Stage,
        combining: Combining<Ops, G>,
    ) -> StreamRef<Partial<K, G::Value>>
    where
        Ops: Chain<Head = Self, Output = (K, T)>,
        K: StateKey,
        T: 'static,
        G: Aggregate<T>,
    {
        match self.rate {
            None if combining.panes.are_combined() => {
                combiner::declare(self.into_inputs(), stage, combining)
            }
            _ => combiner::in_next_bolt(self, stage, combining),
        }
    }
}

pub(super) struct Stateless<In, P> {
    pub(super) tail: Tail<In, P>,
    pub(super) pace: Option<Pace>,
}

streams_like!(Stateless<In: Send, P: Ports>, P);

impl<In: Send + 'static, P: Ports> BasicBolt for Stateless<In, P> {
    type Input = In;

    #[inline(always)]
    async fn execute(&mut self, input: In, out: &mut Collector<Self>) -> Result<()> {
        if let Some(due) = self.pace.as_mut().and_then(Pace::next_turn) {
            Box::pin(tokio::time::sleep_until(due)).await;
        }
        self.tail.push(input, out).await
    }
}

pub(super) struct Pace {
    gap: Duration,
    next: Instant,
}

impl Pace {
    /// Timers are coarse, so it may catch up on this much.
    const SLACK: Duration = Duration::from_millis(10);
    const LONGEST_GAP: Duration = Duration::from_secs(365 * 24 * 3600);

    fn new(per_second: f64) -> Self {
        let gap = Duration::try_from_secs_f64(per_second.recip()).unwrap_or(Duration::MAX);
        Self {
            gap: gap.min(Self::LONGEST_GAP),
            next: Instant::now(),
        }
    }

    /// When the next record may go, unless that is now.
    fn next_turn(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let due = if now < self.next + Self::SLACK {
            self.next
        } else {
            now
        };
        self.next = due + self.gap;
        (due > now).then_some(due)
    }
}
