//! The child's end of the protocol: one of our components, in a topology that is not ours.

mod binding;
mod bolt;
mod encoder;
mod spout;
mod stdio;
mod writer;

use std::fs::File;
use std::sync::Arc;
use std::{process, thread};

use storm_core::internal::{Role, Transport};
use storm_core::{Error, Result, Topology};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use self::binding::ComponentBinding;
use self::bolt::ShellBoltTransport;
use self::spout::ShellSpoutTransport;
use self::stdio::{MessageReader, ProtocolPipes};
use self::writer::MessageWriter;
use super::message::{self, Handshake};
use super::values;
use crate::process::{CLEANUP_LIMIT, log_to_stderr, runtime_builder};

/// Runs one spout or bolt of a topology over Storm's multilang protocol, on standard input and
/// output, and then ends the process. So `ShellBolt`, `ShellSpout`, Flux and streamparse can start
/// this program. The command line offers it as `multilang`.
///
/// `component` is an id in what `topology` builds. With `None`, it is the id that the component
/// has on Storm. From this call on, whatever the process prints goes to the worker's log.
///
/// ```no_run
/// # use storm_core::{Result, Topology};
/// # fn topology() -> Result<Topology> { unimplemented!() }
/// if std::env::args().nth(1).as_deref() == Some("--shell-bolt") {
///     storm_cluster::serve_multilang(Some("split"), topology);
/// }
/// ```
pub fn serve_multilang(component: Option<&str>, topology: impl FnOnce() -> Result<Topology>) -> ! {
    serve_boxed(component, Box::new(topology))
}

#[inline(never)]
fn serve_boxed(component: Option<&str>, topology: Box<dyn FnOnce() -> Result<Topology> + '_>) -> ! {
    let stdio = ProtocolPipes::take_over().unwrap_or_else(|error| {
        eprintln!("error: {error}");
        process::exit(1)
    });
    let ProtocolPipes {
        reader,
        writer,
        log,
    } = stdio;
    let outcome = run(component, topology, reader, &writer);
    log.finish(outcome.as_ref().err());
    if let Err(error) = &outcome {
        writer.report_error(&error.to_string());
    }
    writer.finish();
    process::exit(outcome.is_err().into())
}

fn run(
    component: Option<&str>,
    topology: impl FnOnce() -> Result<Topology>,
    mut reader: MessageReader,
    writer: &Arc<MessageWriter>,
) -> Result<()> {
    let handshake = shake_hands(&mut reader, writer)?;
    let runtime = runtime_builder(&handshake.conf)?.build()?;
    let entered = runtime.enter();
    let topology = topology().map_err(|error| error.context("building the topology"));
    drop(entered);
    log_to_stderr();
    let binding = topology.and_then(|it| ComponentBinding::new(it, component, handshake));
    // The caller may be inside a runtime of its own, where no other can be waited for.
    let (tell, ended) = std::sync::mpsc::channel();
    let writer = writer.clone();
    runtime.spawn(async move { tell.send(async { serve(binding?, reader, &writer).await }.await) });
    let outcome = ended.recv();
    // User code that still blocks a thread must not keep the process.
    runtime.shutdown_background();
    outcome.unwrap_or_else(|_| Err("the task panicked".into()))
}

fn shake_hands(reader: &mut MessageReader, writer: &MessageWriter) -> Result<Handshake> {
    while !reader.frames.is_ready() && reader.fill()? > 0 {}
    let frame = reader.frames.next()?;
    let frame = frame.ok_or("standard input ended before Storm's handshake")?;
    let handshake: Handshake = message::parse(&values::quote_non_finite(frame))
        .map_err(|quote| format!("expected Storm's handshake, but read {quote}"))?;
    let pid_file = handshake.pid_dir.join(process::id().to_string());
    File::create(&pid_file)
        .map_err(|error| Error::from(error).context(format!("creating {pid_file:?}")))?;
    writer.open();
    Ok(handshake)
}

async fn serve(
    binding: ComponentBinding,
    reader: MessageReader,
    writer: &Arc<MessageWriter>,
) -> Result<()> {
    let mut terminated = signal(SignalKind::terminate())?;
    let setup = binding.setup()?;
    let mailbox = setup.mailbox().clone();
    let (tell, mut hung_up) = oneshot::channel();
    // Storm's messages are read on a thread of their own, since the component may block the
    // runtime.
    let thread = thread::Builder::new().name("multilang-in".into());
    let transport: Arc<dyn Transport> = match binding.spec().role {
        Role::Bolt => {
            let transport = ShellBoltTransport::start(binding, &setup, writer.clone())?;
            let own = transport.clone();
            thread.spawn(move || tell.send(own.listen(reader)))?;
            transport
        }
        Role::Spout => {
            let transport = Arc::new(ShellSpoutTransport::new(binding, &setup, writer.clone())?);
            let own = transport.clone();
            thread.spawn(move || tell.send(own.listen(reader)))?;
            transport
        }
    };
    let mut executor = tokio::spawn(setup.launch(transport));
    // A spout that has finished still owes Storm its answers.
    let mut is_running = true;
    let is_hung_up = loop {
        tokio::select! {
            ended = &mut executor, if is_running => {
                ended??;
                is_running = false;
            }
            _ = terminated.recv() => break false,
            heard = &mut hung_up => break heard?.map(|()| true)?,
        }
    };
    mailbox.halt();
    let deadline = tokio::time::Instant::now() + CLEANUP_LIMIT;
    if is_running {
        let late = |_| "the task did not clean up in time";
        (tokio::time::timeout_at(deadline, executor).await).map_err(late)???;
    }
    // The process waits for Storm to close the pipe, since a worker reports an earlier exit as a
    // crash.
    if !is_hung_up {
        let _ = tokio::time::timeout_at(deadline, hung_up).await;
    }
    Ok(())
}
