//! Wiring components into a topology.

mod batches;
mod builder;
mod declarer;
mod endpoint;
mod error;
mod grouping;
mod keyed;
mod kinds;
mod layout;
mod retry;
mod settings;
mod simple_spouts;
mod spec;
mod stream_ref;
mod subscribe;
mod validate;

use std::sync::Arc;

pub use batches::BatchSpec;
pub use builder::TopologyBuilder;
pub use declarer::{BoltDeclarer, BoltRef, SpoutDeclarer};
pub(crate) use endpoint::{Conduit, Endpoint};
pub use error::{BuildError, BuildErrorKind};
pub use grouping::{CustomGrouping, Grouping};
pub(crate) use grouping::{HashKeys, Partitioner, task_of_hash};
pub use keyed::StateKey;
pub(crate) use keyed::{InputKey, KeyBytes};
pub use kinds::{BasicKind, Bolt, ConcurrentKind, GuestKind, RichKind};
pub(crate) use kinds::{EmitterKind, Factory, Launch, Launcher, SpoutKind};
pub use layout::Layout;
pub use retry::{DeadLetter, Retry};
pub use settings::Settings;
pub use simple_spouts::StreamSpout;
pub use spec::{ComponentSpec, InputSpec, Role, StreamSpec};
pub(crate) use stream_ref::Conversion;
pub use stream_ref::{Feeds, Mapped, StreamRef, Wires};

use crate::config::Config;

/// A checked graph of spouts and bolts with its configuration, from [`TopologyBuilder::build`].
///
/// [`run`](Self::run) it to its end, [`start`](Self::start) it beside other work, or submit it to
/// Storm with `storm-cluster`. It is cheap to clone, and each run gets fresh components.
#[doc(alias = "StormTopology")]
#[derive(Clone, Debug)]
pub struct Topology {
    components: Arc<[ComponentSpec]>,
    config: Config,
}

impl Topology {
    /// The configuration that every component starts from.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Changes the configuration. It is checked again when the topology starts.
    pub fn config_mut(&mut self) -> &mut Config {
        &mut self.config
    }

    /// The components in the order of declaration. Part of the unstable [`seam`](crate::seam).
    #[doc(hidden)]
    pub fn components(&self) -> &[ComponentSpec] {
        &self.components
    }
}
