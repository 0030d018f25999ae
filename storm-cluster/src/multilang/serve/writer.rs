//! The pipe to Storm. Messages collect in memory, and a thread writes them.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{process, thread};

use parking_lot::{Condvar, Mutex};
use serde_json::json;
use storm_core::internal::{Gate, GateGuard};

use crate::multilang::frames;

pub(super) const SYNC: &[u8] = b"{\"command\":\"sync\"}\nend\n";

/// Emits wait while more bytes than this are unwritten.
const MAX_BACKLOG: usize = 64 << 10;
/// Printing waits while more bytes than this are unwritten. The bound is generous, because Storm
/// reads from a spout only while it waits for the answer to a command.
const MAX_LOG_BACKLOG: usize = 1 << 20;
/// Storm by default keeps no more errors than this for each span. The log has all of them.
const ERRORS_PER_SPAN: u32 = 5;
const ERROR_SPAN: Duration = Duration::from_secs(10);
/// Errors are cut to this size, because ZooKeeper holds each in one node.
const MAX_ERROR_BYTES: usize = 8 << 10;

pub(super) struct MessageWriter {
    /// Whoever takes the backlog holds this first, so that messages keep their order.
    pipe: Mutex<(File, Vec<u8>)>,
    state: Mutex<WriteQueue>,
    filled: Condvar,
    emptied: Condvar,
}

struct WriteQueue {
    backlog: Vec<u8>,
    /// Whether the handshake has come. Storm expects its answer first, so nothing is written
    /// before.
    is_open: bool,
    held_back: Vec<GateGuard>,
    errors_since: (Instant, u32),
}

impl MessageWriter {
    pub(super) fn start(pipe: File) -> io::Result<Arc<Self>> {
        let mut backlog = Vec::new();
        frames::put(&mut backlog, &json!({"pid": process::id()}));
        let writer = Arc::new(Self {
            pipe: Mutex::new((pipe, Vec::new())),
            state: Mutex::new(WriteQueue {
                backlog,
                is_open: false,
                held_back: Vec::new(),
                errors_since: (Instant::now(), 0),
            }),
            filled: Condvar::new(),
            emptied: Condvar::new(),
        });
        let own = writer.clone();
        let thread = thread::Builder::new().name("multilang-out".into());
        thread.spawn(move || own.keep_writing())?;
        Ok(writer)
    }

    /// Answers the handshake.
    pub(super) fn open(&self) {
        self.state.lock().is_open = true;
        self.filled.notify_one();
    }

    fn keep_writing(&self) {
        loop {
            let is_idle = |state: &mut WriteQueue| !state.is_open || state.backlog.is_empty();
            self.filled.wait_while(&mut self.state.lock(), is_idle);
            self.write_now(&[]);
        }
    }

    /// Writes the backlog and then `last`, on this thread, however long that takes.
    pub(super) fn write_now(&self, last: &[u8]) {
        let (pipe, taken) = &mut *self.pipe.lock();
        {
            let mut state = self.state.lock();
            std::mem::swap(&mut state.backlog, taken);
            state.held_back.clear();
        }
        self.emptied.notify_all();
        taken.extend_from_slice(last);
        // A failed write means that Storm has gone, which the reading thread sees and acts on.
        let _ = pipe.write_all(taken);
        taken.clear();
        taken.shrink_to(MAX_LOG_BACKLOG);
    }

    /// Adds whole messages, and closes the sender's gate while too many wait.
    pub(super) fn put(&self, messages: &[u8], sender: Option<&Gate>) {
        if messages.is_empty() {
            return;
        }
        let mut state = self.state.lock();
        state.backlog.extend_from_slice(messages);
        if state.backlog.len() > MAX_BACKLOG {
            state.held_back.extend(sender.map(Gate::hold));
        }
        drop(state);
        self.filled.notify_one();
    }

    /// Sends a `sync` as a bolt's heartbeat. A full backlog needs none, since any message counts as
    /// one.
    pub(super) fn sync(&self) {
        if self.state.lock().backlog.len() < MAX_BACKLOG {
            self.put(SYNC, None);
        }
    }

    pub(super) fn log(&self, level: u8, text: &str) {
        let mut state = self.state.lock();
        (self.emptied).wait_while(&mut state, |state| state.backlog.len() > MAX_LOG_BACKLOG);
        let message = json!({"command": "log", "msg": text, "level": level});
        frames::put(&mut state.backlog, &message);
        self.filled.notify_one();
    }

    /// Reports an error to Storm, which shows it in its UI.
    pub(super) fn report_error(&self, text: &str) {
        let mut state = self.state.lock();
        let (since, count) = &mut state.errors_since;
        if since.elapsed() >= ERROR_SPAN {
            (*since, *count) = (Instant::now(), 0);
        }
        if *count < ERRORS_PER_SPAN {
            *count += 1;
            let text = &text[..text.floor_char_boundary(MAX_ERROR_BYTES)];
            frames::put(
                &mut state.backlog,
                &json!({"command": "error", "msg": text}),
            );
            self.filled.notify_one();
        }
    }

    /// Logs and reports an error that the executor knows nothing of.
    pub(super) fn log_and_report(&self, text: &str) {
        let mut message = Vec::new();
        frames::put(
            &mut message,
            &json!({"command": "log", "msg": text, "level": 4}),
        );
        self.put(&message, None);
        self.report_error(text);
    }

    /// Gives the last messages a moment to leave.
    pub(super) fn finish(&self) {
        let deadline = Instant::now() + Duration::from_millis(200);
        let is_pending = |state: &mut WriteQueue| state.is_open && !state.backlog.is_empty();
        (self.emptied).wait_while_until(&mut self.state.lock(), is_pending, deadline);
        drop(self.pipe.try_lock_until(deadline));
    }
}
