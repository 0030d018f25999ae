//! What depends on the cluster's version of Storm.

use serde_json::Value as Json;
use storm_core::internal::Grouping;
use storm_core::{Config, Topology};

use super::Plan;
use crate::foreign;
use crate::multilang::{JSON_CLASSES, KRYO_REGISTER, OLD_JSON_CLASSES};

/// A command that Storm runs, and that must emit directly.
pub(super) fn direct_command(topology: &Topology) -> Option<String> {
    let components = topology.components();
    let direct = (components.iter().flat_map(|bolt| &bolt.inputs))
        .filter(|input| input.grouping == Grouping::Direct);
    let mut sources = direct.map(|input| &components[input.source]);
    Some(
        sources
            .find(|source| foreign::runs_in_the_jvm(source) && !foreign::is_java(source))?
            .id
            .to_string(),
    )
}

impl Plan {
    /// The configuration for that version, or what cannot work on it. One that cannot be read is taken for new.
    pub(crate) fn conf_for(&self, version: &str) -> Result<Config, String> {
        let mut numbers = version.split('.').map(|part| part.parse::<u32>().ok());
        let release = numbers
            .next()
            .flatten()
            .zip(numbers.next().flatten())
            .unwrap_or((u32::MAX, 0));
        let mut conf = self.conf.clone();
        if release >= (2, 6) {
            return match &self.direct_command {
                Some(id) => Err(format!(
                    "component `{id}` emits directly, which kills its worker on Storm {version}: make the command `.hosted()`"
                )),
                None => Ok(conf),
            };
        }
        if release < (2, 2) && conf.get::<u64>(Config::WORKERS).ok().flatten() > Some(1) {
            return Err(format!(
                "Storm {version} can damage tuples between workers: set `{}` to 1, or use Storm 2.2 or later",
                Config::WORKERS
            ));
        }
        if let Ok(Some(mut classes)) = conf.get::<Vec<Json>>(KRYO_REGISTER) {
            for (new, old) in JSON_CLASSES.into_iter().zip(OLD_JSON_CLASSES) {
                classes
                    .iter_mut()
                    .filter(|class| *class == new)
                    .for_each(|class| *class = old.into());
            }
            conf.set(KRYO_REGISTER, classes);
        }
        Ok(conf)
    }
}
