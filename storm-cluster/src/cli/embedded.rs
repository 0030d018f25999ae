//! Running the topology in this process.

use std::io::{self, IsTerminal};
use std::time::Duration;
use std::{process, thread};

use storm_core::{Result, Summary, Topology, TopologyHandle};
use tokio::sync::oneshot;

use super::live;
use super::terminal::Terminal;

/// Runs to the end, or drains after a signal.
pub(super) async fn run(
    topology: Topology,
    live: bool,
    drain: Duration,
    suspends: bool,
    terminal: &Terminal,
) -> Result<Summary> {
    let mut stop = watch_signals().await?;
    let handle = tokio::select! {
        handle = topology.start() => handle?,
        _ = &mut stop => return Err("stopped before every component had started".into()),
    };
    let stop = async {
        let _ = stop.await;
        terminal.say(format_args!(
            "Draining for up to {drain:?}. Press Ctrl-C again to stop at once."
        ));
        match suspends {
            true => handle.suspend(drain).await,
            false => handle.shutdown(drain).await,
        }
    };
    tokio::select! {
        summary = handle.wait() => Ok(summary?),
        summary = stop => Ok(summary?),
        () = show_rates(&handle, terminal), if live => unreachable!("it never ends"),
    }
}

/// Fails if the run stopped with trees in flight, so that the exit status shows the lost work.
pub(super) fn check_drained(summary: &Summary) -> Result<()> {
    if summary.is_drained() {
        return Ok(());
    }
    let (trees, tuples) = (summary.trees_left(), summary.tuples_left());
    Err(format!("the topology did not drain in time (pending: {trees}, queued: {tuples})").into())
}

async fn show_rates(handle: &TopologyHandle, terminal: &Terminal) {
    // The display starts with a blank line, because the terminal's echo of Ctrl-C leaves its first
    // line behind.
    let display = terminal.display(" \n{msg}");
    let mut before = handle.stats();
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let now = handle.stats();
        let table = live::render(&before, &now);
        match io::stderr().is_terminal() {
            true => display.set_message(table),
            false => terminal.say(table + "\n"),
        }
        before = now;
    }
}

/// Reports the first signal, and ends the process at the second. It has a thread of its own, so
/// that Ctrl-C works even when user code blocks all the others.
async fn watch_signals() -> Result<oneshot::Receiver<()>> {
    let (report_first, first) = oneshot::channel();
    let (report_ready, ready) = oneshot::channel();
    let watcher = thread::spawn(move || -> io::Result<()> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_io().build()?.block_on(async {
            let mut next_signal = stop_signals()?;
            let _ = report_ready.send(());
            next_signal().await;
            let _ = report_first.send(());
            next_signal().await;
            process::exit(130)
        })
    });
    if ready.await.is_err() {
        watcher.join().map_err(|_| "cannot watch for signals")??;
    }
    Ok(first)
}

#[cfg(unix)]
fn stop_signals() -> io::Result<impl AsyncFnMut()> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signals() -> io::Result<impl AsyncFnMut()> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move || _ = interrupt.recv().await)
}
