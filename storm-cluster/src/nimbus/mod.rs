//! An async client of Nimbus, the master of a Storm cluster.

mod connection;
pub(crate) mod definition;
mod error;
mod info;
#[cfg(feature = "cli")]
mod room;
mod settings;
mod submit;
pub(crate) mod task_report;
#[cfg(test)]
mod tests;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use storm_core::Config;

use self::connection::{NimbusConnection, Throws};
use self::definition::saturate;
pub use self::error::NimbusError;
pub use self::info::{
    ClusterInfo, ComponentInfo, ErrorInfo, ExecutorInfo, Resources, TopologyInfo, TopologyStatus,
    TopologySummary,
};
use self::settings::ConnectionSettings;
pub use self::submit::UploadProgress;
pub(crate) use self::submit::{Replacement, Submission};
pub use self::task_report::{CheckpointInfo, LoadInfo};
use crate::rpc::thrift::{Struct, ThriftValue};

const DEFAULT_SCHEDULER: &str = "org.apache.storm.scheduler.DefaultScheduler";

/// Lists, inspects and controls the topologies of a cluster.
///
/// Each method finds the leader anew and has a connection of its own. A client thus outlives a
/// change of leader, and any call may be cancelled or run beside another.
///
/// ```no_run
/// use storm_cluster::{ClientConfig, Nimbus};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let nimbus = Nimbus::new(&ClientConfig::load()?.merged())?;
/// for topology in nimbus.list().await? {
///     println!("{} is {}", topology.name, topology.status);
/// }
/// # Ok(()) }
/// ```
#[doc(alias = "NimbusClient")]
#[derive(Clone, Debug)]
pub struct Nimbus {
    settings: Arc<ConnectionSettings>,
}

impl Nimbus {
    /// A client of the cluster that `nimbus.seeds` and `nimbus.thrift.port` name. It does not
    /// connect yet.
    ///
    /// Each call has `storm.thrift.socket.timeout.ms`, but a seed gets ten seconds at most to
    /// accept the connection and as long to name the leader.
    ///
    /// # Errors
    /// If a key that the client reads cannot be used, or asks for a SASL mechanism that this program lacks.
    pub fn new(config: &Config) -> Result<Self, NimbusError> {
        let settings = Arc::new(ConnectionSettings::new(config)?);
        Ok(Self { settings })
    }

    /// The cluster's version, room and topologies.
    #[doc(alias = "getClusterInfo")]
    pub async fn cluster(&self) -> Result<ClusterInfo, NimbusError> {
        self.leader().await?.cluster().await
    }

    /// The topologies, by name.
    #[doc(alias = "getTopologySummaries")]
    pub async fn list(&self) -> Result<Vec<TopologySummary>, NimbusError> {
        Ok(self.cluster().await?.topologies)
    }

    /// A topology's executors, statistics and errors.
    #[doc(alias = "getTopologyInfo")]
    pub async fn info(&self, name: &str) -> Result<TopologyInfo, NimbusError> {
        let mut leader = self.leader().await?;
        // The call that takes a name is missing from the first releases of Storm 2.
        let id = leader.summary(name).await?.id;
        let throws = [Throws::NotAlive(name), Throws::Authorization];
        let arguments = Struct::new().with(1, &*id);
        let info = leader.call("getTopologyInfo", arguments, &throws).await?;
        Ok(leader.rpc.decode(info, TopologyInfo::decode)?)
    }

    /// Lets a topology's spouts emit.
    pub async fn activate(&self, name: &str) -> Result<(), NimbusError> {
        let throws = [Throws::NotAlive(name), Throws::Authorization];
        self.command("activate", name, None, &throws).await
    }

    /// Pauses a topology's spouts. Tuples in flight go on.
    pub async fn deactivate(&self, name: &str) -> Result<(), NimbusError> {
        let throws = [Throws::NotAlive(name), Throws::Authorization];
        self.command("deactivate", name, None, &throws).await
    }

    /// Pauses a topology's spouts, and after a wait spreads its tasks anew. Returns at once.
    pub async fn rebalance(&self, name: &str, how: &Rebalance) -> Result<(), NimbusError> {
        let throws = [
            Throws::NotAlive(name),
            Throws::InvalidTopology,
            Throws::Authorization,
        ];
        let options = Some(how.encode());
        self.command("rebalance", name, options, &throws).await
    }

    /// Pauses a topology's spouts, and removes it after `wait`, by default its message timeout.
    /// Returns at once; the name stays taken until [`removed`](Self::removed) returns.
    #[doc(alias = "killTopology")]
    pub async fn kill(&self, name: &str, wait: Option<Duration>) -> Result<(), NimbusError> {
        let throws = [Throws::NotAlive(name), Throws::Authorization];
        let options = Some(Struct::new().with_some(1, wait.map(whole_seconds)));
        let method = "killTopologyWithOpts";
        self.command(method, name, options, &throws).await
    }

    /// Waits while a killed topology has this name. Its workers may need a few seconds more.
    pub async fn removed(&self, name: &str) -> Result<(), NimbusError> {
        let lingers =
            |each: &TopologySummary| each.name == name && each.status == TopologyStatus::Killed;
        while self.list().await?.iter().any(lingers) {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        Ok(())
    }

    /// The cluster's version, and whether its scheduler is known to ignore what components subscribe to.
    pub(crate) async fn version_and_plain_scheduler(&self) -> Result<(String, bool), NimbusError> {
        let mut leader = self.leader().await?;
        let is_plain = leader
            .scheduler()
            .await
            .is_some_and(|class| class == DEFAULT_SCHEDULER);
        Ok((leader.version, is_plain))
    }

    async fn leader(&self) -> Result<NimbusConnection, NimbusError> {
        NimbusConnection::to_leader(&self.settings).await
    }

    async fn command(
        &self,
        method: &str,
        name: &str,
        options: Option<Struct>,
        throws: &[Throws<'_>],
    ) -> Result<(), NimbusError> {
        let mut leader = self.leader().await?;
        let arguments = Struct::new().with(1, name).with_some(2, options);
        let result = leader.call(method, arguments, throws).await;
        // The status is looked up, because Nimbus's error does not say that it forbids the command.
        if let Err(NimbusError::Internal { .. }) = result
            && let Ok(TopologySummary { name, status, .. }) = leader.summary(name).await
            && matches!(status, TopologyStatus::Killed | TopologyStatus::Rebalancing)
        {
            return Err(NimbusError::Busy { name, status });
        }
        result.map(drop)
    }
}

impl NimbusConnection {
    async fn cluster(&mut self) -> Result<ClusterInfo, NimbusError> {
        let throws = [Throws::Authorization];
        let cluster = self.call("getClusterInfo", Struct::new(), &throws).await?;
        Ok(ClusterInfo {
            version: self.version.clone(),
            ..self.rpc.decode(cluster, ClusterInfo::decode)?
        })
    }

    /// The class of the cluster's scheduler. `None` if Nimbus does not say.
    async fn scheduler(&mut self) -> Option<String> {
        let conf = self
            .call("getNimbusConf", Struct::new(), &[Throws::Authorization])
            .await
            .ok()??;
        let conf: Config = serde_json::from_str(&conf.as_text().ok()?).ok()?;
        Some(
            conf.get("storm.scheduler")
                .ok()?
                .unwrap_or_else(|| DEFAULT_SCHEDULER.to_owned()),
        )
    }

    async fn summary(&mut self, name: &str) -> Result<TopologySummary, NimbusError> {
        let topologies = self.cluster().await?.topologies;
        let found = topologies.into_iter().find(|each| each.name == name);
        found.ok_or_else(|| NimbusError::NotAlive { name: name.into() })
    }
}

/// What [`Nimbus::rebalance`] changes. The number of tasks never does.
#[doc(alias = "RebalanceOptions")]
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Rebalance {
    wait: Option<Duration>,
    workers: Option<u32>,
    executors: BTreeMap<String, u32>,
}

impl Rebalance {
    /// Spreads the same workers and executors anew.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long tuples in flight get to finish. The default is the message timeout.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.wait = Some(wait);
        self
    }

    /// The new number of workers.
    pub fn workers(mut self, workers: u32) -> Self {
        self.workers = Some(workers);
        self
    }

    /// The new number of a component's executors, which cannot exceed that of its tasks.
    pub fn executors(mut self, component: impl Into<String>, executors: u32) -> Self {
        self.executors.insert(component.into(), executors);
        self
    }

    fn encode(&self) -> Struct {
        let executors = self.executors.iter().map(|(id, n)| (&**id, saturate(*n)));
        Struct::new()
            .with_some(1, self.wait.map(whole_seconds))
            .with_some(2, self.workers.map(saturate))
            .with(3, ThriftValue::counts(executors))
    }
}

fn whole_seconds(span: Duration) -> i32 {
    saturate(span.as_nanos().div_ceil(1_000_000_000))
}
