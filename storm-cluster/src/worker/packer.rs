//! Turns batches of records into Storm tuples.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use storm_core::internal::{
    Batch, BatchReader, EncodeError, Probe, Root, Signal, StreamSpec, Target,
};
use storm_core::{Failure, FailureKind};
use xxhash_rust::xxh3::xxh3_64;

use super::tracker::{OpenTuples, SentRecord, SentTuples, Tracker};
use super::waits::ProcessClock;
use super::wire::frame::{EmitAddress, Outbound, TupleOutcome};
use super::wire::origins::{Origins, RunWriter};
use super::wire::pack::{PackHeader, PackSharing};
use super::wire::values;
use crate::plan::WireFormat;
use crate::process::Tuning;

/// A pack is sent once it has this many bytes.
const PACK_BYTES: usize = 64 << 10;

/// Collects records in one open pack for each stream and receiver, and appends frames to `out`.
pub(super) struct Packer {
    component: Arc<str>,
    buffers: HashMap<(usize, Target), PackBuffer>,
    tracker: Tracker,
    output: PackOutput,
    /// Why a record was last refused, until that has been reported.
    refusal: Option<String>,
}

/// What all buffers share.
struct PackOutput {
    tuning: Tuning,
    clock: ProcessClock,
    out: Vec<u8>,
    /// The records of the current run that cannot be sent, each by its cause.
    refused: Vec<String>,
}

/// One stream to one receiver.
pub(super) struct PackBuffer {
    stream: String,
    /// The Storm stream that carries it.
    storm_stream: String,
    target: Target,
    format: WireFormat,
    /// Whether a `Retry` replays its records.
    is_retried: bool,
    /// Said again now and then, for a receiver that has restarted or missed it.
    repeated: Option<Signal>,
    open: OpenPack,
}

#[derive(Default)]
struct OpenPack {
    encoded: Vec<u8>,
    count: usize,
    sharing: PackSharing,
    origins: RunWriter,
    /// Whether a timeout is sure to have every record replayed.
    is_replayed: bool,
    /// A bolt's inputs, which are retained once for each time that they are listed.
    anchors: Vec<u64>,
    /// A spout's records, if they are tracked.
    records: Vec<SentRecord>,
    /// The most records that a spout's pack may have.
    limit: usize,
}

impl Packer {
    pub(super) fn new(
        component: Arc<str>,
        tuning: Tuning,
        clock: ProcessClock,
        tracker: Tracker,
        buffers: impl IntoIterator<Item = (usize, PackBuffer)>,
    ) -> Self {
        let buffers =
            (buffers.into_iter()).map(|(stream, buffer)| ((stream, buffer.target), buffer));
        Self {
            component,
            buffers: buffers.collect(),
            tracker,
            output: PackOutput {
                tuning,
                clock,
                out: Vec::new(),
                refused: Vec::new(),
            },
            refusal: None,
        }
    }

    /// The frames that are ready.
    pub(super) fn out(&mut self) -> &mut Vec<u8> {
        &mut self.output.out
    }

    pub(super) fn tracker(&mut self) -> (&mut Tracker, &mut Vec<u8>) {
        (&mut self.tracker, &mut self.output.out)
    }

    pub(super) fn take_refusal(&mut self) -> Option<String> {
        self.refusal.take()
    }

    pub(super) fn add(&mut self, key: (usize, Target), batch: &Batch, reader: &dyn BatchReader) {
        let buffer = self
            .buffers
            .get_mut(&key)
            .expect("every route has its buffers");
        let output = &mut self.output;
        for (root, run) in batch.runs() {
            match (&mut self.tracker, buffer.format) {
                (Tracker::Bolt(open), format) => {
                    let records = run.len();
                    match format {
                        WireFormat::Plain => {
                            buffer.send_plain_of_bolt(reader, run, root, open, output)
                        }
                        WireFormat::Packs { .. } => {
                            buffer.add_of_bolt(reader, run, root, open, output)
                        }
                    }
                    if let Some(root) = root {
                        open.sent(root, records - output.refused.len(), &mut output.out);
                    }
                }
                (Tracker::Spout(sent), WireFormat::Plain) => {
                    buffer.send_plain_of_spout(reader, run, root, sent, output);
                }
                (Tracker::Spout(sent), WireFormat::Packs { .. }) => {
                    buffer.add_of_spout(reader, run, root, sent, output);
                }
            }
            if let Some(cause) = output.refused.pop() {
                output.refused.clear();
                let stream = &buffer.stream;
                let message = format!("a tuple on stream `{stream}` cannot be sent: {cause}");
                let failure =
                    Failure::new(FailureKind::Failed).with_component(self.component.clone());
                (self.tracker).refuse(
                    root,
                    &failure.with_message(&message).into_final(),
                    &mut output.out,
                );
                self.refusal = Some(message);
            }
        }
    }

    pub(super) fn signal(&mut self, key: (usize, Target), signal: Signal) {
        let buffer = self
            .buffers
            .get_mut(&key)
            .expect("every route has its buffers");
        buffer.send_signal(signal.clone(), &mut self.tracker, &mut self.output);
        match signal {
            Signal::Resumed => buffer.repeated = None,
            Signal::Replaying | Signal::Exhausted | Signal::Finished => {
                buffer.repeated = Some(signal);
            }
            Signal::Batch(_) => {}
            // Said again to a receiver that has restarted, it would make its replays late.
            Signal::Watermark(_) => {}
        }
    }

    pub(super) fn probe(&mut self, key: (usize, Target), Probe { origin, root }: Probe) {
        let buffer = self
            .buffers
            .get_mut(&key)
            .expect("every route has its buffers");
        buffer.seal(&mut self.tracker, &mut self.output);
        let (input, out) = (split(buffer.target).1, &mut self.output.out);
        let header = PackHeader::Probe { input, origin }.to_bytes();
        // A bolt in another language cannot answer one.
        let is_understood = buffer.format != WireFormat::Plain;
        match &mut self.tracker {
            Tracker::Bolt(open) => {
                let lineage = open.lineage(Some(root));
                if is_understood && !lineage.anchors().is_empty() {
                    Outbound::Pack(buffer.address(lineage.anchors()), &[&header]).put(out);
                }
                open.sent(root, 1, out);
            }
            Tracker::Spout(sent) if is_understood => {
                Outbound::Pack(buffer.address(&[sent.insert_probe(root)]), &[&header]).put(out);
            }
            Tracker::Spout(sent) => sent.end_probe(root, TupleOutcome::Acked),
        }
    }

    pub(super) fn repeat_signals(&mut self) {
        for buffer in self.buffers.values_mut() {
            if let Some(signal) = buffer.repeated.clone() {
                buffer.send_signal(signal, &mut self.tracker, &mut self.output);
            }
        }
    }

    pub(super) fn forget_signals(&mut self) {
        (self.buffers.values_mut()).for_each(|buffer| buffer.repeated = None);
    }

    /// Sends every open pack, and a bolt's notices.
    pub(super) fn seal(&mut self) {
        if let Tracker::Bolt(open) = &mut self.tracker {
            open.send_notices(&mut self.output.out);
        }
        (self.buffers.values_mut())
            .for_each(|buffer| buffer.seal(&mut self.tracker, &mut self.output));
    }
}

impl PackBuffer {
    pub(super) fn new(stream: &StreamSpec, target: Target, format: WireFormat) -> Self {
        Self {
            stream: stream.id.clone(),
            is_retried: stream.is_retried(),
            storm_stream: format.storm_stream(&stream.id),
            target,
            format,
            repeated: None,
            open: OpenPack::default(),
        }
    }

    /// Adds neighbouring records of the same tree.
    #[inline]
    fn add_of_bolt(
        &mut self,
        reader: &dyn BatchReader,
        mut run: Range<usize>,
        root: Option<Root>,
        inputs: &mut OpenTuples,
        output: &mut PackOutput,
    ) {
        let lineage = inputs.lineage(root);
        let anchors = lineage.anchors();
        let is_shared = lineage.sharing == PackSharing::Shared;
        if self.open.sharing != lineage.sharing || (!is_shared && self.open.anchors != anchors) {
            self.seal_of_bolt(inputs, output);
            self.open.sharing = lineage.sharing;
        }
        let limit = output.tuning.pack_records;
        while !run.is_empty() {
            let open = &mut self.open;
            let before = open.count;
            let fitting = run.start..run.end.min(run.start + limit - open.count);
            let (added, refused) = output.encode(reader, fitting, &mut open.encoded);
            open.count += added;
            run.start += added + usize::from(refused);
            if open.count > before {
                open.is_replayed = lineage.is_replayed && (before == 0 || open.is_replayed);
                open.origins
                    .push(&lineage.origins, (open.count - before) as u32);
                if !open.anchors.ends_with(anchors) {
                    anchors.iter().for_each(|&id| inputs.retain(id));
                    open.anchors.extend(anchors);
                }
            }
            if open.count >= limit || open.encoded.len() + open.origins.size() >= PACK_BYTES {
                self.seal_of_bolt(inputs, output);
            }
        }
    }

    /// Adds neighbouring records of the same tree, which are several only if they have none.
    #[inline]
    fn add_of_spout(
        &mut self,
        reader: &dyn BatchReader,
        run: Range<usize>,
        root: Option<Root>,
        trees: &mut SentTuples,
        output: &mut PackOutput,
    ) {
        let most = output.tuning.pack_records.min(trees.pack_limit());
        let is_alone = self.format == WireFormat::Packs { may_be_held: true }
            || output.tuning.pack_records == 1;
        for index in run {
            let open = &mut self.open;
            let start = open.encoded.len();
            if output.encode(reader, index..index + 1, &mut open.encoded).0 == 0 {
                continue;
            }
            let hash = || NonZeroU64::new(xxh3_64(&open.encoded[start..]));
            let record = root.map(|root| SentRecord {
                root,
                hash: (!is_alone).then(hash).flatten(),
            });
            let own_limit = match record {
                Some(_) if is_alone => Some(1),
                record => record.and_then(|record| trees.suspect_limit(record)),
            };
            let (sharing, limit) = match own_limit {
                None => (PackSharing::Shared, most),
                Some(1) => (PackSharing::Alone, 1),
                Some(limit) => (PackSharing::Apart, limit.min(most)),
            };
            let is_alike = (open.sharing, open.records.is_empty()) == (sharing, record.is_none());
            if open.count > 0 && (!is_alike || open.count >= limit) {
                let encoded = open.encoded.split_off(start);
                self.seal_of_spout(trees, output);
                self.open.encoded.extend(encoded);
            }
            let open = &mut self.open;
            open.limit = if open.count == 0 {
                limit
            } else {
                limit.min(open.limit)
            };
            open.sharing = sharing;
            open.count += 1;
            open.records.extend(record);
            if open.count >= open.limit || open.encoded.len() >= PACK_BYTES {
                self.seal_of_spout(trees, output);
            }
        }
    }

    fn seal(&mut self, tracker: &mut Tracker, output: &mut PackOutput) {
        match tracker {
            Tracker::Bolt(inputs) => self.seal_of_bolt(inputs, output),
            Tracker::Spout(trees) => self.seal_of_spout(trees, output),
        }
    }

    /// The acks that the pack brings about follow it.
    fn seal_of_bolt(&mut self, inputs: &mut OpenTuples, output: &mut PackOutput) {
        if self.open.count > 0 {
            // Storm would cancel out an anchor that is named twice.
            let mut ids = self.open.anchors.clone();
            ids.sort_unstable();
            ids.dedup();
            self.write(&ids, output);
            (self.open.anchors.drain(..)).for_each(|id| inputs.release(id, &mut output.out));
        }
    }

    fn seal_of_spout(&mut self, trees: &mut SentTuples, output: &mut PackOutput) {
        let open = &mut self.open;
        // The loss of several records costs no attempt, so it is never their last.
        open.is_replayed = self.is_retried && open.records.len() > 1;
        if !open.records.is_empty() {
            let (tree, origins) =
                trees.insert(open.records.clone(), open.sharing == PackSharing::Alone);
            open.records.clear();
            open.origins.push_consecutive(origins);
            self.write(&[tree], output);
        } else if open.count > 0 {
            open.origins.push(&Origins::Untracked, open.count as u32);
            self.write(&[], output);
        }
    }

    fn write(&mut self, ids: &[u64], output: &mut PackOutput) {
        let (task, input) = split(self.target);
        let (open, stream) = (&mut self.open, &*self.storm_stream);
        let origins = open.origins.finish();
        let header = PackHeader::Records {
            input,
            sharing: open.sharing,
            count: open.count,
            origin_bytes: origins.len(),
            sent_at: open.is_replayed.then(|| output.clock.now()),
        };
        let address = EmitAddress { task, stream, ids };
        Outbound::Pack(address, &[&header.to_bytes(), origins, &open.encoded]).put(&mut output.out);
        // Storm's queues count tuples. A huge record brings fillers, so that they bound bytes too.
        for _ in 1..(origins.len() + open.encoded.len()) / PACK_BYTES {
            let address = EmitAddress {
                ids: &[],
                ..address
            };
            Outbound::Pack(address, &[&PackHeader::Filler.to_bytes()]).put(&mut output.out);
        }
        open.count = 0;
        open.origins.clear();
        open.encoded.clear();
        open.encoded.shrink_to(4 * PACK_BYTES);
    }

    fn send_signal(&mut self, signal: Signal, tracker: &mut Tracker, output: &mut PackOutput) {
        if self.format == WireFormat::Plain {
            return;
        }
        self.seal(tracker, output);
        let input = split(self.target).1;
        let pack = PackHeader::Signal { input, signal }.to_bytes();
        Outbound::Pack(self.address(&[]), &[&pack]).put(&mut output.out);
    }

    fn send_plain_of_bolt(
        &self,
        reader: &dyn BatchReader,
        run: Range<usize>,
        root: Option<Root>,
        inputs: &mut OpenTuples,
        output: &mut PackOutput,
    ) {
        let tuples = Vec::from_iter(run.filter_map(|index| output.plain_values(reader, index)));
        let lineage = inputs.lineage(root);
        inputs.anchor_plain(&lineage, &mut output.out, |ids, out| {
            for tuple in &tuples {
                Outbound::Tuple(self.address(ids), tuple).put(out);
            }
        });
    }

    fn send_plain_of_spout(
        &self,
        reader: &dyn BatchReader,
        run: Range<usize>,
        root: Option<Root>,
        trees: &mut SentTuples,
        output: &mut PackOutput,
    ) {
        for index in run {
            if let Some(tuple) = output.plain_values(reader, index) {
                let tree =
                    root.map(|root| trees.insert(vec![SentRecord { root, hash: None }], true).0);
                Outbound::Tuple(self.address(tree.as_slice()), &tuple).put(&mut output.out);
            }
        }
    }

    fn address<'a>(&'a self, ids: &'a [u64]) -> EmitAddress<'a> {
        let (task, stream) = (split(self.target).0, &*self.storm_stream);
        EmitAddress { task, stream, ids }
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
    /// Appends records until the pack is full. Gives their number, and whether it has refused the
    /// one after them.
    #[inline]
    fn encode(
        &mut self,
        reader: &dyn BatchReader,
        run: Range<usize>,
        encoded: &mut Vec<u8>,
    ) -> (usize, bool) {
        let (added, error) = reader.encode(run, encoded, PACK_BYTES, self.tuning.max_record_bytes);
        let cause = match error {
            None => return (added, false),
            Some(EncodeError::Invalid(error)) => error.to_string(),
            Some(EncodeError::TooLarge(bytes)) => self.too_large(bytes),
        };
        self.refused.push(cause);
        (added, true)
    }

    /// A record as a plain tuple, unless it is refused.
    fn plain_values(&mut self, reader: &dyn BatchReader, index: usize) -> Option<Vec<u8>> {
        let mut encoded = Vec::new();
        let outcome = (reader.values(index).map_err(|error| error.to_string()))
            .and_then(|tuple| values::put_all(&mut encoded, &tuple).map_err(|e| e.to_string()))
            .and_then(|()| self.check_size(encoded.len()));
        outcome.map_err(|cause| self.refused.push(cause)).ok()?;
        Some(encoded)
    }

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
}
