//! The workloads that run in one process.

mod chain;
mod word_count;

use std::process::ExitCode;

use storm_benches::harness;

fn main() -> ExitCode {
    harness::main(|name| match name {
        "chain" => Ok(chain::workload()),
        "word-count" => word_count::workload(),
        _ => Err(format!("no workload is called `{name}`").into()),
    })
}
