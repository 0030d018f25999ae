//! The life of the one task of this process.

use std::fs::File;
use std::sync::Arc;

use parking_lot::Mutex;
use storm_core::Result;
use storm_core::seam::{Body, Gate, Mailbox, Role, TaskSetup};
use storm_core::stats::ComponentStats;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::assignment::Assignment;
use super::intake::{self, Arrival};
use super::link::Link;
use super::monitor;
use super::packer::Packer;
use super::pipes::Frames;
use super::tracker::{Inputs, Pending, Tracker};
use super::wire::frame::{Inbound, Outbound, Received};
use crate::process::CLEANUP_LIMIT;

/// What the monitor shares with the task.
pub(super) struct Task {
    pub assignment: Arc<Assignment>,
    pub link: Arc<Link>,
    /// Told when the worker is gone.
    pub orphaned: Notify,
    mailbox: Mutex<Mailbox>,
}

impl Task {
    pub(super) fn stats(&self) -> ComponentStats {
        let Assignment {
            topology,
            component,
            ..
        } = &*self.assignment;
        Mailbox::stats(topology, *component, [&*self.mailbox.lock()])
    }

    pub(super) fn report_error(&self, message: &str) {
        tracing::error!("{message}");
        self.link.report_error(message);
    }
}

/// Feeds the executor. The process stays when that has finished, to tell late listeners so.
struct Host {
    task: Arc<Task>,
    mailbox: Mailbox,
    /// `None` once it has finished.
    executor: Option<JoinHandle<Result<()>>>,
    /// Closed while the inbox is over its bound.
    gate: Gate,
}

/// Returns when Storm stops the task, or with an error when it cannot go on.
pub(super) async fn run(
    assignment: Assignment,
    input: File,
    output: File,
    flush_when_idle: impl FnOnce(Arc<Link>),
) -> Result<()> {
    let mut terminated = signal(SignalKind::terminate())?;
    let mut frames = Frames::new(input)?;
    let mut host = Host::start(Arc::new(assignment), output)?;
    flush_when_idle(host.task.link.clone());
    monitor::start(host.task.clone())?;
    loop {
        let next_frame = async {
            host.gate.opened().await;
            frames.next().await
        };
        let executor = host.executor.as_mut();
        tokio::select! {
            biased;
            ended = async { executor.unwrap().await }, if executor.is_some() => {
                ended??;
                host.finished();
            }
            _ = terminated.recv() => break,
            () = host.task.orphaned.notified() => break,
            frame = next_frame => match frame? {
                Some(frame) => host.take(frame)?,
                None => break,
            },
        }
    }
    host.halt().await
}

impl Host {
    fn start(assignment: Arc<Assignment>, output: File) -> Result<Self> {
        let mut setup = assignment.setup()?;
        let mailbox = setup.mailbox().clone();
        let tracker = match assignment.spec().role {
            Role::Bolt => Tracker::Bolt(Inputs::new(assignment.message_timeout)),
            Role::Spout => {
                let (max_pending, window) = assignment.limits();
                setup.settings.max_pending = max_pending;
                let (spout, span) = (mailbox.clone(), assignment.tuning.alone_span);
                Tracker::Spout(Pending::new(window, span, move |news| spout.report(news)))
            }
        };
        let id = assignment.spec().id.clone();
        let packer = Packer::new(id, assignment.tuning, tracker, assignment.lanes());
        let task = Task {
            link: Link::start(output, assignment.clone(), packer)?,
            assignment,
            orphaned: Notify::new(),
            mailbox: Mutex::new(mailbox.clone()),
        };
        let mut host = Self {
            task: Arc::new(task),
            mailbox,
            executor: None,
            gate: Gate::new(),
        };
        host.launch(setup);
        Ok(host)
    }

    fn launch(&mut self, setup: TaskSetup) {
        self.mailbox = setup.mailbox().clone();
        *self.task.mailbox.lock() = self.mailbox.clone();
        self.executor = Some(tokio::spawn(setup.launch(self.task.link.clone())));
    }

    fn finished(&mut self) {
        self.executor = None;
        // Its own children must leave first. What is open after that came too late for it.
        self.task.link.flush();
        self.task.link.with_inputs(Inputs::fail_all);
        tracing::info!("task {} has finished", self.task.assignment.task);
    }

    fn take(&mut self, frame: Inbound<'_>) -> Result<()> {
        let assignment = &self.task.assignment;
        match frame {
            Inbound::Pack(tuple, bytes) => {
                if let Some(arrival) = intake::of_pack(assignment, tuple, bytes).transpose() {
                    self.deliver(tuple, arrival)?;
                }
            }
            Inbound::Tuple {
                tuple,
                stream,
                values,
            } => self.deliver(tuple, intake::of_plain(assignment, tuple, stream, values))?,
            Inbound::Outcome(id, outcome) => self.task.link.resolve(id, outcome),
            Inbound::Active(active) => self.mailbox.set_active(active),
            Inbound::Start(_) => return Err("the bridge has started the task twice".into()),
        }
        Ok(())
    }

    fn deliver(&mut self, tuple: Received, arrival: Result<Arrival>) -> Result<()> {
        let Arrival { message, alone } = match arrival {
            Ok(arrival) => arrival,
            Err(error) => {
                self.task.report_error(&error.to_string());
                if let Some(id) = tuple.id {
                    self.task.link.post(Outbound::Fail(id));
                }
                return Ok(());
            }
        };
        if let Body::Batch(batch) = &message.body {
            if self.executor.is_none() {
                // A spout has been restarted after the end, and this is its work all over again.
                tracing::info!(
                    "task {} starts again for new input",
                    self.task.assignment.task
                );
                self.task.link.forget_signals();
                self.launch(self.task.assignment.setup()?);
            }
            if let Some(id) = tuple.id {
                self.task.link.expect(id, batch.len(), alone);
            }
        }
        self.mailbox.deliver(message, &self.gate);
        Ok(())
    }

    async fn halt(self) -> Result<()> {
        self.mailbox.halt();
        if let Some(executor) = self.executor {
            let late = |_| "the task did not clean up in time";
            (tokio::time::timeout(CLEANUP_LIMIT, executor).await).map_err(late)???;
        }
        self.task.link.flush();
        Ok(())
    }
}
