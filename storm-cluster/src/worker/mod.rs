//! The program as a Storm worker's child: one task, behind the Java bridge.

mod assignment;
mod intake;
mod link;
mod metrics;
mod monitor;
mod packer;
mod pipes;
mod task;
mod tracker;
mod wire;

use std::sync::{Arc, OnceLock};
use std::{env, fs, io, process, thread};

use storm_core::{Error, Result, Topology, Value};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use self::assignment::Assignment;
use self::link::Link;
use crate::plan::Manifest;

/// Whether `launch.sh` has started this process.
pub(crate) fn is_this_process() -> bool {
    env::var("STORM_RUST_WORKER").is_ok_and(|pid| pid == process::id().to_string())
}

/// Runs the task that the bridge names. What is printed last reaches the topology's errors.
pub(crate) fn serve(build: &(dyn Fn(Value) -> Result<Topology> + Sync)) -> ! {
    // The caller may be inside a runtime of its own, where no other can be entered.
    let outcome = thread::scope(|scope| {
        let entry = thread::Builder::new().stack_size(STACK_BYTES);
        let entry = entry.spawn_scoped(scope, || run(build))?;
        entry
            .join()
            .unwrap_or_else(|_| Err("the task panicked".into()))
    });
    if let Err(error) = &outcome {
        eprintln!("ERROR {error}");
    }
    process::exit(outcome.is_err().into())
}

/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

fn run(build: &dyn Fn(Value) -> Result<Topology>) -> Result<()> {
    let (mut input, output) = pipes::take_over()?;
    let start = pipes::read_start(&mut input)?;
    let manifest = fs::read("storm-rust/manifest")
        .map_err(|error| Error::from(error).context("reading the jar's manifest"))?;
    let manifest = Manifest::from_bytes(&manifest)?;

    let link = Arc::new(OnceLock::<Arc<Link>>::new());
    let idle_link = link.clone();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(assignment::threads(&start)?)
        .thread_stack_size(STACK_BYTES)
        .on_thread_park(move || idle_link.get().into_iter().for_each(|link| link.flush()))
        .enable_all()
        .build()?;
    // Under `#[tokio::main]` the topology function has a runtime, so it gets one here too.
    let entered = runtime.enter();
    let topology = build(manifest.args.clone());
    let topology = topology.map_err(|error| error.context("building the topology"))?;
    log_to_stderr();
    let assignment = Assignment::new(topology, manifest, start)?;
    drop(entered);

    let task = task::run(assignment, input, output, move |ready| _ = link.set(ready));
    let outcome = runtime.block_on(runtime.spawn(task));
    // User code that still blocks a thread must not keep the process.
    runtime.shutdown_background();
    outcome?
}

/// The bridge adds time and task, and takes the level from the start of the line.
pub(crate) fn log_to_stderr() {
    let wanted = env::var("RUST_LOG").ok().and_then(|text| text.parse().ok());
    let filter = wanted.unwrap_or_else(|| Targets::new().with_default(LevelFilter::INFO));
    let lines = tracing_subscriber::fmt::layer().without_time();
    let lines = lines.with_ansi(false).with_writer(io::stderr);
    // A subscriber that the program has set already stays.
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(filter)
        .try_init();
}
