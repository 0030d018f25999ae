//! The workloads that run in one process.

mod chain;
mod delays;
mod footprint;
mod mpsc_chain;
mod shapes;
mod soak;

mod word_count;

use std::path::Path;
use std::process::ExitCode;

use storm_benches::{harness, on_tokio, overload};
use storm_core::{Result, TopologyBuilder};

fn main() -> ExitCode {
    harness::main(|name| match name {
        "chain" => Ok(chain::workload()),
        "word-count" => word_count::workload(),
        "many-tasks" => word_count::many_tasks(),
        "fan-out" => Ok(shapes::fan_out()),
        "rich" => Ok(shapes::rich()),
        "payload" => Ok(shapes::payload()),
        "latency" => Ok(delays::latency()),
        "neighbour" => Ok(delays::neighbour()),
        "idle" => Ok(footprint::idle()),
        "memory" => footprint::memory(),
        "overload" => Ok(overload::workload(run_overload)),
        "soak" => Ok(soak::workload()),
        _ => Err(format!("no workload is called `{name}`").into()),
    })
}

fn run_overload(folder: &Path) -> Result<()> {
    on_tokio(async {
        let _running = overload::topology(TopologyBuilder::new(), folder)?
            .start()
            .await?;
        // This is the thread that blocks on the runtime, and none of its workers.
        overload::wait(folder)
    })
}
