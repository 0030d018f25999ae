//! Turns batches of records into Storm tuples.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use storm_core::internal::{AckDeltas, Batch, BatchReader, EncodeError, Root, Signal, Target};
use storm_core::{Failure, FailureKind};

use super::tracker::{PackSharing, Tracker};
use super::wire::frame::{EmitAddress, Outbound};
use super::wire::{pack, values};
use crate::plan::WireFormat;
use crate::process::Tuning;

/// A pack is sent once it has this many bytes.
const PACK_BYTES: usize = 64 << 10;

/// Collects records in one open pack for each stream and receiver, and appends frames to `out`.
pub(super) struct Packer {
    buffers: HashMap<(usize, Target), PackBuffer>,
    output: PackOutput,
}

/// What all buffers share.
struct PackOutput {
    component: Arc<str>,
    tuning: Tuning,
    tracker: Tracker,
    out: Vec<u8>,
    /// Why a record was last refused, until that has been reported.
    refusal: Option<String>,
}

/// One stream to one receiver.
pub(super) struct PackBuffer {
    stream: String,
    /// The Storm stream that carries it.
    storm_stream: String,
    target: Target,
    format: WireFormat,
    /// Said again now and then, for a receiver that has restarted or missed it.
    repeated: Option<Signal>,
    open: OpenPack,
}

#[derive(Default)]
struct OpenPack {
    encoded: Vec<u8>,
    count: usize,
    sharing: PackSharing,
    /// Takes each record from the count of its tree.
    records: AckDeltas,
    /// The trees of every record, if the sharing is `Alone`.
    only_root: Option<Root>,
}

impl Packer {
    pub(super) fn new(
        component: Arc<str>,
        tuning: Tuning,
        tracker: Tracker,
        buffers: impl IntoIterator<Item = (usize, PackBuffer)>,
    ) -> Self {
        let buffers =
            (buffers.into_iter()).map(|(stream, buffer)| ((stream, buffer.target), buffer));
        Self {
            buffers: buffers.collect(),
            output: PackOutput {
                component,
                tuning,
                tracker,
                out: Vec::new(),
                refusal: None,
            },
        }
    }

    /// The frames that are ready.
    pub(super) fn out(&mut self) -> &mut Vec<u8> {
        &mut self.output.out
    }

    pub(super) fn tracker(&mut self) -> (&mut Tracker, &mut Vec<u8>) {
        (&mut self.output.tracker, &mut self.output.out)
    }

    pub(super) fn take_refusal(&mut self) -> Option<String> {
        self.output.refusal.take()
    }

    pub(super) fn add(&mut self, key: (usize, Target), batch: &Batch, reader: &dyn BatchReader) {
        let buffer = self
            .buffers
            .get_mut(&key)
            .expect("every route has its buffers");
        let output = &mut self.output;
        let limit = output.tuning.pack_records.min(output.tracker.pack_limit());
        for (root, run) in batch.runs() {
            match buffer.format {
                WireFormat::Plain => {
                    run.for_each(|index| buffer.send_plain(reader, index, root, output))
                }
                WireFormat::Packs { may_be_held } => {
                    let sharing = output.tracker.sharing(root, may_be_held);
                    buffer.add_run(reader, run, root, sharing, limit, output);
                }
            }
        }
    }

    pub(super) fn signal(&mut self, key: (usize, Target), signal: Signal) {
        let buffer = self
            .buffers
            .get_mut(&key)
            .expect("every route has its buffers");
        buffer.send_signal(&signal, &mut self.output);
        match signal {
            Signal::Resumed => buffer.repeated = None,
            Signal::Replaying | Signal::Exhausted | Signal::Finished => {
                buffer.repeated = Some(signal)
            }
            Signal::Batch(_) => {}
            // Said again to a receiver that has restarted, it would make its replays late.
            Signal::Watermark(_) => {}
        }
    }

    pub(super) fn repeat_signals(&mut self) {
        for buffer in self.buffers.values_mut() {
            if let Some(signal) = buffer.repeated.clone() {
                buffer.send_signal(&signal, &mut self.output);
            }
        }
    }

    pub(super) fn forget_signals(&mut self) {
        (self.buffers.values_mut()).for_each(|buffer| buffer.repeated = None);
    }

    /// Sends every open pack.
    pub(super) fn seal(&mut self) {
        (self.buffers.values_mut()).for_each(|buffer| buffer.seal(&mut self.output));
    }
}

impl PackBuffer {
    pub(super) fn new(stream: &str, target: Target, format: WireFormat) -> Self {
        Self {
            stream: stream.to_owned(),
            storm_stream: format.storm_stream(stream),
            target,
            format,
            repeated: None,
            open: OpenPack::default(),
        }
    }

    /// Adds neighbouring records of the same tree.
    #[inline]
    fn add_run(
        &mut self,
        reader: &dyn BatchReader,
        mut run: Range<usize>,
        root: Option<Root>,
        sharing: PackSharing,
        limit: usize,
        output: &mut PackOutput,
    ) {
        let alone = sharing == PackSharing::Alone;
        if self.open.sharing != sharing || (alone && self.open.only_root != root) {
            self.seal(output);
            (self.open.sharing, self.open.only_root) = (sharing, root);
        }
        while !run.is_empty() {
            let open = &mut self.open;
            let fitting = run.start..run.end.min(run.start + limit.saturating_sub(open.count));
            let largest = output.tuning.max_record_bytes;
            let (added, refused) = reader.encode(fitting, &mut open.encoded, PACK_BYTES, largest);
            open.count += added;
            run.start += added + usize::from(refused.is_some());
            if let Some(root) = root.filter(|_| added > 0 && sharing != PackSharing::Untracked) {
                open.records.add(root, -(added as i64));
            }
            if open.count >= limit || open.encoded.len() >= PACK_BYTES {
                self.seal(output);
            }
            match refused {
                None => {}
                Some(EncodeError::Invalid(error)) => {
                    output.refuse(&self.stream, root, &error.to_string())
                }
                Some(EncodeError::TooLarge(bytes)) => {
                    output.refuse(&self.stream, root, &output.too_large(bytes))
                }
            }
        }
    }

    fn seal(&mut self, output: &mut PackOutput) {
        let (task, input) = split(self.target);
        let (open, stream) = (&mut self.open, &*self.storm_stream);
        if open.count == 0 {
            return;
        }
        let write = |ids: &[u64], alone, out: &mut Vec<u8>| {
            let header = pack::records_header(input, open.count, alone);
            Outbound::Pack(EmitAddress { task, stream, ids }, [&header, &open.encoded]).put(out);
        };
        (output.tracker).dispatch(
            std::mem::take(&mut open.records),
            open.sharing,
            &mut output.out,
            write,
        );
        // Storm's queues count tuples. A huge record brings fillers, so that they bound bytes too.
        for _ in 1..open.encoded.len() / PACK_BYTES {
            let address = EmitAddress {
                task,
                stream,
                ids: &[],
            };
            Outbound::Pack(address, [&pack::filler(), &[]]).put(&mut output.out);
        }
        open.count = 0;
        open.encoded.clear();
        open.encoded.shrink_to(4 * PACK_BYTES);
    }

    fn send_signal(&mut self, signal: &Signal, output: &mut PackOutput) {
        if self.format == WireFormat::Plain {
            return;
        }
        self.seal(output);
        let (task, input) = split(self.target);
        let (stream, ids) = (&*self.storm_stream, &[][..]);
        let pack = pack::of_signal(input, signal);
        Outbound::Pack(EmitAddress { task, stream, ids }, [&pack, &[]]).put(&mut output.out);
    }

    fn send_plain(
        &self,
        reader: &dyn BatchReader,
        index: usize,
        root: Option<Root>,
        output: &mut PackOutput,
    ) {
        let mut encoded = Vec::new();
        let outcome = (reader.values(index).map_err(|error| error.to_string()))
            .and_then(|tuple| values::put_all(&mut encoded, &tuple).map_err(|e| e.to_string()))
            .and_then(|()| output.check_size(encoded.len()));
        if let Err(cause) = outcome {
            return output.refuse(&self.stream, root, &cause);
        }
        let (task, stream) = (split(self.target).0, &*self.storm_stream);
        let write = |ids: &[u64], _, out: &mut Vec<u8>| {
            Outbound::Tuple(EmitAddress { task, stream, ids }, &encoded).put(out);
        };
        let mut records = AckDeltas::default();
        root.into_iter().for_each(|root| records.add(root, -1));
        (output.tracker).dispatch(records, PackSharing::Alone, &mut output.out, write);
    }
}

/// The task to emit to, and its input.
fn split(target: Target) -> (Option<u32>, usize) {
    match target {
        Target::Task { task, input } => (Some(task.into()), input),
        Target::Delegated => (None, 0),
    }
}

impl PackOutput {
    fn check_size(&self, bytes: usize) -> Result<(), String> {
        match bytes > self.tuning.max_record_bytes {
            true => Err(self.too_large(bytes)),
            false => Ok(()),
        }
    }

    fn too_large(&self, bytes: usize) -> String {
        let (key, limit) = (Tuning::MAX_RECORD_BYTES, self.tuning.max_record_bytes);
        format!("it takes {bytes} bytes, and `{key}` is {limit}")
    }

    #[cold]
    fn refuse(&mut self, stream: &str, root: Option<Root>, cause: &str) {
        let message = format!("a tuple on stream `{stream}` cannot be sent: {cause}");
        let failure = Failure::new(FailureKind::Failed).with_component(self.component.clone());
        let failure = failure.with_message(&message).into_final();
        self.tracker.refuse(root, &failure, &mut self.out);
        self.refusal = Some(message);
    }
}
