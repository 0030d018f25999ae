//! A task that cannot start says why in the topology's errors.

use storm_core::prelude::*;
use storm_tests::{Case, Journal, Run};

use crate::parts::{Collect, Numbers};

pub(crate) fn cases() -> Vec<Case> {
    vec![
        Case::on_storm("another_shape", fickle, |run| {
            let storm = run.storm().unwrap();
            storm.await_error("numbers", "must depend on its arguments alone");
        }),
        Case::on_storm("newer_glibc", simple, |run| {
            let storm = run.storm().unwrap();
            storm.await_error("numbers", "`GLIBC_9.");
        })
        .with_executable(|elf| {
            let version = elf.windows(8).position(|bytes| bytes == b"GLIBC_2.");
            elf[version.unwrap() + 6] = b'9';
        }),
        Case::on_storm("another_architecture", simple, check_architecture).with_executable(|elf| {
            // The header's machine: 62 is x86-64, and 183 is AArch64.
            elf[18] = if elf[18] == 62 { 183 } else { 62 };
        }),
    ]
}

fn simple(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.spout("numbers", Numbers::new(journal, 1));
    Ok(t.build()?)
}

fn fickle(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    let numbers = t.spout("numbers", Numbers::new(journal, 1)).output();
    t.bolt(
        format!("bolt-{}", std::process::id()),
        Collect::new(journal),
    )
    .shuffle(&numbers);
    Ok(t.build()?)
}

fn check_architecture(run: &Run) {
    let storm = run.storm().unwrap();
    storm.await_error("numbers", "could not start on this host");
    storm.await_error("numbers", "the executable is built for Linux on");
}
