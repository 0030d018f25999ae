//! What a rebalance asks for, and Storm will silently not give.

use serde_json::Value as Json;

use super::connection::Throws;
use super::{Nimbus, NimbusError, Rebalance};
use crate::rpc::thrift::{Struct, ThriftValue};

impl Nimbus {
    pub(crate) async fn rebalance_warnings(
        &self,
        name: &str,
        how: &Rebalance,
    ) -> Result<Vec<String>, NimbusError> {
        let mut warnings = Vec::new();
        let info = self.info(name).await?;
        for (id, &asked) in &how.executors {
            let tasks = info.components.get(id).map(|component| component.tasks());
            if let Some(tasks) = tasks.filter(|tasks| asked as usize > *tasks) {
                warnings.push(format!(
                    "`{id}` gets {tasks} executors, not {asked}, as it has no more tasks. Submit it again with more `tasks`."
                ));
            }
        }
        let Some(asked) = how.workers else {
            return Ok(warnings);
        };
        let mut leader = self.leader().await?;
        let (cluster, own) = (leader.cluster().await?, leader.summary(name).await?);
        let room = cluster
            .slots
            .saturating_sub(cluster.used_slots)
            .saturating_add(own.workers);
        // A user who may rebalance need not be allowed to read this.
        let conf = leader
            .call("getNimbusConf", Struct::new(), &[Throws::Authorization])
            .await;
        let conf = conf
            .ok()
            .and_then(|conf| leader.rpc.decode(conf, ThriftValue::as_text).ok());
        let conf: Json = conf
            .and_then(|text| serde_json::from_str(&text).ok())
            .unwrap_or_default();
        if conf["storm.scheduler"]
            .as_str()
            .is_some_and(|class| class.ends_with("ResourceAwareScheduler"))
        {
            warnings.push(
                "The resource-aware scheduler chooses the number of workers itself.".to_owned(),
            );
        } else if asked > room {
            warnings.push(format!(
                "The cluster has room for {room} workers of {name}, not {asked}."
            ));
        } else if asked > own.tasks {
            warnings.push(format!(
                "{name} has {} tasks, too few for {asked} workers.",
                own.tasks
            ));
        }
        Ok(warnings)
    }
}
