//! The workloads that run on a Storm cluster, that of `scripts/with-storm`. This program is also
//! the worker of our own contender.

mod cluster;
mod java;
mod ours;
mod usage;

use std::process::ExitCode;

use storm_benches::harness::{self, Workload};

fn main() -> ExitCode {
    let program = storm_cluster::serve_if_worker(ours::topology);
    harness::main(|name| {
        let workers = match name {
            "storm-word-count" => 1,
            "storm-word-count-2" => 2,
            _ => return Err(format!("no workload is called `{name}`").into()),
        };
        let count = move |submit: &dyn Fn(&cluster::Job) -> _| cluster::word_count(workers, submit);
        Ok(Workload::new("words per second")
            .rounds(1)
            .contender("ours", move || count(&|job| ours::submit(&program, job)))
            .contender("java", move || count(&|job| java::submit("single", job)))
            .contender("java-packed", move || {
                count(&|job| java::submit("packed", job))
            }))
    })
}
