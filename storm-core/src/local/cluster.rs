//! Several named topologies in one process.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;

use super::{Health, RunError, Summary, TopologyHandle};
use crate::runtime::Topology;

/// Runs topologies by name, as tasks of the current tokio runtime. Clones share them.
///
/// For a single topology, [`Topology::run`] and [`Topology::start`] are shorter. When the cluster
/// and a topology's handles have all been dropped, that topology is stopped.
///
/// ```
/// use std::time::Duration;
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Beat {
///     number: u64,
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<()> {
/// let mut t = TopologyBuilder::new();
/// t.spout_iter("beats", (0..).map(|number| Beat { number }));
///
/// let cluster = LocalCluster::new();
/// cluster.submit("heart", t.build()?).await?;
/// cluster.deactivate("heart")?;
/// cluster.kill("heart", Duration::from_secs(10)).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct LocalCluster {
    topologies: Arc<Mutex<BTreeMap<String, TopologyHandle>>>,
}

impl LocalCluster {
    /// A cluster with no topologies.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts a topology as [`Topology::start`] does. The name of one that has ended is free again.
    ///
    /// # Errors
    /// If the name is in use, or a task cannot start.
    #[doc(alias = "submitTopology")]
    pub async fn submit(&self, name: &str, topology: Topology) -> Result<(), RunError> {
        let handle = {
            let mut topologies = self.topologies.lock();
            let has_ended =
                |old: &TopologyHandle| matches!(old.health(), Health::Ended | Health::Failed);
            if !topologies.get(name).is_none_or(has_ended) {
                return Err(RunError::NameInUse(name.to_owned()));
            }
            let handle = TopologyHandle::launch(name, topology)?;
            topologies.insert(name.to_owned(), handle.clone());
            handle
        };
        let claim = Claim {
            cluster: self,
            handle: Some(handle.clone()),
        };
        let _started = handle.started().await?;
        claim.keep();
        Ok(())
    }

    /// The handle of a topology, for its statistics or to wait for its end.
    ///
    /// # Errors
    /// If there is none of this name.
    pub fn handle(&self, name: &str) -> Result<TopologyHandle, RunError> {
        let handle = self.topologies.lock().get(name).cloned();
        handle.ok_or_else(|| RunError::NotAlive(name.to_owned()))
    }

    /// The names of the topologies that have not been killed, in order.
    pub fn names(&self) -> Vec<String> {
        self.topologies.lock().keys().cloned().collect()
    }

    /// See [`TopologyHandle::activate`].
    ///
    /// # Errors
    /// If there is no topology of this name.
    pub fn activate(&self, name: &str) -> Result<(), RunError> {
        self.handle(name).map(|handle| handle.activate())
    }

    /// See [`TopologyHandle::deactivate`].
    ///
    /// # Errors
    /// If there is no topology of this name.
    pub fn deactivate(&self, name: &str) -> Result<(), RunError> {
        self.handle(name).map(|handle| handle.deactivate())
    }

    /// Does a topology's [`shutdown`](TopologyHandle::shutdown), and frees its name.
    ///
    /// # Errors
    /// If there is no topology of this name, or it has failed.
    #[doc(alias = "killTopology")]
    pub async fn kill(&self, name: &str, deadline: Duration) -> Result<Summary, RunError> {
        let handle = self.handle(name)?;
        let ended = handle.shutdown(deadline).await;
        self.forget(&handle);
        ended
    }

    /// Kills all topologies at the same time, and gives how each one ended.
    pub async fn shutdown(
        &self,
        deadline: Duration,
    ) -> BTreeMap<String, Result<Summary, RunError>> {
        let kills = self.names().into_iter().map(async |name| {
            let ended = self.kill(&name, deadline).await;
            (name, ended)
        });
        join_all(kills).await.into_iter().collect()
    }

    fn forget(&self, handle: &TopologyHandle) {
        self.topologies
            .lock()
            .retain(|_, other| !other.is_same_as(handle));
    }
}

/// Gives a name back if its submission fails or is cancelled.
struct Claim<'a> {
    cluster: &'a LocalCluster,
    handle: Option<TopologyHandle>,
}

impl Claim<'_> {
    fn keep(mut self) {
        self.handle = None;
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if let Some(handle) = &self.handle {
            self.cluster.forget(handle);
        }
    }
}
