//! The commands that inspect and control running topologies.

use std::time::Duration;

use serde_json::to_string_pretty;
use storm_core::Result;

use super::syntax::Manage;
use super::terminal::Terminal;
use super::{report, terminal};
use crate::Nimbus;

pub(super) async fn run(nimbus: &Nimbus, command: Manage, terminal: &Terminal) -> Result<()> {
    let lines = match command {
        Manage::List { json } => match nimbus.list().await? {
            topologies if json => vec![to_string_pretty(&topologies)?],
            topologies => report::list(&topologies),
        },
        Manage::Status {
            name,
            json,
            live: true,
        } => return follow(nimbus, &name, json).await,
        Manage::Status { name, json, .. } => match nimbus.info(&name).await? {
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
            let warnings = nimbus.rebalance_warnings(&name, &how).await?;
            nimbus.rebalance(&name, &how).await?;
            warnings
                .iter()
                .for_each(|warning| terminal.say(format_args!("warning: {warning}")));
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

/// Ends with an error once the topology is gone.
async fn follow(nimbus: &Nimbus, name: &str, json: bool) -> Result<()> {
    let screen = console::Term::stdout();
    loop {
        let topology = nimbus.info(name).await?;
        let lines = match json {
            true => vec![serde_json::to_string(&topology)?],
            false => report::status(&topology),
        };
        if screen.is_term() && !json {
            screen.clear_screen()?;
        }
        // A reader that has had enough, such as `head`, ends it.
        if lines
            .iter()
            .try_for_each(|line| screen.write_line(line))
            .is_err()
        {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
