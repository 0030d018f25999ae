//! The program as a Storm worker's child: one task, behind the Java bridge.

mod assignment;
mod decode;
mod metrics;
mod monitor;
mod packer;
mod pipes;
mod reporter;
mod task;
#[cfg(test)]
mod tests;
mod tracker;
mod transport;
mod waits;
mod wire;

use std::fs::File;
use std::sync::{Arc, OnceLock};
use std::{fs, io, process, thread};

use storm_core::state::{StoreError, StoreErrorKind};
use storm_core::{Error, Result, Topology, Value};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use self::assignment::Assignment;
use self::transport::BridgeTransport;
use self::wire::frame::StartFrame;
use crate::plan::Manifest;
use crate::process::{STACK_BYTES, log_to_stderr, runtime_builder};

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
    process::exit(exit_status(&outcome))
}

/// Has `ChildSupervisor.java` end the whole worker, where any other status restarts the task.
const FENCED_STATUS: i32 = 113;

fn exit_status(outcome: &Result<()>) -> i32 {
    let Err(error) = outcome else { return 0 };
    match error.downcast_ref::<StoreError>().map(StoreError::kind) {
        Some(StoreErrorKind::Fenced) => FENCED_STATUS,
        _ => 1,
    }
}

fn run(build: &dyn Fn(Value) -> Result<Topology>) -> Result<()> {
    let (mut input, output) = pipes::take_over()?;
    let start = pipes::read_start(&mut input)?;
    let manifest = fs::read("storm-rust/manifest")
        .map_err(|error| Error::from(error).context("reading the jar's manifest"))?;
    let manifest = Manifest::from_bytes(&manifest)?;
    let terminated = async {
        signal(SignalKind::terminate())?.recv().await;
        Ok(())
    };
    // The log is set up last, so that the topology function may install a subscriber of its own.
    let build = |args| build(args).inspect(|_| log_to_stderr());
    run_task(&build, manifest, start, (input, output), terminated)
}

/// Runs the task on a runtime of its own. It touches nothing else of the process, so that tests
/// can run many tasks side by side.
fn run_task(
    build: &dyn Fn(Value) -> Result<Topology>,
    manifest: Manifest,
    start: StartFrame,
    pipes: (File, File),
    terminated: impl Future<Output = io::Result<()>> + Send + 'static,
) -> Result<()> {
    let transport = Arc::new(OnceLock::<Arc<BridgeTransport>>::new());
    let idle_transport = transport.clone();
    let runtime = runtime_builder(&start.conf)?
        .on_thread_park(move || {
            idle_transport
                .get()
                .into_iter()
                .for_each(|transport| transport.flush())
        })
        .build()?;
    // Under `#[tokio::main]` the topology function has a runtime, so it gets one here too.
    let entered = runtime.enter();
    let topology = build(manifest.args.clone());
    let topology = topology.map_err(|error| error.context("building the topology"))?;
    let assignment = Assignment::new(topology, manifest, start)?;
    drop(entered);

    let (give_up, given_up) = oneshot::channel();
    let task = task::run(assignment, pipes, terminated, give_up, move |ready| {
        _ = transport.set(ready)
    });
    let outcome = runtime.block_on(async {
        tokio::select! {
            ended = runtime.spawn(task) => ended?,
            Ok(()) = given_up => Err("the worker is gone, and the task did not clean up in time".into()),
        }
    });
    // User code that still blocks a thread must not keep the process.
    runtime.shutdown_background();
    outcome
}
