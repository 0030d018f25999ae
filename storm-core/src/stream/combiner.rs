//! The end of a stage whose records go to an aggregate.

#![expect(
    missing_debug_implementations,
    reason = "users cannot name these types"
)]

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::aggregates::{self, Aggregate};
use super::chain::{Chain, FirstError, Input, Label, Start, Stop, Then};
use super::pane_values::{PaneValue, Spanning, Whole};
use super::records::Data;
use super::stage::{Head, Inputs, Stage};
use super::steps::{FilterMap, Map};
use super::subscription::Subscription;
use super::tail::{One, Tail};
use super::wire::{Partial, Plain};
use crate::api::{BasicBolt, Output, one_stream_component};
use crate::builder::StreamRef;
use crate::error::Result;
use crate::graph::Role;
use crate::runtime::{CombinedInputs, CombiningBolt, Factory, combining_launcher};
use crate::store::StateKey;
use crate::tuple::{Tuple, Value, ValueError};

/// Which of a key's records may be combined.
#[derive(Clone, Copy)]
pub(super) enum Panes {
    Any,
    /// Those within one stretch of this many milliseconds, if they have event time.
    Millis(i64),
    /// Likewise for sessions with this gap, which also need the times of the first and the last record.
    Session(i64),
    None,
}

impl Panes {
    pub(super) fn are_combined(self) -> bool {
        !matches!(self, Self::None)
    }
}

/// Makes a value of a key and its record, for a stream of late records.
pub(super) type KeepRecord<T> = fn(&T) -> Result<Value, ValueError>;

/// A chain of keyed records, and their aggregate.
pub struct Combining<C: Chain, G> {
    pub(super) chain: C,
    pub(super) aggregate: Arc<G>,
    pub(super) label: Label,
    pub(super) panes: Panes,
    pub(super) keep: Option<KeepRecord<C::Output>>,
}

impl<C: Chain<Output = (K, T)>, K: StateKey, T: 'static, G: Aggregate<T>> Combining<C, G> {
    /// A tail that makes a partial aggregate of each record.
    fn one_by_one(&self) -> Tail<Input<C>, One<Partial<K, G::Value>>> {
        let first = first_of(self.aggregate.clone(), self.label.clone(), self.keep);
        let chain = Then::<_, _, FilterMap>::new(self.chain.fresh(), first, self.label.clone());
        Tail::new(chain, |partial, _| partial)
    }
}

fn first_of<K: Data, T, G: Aggregate<T>>(
    aggregate: Arc<G>,
    label: Label,
    keep: Option<KeepRecord<(K, T)>>,
) -> impl Fn((K, T)) -> Result<Option<Partial<K, G::Value>>> {
    move |keyed| {
        let record = keep.map(|keep| keep(&keyed).map(Box::new)).transpose()?;
        Ok(Some(Partial {
            value: aggregate.first(keyed.1, &label)?,
            key: keyed.0,
            record,
        }))
    }
}

/// For a head that cannot hold its inputs for a combiner.
pub(super) fn in_next_bolt<C, K, T, G>(
    head: C::Head,
    stage: &mut Stage,
    combining: Combining<C, G>,
) -> StreamRef<Partial<K, G::Value>>
where
    C: Chain<Output = (K, T)>,
    K: StateKey,
    T: 'static,
    G: Aggregate<T>,
{
    let partials = StreamRef::new(head.declare(stage, combining.one_by_one()));
    let Combining {
        aggregate,
        label,
        panes,
        ..
    } = combining;
    match panes.are_combined() {
        true => merge_partials(
            partials,
            stage,
            Arc::new(move |value, later| aggregate.merge(value, later)),
            label,
            panes,
        ),
        false => partials,
    }
}

pub(super) type Merge<A> = Arc<dyn Fn(&mut A, A) + Send + Sync>;

fn merge_partials<K: StateKey, A: Data>(
    partials: StreamRef<Partial<K, A>>,
    stage: &mut Stage,
    merge: Merge<A>,
    label: Label,
    panes: Panes,
) -> StreamRef<Partial<K, A>> {
    let open = |partial: Partial<K, A>| (partial.key, partial.value);
    let chain = Then::<_, _, Map>::new(Start::<Subscription<Plain<_>>>::new(), open, label.clone());
    let aggregate = Arc::new(aggregates::reduce(
        std::convert::identity,
        move |value, later| merge(value, later),
    ));
    let inputs = Subscription::<Plain<_>>::to(vec![partials]).into_inputs();
    declare(
        inputs,
        stage,
        Combining {
            chain,
            aggregate,
            label,
            panes,
            keep: None,
        },
    )
}

/// Adds a bolt that runs the chain and combines its records.
pub(super) fn declare<C, K, T, G>(
    inputs: Inputs<Input<C>>,
    stage: &mut Stage,
    combining: Combining<C, G>,
) -> StreamRef<Partial<K, G::Value>>
where
    C: Chain<Output = (K, T), Head: Head<Output: Tuple>>,
    K: StateKey,
    T: 'static,
    G: Aggregate<T>,
{
    let pane_millis = match combining.panes {
        Panes::Millis(millis) | Panes::Session(millis) => Some(millis),
        Panes::Any | Panes::None => None,
    };
    let keeps_times = matches!(combining.panes, Panes::Session(_));
    let original = Mutex::new(combining);
    let factory = Factory::new(move |_| {
        let original = original.lock();
        let partials: Box<dyn Accumulate<_, _>> = match keeps_times {
            false => Box::new(Partials::<_, _, _, Whole<_>>::of(&original)),
            true => Box::new(Partials::<_, _, _, Spanning<_>>::of(&original)),
        };
        ready(Ok(Combiner {
            one_by_one: original.one_by_one(),
            partials,
        }))
    });
    stage.add_operator("combine");
    StreamRef::new(stage.declare(Box::new(move |builder, id, index| {
        let launcher = combining_launcher(factory, pane_millis, keeps_times);
        builder.add::<One<Partial<K, G::Value>>>(id, Role::Bolt, launcher, None);
        builder.components[index].operators.combines = true;
        inputs.subscribe(builder, index);
    })))
}

/// The part of a [`CombiningBolt`] that knows the chain.
trait Accumulate<In, Out>: Send {
    fn add(&mut self, inputs: &mut CombinedInputs<'_, In>, pane: i64) -> Result<()>;
    fn len(&self) -> usize;
    fn drain(&mut self, take: &mut dyn FnMut(Out, i64));
}

struct Partials<C, G, K, A> {
    chain: C,
    aggregate: Arc<G>,
    label: Label,
    panes: BTreeMap<i64, HashMap<K, A>>,
    /// An empty map that has room.
    spare: HashMap<K, A>,
}

impl<C: Chain, G, K, P> Partials<C, G, K, P> {
    fn of(combining: &Combining<C, G>) -> Self {
        Self {
            chain: combining.chain.fresh(),
            aggregate: combining.aggregate.clone(),
            label: combining.label.clone(),
            panes: BTreeMap::new(),
            spare: HashMap::default(),
        }
    }
}

impl<C, K, T, G, P: PaneValue<G::Value>> Accumulate<Input<C>, Partial<K, G::Value>>
    for Partials<C, G, K, P>
where
    C: Chain<Output = (K, T)>,
    K: StateKey,
    G: Aggregate<T>,
{
    fn add(&mut self, inputs: &mut CombinedInputs<'_, Input<C>>, pane: i64) -> Result<()> {
        let Self {
            chain,
            aggregate,
            label,
            panes,
            spare,
        } = self;
        let values = panes.entry(pane).or_insert_with(|| std::mem::take(spare));
        let mut first = FirstError::default();
        while let Some(input) = inputs.next() {
            let mut has_added = false;
            first.run(chain, Some(input), &mut |(key, record), _| {
                has_added = true;
                let added = match values.get_mut(&key) {
                    Some(value) => value.add(record, || inputs.time(), &**aggregate, label),
                    None => aggregate
                        .first(record, label)
                        .map(|value| _ = values.insert(key, P::new(value, inputs.time()))),
                };
                added.map_err(Stop::Failed)
            })?;
            if !has_added {
                inputs.skip_latest();
            }
        }
        if values.is_empty() {
            *spare = panes.remove(&pane).unwrap_or_default();
        }
        Ok(())
    }

    fn len(&self) -> usize {
        self.panes.values().map(HashMap::len).sum()
    }

    fn drain(&mut self, take: &mut dyn FnMut(Partial<K, G::Value>, i64)) {
        while let Some((pane, mut values)) = self.panes.pop_first() {
            // Draining takes as long as a map has room.
            let keys = values.len();
            values
                .drain()
                .for_each(|(key, value)| value.give(key, pane, take));
            values.shrink_to(keys * 4);
            self.spare = values;
        }
    }
}

struct Combiner<In, Out> {
    one_by_one: Tail<In, One<Out>>,
    partials: Box<dyn Accumulate<In, Out>>,
}

one_stream_component!(Combiner<In: Send, Out: Tuple>, "default": Out);

impl<In: Send + 'static, Out: Tuple> BasicBolt for Combiner<In, Out> {
    type Input = In;

    async fn execute(&mut self, input: In, out: &mut Output<Out>) -> Result<()> {
        self.one_by_one.push(input, out).await
    }
}

impl<In: Send + 'static, Out: Tuple> CombiningBolt for Combiner<In, Out> {
    type Partial = Out;

    fn add(&mut self, inputs: &mut CombinedInputs<'_, In>, pane: i64) -> Result<()> {
        self.partials.add(inputs, pane)
    }

    fn partials(&self) -> usize {
        self.partials.len()
    }

    fn drain(&mut self, take: &mut dyn FnMut(Out, i64)) {
        self.partials.drain(take);
    }
}
