//! The workloads that run on a Storm cluster, that of `scripts/with-storm`. This program is also
//! the worker of our own contender, and the child of `ours-multilang`.

mod cluster;
mod drpc;
mod java;
mod multilang;
mod numbered;
mod ours;
mod paced;
mod usage;

use std::process::ExitCode;
use std::rc::Rc;

use storm_benches::harness::{self, Run, Workload};
use storm_benches::{overload, recovery};
use storm_core::Result;

use crate::cluster::{Job, Kind, word_count};

type Submit = Rc<dyn Fn(&Job) -> Result<()>>;

fn main() -> ExitCode {
    let program = storm_cluster::serve_if_worker(ours::topology);
    multilang::serve_if_asked();
    let ours: Submit = Rc::new(move |job| ours::submit(&program, job));
    let java = |style| -> Submit { Rc::new(move |job| java::submit(&[style], job)) };
    let shells: Submit = Rc::new(multilang::submit_ours);
    harness::main(|name| {
        if name == "storm-overload" {
            return Ok(overload::workload(move |folder| {
                let job = Job::new(folder, 1, Kind::Overload, 0)?;
                let wait = |_: &str| overload::wait(folder).map(|()| Run::new(0.0, ()));
                job.run(&*ours, wait).map(drop)
            }));
        }
        if name == "storm-recovery" {
            return Ok(Workload::new("seconds to the next output")
                .rounds(1)
                .contender("ours", move || {
                    let folder = tempfile::tempdir()?;
                    let job = Job::new(folder.path(), 1, Kind::Recovery, 0)?;
                    job.run(&*ours, |_| recovery::measure(folder.path(), || Ok(())))
                }));
        }
        let stateful = [("ours", true), ("acked", false)].map(|(name, has_checkpoints)| {
            (name, Kind::Stateful { has_checkpoints }, ours.clone())
        });
        let word_counters = vec![
            ("ours", Kind::Split, ours.clone()),
            ("java", Kind::Split, java("single")),
            ("java-packed", Kind::Split, java("packed")),
            ("ours-streams", Kind::Operators, ours.clone()),
            ("java-combined", Kind::Split, java("combined")),
            ("ours-multilang", Kind::Split, shells.clone()),
            ("pystorm", Kind::Split, Rc::new(multilang::submit_pystorm)),
        ];
        let forwarders = vec![
            ("ours-0", Kind::Forward(0), ours.clone()),
            ("ours-2", Kind::Forward(2), ours.clone()),
            ("java-0", Kind::Forward(0), java("single")),
            ("java-2", Kind::Forward(2), java("single")),
            ("ours-multilang-0", Kind::Forward(0), shells.clone()),
            ("ours-multilang-2", Kind::Forward(2), shells),
        ];
        let failing = vec![
            ("none", Kind::Failures(u64::MAX), ours.clone()),
            ("rare", Kind::Failures(100_000), ours.clone()),
            ("often", Kind::Failures(100), ours.clone()),
            ("java-often", Kind::Failures(100), java("numbered")),
        ];
        let windowed = vec![
            ("ours", Kind::Window, ours.clone()),
            ("java", Kind::Window, java("numbered")),
        ];
        let functions = vec![
            ("ours", Kind::Drpc, ours.clone()),
            ("java", Kind::Drpc, java("drpc")),
        ];
        let paced = vec![
            ("ours", Kind::Paced, ours),
            ("java", Kind::Paced, java("paced")),
        ];
        let (unit, workers, contenders) = match name {
            "storm-word-count" => ("words per second", 1, word_counters),
            "storm-word-count-2" => ("words per second", 2, word_counters),
            "storm-checkpoint" => ("words per second", 1, stateful.into()),
            "storm-drpc" => ("calls per second", 1, functions),
            "storm-forward" => ("words per second", 1, forwarders),
            "storm-latency" => ("µs from emit to ack, p99", 1, paced),
            "storm-failures" => ("acked records per second", 2, failing),
            "storm-window" => ("acked records per second", 2, windowed),
            _ => return Err(format!("no workload is called `{name}`").into()),
        };
        let mut workload = Workload::new(unit).rounds(1);
        for (name, kind, submit) in contenders {
            workload = workload.contender(name, move || match kind {
                Kind::Failures(_) | Kind::Window => numbered::run(workers, kind, &*submit),
                Kind::Drpc => drpc::run(&*submit),
                _ => word_count(workers, kind, &*submit),
            });
        }
        Ok(workload)
    })
}
