//! Which task this process is, and where its streams go.

use std::collections::HashMap;
use std::time::Duration;

use storm_core::internal::{ComponentSpec, Layout, Role, Route, Settings, Target, TaskSetup};
use storm_core::{Config, Result, TaskId, Topology};

use super::packer::PackBuffer;
use super::tracker::Relay;
use super::wire::frame::StartFrame;
use super::wire::origins::NUMBER_BITS;
use crate::nimbus::definition::RELAY;
use crate::plan::{Delivery, Manifest, WireFormat};
use crate::process::Tuning;

/// Storm's queues count packs, so they would hold far more records than this.
const MOST_QUEUED: usize = 1 << 16;
/// Input had better wait in Storm's queues, which are bounded in bytes, than decoded in an inbox,
/// which is not. A whole pack always fits.
const INBOX_RECORDS: usize = 64;

pub(super) struct Assignment {
    pub topology: Topology,
    name: String,
    layout: Layout,
    pub component: usize,
    pub task: TaskId,
    settings: Settings,
    pub tuning: Tuning,
    /// Storm's, which is the one that counts here.
    pub message_timeout: Duration,
    /// The tasks in this worker.
    nearby: Vec<TaskId>,
    /// The index of each task's component.
    components: HashMap<TaskId, usize>,
    pub relay: Option<Relay>,
    /// Whether it is a bolt that starts trees, and all its input comes from Rust spouts in packs.
    pub reads_ahead: bool,
    manifest: Manifest,
}

impl Assignment {
    pub(super) fn new(
        mut topology: Topology,
        manifest: Manifest,
        start: StartFrame,
    ) -> Result<Self> {
        manifest.check_shape(&topology)?;
        let specs = topology.components();
        let indices: HashMap<_, _> = specs.iter().map(|spec| &*spec.id).zip(0..).collect();
        let mut tasks = vec![Vec::new(); specs.len()];
        let (mut components, mut nearby) = (HashMap::new(), Vec::new());
        for placed in &start.tasks {
            if let Some(&component) = indices.get(&*placed.component) {
                let task = TaskId::from(placed.task);
                tasks[component].push(task);
                components.insert(task, component);
                nearby.extend(placed.in_this_worker.then_some(task));
            }
        }
        tasks.iter_mut().for_each(|tasks: &mut Vec<_>| tasks.sort());
        let owners = specs
            .iter()
            .zip(&tasks)
            .filter(|(spec, _)| spec.role == Role::Bolt && spec.starts_trees());
        let relay = start
            .tasks
            .iter()
            .find(|placed| placed.component == RELAY)
            .map(|placed| Relay {
                task: placed.task,
                owners: owners
                    .flat_map(|(_, tasks)| tasks)
                    .map(|&task| task.into())
                    .collect(),
            });
        let task = TaskId::from(start.task);
        let component = *components
            .get(&task)
            .ok_or("this task is of no known component")?;
        if u64::from(start.task) >> (u64::BITS - NUMBER_BITS) != 0 {
            return Err("the topology has over a million tasks".into());
        }
        manifest.restore_fields(&topology, component)?;

        let name = start
            .conf
            .get("topology.name")?
            .unwrap_or(start.topology_id);
        let timeout = start.conf.get(Config::MESSAGE_TIMEOUT)?.unwrap_or(30);
        let times_out = start.conf.get(Config::ENABLE_MESSAGE_TIMEOUTS)? != Some(false);
        *topology.config_mut() = start.conf;
        topology.config_mut().merge(manifest.own_keys(component));
        let settings = Settings::of(topology.graph(), &topology.components()[component])?;
        Ok(Self {
            reads_ahead: topology.components()[component].starts_trees()
                && manifest.is_packed_up_to(&topology, component),
            tuning: Tuning::read(&settings.config)?,
            layout: Layout::new(tasks),
            message_timeout: Duration::from_secs(if times_out { timeout } else { u32::MAX.into() }),
            topology,
            name,
            component,
            task,
            settings,
            nearby,
            components,
            relay,
            manifest,
        })
    }

    pub(super) fn spec(&self) -> &ComponentSpec {
        &self.topology.components()[self.component]
    }

    /// Whether it is a bolt that keeps inputs unacked for as long as it likes.
    pub(super) fn may_hold_inputs(&self) -> bool {
        let spec = self.spec();
        spec.keeps_tuples_in_windows() || (spec.has_tickets && !spec.keeps_state)
    }

    /// Whether it is a rich bolt with no stated reason to hold inputs.
    pub(super) fn may_lack_holds_inputs(&self) -> bool {
        let spec = self.spec();
        let has_reason = spec.holds_inputs || spec.keeps_tuples_in_windows();
        self.may_hold_inputs() && !has_reason && self.settings.tick.is_none()
    }

    /// A fresh executor for this task.
    pub(super) fn setup(&self) -> Result<TaskSetup> {
        let (layout, component) = (&self.layout, self.component);
        let index = layout
            .tasks(component)
            .partition_point(|&task| task < self.task);
        let mut topology = self.topology.clone();
        let inbox = INBOX_RECORDS.min(self.settings.queue_size);
        topology.config_mut().set(Config::QUEUE_SIZE, inbox);
        let mut setup = TaskSetup::new(&self.name, &topology, layout, component, index)?;
        setup.settings = self.settings.clone();
        // Timeouts are reset and strike for whole trees, which only the transport knows.
        setup.settings.times_out = false;
        setup.routes = self.routes();
        setup.most_queued = Some(MOST_QUEUED);
        setup.nearby.clone_from(&self.nearby);
        setup.max_record_bytes = Some(self.tuning.max_record_bytes);
        Ok(setup)
    }

    pub(super) fn component_of(&self, task: TaskId) -> Option<usize> {
        self.components.get(&task).copied()
    }

    /// The bolts that take one of this task's streams: each with the index of that input.
    fn subscribers(&self, stream: usize) -> impl Iterator<Item = (usize, usize, Delivery)> {
        let bolts = self.topology.components().iter().enumerate();
        bolts.filter_map(move |(bolt, spec)| {
            let mut sources = spec.inputs.iter().map(|input| (input.source, input.stream));
            let input = sources.position(|source| source == (self.component, stream))?;
            Some((bolt, input, self.manifest.delivery(bolt, input)))
        })
    }

    /// For each stream, the ways that its records go.
    fn routes(&self) -> Vec<Vec<Route>> {
        let of_stream = |stream| {
            let mut routes = Vec::new();
            for (component, input, delivery) in self.subscribers(stream) {
                match delivery {
                    Delivery::Routed(_) => routes.push(Route::Subscriber { component, input }),
                    // One emit reaches all who take the stream from Storm.
                    Delivery::ByStorm if routes.contains(&Route::Delegated) => {}
                    Delivery::ByStorm => routes.push(Route::Delegated),
                }
            }
            routes
        };
        (0..self.spec().streams.len()).map(of_stream).collect()
    }

    /// A buffer for every target of [`routes`](Self::routes), with the index of its stream.
    pub(super) fn buffers(&self) -> Vec<(usize, PackBuffer)> {
        let mut buffers = Vec::new();
        for (index, stream) in self.spec().streams.iter().enumerate() {
            let mut add = |to, format| buffers.push((index, PackBuffer::new(stream, to, format)));
            add(Target::Delegated, WireFormat::Plain);
            for (bolt, input, delivery) in self.subscribers(index) {
                if let Delivery::Routed(format) = delivery {
                    for &task in self.layout.tasks(bolt).iter() {
                        add(Target::Task { task, input }, format);
                    }
                }
            }
        }
        buffers
    }
}
