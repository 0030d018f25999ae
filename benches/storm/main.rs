//! The workloads that run on a Storm cluster, that of `scripts/with-storm`. This program is also
//! the worker of our own contender, and the child of `ours-multilang`.

mod cluster;
mod java;
mod multilang;
mod ours;
mod usage;

use std::process::ExitCode;
use std::rc::Rc;

use storm_benches::harness::{self, Workload};
use storm_core::Result;

use crate::cluster::{Job, word_count};

type Submit = Rc<dyn Fn(&Job) -> Result<()>>;

fn main() -> ExitCode {
    let program = storm_cluster::serve_if_worker(ours::topology);
    multilang::serve_if_asked();
    let ours: Submit = Rc::new(move |job| ours::submit(&program, job));
    let java = |style| -> Submit { Rc::new(move |job| java::submit(&[style], job)) };
    let shells: Submit = Rc::new(multilang::submit_ours);
    harness::main(|name| {
        let word_counters = vec![
            ("ours", None, ours.clone()),
            ("java", None, java("single")),
            ("java-packed", None, java("packed")),
            ("ours-multilang", None, shells.clone()),
            ("pystorm", None, Rc::new(multilang::submit_pystorm)),
        ];
        let forwarders = vec![
            ("ours-0", Some(0), ours.clone()),
            ("ours-2", Some(2), ours),
            ("java-0", Some(0), java("single")),
            ("java-2", Some(2), java("single")),
            ("ours-multilang-0", Some(0), shells.clone()),
            ("ours-multilang-2", Some(2), shells),
        ];
        let (workers, contenders) = match name {
            "storm-word-count" => (1, word_counters),
            "storm-word-count-2" => (2, word_counters),
            "storm-forward" => (1, forwarders),
            _ => return Err(format!("no workload is called `{name}`").into()),
        };
        let mut workload = Workload::new("words per second").rounds(1);
        for (name, forwarders, submit) in contenders {
            workload = workload.contender(name, move || word_count(workers, forwarders, &*submit));
        }
        Ok(workload)
    })
}
