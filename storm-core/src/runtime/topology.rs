//! A graph together with the code of its components.

use std::sync::Arc;

use super::Launcher;
use crate::config::Config;
use crate::graph::{ComponentSpec, Graph};

/// A checked graph of spouts and bolts with its configuration, from
/// [`TopologyBuilder::build`](crate::TopologyBuilder::build).
///
/// [`run`](Self::run) it to its end, [`start`](Self::start) it beside other work, or submit it to
/// Storm with `storm-cluster`. It is cheap to clone, and each run gets fresh components.
#[doc(alias = "StormTopology")]
#[derive(Clone, Debug)]
pub struct Topology {
    pub(crate) graph: Graph,
    /// By the index of their component.
    pub(crate) launchers: Arc<[Launcher]>,
}

impl Topology {
    /// The configuration that every component starts from.
    pub fn config(&self) -> &Config {
        &self.graph.config
    }

    /// Changes the configuration. It is checked again when the topology starts.
    pub fn config_mut(&mut self) -> &mut Config {
        &mut self.graph.config
    }

    /// The components in the order of declaration. Part of the unstable [`internal`](crate::internal).
    #[doc(hidden)]
    pub fn components(&self) -> &[ComponentSpec] {
        self.graph.components()
    }

    /// The topology without its code. Part of the unstable [`internal`](crate::internal).
    #[doc(hidden)]
    pub fn graph(&self) -> &Graph {
        &self.graph
    }
}
