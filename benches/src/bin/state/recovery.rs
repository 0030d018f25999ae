//! A process that is killed, and started again at once on its redb file.

use std::path::Path;
use std::process::Command;

use storm_benches::harness::Run;
use storm_benches::{on_tokio, recovery};
use storm_core::prelude::*;

/// Makes this program the process that is killed, and names its folder.
pub const FOLDER_VARIABLE: &str = "STORM_BENCH_RECOVERY";

pub fn serve(folder: &Path) -> Result<()> {
    let store = Store::redb(folder.join("state.redb"));
    let topology = recovery::topology(TopologyBuilder::new(), store, folder)?;
    on_tokio(async { Ok(topology.run().await.map(drop)?) })
}

pub fn run() -> Result<Run> {
    let folder = crate::folder()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("recovery").env(FOLDER_VARIABLE, folder.path());
    let mut child = command.spawn()?;
    let run = recovery::measure(folder.path(), || {
        child.wait()?;
        child = command.spawn()?;
        Ok(())
    });
    child.kill()?;
    child.wait()?;
    run
}
