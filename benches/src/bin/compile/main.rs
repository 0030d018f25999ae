//! How long a small program takes to build again after a change to its source.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;

use storm_benches::harness::{self, Run, Workload};
use storm_core::Result;

/// The first release.
const RELEASE: &str = "8c171f8";
/// Each program has this text in a constant, which every rebuild changes.
const EDITED: &str = "calm before the storm";

fn main() -> ExitCode {
    harness::main(|name| {
        let ours = dependencies_in(&checkout());
        let programs = match name {
            "compile" => vec![
                Program::new("ours", &ours, include_str!("programs/topology.rs")),
                Program::new(
                    "released",
                    &dependencies_in(&released()?),
                    include_str!("programs/topology.rs"),
                ),
                Program::new("ours-debug", &ours, include_str!("programs/topology.rs"))
                    .with_profile("dev"),
                Program::new("renoir", RENOIR, include_str!("programs/renoir.rs")),
                Program::new("timely", TIMELY, include_str!("programs/timely.rs")),
            ],
            "compile-operators" => Vec::from(
                [("5", 5), ("10", 10), ("20", 20), ("40", 40)]
                    .map(|(name, length)| Program::new(name, &ours, &chain_of(length))),
            ),
            _ => return Err(format!("no workload is called `{name}`").into()),
        };
        let add = |workload: Workload, program: Program| {
            workload.contender(program.name, move || program.rebuild())
        };
        Ok(programs
            .into_iter()
            .fold(Workload::new("rebuilds per second").rounds(3), add))
    })
}

const RENOIR: &str =
    r#"renoir = { version = "0.6", default-features = false, features = ["timestamp"] }"#;
const TIMELY: &str = r#"timely = { version = "0.32", default-features = false }"#;

fn dependencies_in(root: &Path) -> String {
    let each = ["storm-core", "storm-cluster"]
        .map(|name| format!("{name} = {{ path = {:?} }}\n", root.join(name)));
    each.concat()
}

fn chain_of(operators: usize) -> String {
    let pairs =
        (0..operators / 2).map(|n| format!(".map(|it| it ^ {n}).filter(|it| *it != 1_000 + {n})"));
    let last = if operators % 2 == 1 {
        ".map(|it| it + 1)"
    } else {
        ""
    };
    include_str!("programs/operators.rs")
        .replace("/* operators */", &(String::from_iter(pairs) + last))
}

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// What the programs leave for the next run.
fn folder() -> PathBuf {
    std::env::var_os("CARGO_TARGET_DIR")
        .map_or(checkout().join("target"), PathBuf::from)
        .join("compile")
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout)?),
        false => Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)).into()),
    }
}

/// A copy of the release's source.
fn released() -> Result<PathBuf> {
    let (copy, archive) = (folder().join(RELEASE), folder().join("release.tar"));
    if !copy.join("Cargo.toml").exists() {
        fs::create_dir_all(&copy)?;
        run(Command::new("git")
            .current_dir(checkout())
            .args(["archive", RELEASE, "--output"])
            .arg(&archive))?;
        run(Command::new("tar")
            .current_dir(&copy)
            .arg("-xf")
            .arg(&archive))?;
    }
    Ok(copy)
}

/// A crate of one file, with cargo's default profiles.
struct Program {
    name: &'static str,
    manifest: String,
    source: String,
    profile: &'static str,
    edits: Cell<u32>,
}

impl Program {
    fn new(name: &'static str, dependencies: &str, source: &str) -> Self {
        let package =
            format!("[workspace]\n[package]\nname = \"program-{name}\"\nedition = \"2024\"\n");
        Self {
            name,
            manifest: format!("{package}[dependencies]\n{dependencies}"),
            source: source.to_owned(),
            profile: "release",
            edits: Cell::new(0),
        }
    }

    fn with_profile(self, profile: &'static str) -> Self {
        Self { profile, ..self }
    }

    /// Gives the seconds that it took.
    fn edit_and_build(&self, root: &Path) -> Result<f64> {
        let padding = " ".repeat(self.edits.replace(self.edits.get() + 1) as usize);
        fs::write(
            root.join("src/main.rs"),
            self.source.replace(EDITED, &format!("{EDITED}{padding}")),
        )?;
        let start = Instant::now();
        run(self.cargo("build").current_dir(root))?;
        Ok(start.elapsed().as_secs_f64())
    }

    fn cargo(&self, verb: &str) -> Command {
        let mut cargo = Command::new("cargo");
        cargo.args([verb, "--quiet", "--profile", self.profile]);
        cargo
            .env("CARGO_TARGET_DIR", folder().join(".."))
            .env_remove("CARGO_INCREMENTAL");
        cargo
    }

    fn rebuild(&self) -> Result<Run> {
        let root = folder().join(self.name);
        if self.edits.get() == 0 {
            fs::create_dir_all(root.join("src"))?;
            fs::write(root.join("Cargo.toml"), &self.manifest)?;
            fs::copy(
                checkout().join("benches/Cargo.lock"),
                root.join("Cargo.lock"),
            )?;
            self.edit_and_build(&root)?;
        }
        let seconds = self.edit_and_build(&root)?;
        let printed = run(self.cargo("run").current_dir(&root))?;
        let mut lines = Vec::from_iter(printed.lines());
        lines.sort_unstable();
        Ok(Run::new(seconds.recip(), lines).note("seconds", seconds))
    }
}
