//! The transport of a bolt under `ShellBolt`. Each Storm tuple is one root, answered exactly once.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use storm_core::internal::{
    AckDeltas, BatchWriter, Body, Gate, Mailbox, Message, Outgoing, Root, RootCounts, TaskEvent,
    TaskSetup, Transport,
};
use storm_core::{Failure, FailureKind, Result, Text};
use tokio::runtime::Handle;

use super::binding::{BoundInput, ComponentBinding};
use super::encoder::EmitEncoder;
use super::stdio::MessageReader;
use super::writer::MessageWriter;
use crate::multilang::message::{self, HEARTBEAT_STREAM};
use crate::multilang::{frames, values};
use crate::process::BATCH_SIZES;

/// A bolt sends heartbeats this often, because Storm's timeout for them may be as short as a
/// second.
const SYNC_PERIOD: Duration = Duration::from_millis(400);
/// Storm flushes each tuple by itself. In a steady flow, waking three threads for each would cost
/// more than the tuple does, so the reader lets the pipe fill for this long.
const READ_PAUSE: Duration = Duration::from_micros(500);
/// After a read of this many bytes, a pause could fill the pipe.
const LARGE_READ: usize = 16 << 10;

#[derive(Deserialize)]
struct TupleMessage<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
    comp: Option<Text>,
    stream: Text,
    task: i64,
    #[serde(borrow)]
    tuple: &'a RawValue,
}

pub(super) struct ShellBoltTransport {
    binding: ComponentBinding,
    encoder: EmitEncoder,
    mailbox: Mailbox,
    writer: Arc<MessageWriter>,
    runtime: Handle,
    unanswered: Mutex<UnansweredTuples>,
}

struct UnansweredTuples {
    /// Each with Storm's id of the tuple, as JSON.
    open: RootCounts<Text>,
    /// When the bolt last moved on, or was given work while it had none.
    progress: Instant,
}

/// Consecutive inputs of one sender and stream, which go to the executor as one batch.
struct PartialBatch {
    input: usize,
    sender: u32,
    batch: Box<dyn BatchWriter>,
}

impl ShellBoltTransport {
    pub(super) fn start(
        binding: ComponentBinding,
        setup: &TaskSetup,
        writer: Arc<MessageWriter>,
    ) -> Result<Arc<Self>> {
        for key in BATCH_SIZES {
            if binding.topology.config().get::<u64>(key)? > Some(1) {
                writer.log_and_report(&format!(
                    "set `{key}` to 1, or Storm holds back a `ShellBolt`'s last emits and acks"
                ));
            }
        }
        let transport = Arc::new(Self {
            encoder: EmitEncoder::new(&binding)?,
            binding,
            mailbox: setup.mailbox().clone(),
            writer,
            runtime: Handle::current(),
            unanswered: Mutex::new(UnansweredTuples {
                open: RootCounts::default(),
                progress: Instant::now(),
            }),
        });
        let (own, limit) = (transport.clone(), setup.settings.message_timeout * 2);
        let monitor = thread::Builder::new().name("multilang-sync".into());
        monitor.spawn(move || own.monitor(limit))?;
        Ok(transport)
    }

    /// Sends heartbeats unasked, because Storm's requests for them queue behind the tuples of a
    /// busy bolt. Storm then cannot see that a call never ends, so this reports such a call.
    fn monitor(&self, limit: Duration) {
        loop {
            thread::sleep(SYNC_PERIOD);
            self.writer.sync();
            let mut unanswered = self.unanswered.lock();
            if !unanswered.open.is_empty() && unanswered.progress.elapsed() > limit {
                unanswered.progress = Instant::now();
                self.writer.log_and_report(&format!(
                    "`{}` (task {}) has not finished an input in {} s",
                    self.binding.context.componentid,
                    self.binding.context.taskid,
                    limit.as_secs(),
                ));
            }
        }
    }

    /// Reads until Storm hangs up, and only while the inbox has room.
    pub(super) fn listen(&self, mut reader: MessageReader) -> Result<()> {
        let (gate, mut count) = (Gate::new(), 0);
        let mut is_trickling = false;
        loop {
            let mut partial = None;
            while let Some(frame) = reader.frames.next()? {
                let frame = values::quote_non_finite(frame);
                let input = message::parse(&frame)
                    .map_err(|quote| format!("expected a tuple for a bolt, but read {quote}"))?;
                self.take(&input, Root::new(count), &mut partial, &gate);
                count += 1;
            }
            self.deliver(partial, &gate);
            self.runtime.block_on(gate.opened());
            if is_trickling {
                thread::sleep(READ_PAUSE);
            }
            let waiting_since = Instant::now();
            is_trickling = match reader.fill()? {
                0 => return Ok(()),
                bytes => bytes < LARGE_READ && waiting_since.elapsed() < READ_PAUSE,
            };
        }
    }

    fn take(
        &self,
        input: &TupleMessage<'_>,
        root: Root,
        partial: &mut Option<PartialBatch>,
        gate: &Gate,
    ) {
        let (source, stream) = (input.comp.as_deref().unwrap_or_default(), &*input.stream);
        let mut answer = Vec::new();
        if stream == HEARTBEAT_STREAM {
            return self.writer.sync();
        } else if source.starts_with("__") {
            // The executor keeps its own timer for ticks, but Storm keeps each until it is acked.
            put_answer(&mut answer, "ack", input.id.get());
        } else if let Err(cause) = self.add(input, source, root, partial, gate) {
            let problem = format!("a tuple on stream `{stream}` from `{source}` cannot be read");
            self.writer.log_and_report(&format!("{problem}: {cause}"));
            put_answer(&mut answer, "fail", input.id.get());
        }
        self.writer.put(&answer, None);
    }

    fn add(
        &self,
        input: &TupleMessage<'_>,
        source: &str,
        root: Root,
        partial: &mut Option<PartialBatch>,
        gate: &Gate,
    ) -> Result<()> {
        let is_it = |bound: &&BoundInput| bound.source == source && bound.stream == input.stream;
        let bound = self.binding.bound_inputs.iter().find(is_it);
        let bound = bound.ok_or("Storm's handshake did not name that stream")?;
        let mut tuple = values::take(input.tuple)?;
        if let Some(positions) = &bound.positions {
            let picked = positions
                .iter()
                .map(|&at| tuple.get_mut(at).map(std::mem::take));
            tuple = (picked.collect::<Option<_>>()).ok_or("it has fewer values than fields")?;
        }
        let sender = u32::try_from(input.task)?;
        self.deliver(
            partial.take_if(|it| (it.input, it.sender) != (bound.input, sender)),
            gate,
        );
        let partial = partial.get_or_insert_with(|| {
            let stream = self
                .binding
                .stream_of(&self.binding.spec().inputs[bound.input]);
            PartialBatch {
                input: bound.input,
                sender,
                batch: stream.codec.writer(&stream.fields, 16),
            }
        });
        partial.batch.push_values(tuple, Some(root))?;
        let mut unanswered = self.unanswered.lock();
        if unanswered.open.is_empty() {
            unanswered.progress = Instant::now();
        }
        let id = input.id.get().into();
        unanswered.open.insert(root, 1, id);
        Ok(())
    }

    fn deliver(&self, partial: Option<PartialBatch>, gate: &Gate) {
        if let Some(PartialBatch {
            input,
            sender,
            batch,
        }) = partial
        {
            let (sender, body) = (sender.into(), Body::Batch(batch.finish()));
            self.mailbox.deliver(
                Message {
                    attempt: 0,
                    sender,
                    input,
                    body,
                },
                gate,
            );
        }
    }
}

impl UnansweredTuples {
    fn apply(&mut self, deltas: AckDeltas, out: &mut Vec<u8>) {
        self.open.apply(deltas, |_, id, failure| {
            put_answer(out, failure.map_or("ack", |_| "fail"), &id)
        });
    }

    /// Storm's worker dies of an anchor that has been settled, so a failed one is left out.
    fn put_anchors(&self, root: Option<Root>, out: &mut Vec<u8>) {
        out.extend_from_slice(br#""anchors":["#);
        let inputs = self.open.inputs_of(root).into_iter();
        for (index, id) in inputs.filter_map(|input| self.open.get(input)).enumerate() {
            out.extend((index > 0).then_some(b','));
            out.extend_from_slice(id.as_bytes());
        }
        out.extend_from_slice(b"],");
    }
}

fn put_answer(out: &mut Vec<u8>, command: &str, id: &str) {
    for part in [r#"{"command":""#, command, r#"","id":"#, id, "}"] {
        out.extend_from_slice(part.as_bytes());
    }
    out.extend_from_slice(frames::END);
}

impl Transport for ShellBoltTransport {
    fn send(&self, outgoing: Outgoing, gate: &Gate) {
        let Body::Batch(batch) = &outgoing.body else {
            return;
        };
        let records = self.binding.spec().streams[outgoing.stream]
            .codec
            .reader(batch);
        let route = (outgoing.stream, outgoing.target);
        let (mut unanswered, mut out) = (
            self.unanswered.lock(),
            Vec::with_capacity(batch.len() * 128),
        );
        unanswered.progress = Instant::now();
        for index in 0..batch.len() {
            let (root, mut deltas) = (batch.root(index), AckDeltas::default());
            let anchors = |out: &mut _| unanswered.put_anchors(root, out);
            match self
                .encoder
                .put(&mut out, route, (&*records, index), anchors)
            {
                Ok(()) => root.into_iter().for_each(|root| deltas.add(root, -1)),
                Err(problem) => {
                    self.writer.log_and_report(&problem);
                    deltas.fail(root, &Failure::new(FailureKind::Failed));
                }
            }
            unanswered.apply(deltas, &mut out);
        }
        self.writer.put(&out, Some(gate));
    }

    fn report(&self, deltas: AckDeltas) {
        let (mut unanswered, mut out) = (self.unanswered.lock(), Vec::new());
        unanswered.apply(deltas, &mut out);
        if !out.is_empty() {
            unanswered.progress = Instant::now();
        }
        self.writer.put(&out, None);
    }

    fn proxy(&self, parents: &[Root]) -> Root {
        self.unanswered.lock().open.proxy(parents)
    }

    /// The protocol cannot reset a timeout, but the request shows that the bolt is not stuck.
    fn renew(&self, _: &[Root]) {
        self.unanswered.lock().progress = Instant::now();
    }

    fn notify(&self, event: TaskEvent<'_>) {
        if let TaskEvent::Error(message) = event {
            self.writer.report_error(message);
        }
    }
}
