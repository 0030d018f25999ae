//! Declaring components.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use super::declarer::{BoltDeclarer, BoltRef, SpoutDeclarer};
use super::deferred::Deferred;
use super::stream_ref::{Address, AsStreamRef, StreamRef};
use crate::api::{Component, Defaults, MakePort, Port, Prototype, Spout, TaskContext, VisitPort};
use crate::config::Config;
use crate::error::Result;
use crate::graph::{
    BuildError, BuildErrorKind, ComponentSpec, DeadLetter, ErasedPrototype, Graph, OperatorSpec,
    Retry, Role, StreamRetry, StreamSpec, Timing,
};
use crate::runtime::{
    Bolt, Factory, Launch, Launcher, SpoutKind, Topology, checkpoint_coordinator,
};
use crate::store::{COORDINATOR, Store};
use crate::tuple::key::KeySample;
use crate::tuple::{DynTuple, Fields, Tuple, ValueError};

/// Wires spouts and bolts into a [`Topology`].
///
/// Types are checked as you write; what only the whole graph shows is an error of
/// [`build`](Self::build).
///
/// ```
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Number {
///     value: u64,
/// }
///
/// #[bolt]
/// async fn square(n: Number, out: &mut Output<Number>) {
///     out.emit(Number { value: n.value * n.value }).await;
/// }
///
/// let mut t = TopologyBuilder::new();
/// t.config_mut().set_max_spout_pending(1_000);
/// let numbers = t.spout_iter("numbers", (0..100).map(|value| Number { value })).output();
/// t.bolt("square", square()).parallelism(2).fields(&numbers, Number::VALUE);
/// let topology = t.build()?;
/// # Ok::<(), storm_core::BuildError>(())
/// ```
#[derive(Debug)]
pub struct TopologyBuilder {
    /// Tells this builder's streams from another's.
    pub(crate) serial: u64,
    pub(crate) components: Vec<ComponentSpec>,
    /// By the index of their component.
    pub(super) launchers: Vec<Launcher>,
    config: Config,
    store: Option<Store>,
    checkpoint_interval: Option<Duration>,
    /// The first mistake, kept for `build` so that calls can chain.
    pub(crate) mistake: Option<BuildError>,
    pub(crate) deferred: Deferred,
}

impl Default for TopologyBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl TopologyBuilder {
    /// A builder with no components.
    pub fn new() -> Self {
        static BUILDERS: AtomicU64 = AtomicU64::new(0);
        Self {
            serial: BUILDERS.fetch_add(1, Ordering::Relaxed),
            components: Vec::new(),
            launchers: Vec::new(),
            config: Config::new(),
            store: None,
            mistake: None,
            checkpoint_interval: None,
            deferred: Deferred::default(),
        }
    }

    /// The configuration of the whole topology.
    pub fn config_mut(&mut self) -> &mut Config {
        &mut self.config
    }

    /// Says where all state of the topology is kept. Without a store, each run starts empty and
    /// keeps its state in memory.
    pub fn store(&mut self, store: Store) {
        self.store = Some(store);
    }

    /// The same as [`store`](Self::store), for a chain: `TopologyBuilder::new().with_store(store)`.
    #[must_use]
    pub fn with_store(mut self, store: Store) -> Self {
        self.store(store);
        self
    }

    /// Makes the topology exactly once: after any failure, its state, windows, timers and what its
    /// [sinks](crate::Sink) have published are as in a run without one. To outlast a crash of the process
    /// takes a durable store, and sinks that keep [markers](crate::Marker).
    ///
    /// Every `interval` the spouts pause until their tuples are through, and all that has changed goes
    /// into the [`store`](Self::store) as one checkpoint. Sinks publish their rows after that. A failure
    /// starts every task afresh from the last checkpoint. [`build`](Self::build) refuses a component that
    /// cannot be rewound or stored.
    #[doc(alias = "enableCheckpointing", alias = "exactly_once")]
    pub fn checkpoints(&mut self, interval: Duration) {
        self.checkpoint_interval = Some(interval.min(Duration::from_secs(365 * 24 * 3600)));
    }

    /// The same as [`checkpoints`](Self::checkpoints), for a chain.
    #[must_use]
    pub fn with_checkpoints(mut self, interval: Duration) -> Self {
        self.checkpoints(interval);
        self
    }

    /// Adds a spout. Each task starts from a copy of `spout`.
    #[doc(alias = "setSpout")]
    pub fn spout<S: Spout + Prototype>(
        &mut self,
        id: impl Into<String>,
        spout: S,
    ) -> SpoutDeclarer<'_, S> {
        let (factory, prototype) = copies_of(spout);
        let launcher = <S as Launch<SpoutKind>>::launcher(factory);
        self.add_spout(id.into(), launcher, Some(prototype))
    }

    /// Adds a spout that each task makes for itself, at its start and after a restart. This asks
    /// nothing of the fields, so it suits connections.
    pub fn spout_with<S, F>(
        &mut self,
        id: impl Into<String>,
        make: impl Fn(TaskContext) -> F + Send + Sync + 'static,
    ) -> SpoutDeclarer<'_, S>
    where
        S: Spout,
        F: Future<Output = Result<S>> + Send + 'static,
    {
        let launcher = <S as Launch<SpoutKind>>::launcher(Factory::new(make));
        self.add_spout(id.into(), launcher, None)
    }

    /// Adds a bolt, which must also be a [`Prototype`]. Each task starts from a copy of `bolt`.
    #[doc(alias = "setBolt")]
    pub fn bolt<Kind, B>(
        &mut self,
        id: impl Into<String>,
        bolt: B,
    ) -> BoltDeclarer<'_, Kind::Bolt, Kind>
    where
        B: Bolt<Kind>,
        Kind: CopiesOf<B>,
    {
        Kind::add(self, id.into(), bolt)
    }

    /// Adds a bolt that each task makes for itself, at its start and after a restart. This asks
    /// nothing of the fields, so it suits connections.
    pub fn bolt_with<Kind, B, F>(
        &mut self,
        id: impl Into<String>,
        make: impl Fn(TaskContext) -> F + Send + Sync + 'static,
    ) -> BoltDeclarer<'_, B, Kind>
    where
        B: Bolt<Kind>,
        F: Future<Output = Result<B>> + Send + 'static,
    {
        self.add_bolt(id.into(), Factory::new(make), None)
    }

    /// Returns to a bolt that was declared earlier, to add inputs or change its settings.
    pub fn edit<Kind, B: Bolt<Kind>>(
        &mut self,
        bolt: &BoltRef<B, Kind>,
    ) -> BoltDeclarer<'_, B, Kind> {
        let index = self.is_own(bolt.builder, "a bolt").then_some(bolt.index);
        BoltDeclarer::new(self, index)
    }

    /// Gives a stream of [`DynTuple`]s its fields. Emitting a tuple with other fields fails it.
    #[doc(alias = "declareStream")]
    pub fn declare_fields(&mut self, stream: &StreamRef<DynTuple>, fields: &Fields) {
        if let Some(stream) = self.stream_mut(stream.address) {
            stream.fields = fields.clone();
            stream.lacks_fields = false;
        }
    }

    /// Replays the tracked tuples of a spout's stream, or the results of a bolt with windows, when they
    /// fail. Gives the stream of those that have used up their retries. See [`Retry`].
    pub fn retry<T: Tuple>(
        &mut self,
        stream: &StreamRef<T>,
        policy: Retry,
    ) -> StreamRef<DeadLetter<T>> {
        let mut address = stream.address;
        let Some(retried) = self.stream_mut(address) else {
            return StreamRef::new(address);
        };
        let earlier = retried.dead_letters();
        let id = format!("{}-dead-letters", retried.id);
        let streams = &mut self.components[address.component].streams;
        let dead_letters = earlier.unwrap_or_else(|| {
            streams.push(StreamSpec::of::<DeadLetter<T>>(id));
            streams.len() - 1
        });
        streams[address.stream].retry = Some(StreamRetry {
            policy,
            dead_letters: Some((dead_letters, DeadLetter::<T>::of_each)),
        });
        address.stream = dead_letters;
        StreamRef::new(address)
    }

    /// Checks the graph.
    ///
    /// # Errors
    /// On the first mistake, naming its component. [`BuildErrorKind`] lists them.
    #[doc(alias = "createTopology")]
    pub fn build(mut self) -> Result<Topology, BuildError> {
        self.run_deferred();
        if let Some(mistake) = self.mistake {
            return Err(mistake);
        }
        self.deferred.check_finished()?;
        if self.checkpoint_interval.is_some() {
            let index = self.add::<WithoutStreams>(
                COORDINATOR.into(),
                Role::Spout,
                checkpoint_coordinator(),
                None,
            );
            self.components[index].keep_state();
            self.components[index].config.set(Config::TASKS, 1);
        }
        Ok(Topology {
            graph: Graph::new(
                self.components,
                self.config,
                self.store.as_ref(),
                self.checkpoint_interval,
            )?,
            launchers: self.launchers.into(),
        })
    }

    fn add_spout<S: Spout>(
        &mut self,
        id: String,
        launcher: Launcher,
        prototype: Option<Arc<dyn ErasedPrototype>>,
    ) -> SpoutDeclarer<'_, S> {
        let index = self.add::<S>(id, Role::Spout, launcher, prototype);
        self.components[index].hears_outcomes = S::HEARS_OUTCOMES;
        self.components[index].resumes = S::RESUMES;
        if S::REPLAYS {
            // Without a limit, a bolt that fails everything would pull the whole source into memory.
            self.components[index].default_max_pending = Some(100_000);
            S::visit_streams(&mut self.streams_of::<S>(index), &mut RetryForever(self));
        }
        SpoutDeclarer::new(self, index)
    }

    fn add_bolt<Kind, B: Bolt<Kind>>(
        &mut self,
        id: String,
        factory: Factory<B>,
        prototype: Option<Arc<dyn ErasedPrototype>>,
    ) -> BoltDeclarer<'_, B, Kind> {
        let index = self.add::<B>(id, Role::Bolt, B::launcher(factory), prototype);
        self.components[index].can_be_concurrent = B::CONCURRENT;
        B::describe(&mut self.components[index]);
        self.components[index].has_tickets = B::TICKETS;
        BoltDeclarer::new(self, Some(index))
    }

    pub(crate) fn add<C: Component>(
        &mut self,
        id: String,
        role: Role,
        launcher: Launcher,
        prototype: Option<Arc<dyn ErasedPrototype>>,
    ) -> usize {
        let describe = |describer: &mut Describer| {
            C::make_streams(describer);
            Defaults::of::<C>()
        };
        self.add_described(id, role, launcher, prototype, describe)
    }

    fn add_described(
        &mut self,
        id: String,
        role: Role,
        launcher: Launcher,
        prototype: Option<Arc<dyn ErasedPrototype>>,
        describe: fn(&mut Describer) -> Defaults,
    ) -> usize {
        self.run_deferred();
        let index = self.components.len();
        let mut describer = Describer::new(self.serial, index);
        let defaults = describe(&mut describer);
        let key_sample = Arc::new(KeySample::new(id.as_str().into()));
        self.components.push(ComponentSpec {
            id: id.into(),
            role,
            parallelism: defaults.parallelism,
            concurrency: defaults.concurrency,
            blocking: defaults.blocking,
            holds_inputs: defaults.holds_inputs,
            config: defaults.config,
            declared_streams: describer.streams.len(),
            streams: describer.streams,
            inputs: Vec::new(),
            has_tickets: false,
            store: None,
            keeps_state: false,
            batch: None,
            can_be_concurrent: false,
            is_rich: false,
            hears_outcomes: false,
            resumes: false,
            sink: None,
            timing: Timing::None,
            expiry: None,
            key_check: None,
            samples_keys: false,
            key_sample,
            endpoint: None,
            windows: None,
            default_max_pending: None,
            operators: OperatorSpec::default(),
            prototype,
        });
        self.launchers.push(launcher);
        self.deferred.note_components(index + 1);
        index
    }

    pub(super) fn streams_of<C: Component>(&self, component: usize) -> C::Streams<AsStreamRef> {
        C::make_streams(&mut Describer::new(self.serial, component))
    }

    /// The stream at `address`. If there is none, that is noted as the builder's mistake.
    pub(crate) fn stream_mut(&mut self, address: Address) -> Option<&mut StreamSpec> {
        self.run_deferred();
        if !self.is_own(address.builder, "a stream") {
            return None;
        }
        let source = self.components.get_mut(address.component)?;
        if address.stream >= source.streams.len() {
            let problem = "is used as a source, but it declares no output";
            let mistake = BuildError::at(BuildErrorKind::InvalidStream, &source.id, problem);
            self.mistake.get_or_insert(mistake);
        }
        source.streams.get_mut(address.stream)
    }

    fn is_own(&mut self, builder: u64, what: &str) -> bool {
        if builder != self.serial {
            let problem = format!("{what} of another `TopologyBuilder` was used in this one");
            (self.mistake).get_or_insert(BuildError::new(BuildErrorKind::InvalidStream, problem));
        }
        builder == self.serial
    }
}

/// Asks `B: Prototype` only once the kind of bolt is known, so that what is no bolt gives one error.
pub trait CopiesOf<B>: Sized {
    /// It is `B`.
    type Bolt;

    fn add(
        builder: &mut TopologyBuilder,
        id: String,
        bolt: B,
    ) -> BoltDeclarer<'_, Self::Bolt, Self>
    where
        B: Bolt<Self>;
}

impl<Kind, B: Prototype> CopiesOf<B> for Kind {
    type Bolt = B;

    fn add(builder: &mut TopologyBuilder, id: String, bolt: B) -> BoltDeclarer<'_, B, Kind>
    where
        B: Bolt<Kind>,
    {
        let (factory, prototype) = copies_of(bolt);
        builder.add_bolt(id, factory, Some(prototype))
    }
}

pub(super) fn copies_of<C: Prototype>(component: C) -> (Factory<C>, Arc<dyn ErasedPrototype>) {
    let prototype = Arc::new(Mutex::new(component));
    let original = prototype.clone();
    let factory = Factory::new(move |_| std::future::ready(Ok(original.lock().duplicate())));
    (factory, prototype)
}

/// Stands for the coordinator of checkpoints.
struct WithoutStreams;

impl Component for WithoutStreams {
    type Streams<P: Port> = ();

    fn make_streams<P: Port>(_: &mut impl MakePort<P>) {}

    fn visit_streams<P: Port>((): &mut (), _: &mut impl VisitPort<P>) {}
}

struct RetryForever<'a>(&'a mut TopologyBuilder);

impl VisitPort<AsStreamRef> for RetryForever<'_> {
    fn visit<T: Tuple>(&mut self, stream: &mut StreamRef<T>) {
        self.0.retry(stream, Retry::forever());
    }
}

/// Lists a component's streams while it makes references to them.
struct Describer {
    next: Address,
    streams: Vec<StreamSpec>,
}

impl Describer {
    fn new(builder: u64, component: usize) -> Self {
        let next = Address {
            builder,
            component,
            stream: 0,
        };
        Self {
            next,
            streams: Vec::new(),
        }
    }
}

impl MakePort<AsStreamRef> for Describer {
    fn make<T: Tuple>(&mut self, stream_id: &'static str) -> StreamRef<T> {
        let mut address = self.next;
        if T::IS_NO_OUTPUT {
            address.stream = usize::MAX;
        } else {
            self.streams.push(StreamSpec::of::<T>(stream_id.to_owned()));
            self.next.stream += 1;
        }
        StreamRef::new(address)
    }
}

impl<C: Prototype> ErasedPrototype for Mutex<C> {
    fn save(&self, out: &mut Vec<u8>) -> Result<(), ValueError> {
        self.lock().save(out)
    }

    fn restore(&self, input: &mut &[u8]) -> Result<(), ValueError> {
        self.lock().restore(input)
    }

    fn foreign(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        self.lock().foreign()
    }
}
