//! The commands that inspect and control running topologies.

use serde_json::to_string_pretty;
use storm_core::Result;

use super::syntax::Manage;
use super::{report, terminal};
use crate::Nimbus;

pub(super) async fn run(nimbus: &Nimbus, command: Manage) -> Result<()> {
    let lines = match command {
        Manage::List { json } => match nimbus.list().await? {
            topologies if json => vec![to_string_pretty(&topologies)?],
            topologies => report::list(&topologies),
        },
        Manage::Status { name, json } => match nimbus.info(&name).await? {
            topology if json => vec![to_string_pretty(&topology)?],
            topology => report::status(&topology),
        },
        Manage::Activate { name } => {
            nimbus.activate(&name).await?;
            vec![format!("Activated {name}.")]
        }
        Manage::Deactivate { name } => {
            nimbus.deactivate(&name).await?;
            vec![format!("Deactivated {name}.")]
        }
        Manage::Rebalance { name, how } => {
            nimbus.rebalance(&name, &how).await?;
            vec![format!("Rebalancing {name}.")]
        }
        Manage::Kill { name, wait } => {
            nimbus.kill(&name, wait).await?;
            let wait = wait.map_or("its message timeout".to_owned(), |it| {
                format!("{}s", it.as_secs())
            });
            vec![format!("Killed {name}. Storm removes it after {wait}.")]
        }
    };
    Ok(terminal::print(lines)?)
}
