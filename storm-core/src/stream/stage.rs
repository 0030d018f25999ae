//! A *stage* is the bolt that a stream is building: a head, and the operators that are fused behind it.

#![expect(
    missing_debug_implementations,
    reason = "users cannot name these types"
)]

use std::any::Any;
use std::marker::PhantomData;
use std::mem::take;

use super::aggregates::Aggregate;
use super::chain::{Chain, Label};
use super::combiner::{self, Combining};
use super::records::Data;
use super::tail::{Ports, Tail};
use super::wire::Partial;
use crate::api::{BasicBolt, Collector, one_stream_component};
use crate::builder::{Address, BoltDeclarer, Deferred, StreamRef, TopologyBuilder};
use crate::error::Result;
use crate::graph::BuildErrorKind;
use crate::runtime::BasicKind;
use crate::store::StateKey;
use crate::tuple::{Field, NoOutput, Tuple};

/// What a stage begins with. It decides the kind of the bolt.
pub trait Head: Send + Sized + 'static {
    /// What it feeds the chain with.
    type Output: Send + 'static;
    type Record: Send + 'static;

    /// The record and its position.
    fn open(output: Self::Output) -> (Self::Record, u64);

    /// Adds the bolt, and gives the address of its first stream.
    fn declare<P: Ports>(self, stage: &mut Stage, tail: Tail<Self::Output, P>) -> Address;

    /// A `Vec` of the `StreamRef`s that it would only pass on.
    fn passes_on(&self) -> Option<&dyn Any> {
        None
    }

    /// Ends the stage with the partial aggregates of its records.
    fn combine<C, K, T, G>(
        self,
        stage: &mut Stage,
        combining: Combining<C, G>,
    ) -> StreamRef<Partial<K, G::Value>>
    where
        C: Chain<Head = Self, Output = (K, T)>,
        K: StateKey,
        T: 'static,
        G: Aggregate<T>,
    {
        combiner::in_next_bolt(self, stage, combining)
    }
}

/// What is known of a stage besides its types. After it has been declared, it describes the next one.
#[derive(Clone)]
pub struct Stage {
    pub(super) builder: Deferred,
    pub(super) builder_serial: u64,
    pub(super) operators: Vec<Label>,
    /// Set if the id is not to be the name of an operator.
    pub(super) id: Option<String>,
    /// What the builder knows it by, from its first operator on.
    pub(super) serial: Option<u64>,
    pub(super) parallelism: usize,
    pub(super) is_blocking: bool,
    pub(super) config: Vec<(String, serde_json::Value)>,
    /// The stream of a spout, until an operator follows it.
    pub(super) source: Option<Address>,
    /// Whether its records are known to have event time, and to have positions.
    pub(super) has_time: bool,
    pub(super) has_positions: bool,
}

impl Stage {
    pub(super) fn new(builder: &TopologyBuilder) -> Self {
        Self {
            builder: builder.deferred.clone(),
            builder_serial: builder.serial,
            operators: Vec::new(),
            id: None,
            serial: None,
            parallelism: 1,
            is_blocking: false,
            config: Vec::new(),
            source: None,
            has_time: false,
            has_positions: false,
        }
    }

    #[track_caller]
    pub(super) fn add_operator(&mut self, kind: &'static str) -> Label {
        self.add_label(Label::new(kind))
    }

    pub(super) fn add_label(&mut self, label: Label) -> Label {
        self.builder.begin(&mut self.serial, label.to_string());
        self.operators.push(label.clone());
        self.source = None;
        label
    }

    pub(super) fn name(&self) -> Option<&str> {
        self.operators.iter().find_map(Label::name)
    }

    /// Goes on with the records of two stages that have been declared.
    pub(super) fn unite(&mut self, other: &Self) {
        self.parallelism = self.parallelism.max(other.parallelism);
        self.has_time &= other.has_time;
        self.has_positions &= other.has_positions;
        self.source = None;
    }

    pub(super) fn refuse(&self, problem: String) {
        self.builder.refuse(BuildErrorKind::InvalidSetting, problem);
    }

    /// Has `add` add one bolt under the id that it gets, and gives the address of its first stream.
    pub(super) fn declare(
        &mut self,
        add: Box<dyn FnOnce(&mut TopologyBuilder, String, usize) + Send>,
    ) -> Address {
        let (name, parallelism) = (
            self.id.take().or_else(|| self.name().map(String::from)),
            self.parallelism,
        );
        let operators = take(&mut self.operators);
        let (is_blocking, config) = (take(&mut self.is_blocking), take(&mut self.config));
        self.serial
            .take()
            .into_iter()
            .for_each(|serial| self.builder.finish(serial));
        self.source = None;
        let component = self.builder.add(move |builder, index| {
            let first = operators.first();
            let made_up = format!("{}-{index}", first.map_or("forward", Label::kind));
            let unnamed = first.filter(|_| name.is_none()).map(Label::to_string);
            add(builder, name.unwrap_or(made_up), index);
            let spec = &mut builder.components[index];
            spec.operators.is_stage = true;
            spec.blocking = is_blocking;
            for (key, value) in config {
                spec.config.set(key, value);
            }
            let names = operators
                .iter()
                .map(|label| label.name().unwrap_or(label.kind()).to_owned());
            (
                spec.parallelism,
                spec.operators.names,
                spec.operators.unnamed,
            ) = (parallelism, names.collect(), unnamed);
        });
        Address {
            builder: self.builder_serial,
            component,
            stream: 0,
        }
    }
}

/// Subscribes the bolt at an index, whose input is a `W`.
pub(super) struct Inputs<W>(Box<dyn for<'a> FnOnce(Subscriber<'a, W>) -> Subscriber<'a, W> + Send>)
where
    W: Send + 'static;

pub(super) type Subscriber<'a, W> = BoltDeclarer<'a, Takes<W>, BasicKind>;

impl<W: Tuple> Inputs<W> {
    pub(super) fn new(
        subscribe: impl for<'a> FnOnce(Subscriber<'a, W>) -> Subscriber<'a, W> + Send + 'static,
    ) -> Self {
        Self(Box::new(subscribe))
    }

    pub(super) fn by_key<K: Data>(streams: Vec<StreamRef<W>>, key: Field<W, K>) -> Self {
        Self::new(move |bolt| {
            streams
                .iter()
                .fold(bolt, |bolt, stream| bolt.fields(stream, key))
        })
    }

    pub(super) fn subscribe(self, builder: &mut TopologyBuilder, index: usize) {
        (self.0)(BoltDeclarer::new(builder, Some(index)));
    }
}

/// Stands for any bolt with this input while it subscribes. It never runs.
pub(super) struct Takes<W>(PhantomData<fn(W)>);

one_stream_component!(Takes<W: Send>, "default": NoOutput);

impl<W: Send + 'static> BasicBolt for Takes<W> {
    type Input = W;

    async fn execute(&mut self, _: W, _: &mut Collector<Self>) -> Result<()> {
        Ok(())
    }
}
