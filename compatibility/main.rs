//! Runs the programs of earlier releases against this tree. Each test starts this executable
//! again, as one of them, so they all share one build.

use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};

// Nothing under `released` is ever edited, so newer lints and formats cannot apply to it.
#[rustfmt::skip]
#[allow(warnings, clippy::all)]
#[path = "released/v0_1/mod.rs"]
mod v0_1;

/// The environment variable that names the program to be.
const PROGRAM: &str = "RELEASED_PROGRAM";

/// The command that runs the program called `name`.
fn program(name: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env(PROGRAM, name);
    command
}

fn main() -> ExitCode {
    if let Ok(name) = std::env::var(PROGRAM) {
        return v0_1::run(&name).expect("a release has a program of this name");
    }
    let trials = v0_1::CHECKS.iter().map(|&(name, check)| {
        Trial::test(format!("v0_1::{name}"), move || {
            check();
            Ok(())
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}
