//! What a worker needs, beside the executable, to be the topology that was submitted.

use storm_core::internal::ComponentSpec;
use storm_core::{Config, Topology, Tuple, Value, ValueError};

use super::conf::TASKS_OWN_KEYS;
use super::routing::Deliveries;
use super::{Delivery, PlanError, WireFormat, downstream_of};

/// The manifest starts with its writer's version, since the executable may be another build than
/// the one that submits.
const HEADER: &str = concat!("storm-cluster ", env!("CARGO_PKG_VERSION"), "\n");

#[derive(Clone, Debug, Tuple)]
pub(crate) struct Manifest {
    pub(crate) args: Value,
    /// For each component, all that must be the same in the worker.
    shapes: Vec<String>,
    fields: Vec<Vec<u8>>,
    deliveries: Vec<Vec<Delivery>>,
    /// For each component, its keys that are kept from Storm.
    own_keys: Vec<Config>,
}

impl Manifest {
    pub(super) fn new(
        args: Value,
        topology: &Topology,
        deliveries: Deliveries,
    ) -> Result<Self, PlanError> {
        let components = topology.components().iter();
        Ok(Self {
            args,
            shapes: shapes(topology).collect(),
            fields: components
                .clone()
                .map(save_fields)
                .collect::<Result<_, _>>()?,
            deliveries,
            own_keys: components.map(|spec| own_keys(topology, spec)).collect(),
        })
    }

    pub(super) fn to_bytes(&self) -> Result<Vec<u8>, PlanError> {
        let mut bytes = HEADER.as_bytes().to_vec();
        self.encode(&mut bytes).map_err(PlanError::Args)?;
        Ok(bytes)
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> storm_core::Result<Self> {
        let Some(mut body) = bytes.strip_prefix(HEADER.as_bytes()) else {
            let ours = HEADER.trim_end();
            return Err(
                format!("this executable has {ours}, but another version submitted it").into(),
            );
        };
        Ok(Self::decode(
            &mut body,
            &Self::fields().unwrap_or_default(),
        )?)
    }

    /// Checks that `topology` is the submitted one.
    pub(crate) fn check_shape(&self, topology: &Topology) -> storm_core::Result<()> {
        let built = Vec::from_iter(shapes(topology));
        let longer = 0..built.len().max(self.shapes.len());
        let mut pairs = longer.map(|index| (self.shapes.get(index), built.get(index)));
        let Some((submitted, built)) = pairs.find(|(submitted, built)| submitted != built) else {
            return Ok(());
        };
        let [submitted, built] = [submitted, built].map(|shape| shape.map_or("nothing", |s| s));
        Err(format!(
            "the topology function must depend on its arguments alone, but here it builds {built} \
             where the submitted topology has {submitted}"
        )
        .into())
    }

    pub(crate) fn restore_fields(
        &self,
        topology: &Topology,
        component: usize,
    ) -> Result<(), ValueError> {
        topology.components()[component].restore_fields(&self.fields[component])
    }

    pub(crate) fn delivery(&self, bolt: usize, input: usize) -> Delivery {
        self.deliveries[bolt][input]
    }

    /// Whether every record that reaches `bolt` has travelled in packs all the way, as probes do.
    pub(crate) fn is_packed_up_to(&self, topology: &Topology, bolt: usize) -> bool {
        let id = &topology.components()[bolt].id;
        let leads_there =
            |index| index == bolt || downstream_of(topology, index).any(|later| later.id == *id);
        let on_the_way = self
            .deliveries
            .iter()
            .enumerate()
            .filter(|(index, _)| leads_there(*index));
        (on_the_way.flat_map(|(_, inputs)| inputs))
            .all(|it| matches!(it, Delivery::Routed(WireFormat::Packs { .. })))
    }

    pub(crate) fn own_keys(&self, component: usize) -> &Config {
        &self.own_keys[component]
    }
}

/// Encodes a component's fields. It decodes them too, since a worker that could not would never
/// start.
fn save_fields(spec: &ComponentSpec) -> Result<Vec<u8>, PlanError> {
    let saved = spec.save_fields();
    let checked = saved.and_then(|bytes| spec.restore_fields(&bytes).map(|()| bytes));
    checked.map_err(|error| PlanError::at(spec, format!("cannot be sent to a worker: {error}")))
}

fn own_keys(topology: &Topology, spec: &ComponentSpec) -> Config {
    let mut own = Config::new();
    for (key, value) in topology.config().iter().chain(spec.config.iter()) {
        if TASKS_OWN_KEYS.contains(&key) {
            own.set(key, value.clone());
        }
    }
    own
}

/// Describes each component for comparison. Names of types are left out, as they differ between
/// compilers.
fn shapes(topology: &Topology) -> impl Iterator<Item = String> {
    let components = topology.components();
    components.iter().map(|spec| {
        let inputs = Vec::from_iter(spec.inputs.iter().map(|input| {
            let source = &components[input.source];
            (
                &source.id,
                &source.streams[input.stream].id,
                &input.grouping,
            )
        }));
        let (role, id, streams) = (spec.role, &spec.id, &spec.streams);
        format!("{role:?} `{id}` with inputs {inputs:?} and streams {streams:?}")
    })
}
