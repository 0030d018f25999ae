//! The settings of one component, as a chain of calls.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use super::stream_ref::{Address, AsStreamRef, StreamRef};
use super::topology::TopologyBuilder;
use crate::api::Component;
use crate::config::Config;
use crate::graph::{BuildError, BuildErrorKind, ComponentSpec, StreamSpec};
use crate::runtime::{Bolt, ConcurrentKind};
use crate::tuple::Tuple;

/// Sets up a spout that has just been added.
pub struct SpoutDeclarer<'a, S> {
    pub(crate) builder: &'a mut TopologyBuilder,
    index: Option<usize>,
    spout: PhantomData<fn() -> S>,
}

/// Sets up a bolt, and subscribes it to streams.
#[doc(alias = "InputDeclarer")]
pub struct BoltDeclarer<'a, B, Kind> {
    pub(crate) builder: &'a mut TopologyBuilder,
    /// `None` for another builder's bolt, which `build` reports.
    index: Option<usize>,
    bolt: PhantomData<fn() -> (B, Kind)>,
}

/// A bolt to come back to, with [`TopologyBuilder::edit`].
pub struct BoltRef<B, Kind> {
    pub(crate) builder: u64,
    pub(crate) index: usize,
    bolt: PhantomData<fn() -> (B, Kind)>,
}

macro_rules! settings_of_every_component {
    ($C:ident) => {
        /// The number of tasks, unless [`tasks`](Self::tasks) is set. On Storm, it is the number
        /// of executors. The default is 1.
        #[doc(alias = "parallelism_hint")]
        pub fn parallelism(self, executors: usize) -> Self {
            self.change(|spec| spec.parallelism = executors)
        }

        /// The number of tasks, when it should differ from the parallelism. On Storm, that leaves
        /// room to rebalance.
        #[doc(alias = "setNumTasks")]
        pub fn tasks(self, tasks: usize) -> Self {
            self.config(Config::TASKS, tasks)
        }

        /// Runs each task on a thread of its own, for code that blocks or computes for long and
        /// would starve the runtime's other tasks. Timers and sockets still work there.
        pub fn blocking(self) -> Self {
            self.change(|spec| spec.blocking = true)
        }

        /// The CPU that Storm's resource-aware scheduler sets aside for each executor. 100 is a core.
        #[doc(alias = "setCPULoad")]
        pub fn cpu_percent(self, percent: u32) -> Self {
            self.config(Config::CPU_PERCENT, percent)
        }

        /// The memory that Storm sets aside for the Rust processes of each executor, in place of our estimate.
        /// Set it for a component with much state.
        #[doc(alias = "setMemoryLoad")]
        pub fn off_heap_mb(self, megabytes: u32) -> Self {
            self.config(Config::OFF_HEAP_MB, megabytes)
        }

        /// The heap that Storm sets aside in the worker's JVM for each executor.
        pub fn heap_mb(self, megabytes: u32) -> Self {
            self.config(Config::HEAP_MB, megabytes)
        }

        /// Sets a key for this component alone.
        #[doc(alias = "addConfiguration")]
        pub fn config(self, key: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
            self.change(|spec| _ = spec.config.set(key, value))
        }

        /// The component's one stream.
        pub fn output<T>(&self) -> StreamRef<T>
        where
            $C: Component<Streams<AsStreamRef> = StreamRef<T>>,
        {
            self.outputs()
        }

        /// The component's named streams, as a struct with a [`StreamRef`] for each.
        pub fn outputs(&self) -> $C::Streams<AsStreamRef> {
            self.builder
                .streams_of::<$C>(self.index.unwrap_or(usize::MAX))
        }

        pub(crate) fn change(self, change: impl FnOnce(&mut ComponentSpec)) -> Self {
            if let Some(index) = self.index {
                change(&mut self.builder.components[index]);
            }
            self
        }
    };
}

impl<'a, S: Component> SpoutDeclarer<'a, S> {
    pub(super) fn new(builder: &'a mut TopologyBuilder, index: usize) -> Self {
        Self {
            builder,
            index: Some(index),
            spout: PhantomData,
        }
    }

    /// The most tracked tuples that each task of this spout has in flight.
    #[doc(alias = "setMaxSpoutPending")]
    pub fn max_pending(self, tuples: u32) -> Self {
        self.config(Config::MAX_SPOUT_PENDING, tuples)
    }

    settings_of_every_component!(S);
}

impl<'a, B: Bolt<Kind>, Kind> BoltDeclarer<'a, B, Kind> {
    pub(crate) fn new(builder: &'a mut TopologyBuilder, index: Option<usize>) -> Self {
        Self {
            builder,
            index,
            bolt: PhantomData,
        }
    }

    /// Calls the bolt's `tick` every `period`.
    pub fn tick(self, period: Duration) -> Self {
        self.change(|spec| _ = spec.config.set_seconds(Config::TICK, period))
    }

    /// Says that the bolt may keep a ticket until further input comes. On Storm, tuples that can
    /// reach it then travel alone, and not in packs.
    pub fn holds_inputs(self) -> Self {
        self.change(|spec| spec.holds_inputs = true)
    }

    /// Lets this many calls of `execute` be in flight in each task. With more than one, each runs
    /// as a tokio task and outputs may change their order.
    pub fn concurrency(self, calls: usize) -> Self
    where
        Kind: AllowsConcurrency,
    {
        self.change(|spec| spec.concurrency = calls)
    }

    /// A reference with which to come back to this bolt.
    pub fn bolt_ref(&self) -> BoltRef<B, Kind> {
        BoltRef {
            builder: self.index.map_or(u64::MAX, |_| self.builder.serial),
            index: self.index.unwrap_or_default(),
            bolt: PhantomData,
        }
    }

    pub(crate) fn spec_mut(&mut self) -> Option<&mut ComponentSpec> {
        self.builder.components.get_mut(self.index?)
    }

    /// Adds a stream behind those that the bolt's type declares.
    pub(crate) fn add_stream<T: Tuple>(&mut self, id: String) -> StreamRef<T> {
        let stream = self.spec_mut().map_or(usize::MAX, |spec| {
            spec.streams.push(StreamSpec::of::<T>(id));
            spec.streams.len() - 1
        });
        StreamRef::new(Address {
            builder: self.builder.serial,
            component: self.index.unwrap_or(usize::MAX),
            stream,
        })
    }

    /// The index of the bolt's subscription to `stream`. If it has none, `build` says so.
    pub(crate) fn input_of<T>(&mut self, stream: &StreamRef<T>) -> Option<usize> {
        let wanted = stream.address;
        self.builder.stream_mut(wanted)?;
        let spec = self.spec_mut()?;
        let mut inputs = spec.inputs.iter();
        let found = inputs
            .position(|input| (input.source, input.stream) == (wanted.component, wanted.stream));
        if found.is_none() {
            let problem = "is asked about a stream that is not one of its inputs";
            let mistake = BuildError::at(BuildErrorKind::InvalidStream, &spec.id, problem);
            self.builder.mistake.get_or_insert(mistake);
        }
        found
    }

    /// The same bolt, seen as another type with the same input.
    pub(crate) fn retype<Other: Bolt<Kind, Input = B::Input>>(
        self,
    ) -> BoltDeclarer<'a, Other, Kind> {
        BoltDeclarer::new(self.builder, self.index)
    }

    settings_of_every_component!(B);
}

/// Users cannot name it.
pub trait Sealed {}

impl Sealed for ConcurrentKind {}

/// A kind of bolt whose calls can run at the same time.
#[diagnostic::on_unimplemented(
    message = "this bolt's `execute` takes `&mut self`, so only one call can run at a time",
    label = "implement `ConcurrentBolt` for it, or raise `parallelism` instead"
)]
pub trait AllowsConcurrency: Sealed {}

#[diagnostic::do_not_recommend]
impl AllowsConcurrency for ConcurrentKind {}

impl<S> fmt::Debug for SpoutDeclarer<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpoutDeclarer").finish_non_exhaustive()
    }
}

impl<B, Kind> fmt::Debug for BoltDeclarer<'_, B, Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoltDeclarer").finish_non_exhaustive()
    }
}

impl<B, Kind> fmt::Debug for BoltRef<B, Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoltRef").finish_non_exhaustive()
    }
}
