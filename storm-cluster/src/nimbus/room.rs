//! What a rebalance asks for, and Storm will silently not give.

use super::{ComponentInfo, Nimbus, NimbusError, Rebalance};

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
        let after = |(id, it): (&String, &ComponentInfo)| {
            how.executors
                .get(id)
                .map_or(it.executors.len(), |&asked| it.tasks().min(asked as usize))
        };
        let shown: usize = info.components.values().map(|it| it.executors.len()).sum();
        let executors = (own.executors as usize).saturating_sub(shown)
            + info.components.iter().map(after).sum::<usize>();
        if leader
            .scheduler()
            .await
            .is_some_and(|class| class.ends_with("ResourceAwareScheduler"))
        {
            warnings.push(
                "The resource-aware scheduler chooses the number of workers itself.".to_owned(),
            );
        } else if asked > room {
            warnings.push(format!(
                "The cluster has room for {room} workers of {name}, not {asked}."
            ));
        } else if asked as usize > executors {
            warnings.push(format!(
                "{name} has {executors} executors, too few for {asked} workers."
            ));
        }
        if asked > 1
            && ["2.0.", "2.1."]
                .iter()
                .any(|old| cluster.version.starts_with(old))
        {
            warnings.push(format!(
                "Storm {} can damage tuples between workers.",
                cluster.version
            ));
        }
        Ok(warnings)
    }
}
