//! What a topology becomes on Storm: its definition, its configuration and its jar. Whatever Nimbus
//! would accept and a worker would then die of is refused here.

mod conf;
mod definition;
mod error;
mod manifest;
mod resources;
mod routing;
mod state;
#[cfg(test)]
mod tests;
mod time;
mod versions;

use storm_core::internal::Layout;
use storm_core::{Config, Topology, Value};

pub(crate) use self::error::PlanError;
pub(crate) use self::manifest::Manifest;
pub(crate) use self::routing::{Delivery, WireFormat, downstream_of};
use crate::foreign::Files;
use crate::jar::Entries;
use crate::nimbus::definition::Definition;

/// All that is submitted, but for the executable.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) definition: Definition,
    /// The topology's configuration as Storm must have it.
    pub(crate) conf: Config,
    /// Risks that are not refused, because a correct topology may have them too.
    pub(crate) warnings: Vec<String>,
    direct_command: Option<String>,
    manifest: Vec<u8>,
    files: Files,
}

impl Plan {
    pub(crate) fn of(topology: Topology, args: Value) -> Result<Self, PlanError> {
        let layout = Layout::embedded(topology.graph())?;
        let deliveries = routing::choose(&topology)?;
        state::check(&topology, &layout, &deliveries)?;
        let mut files = Files::default();
        for spec in topology.components() {
            (files.add(spec)).map_err(|problem| PlanError::at(spec, problem))?;
        }
        Ok(Self {
            files,
            direct_command: versions::direct_command(&topology),
            warnings: [
                topology.graph().unknown_keys(),
                state::warnings(&topology),
                time::check(&topology, &deliveries)?,
            ]
            .concat(),
            definition: definition::of(&topology, &deliveries)?,
            conf: conf::of_topology(&topology)?,
            manifest: Manifest::new(args, &topology, deliveries)?.to_bytes()?,
        })
    }

    /// The files of the jar, around a Linux executable.
    pub(crate) fn jar_entries<'a>(&'a self, executable: &'a [u8]) -> Entries<'a> {
        let ours = resources::entries(executable, &self.manifest);
        self.files.entries().chain(ours).collect()
    }
}
