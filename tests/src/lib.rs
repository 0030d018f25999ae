//! Runs one test body both embedded and on a real Storm cluster, and expects one answer.
//!
//! A [`Case`] is a topology and a check. Components write to a [`Journal`], which works across
//! processes, and the check reads it through the [`Run`]:
//!
//! ```ignore
//! pub(crate) fn cases() -> Vec<Case> {
//!     vec![Case::both("shuffle", topology, |run| {
//!         run.finish();
//!         assert_eq!(run.count("seen"), 100);
//!     })]
//! }
//! ```
//!
//! That makes the tests `embedded::shuffle` and `storm::shuffle`. The second is ignored by a plain
//! `cargo test`; after `cargo test -p storm-tests --no-run`, run it with
//! `scripts/with-storm cargo test -p storm-tests --offline -- --ignored`.
//!
//! Workers take some seconds to start, so let one topology serve several checks.

mod journal;
mod process;
mod run;
mod storm;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use storm_core::{Result, Topology};

pub use self::journal::Journal;
pub use self::process::Process;
pub use self::run::Run;
pub use self::storm::Storm;

/// A topology, and what must hold when it runs.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    name: &'static str,
    topology: fn(&Journal) -> Result<Topology>,
    check: fn(&Run),
    embedded: bool,
    patch: Option<fn(&mut [u8])>,
}

impl Case {
    /// A case for both runtimes. Its name must do as a topology's.
    pub fn both(
        name: &'static str,
        topology: fn(&Journal) -> Result<Topology>,
        check: fn(&Run),
    ) -> Self {
        Self {
            name,
            topology,
            check,
            embedded: true,
            patch: None,
        }
    }

    /// A case that makes sense only on Storm.
    pub fn on_storm(
        name: &'static str,
        topology: fn(&Journal) -> Result<Topology>,
        check: fn(&Run),
    ) -> Self {
        Self {
            embedded: false,
            ..Self::both(name, topology, check)
        }
    }

    /// Ships a copy of the executable that `patch` has changed.
    #[must_use]
    pub fn with_executable(self, patch: fn(&mut [u8])) -> Self {
        Self {
            patch: Some(patch),
            ..self
        }
    }
}

/// The whole `main` of a test program, which is also the worker of its cases.
pub fn main(modules: &[fn() -> Vec<Case>]) -> ExitCode {
    let cases = Vec::from_iter(modules.iter().flat_map(|cases| cases()));
    let served = cases.clone();
    let program = storm_cluster::serve_if_worker(move |(name, journal): (String, Journal)| {
        let case = served.iter().find(|case| case.name == name);
        (case.ok_or("no case has this name")?.topology)(&journal)
    });

    let mut trials = Vec::new();
    for case in cases {
        if case.embedded {
            trials.push(Trial::test(format!("embedded::{}", case.name), move || {
                (case.check)(&Run::embedded(&case));
                Ok(())
            }));
        }
        let program = program.clone();
        let on_storm = Trial::test(format!("storm::{}", case.name), move || {
            (case.check)(&Run::on_storm(&case, &program));
            Ok(())
        });
        trials.push(on_storm.with_ignored_flag(true));
    }
    let mut arguments = Arguments::from_args();
    // The cluster has slots for four topologies of two workers, and JVMs start slowly in a crowd.
    arguments.test_threads.get_or_insert(2);
    libtest_mimic::run(&arguments, trials).exit_code()
}
