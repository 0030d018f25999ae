//! Fits a component of our topology into the place that Storm's handshake describes.

use storm_core::internal::{
    ComponentSpec, Grouping, InputSpec, Layout, Route, StreamSpec, TaskSetup,
};
use storm_core::{Config, Result, TaskId, Topology};

use crate::multilang::message::{Handshake, HandshakeContext};

/// The inbox is kept small, because Storm's back-pressure does not see the tuples in it.
const DEFAULT_QUEUE_SIZE: u32 = 1024;

pub(super) struct ComponentBinding {
    pub topology: Topology,
    pub component: usize,
    pub context: HandshakeContext,
    pub bound_inputs: Vec<BoundInput>,
}

/// One stream that Storm sends, and the subscription of ours that gives it a type.
pub(super) struct BoundInput {
    pub source: String,
    pub stream: String,
    pub input: usize,
    /// Where each of our fields is among Storm's, unless they are in the same order.
    pub positions: Option<Vec<usize>>,
}

impl ComponentBinding {
    pub(super) fn new(
        mut topology: Topology,
        id: Option<&str>,
        handshake: Handshake,
    ) -> Result<Self> {
        let Handshake { conf, context, .. } = handshake;
        let id = id.unwrap_or(&context.componentid);
        let ids = Vec::from_iter(topology.components().iter().map(|spec| &*spec.id));
        let component = (ids.iter().position(|&it| it == id))
            .ok_or_else(|| format!("this program has no component `{id}`, only {ids:?}"))?;
        if topology.components()[component].batch.is_some() {
            return Err(
                format!("`{id}` is part of a batch, which multilang cannot coordinate").into(),
            );
        }

        let mut config = Config::new();
        config.set_queue_size(DEFAULT_QUEUE_SIZE);
        config.merge(topology.config());
        // Whether trees are tracked is for Storm alone to say.
        config.remove(Config::ACKERS);
        for (key, value) in conf.iter().filter(|(_, value)| !value.is_null()) {
            config.set(key, value.clone());
        }
        *topology.config_mut() = config;

        let mut binding = Self {
            topology,
            component,
            context,
            bound_inputs: Vec::new(),
        };
        binding.bound_inputs = binding.match_inputs()?;
        Ok(binding)
    }

    pub(super) fn spec(&self) -> &ComponentSpec {
        &self.topology.components()[self.component]
    }

    pub(super) fn stream_of(&self, input: &InputSpec) -> &StreamSpec {
        &self.topology.components()[input.source].streams[input.stream]
    }

    fn match_inputs(&self) -> Result<Vec<BoundInput>> {
        let sources = self.context.input_fields.iter();
        let streams =
            sources.flat_map(|(source, streams)| streams.iter().map(move |it| (source, it)));
        (streams.filter(|(source, _)| !source.starts_with("__")))
            .map(|(source, (stream, fields))| self.match_input(source, stream, fields))
            .collect()
    }

    /// Finds the subscription that a stream from Storm belongs to. It matches by the ids of source
    /// and stream, else by the fields, else by the stream's id alone.
    fn match_input(&self, source: &str, stream: &str, fields: &[String]) -> Result<BoundInput> {
        let (components, inputs) = (self.topology.components(), &self.spec().inputs);
        let by_name = |input| -> Option<Vec<usize>> {
            let ours = self.stream_of(input).fields.iter();
            (ours.map(|name| fields.iter().position(|it| it == name))).collect()
        };
        let likeness = |input| {
            let same_stream = self.stream_of(input).id == stream;
            let same_source = &*components[input.source].id == source;
            (
                same_source && same_stream,
                by_name(input).is_some(),
                same_stream,
            )
        };
        let best = inputs.iter().map(likeness).max();
        let mut fitting = (inputs.iter().enumerate()).filter(|(_, it)| Some(likeness(it)) == best);
        let sent = format!("Storm sends stream `{stream}` of `{source}`, with {fields:?}");
        let id = &self.spec().id;
        let (input, spec) =
            (fitting.next()).ok_or_else(|| format!("{sent}, but `{id}` is a spout"))?;
        let ours = self.stream_of(spec);
        if fitting.any(|(_, other)| self.stream_of(other).type_name != ours.type_name) {
            return Err(format!(
                "{sent}, which could be more than one input of `{id}`; give the sources the ids \
                 that they have on Storm"
            )
            .into());
        }
        let positions = by_name(spec);
        if positions.is_none() && fields.len() != ours.fields.len() {
            return Err(format!("{sent}, but `{id}` takes {:?}", ours.fields).into());
        }
        Ok(BoundInput {
            source: source.to_owned(),
            stream: stream.to_owned(),
            input,
            positions: positions.filter(|it| !it.iter().copied().eq(0..fields.len())),
        })
    }

    fn tasks_on_storm(&self, id: &str) -> impl Iterator<Item = TaskId> {
        let tasks = self.context.components.iter();
        tasks
            .filter(move |(_, it)| *it == id)
            .map(|(&task, _)| task.into())
    }

    /// Gives each of our components the task ids of the component that stands in its place on
    /// Storm.
    fn layout(&self) -> Layout {
        let components = self.topology.components().iter().enumerate();
        Layout::new(components.map(|(index, spec)| {
            let bound_inputs = (self.bound_inputs.iter())
                .filter(|it| self.spec().inputs[it.input].source == index);
            let mut tasks =
                Vec::from_iter(bound_inputs.flat_map(|it| self.tasks_on_storm(&it.source)));
            if index == self.component {
                tasks.extend(self.tasks_on_storm(&self.context.componentid));
                tasks.push(self.context.taskid.into());
            } else if tasks.is_empty() {
                tasks.extend(self.tasks_on_storm(&spec.id));
            }
            if tasks.is_empty() {
                // A layout needs a task for each component, and Storm never gives out the id 0.
                tasks.push(0.into());
            }
            tasks.sort();
            tasks.dedup();
            tasks
        }))
    }

    /// The bolts that take a stream by Storm's direct grouping.
    pub(super) fn direct_targets(&self, stream: &str) -> impl Iterator<Item = &str> {
        let targets = self.context.targets.get(stream).into_iter().flatten();
        (targets.filter(|(_, grouping)| grouping.kind == "DIRECT")).map(|(id, _)| &**id)
    }

    pub(super) fn setup(&self) -> Result<TaskSetup> {
        let (layout, task) = (self.layout(), TaskId::from(self.context.taskid));
        let tasks = layout.tasks(self.component);
        if self.spec().keeps_state && tasks.len() > 1 {
            return Err(format!(
                "`{}` keeps state by our own hash of its keys, so under Storm's grouping it can \
                 have only one task",
                self.spec().id
            )
            .into());
        }
        let index = tasks.partition_point(|&other| other < task);
        let name: String = (self.topology.config().get("topology.name")?).unwrap_or_default();
        let mut setup = TaskSetup::new(&name, &self.topology, &layout, self.component, index)?;
        setup.settings.times_out = false;
        for (routes, stream) in setup.routes.iter_mut().zip(&self.spec().streams) {
            // Storm does the grouping, except where it leaves that to the sender.
            routes.retain(|route| {
                let Route::Subscriber { component, input } = *route else {
                    return false;
                };
                let bolt = &self.topology.components()[component];
                matches!(
                    bolt.inputs[input].grouping,
                    Grouping::Direct | Grouping::Custom | Grouping::PartialKey(_)
                ) && self.direct_targets(&stream.id).any(|id| *id == *bolt.id)
            });
            if routes.len() < self.direct_targets(&stream.id).count() {
                return Err(format!(
                    "on Storm {:?} take stream `{}` directly, so this program's topology needs \
                     bolts with those ids and a direct, custom or partial key grouping",
                    Vec::from_iter(self.direct_targets(&stream.id)),
                    stream.id,
                )
                .into());
            }
            if routes.is_empty() {
                routes.push(Route::Delegated);
            }
        }
        Ok(setup)
    }
}
