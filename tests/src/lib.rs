//! Runs one test body both embedded and on a real Storm cluster, and expects one answer.
//!
//! A [`Case`] is a topology and a check. Components write to a [`Journal`], which works across
//! processes, and the check reads it through the [`Run`]:
//!
//! ```no_run
//! # use storm_tests::{Case, Journal};
//! # fn cases(topology: fn(&Journal) -> storm_core::Result<storm_core::Topology>) -> Case {
//! Case::both("shuffle", topology, |run| {
//!     run.finish();
//!     assert_eq!(run.count("seen"), 100);
//! })
//! # }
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
pub use self::run::{Run, until};
pub use self::storm::{Storm, client_config, folder};

/// A topology, and what must hold when it runs.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    name: &'static str,
    topology: fn(&Journal) -> Result<Topology>,
    check: fn(&Run),
    embedded: bool,
    on_storm: bool,
    needs_python: bool,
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
            on_storm: true,
            needs_python: false,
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

    /// A case that would learn nothing more on Storm.
    pub fn embedded(
        name: &'static str,
        topology: fn(&Journal) -> Result<Topology>,
        check: fn(&Run),
    ) -> Self {
        Self {
            on_storm: false,
            ..Self::both(name, topology, check)
        }
    }

    /// Has a plain `cargo test` ignore it, since it needs the virtualenv of `scripts/python-env`.
    #[must_use]
    pub fn needing_python(self) -> Self {
        Self {
            needs_python: true,
            ..self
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

/// The whole `main` of a test program, which is also the worker of its cases. `trials` are its
/// other tests.
pub fn main(modules: &[fn() -> Vec<Case>], mut trials: Vec<Trial>) -> ExitCode {
    let cases = Vec::from_iter(modules.iter().flat_map(|cases| cases()));
    let served = cases.clone();
    let program = storm_cluster::serve_if_worker(move |(name, journal): (String, Journal)| {
        let case = served.iter().find(|case| case.name == name);
        (case.ok_or("no case has this name")?.topology)(&journal)
    });

    for case in cases {
        let embedded = Trial::test(format!("embedded::{}", case.name), move || {
            (case.check)(&Run::embedded(&case));
            Ok(())
        });
        trials.extend(
            case.embedded
                .then(|| embedded.with_ignored_flag(case.needs_python)),
        );
        let program = program.clone();
        let on_storm = Trial::test(format!("storm::{}", case.name), move || {
            (case.check)(&Run::on_storm(&case, &program));
            Ok(())
        });
        trials.extend(case.on_storm.then(|| on_storm.with_ignored_flag(true)));
    }
    let mut arguments = Arguments::from_args();
    // The cluster has slots for four topologies of two workers, and JVMs start slowly in a crowd.
    arguments.test_threads.get_or_insert(2);
    libtest_mimic::run(&arguments, trials).exit_code()
}
