//! The files of a topology's jar.

use std::borrow::Cow;

use crate::jar::Entries;

macro_rules! bridge_classes {
    ($($name:literal),*) => {
        &[$((
            concat!("rs/storm/bridge/", $name, ".class"),
            include_bytes!(concat!("../../bridge/classes/rs/storm/bridge/", $name, ".class")),
        )),*]
    };
}

const CLASSES: &[(&str, &[u8])] = bridge_classes![
    "BackPressureRepeater",
    "Child",
    "ChildError",
    "ChildListener",
    "ChildLog",
    "ChildSupervisor",
    "ComponentConf",
    "Constructors",
    "CrashLoopGuard",
    "Emit",
    "ForeignBolt",
    "ForeignBoltCollector",
    "ForeignSpec",
    "ForeignSpout",
    "ForeignSpoutCollector",
    "Frame",
    "IdleSpout",
    "LocalQueueBudget",
    "OutcomeRelay",
    "Overflow",
    "ReportForwarder",
    "RustBolt",
    "RustSpout",
    "SpoutSender",
    "StormInternals",
    "TaskReport",
    "ValueCodec"
];

const LAUNCHER: &[u8] = include_bytes!("../../bridge/launch.sh");

pub(super) fn entries<'a>(executable: &'a [u8], manifest: &'a [u8]) -> Entries<'a> {
    let resources = [
        ("resources/storm-rust/launch.sh", LAUNCHER),
        (
            "resources/storm-rust/machine",
            machine(executable).as_bytes(),
        ),
        ("resources/storm-rust/manifest", manifest),
        ("resources/storm-rust/program", executable),
    ];
    (CLASSES.iter().copied().chain(resources))
        .map(|(path, content)| (path.to_owned(), Cow::Borrowed(content)))
        .collect()
}

/// What `uname -m` prints on a host that runs this ELF file, if there is just one answer. The
/// launcher compares them, as a shell would otherwise take a foreign program for a script.
fn machine(executable: &[u8]) -> &'static str {
    const E_MACHINE: std::ops::Range<usize> = 18..20;
    match executable.get(E_MACHINE) {
        Some([62, 0]) => "x86_64",
        Some([183, 0]) => "aarch64",
        Some([21, 0]) => "ppc64le",
        Some([0, 22]) => "s390x",
        _ => "",
    }
}
