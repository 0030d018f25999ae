//! The transport of a spout under `ShellSpout`. Its message ids are its roots.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value as Json;
use storm_core::internal::{
    AckDeltas, Body, Gate, GateGuard, Mailbox, Outgoing, Root, TaskEvent, TaskSetup, Transport,
};
use storm_core::{Failure, FailureKind, Result, Text};

use super::binding::ComponentBinding;
use super::encoder::EmitEncoder;
use super::stdio::MessageReader;
use super::writer::{MessageWriter, SYNC};
use crate::multilang::message;

/// The spout is held back while more bytes than this wait for Storm's `next`.
const MAX_READY_BYTES: usize = 16 << 10;

#[derive(Deserialize)]
struct SpoutCommand {
    command: Text,
    #[serde(default)]
    id: Json,
}

pub(super) struct ShellSpoutTransport {
    binding: ComponentBinding,
    encoder: EmitEncoder,
    mailbox: Mailbox,
    writer: Arc<MessageWriter>,
    /// Emits that wait for `next`, which is how Storm holds a spout back.
    ready: Mutex<(Vec<u8>, Vec<GateGuard>)>,
}

impl ShellSpoutTransport {
    pub(super) fn new(
        binding: ComponentBinding,
        setup: &TaskSetup,
        writer: Arc<MessageWriter>,
    ) -> Result<Self> {
        Ok(Self {
            encoder: EmitEncoder::new(&binding)?,
            binding,
            mailbox: setup.mailbox().clone(),
            writer,
            ready: Mutex::default(),
        })
    }

    /// Answers each command at once, with one `sync`, until Storm hangs up.
    pub(super) fn listen(&self, mut reader: MessageReader) -> Result<()> {
        loop {
            while let Some(frame) = reader.frames.next()? {
                let SpoutCommand { command, id } = message::parse(frame)
                    .map_err(|quote| format!("expected a spout's command, but read {quote}"))?;
                let mut answer = self.apply_command(&command, &id);
                answer.extend_from_slice(SYNC);
                self.writer.write_now(&answer);
            }
            if reader.fill()? == 0 {
                return Ok(());
            }
        }
    }

    /// Gives the emits that answer the command.
    fn apply_command(&self, command: &str, id: &Json) -> Vec<u8> {
        let root = id.as_str().and_then(|id| id.parse().ok()).map(Root::new);
        let mut deltas = AckDeltas::default();
        match command {
            "ack" => root.into_iter().for_each(|root| deltas.add(root, -1)),
            "fail" => deltas.fail(root, &Failure::new(FailureKind::Unknown)),
            "activate" | "deactivate" => self.mailbox.set_active(command == "activate"),
            _ => {}
        }
        if !deltas.is_empty() {
            self.mailbox.report(deltas);
        }
        match command {
            "next" | "deactivate" => std::mem::take(&mut *self.ready.lock()).0,
            _ => Vec::new(),
        }
    }
}

impl Transport for ShellSpoutTransport {
    fn send(&self, outgoing: Outgoing, gate: &Gate) {
        let Body::Batch(batch) = &outgoing.body else {
            return;
        };
        let spec = self.binding.spec();
        let records = spec.streams[outgoing.stream].codec.reader(batch);
        let route = (outgoing.stream, outgoing.target);
        let (out, held_back) = &mut *self.ready.lock();
        for index in 0..batch.len() {
            // With no ackers, Storm would ack an id at once, in the middle of our answer. Records
            // then have no roots, so no id is sent.
            let root = batch.root(index);
            let id = |out: &mut Vec<u8>| {
                if let Some(root) = root {
                    out.extend(format!(r#""id":"{}","#, root.number()).as_bytes());
                }
            };
            if let Err(problem) = self.encoder.put(out, route, (&*records, index), id) {
                self.writer.log_and_report(&problem);
                let failure = Failure::new(FailureKind::Failed).with_component(spec.id.clone());
                let mut deltas = AckDeltas::default();
                deltas.fail(root, &failure.with_message(problem));
                self.mailbox.report(deltas);
            }
        }
        if out.len() > MAX_READY_BYTES {
            held_back.push(gate.hold());
        }
    }

    fn report(&self, _: AckDeltas) {}

    fn proxy(&self, _: &[Root]) -> Root {
        unreachable!("a spout has no inputs to anchor to")
    }

    fn renew(&self, _: &[Root]) {}

    fn notify(&self, event: TaskEvent<'_>) {
        if let TaskEvent::Error(message) = event {
            self.writer.report_error(message);
        }
    }
}
