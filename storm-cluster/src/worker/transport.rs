//! A task's way out: the executor's transport, which writes frames to the bridge.
//!
//! Nothing here waits. Frames collect in memory and are written when there are many, when the
//! runtime has nothing left to do, or a millisecond later. What the pipe does not take stays
//! here, and holds the gates of the streams that sent it.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use storm_core::TaskId;
use storm_core::internal::{
    AckDeltas, Body, Control, Gate, GateGuard, Outgoing, Role, Root, TaskEvent, Transport,
};
use tokio::net::unix::pipe::Sender;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::assignment::Assignment;
use super::packer::Packer;
use super::tracker::{OpenTuples, SentTuples, Tracker, TupleRoots};
use super::wire::frame::Outbound;

/// How long a busy task lets records wait for more to join them.
const LINGER: Duration = Duration::from_millis(1);
/// A bolt that holds inputs and has been quiet for this long may be waiting for records that max
/// pending holds back.
const QUIET: Duration = Duration::from_millis(5);
const WORTH_WRITING: usize = 64 << 10;
const MAX_BACKLOG: usize = 128 << 10;
/// Storm keeps no more than this by default. All errors are in the log.
const ERRORS_PER_SPAN: u32 = 5;
const ERROR_SPAN: Duration = Duration::from_secs(10);
/// ZooKeeper holds each error in one node.
const MAX_ERROR_BYTES: usize = 8 << 10;

pub(super) struct BridgeTransport {
    pipe: File,
    assignment: Arc<Assignment>,
    state: Mutex<TransportState>,
    lingering: Notify,
    pipe_full: Notify,
    /// Told when a bolt gets or finishes inputs.
    progressed: Notify,
}

struct TransportState {
    packer: Packer,
    /// Whether anything has come since the last flush.
    dirty: bool,
    /// Whether the pipe refused the last write.
    stalled: bool,
    moved: bool,
    broken: bool,
    held_back: Vec<GateGuard>,
    errors_since: (Instant, u32),
}

impl BridgeTransport {
    pub(super) fn start(
        pipe: File,
        assignment: Arc<Assignment>,
        packer: Packer,
    ) -> io::Result<Arc<Self>> {
        // This also makes writes to `pipe` return when it is full.
        let watched = Sender::from_file(pipe.try_clone()?)?;
        let state = TransportState {
            packer,
            dirty: false,
            stalled: false,
            moved: false,
            broken: false,
            held_back: Vec::new(),
            errors_since: (Instant::now(), 0),
        };
        let transport = Arc::new(Self {
            pipe,
            assignment,
            state: Mutex::new(state),
            lingering: Notify::new(),
            pipe_full: Notify::new(),
            progressed: Notify::new(),
        });
        tokio::spawn(transport.clone().flush_after_linger());
        tokio::spawn(transport.clone().resume_when_writable(watched));
        if transport.assignment.spec().starts_trees() {
            tokio::spawn(transport.clone().time_trees_out());
        }
        if transport.assignment.spec().role == Role::Bolt && transport.assignment.may_hold_inputs()
        {
            tokio::spawn(transport.clone().move_held_when_quiet());
        }
        Ok(transport)
    }

    async fn time_trees_out(self: Arc<Self>) {
        let period = self.assignment.message_timeout / SentTuples::SWEEPS_PER_TIMEOUT;
        loop {
            tokio::time::sleep(period).await;
            self.with_sent_tuples(SentTuples::sweep);
        }
    }

    async fn move_held_when_quiet(self: Arc<Self>) {
        loop {
            self.progressed.notified().await;
            tokio::time::sleep(QUIET).await;
            while self.progressed.notified().now_or_never().is_some() {
                tokio::time::sleep(QUIET).await;
            }
            self.move_unfinished(Duration::ZERO);
        }
    }

    /// See [`OpenTuples::move_unfinished`]. Does nothing for a spout.
    pub(super) fn move_unfinished(&self, age: Duration) {
        self.update(|state| {
            state.packer.seal();
            if let (
                Tracker {
                    open: Some(inputs), ..
                },
                out,
            ) = state.packer.tracker()
            {
                inputs.move_unfinished(age, out);
            }
        });
    }

    async fn flush_after_linger(self: Arc<Self>) {
        loop {
            self.lingering.notified().await;
            tokio::time::sleep(LINGER).await;
            self.flush();
        }
    }

    async fn resume_when_writable(self: Arc<Self>, pipe: Sender) -> io::Result<()> {
        loop {
            self.pipe_full.notified().await;
            pipe.writable().await?;
            let write = || {
                let mut state = self.state.lock();
                self.write(&mut state);
                match state.stalled {
                    true => Err(io::ErrorKind::WouldBlock.into()),
                    false => Ok(()),
                }
            };
            if pipe.try_io(write).is_err() {
                self.pipe_full.notify_one();
            }
        }
    }

    /// Sends all that has collected.
    pub(super) fn flush(&self) {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.dirty) {
            if state.packer.seal() {
                state.dirty = true;
                self.lingering.notify_one();
            }
            self.write(&mut state);
        }
    }

    fn write(&self, state: &mut TransportState) {
        let out = state.packer.out();
        if !out.is_empty() {
            match (&self.pipe).write(out) {
                Ok(written) => {
                    out.drain(..written);
                    state.moved = true;
                }
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    out.clear();
                    state.broken = true;
                }
                // The pipe is full, or a signal came first.
                Err(_) => {}
            }
        }
        state.stalled = !state.packer.out().is_empty();
        if state.stalled {
            self.pipe_full.notify_one();
        }
        state.release();
    }

    /// Changes the state, and sees to it that the result is sent soon.
    fn update<T>(&self, change: impl FnOnce(&mut TransportState) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        if !std::mem::replace(&mut state.dirty, true) {
            self.lingering.notify_one();
        }
        result
    }

    /// Does nothing for a spout.
    pub(super) fn with_open_tuples(&self, change: impl FnOnce(&mut OpenTuples, &mut Vec<u8>)) {
        self.update(|state| {
            if let (
                Tracker {
                    open: Some(inputs), ..
                },
                out,
            ) = state.packer.tracker()
            {
                change(inputs, out);
            }
        });
    }

    /// Does nothing for a task that starts no trees.
    pub(super) fn with_sent_tuples(&self, change: impl FnOnce(&mut SentTuples, &mut Vec<u8>)) {
        self.update(|state| {
            if let (
                Tracker {
                    sent: Some(trees), ..
                },
                out,
            ) = state.packer.tracker()
            {
                change(trees, out);
            }
            state.release();
        });
    }

    /// Opens the counts of a Storm tuple that a bolt is about to get.
    pub(super) fn open_tuple(&self, roots: TupleRoots) {
        self.with_open_tuples(|inputs, out| inputs.insert(roots, out));
        self.progressed.notify_one();
    }

    pub(super) fn send_frame(&self, frame: Outbound<'_>) {
        self.update(|state| frame.put(state.packer.out()));
    }

    pub(super) fn report_error(&self, message: &str) {
        self.update(|state| state.report_error(message));
    }

    pub(super) fn repeat_signals(&self) {
        self.update(|state| state.packer.repeat_signals());
    }

    pub(super) fn forget_signals(&self) {
        self.state.lock().packer.forget_signals();
    }

    /// Whether the bridge has read all there is, or at least something since the last call.
    pub(super) fn is_moving(&self) -> bool {
        let mut state = self.state.lock();
        std::mem::take(&mut state.moved) || !state.stalled
    }

    /// Whether the worker is gone.
    pub(super) fn is_broken(&self) -> bool {
        self.state.lock().broken
    }
}

impl TransportState {
    fn has_room(&mut self) -> bool {
        self.packer.out().len() < MAX_BACKLOG
    }

    fn release(&mut self) {
        if self.has_room() {
            self.held_back.clear();
        }
    }

    fn report_error(&mut self, message: &str) {
        let (since, count) = &mut self.errors_since;
        if since.elapsed() >= ERROR_SPAN {
            (*since, *count) = (Instant::now(), 0);
        }
        if *count < ERRORS_PER_SPAN {
            *count += 1;
            let message = &message[..message.floor_char_boundary(MAX_ERROR_BYTES)];
            Outbound::Error(message).put(self.packer.out());
        }
    }
}

impl Transport for BridgeTransport {
    fn send(&self, outgoing: Outgoing, gate: &Gate) {
        let key = (outgoing.stream, outgoing.target);
        let refusal = self.update(|state| {
            let batch = match outgoing.body {
                Body::Batch(batch) => batch,
                Body::Probe(probe) => {
                    state.packer.probe(key, probe);
                    return None;
                }
                Body::Signal(signal) => {
                    state.packer.signal(key, signal);
                    return None;
                }
            };
            let reader = self.assignment.spec().streams[outgoing.stream]
                .codec
                .reader(&batch);
            state.packer.add(key, &batch, &*reader);
            if !state.stalled && state.packer.out().len() >= WORTH_WRITING {
                self.write(state);
            }
            if !state.has_room() {
                state.held_back.push(gate.hold());
            }
            state.packer.take_refusal()
        });
        if let Some(message) = refusal {
            tracing::error!("{message}");
            self.report_error(&message);
        }
    }

    fn report(&self, deltas: AckDeltas) {
        self.with_open_tuples(|inputs, out| inputs.apply(deltas, out));
        self.progressed.notify_one();
    }

    fn proxy(&self, parents: &[Root]) -> Root {
        let mut state = self.state.lock();
        let inputs = state.packer.tracker().0.open.as_mut();
        inputs
            .expect("only a bolt has inputs to anchor to")
            .proxy(parents)
    }

    fn answer(&self, root: Root, answer: Vec<u8>) -> storm_core::Result<()> {
        let limit = self.assignment.tuning.max_record_bytes;
        if answer.len() > limit {
            return Err(format!("it has more than {limit} bytes").into());
        }
        let mut is_sent = false;
        self.with_open_tuples(|inputs, out| is_sent = inputs.answer(root, &answer, out));
        is_sent
            .then_some(())
            .ok_or("it descends from a plain tuple, which names no request".into())
    }

    fn renew(&self, roots: &[Root]) {
        // The caller may be blocking the runtime, so this cannot be left to a timer.
        let mut state = self.state.lock();
        if let (
            Tracker {
                open: Some(inputs), ..
            },
            out,
        ) = state.packer.tracker()
        {
            inputs.renew(roots, out);
        }
        self.write(&mut state);
    }

    fn control(&self, receiver: TaskId, control: Control) {
        self.update(|state| state.packer.control(receiver, control));
    }

    fn notify(&self, event: TaskEvent<'_>) {
        match event {
            TaskEvent::Error(message) => self.report_error(message),
            TaskEvent::RolledBack(attempt) => self.update(|state| state.packer.roll_back(attempt)),
            _ => {}
        }
    }
}
