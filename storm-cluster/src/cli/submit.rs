//! The commands that make a jar.

use std::fs;
use std::path::Path;

use indicatif::HumanBytes;

use storm_core::{Error, Result};

use super::terminal::{Terminal, print};
use crate::submitter::{Prepared, SubmitOptions};
use crate::{Nimbus, TopologyStatus};

pub(super) async fn submit(
    mut options: SubmitOptions,
    name: &str,
    prepared: Prepared,
    terminal: &Terminal,
) -> Result<()> {
    let nimbus = Nimbus::new(&prepared.settings)?;
    let cluster = nimbus.cluster().await?;
    let predecessor = cluster.topologies.iter().find(|other| other.name == name);
    let replaces = predecessor.is_some_and(|other| other.status == TopologyStatus::Killed);
    if replaces {
        terminal.say(format_args!(
            "Waiting for Storm to remove the killed {name}."
        ));
        nimbus.removed(name).await?;
    }

    let bar = terminal.display("Uploading {bar:30} {bytes} of {total_bytes}, {eta} left");
    let shown = bar.clone();
    options.progress = Box::new(move |progress| {
        shown.set_length(progress.total);
        shown.set_position(progress.sent);
    });
    let id = options.send(name, &prepared).await;
    bar.finish_and_clear();
    print([format!("Submitted {name} as {}.", id?)])?;
    if cluster.used_slots >= cluster.slots && predecessor.is_none() {
        terminal.say("The cluster has no free slot, so the topology waits for one.");
    }
    Ok(())
}

pub(super) fn package(Prepared { jar, .. }: Prepared, path: &Path) -> Result<()> {
    let (file, size) = (path.display(), HumanBytes(jar.len() as u64));
    fs::write(path, jar).map_err(|error| Error::from(error).context(format!("writing {file}")))?;
    Ok(print([format!("Wrote {file} ({size}).")])?)
}
