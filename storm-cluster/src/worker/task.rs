//! The life of the one task of this process.

use std::fs::File;
use std::io;
use std::pin::pin;
use std::sync::Arc;

use parking_lot::Mutex;
use storm_core::Result;
use storm_core::internal::{Body, Gate, Mailbox, Role, TaskSetup};
use storm_core::stats::ComponentStats;
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;

use super::assignment::Assignment;
use super::decode::{self, DecodedTuple};
use super::monitor;
use super::packer::Packer;
use super::pipes::FrameReader;
use super::tracker::{OpenTuples, SentTuples, Tracker, TreeIds};
use super::transport::BridgeTransport;
use super::waits::{ProcessClock, Waits};
use super::wire::frame::{Inbound, Outbound, Received};
use super::wire::notice::Notice;
use crate::process::CLEANUP_LIMIT;

/// What the monitor shares with the task.
pub(super) struct MonitoredTask {
    pub assignment: Arc<Assignment>,
    pub transport: Arc<BridgeTransport>,
    /// Told when the worker is gone.
    pub orphaned: Notify,
    mailbox: Arc<Mutex<Mailbox>>,
}

impl MonitoredTask {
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
        self.transport.report_error(message);
    }
}

/// Feeds the executor. The process stays when that has finished, to tell late listeners so.
struct TaskDriver {
    task: Arc<MonitoredTask>,
    mailbox: Mailbox,
    /// `None` once it has finished.
    executor: Option<JoinHandle<Result<()>>>,
    /// Closed while the inbox is over its bound.
    gate: Gate,
    waits: Waits,
    is_active: bool,
}

/// Returns when Storm stops the task, or with an error when it cannot go on.
pub(super) async fn run(
    assignment: Assignment,
    (input, output): (File, File),
    terminated: impl Future<Output = io::Result<()>>,
    give_up: oneshot::Sender<()>,
    flush_when_idle: impl FnOnce(Arc<BridgeTransport>),
) -> Result<()> {
    let mut terminated = pin!(terminated);
    let mut frames = FrameReader::new(input)?;
    let mut driver = TaskDriver::start(Arc::new(assignment), output)?;
    flush_when_idle(driver.task.transport.clone());
    monitor::start(driver.task.clone(), give_up)?;
    loop {
        let next_frame = async {
            driver.gate.opened().await;
            frames.next().await
        };
        let executor = driver.executor.as_mut();
        tokio::select! {
            biased;
            ended = async { executor.unwrap().await }, if executor.is_some() => {
                ended??;
                driver.finished();
            }
            asked = &mut terminated => break asked?,
            () = driver.task.orphaned.notified() => break,
            frame = next_frame => match frame? {
                Some(frame) => driver.take(frame)?,
                None => break,
            },
        }
    }
    driver.halt().await
}

impl TaskDriver {
    fn start(assignment: Arc<Assignment>, output: File) -> Result<Self> {
        let setup = assignment.setup()?;
        let mailbox = setup.mailbox().clone();
        let random = getrandom::u64().map_err(|error| error.to_string())?;
        let (clock, timeout) = (
            ProcessClock::start(random as u32),
            assignment.message_timeout,
        );
        let waits = Waits::new(timeout + timeout / SentTuples::SWEEPS_PER_TIMEOUT);
        let (is_bolt, current) = (
            assignment.spec().role == Role::Bolt,
            Arc::new(Mutex::new(mailbox.clone())),
        );
        let tracker = Tracker {
            open: is_bolt
                .then(|| OpenTuples::new(timeout, TreeIds::new(!random), assignment.relay.clone())),
            sent: assignment.spec().starts_trees().then(|| {
                let relay = assignment
                    .relay
                    .as_ref()
                    .filter(|_| is_bolt)
                    .map(|relay| relay.task);
                let (max_pending, owner) = (
                    setup.settings.max_pending.filter(|_| !is_bolt),
                    current.clone(),
                );
                SentTuples::new(
                    assignment.task.into(),
                    max_pending,
                    TreeIds::new(random),
                    relay,
                    move |news| owner.lock().report(news),
                )
            }),
        };
        let id = assignment.spec().id.clone();
        let packer = Packer::new(id, assignment.tuning, clock, tracker, assignment.buffers());
        let task = MonitoredTask {
            transport: BridgeTransport::start(output, assignment.clone(), packer)?,
            assignment,
            orphaned: Notify::new(),
            mailbox: current,
        };
        let mut driver = Self {
            task: Arc::new(task),
            mailbox,
            executor: None,
            gate: Gate::new(),
            waits,
            is_active: false,
        };
        driver.launch(setup);
        Ok(driver)
    }

    fn launch(&mut self, mut setup: TaskSetup) {
        setup.input_gate = Some(self.gate.clone());
        self.mailbox = setup.mailbox().clone();
        self.mailbox.set_active(self.is_active);
        *self.task.mailbox.lock() = self.mailbox.clone();
        self.executor = Some(tokio::spawn(setup.launch(self.task.transport.clone())));
    }

    fn finished(&mut self) {
        self.executor = None;
        // Its own children must leave first. What is open after that came too late for it.
        self.task.transport.flush();
        self.task.transport.with_open_tuples(OpenTuples::fail_all);
        tracing::info!("task {} has finished", self.task.assignment.task);
    }

    fn take(&mut self, frame: Inbound<'_>) -> Result<()> {
        let (assignment, transport) = (&self.task.assignment, &self.task.transport);
        match frame {
            Inbound::Pack(tuple, bytes) => {
                let decoded = decode::of_pack(assignment, tuple, bytes, &mut self.waits);
                self.deliver(tuple, decoded)?;
            }
            Inbound::Tuple {
                tuple,
                stream,
                values,
            } => self.deliver(tuple, decode::of_plain(assignment, tuple, stream, values))?,
            Inbound::Outcome(id, outcome) => {
                transport.with_sent_tuples(|trees, out| trees.resolve(id, outcome, out));
            }
            Inbound::Reset(id) => transport.with_sent_tuples(|trees, _| trees.reset_timeout(id)),
            Inbound::Notices(bytes) => {
                let notices = Notice::take_all(bytes)?;
                transport
                    .with_sent_tuples(|trees, out| trees.hear(notices, assignment.spec(), out));
            }
            Inbound::Relayed(frames) => {
                frames.into_iter().try_for_each(|frame| self.take(frame))?
            }
            Inbound::Active(active) => {
                self.is_active = active;
                self.mailbox.set_active(active);
            }
            Inbound::Start(_) => return Err("the bridge has started the task twice".into()),
        }
        Ok(())
    }

    fn deliver(&mut self, tuple: Received, decoded: Result<DecodedTuple>) -> Result<()> {
        let (message, roots) = match decoded {
            Ok(DecodedTuple::Message(message, roots)) => (message, roots),
            Ok(DecodedTuple::Filler) => return Ok(()),
            Ok(DecodedTuple::Control(control)) => {
                if control.restarts() {
                    self.relaunch_if_finished()?;
                }
                self.mailbox.control(tuple.sender.into(), control);
                return Ok(());
            }
            // Should a tree of an overdue pack have been kept alive, this has it replayed too.
            Ok(DecodedTuple::Overdue) | Err(_) => {
                if let Err(error) = decoded {
                    self.task.report_error(&error.to_string());
                }
                if let Some(id) = tuple.id {
                    self.task.transport.send_frame(Outbound::Fail(id));
                }
                return Ok(());
            }
        };
        if matches!(message.body, Body::Batch(_)) {
            self.relaunch_if_finished()?;
        }
        if self
            .mailbox
            .attempt()
            .is_some_and(|own| own != message.attempt)
        {
            // It has been rolled back, or this task is about to be.
            tuple
                .id
                .into_iter()
                .for_each(|id| self.task.transport.send_frame(Outbound::Ack(id)));
            return Ok(());
        }
        // The outcomes of a bolt's own trees come behind its input, so it reads on. Tracked input is
        // bounded by those who have sent it, and signals are small.
        let reads_on = self.task.assignment.reads_ahead
            && match &message.body {
                Body::Batch(batch) => batch.runs().all(|(root, _)| root.is_some()),
                _ => true,
            };
        if let Some(roots) = roots {
            self.task.transport.open_tuple(roots);
        }
        match reads_on {
            true => self.mailbox.deliver(message, &Gate::new()),
            false => self.mailbox.deliver(message, &self.gate),
        }
        Ok(())
    }

    /// Another task has been restarted after the end, and its work is to be done all over again.
    fn relaunch_if_finished(&mut self) -> Result<()> {
        if self.executor.is_none() {
            tracing::info!(
                "task {} starts again for new input",
                self.task.assignment.task
            );
            self.task.transport.forget_signals();
            self.launch(self.task.assignment.setup()?);
        }
        Ok(())
    }

    async fn halt(self) -> Result<()> {
        self.mailbox.halt();
        if let Some(executor) = self.executor {
            let late = |_| "the task did not clean up in time";
            (tokio::time::timeout(CLEANUP_LIMIT, executor).await).map_err(late)???;
        }
        self.task.transport.flush();
        Ok(())
    }
}
