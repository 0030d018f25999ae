//! Turns batches of records into Storm tuples.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use storm_core::internal::{
    Batch, BatchReader, Control, EncodeError, Probe, Progress, Root, Signal, Stamp, StreamSpec,
    Target,
};
use storm_core::{Failure, FailureKind, TaskId};
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64;

use super::tracker::{OpenTuples, SentRecord, SentTuples, Tracked, Tracker};
use super::waits::ProcessClock;
use super::wire::frame::{EmitAddress, Outbound, TupleOutcome};
use super::wire::origins::{Origins, RunWriter};
use super::wire::pack::{PackHeader, PackSharing};
use super::wire::stamps::StampWriter;
use super::wire::values;
use crate::nimbus::definition::CONTROL_STREAM;
use crate::plan::WireFormat;
use crate::process::Tuning;

/// A pack is sent once it has this many bytes.
const PACK_BYTES: usize = 64 << 10;
/// Every task tells every receiver how far it has come in event time, so not more often than this.
const PROGRESS_PERIOD: Duration = Duration::from_millis(5);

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
    /// The attempt at a checkpoint that the task is in.
    attempt: u64,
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
    starts_trees: bool,
    /// Said again now and then, for a receiver that has restarted or missed it.
    repeated: Option<Signal>,
    is_caught_up: bool,
    /// Whether the latest batch has replays. No pack mixes those with others.
    has_replays: bool,
    /// The latest, and whether it has yet to be sent. It may follow later records, but never precede earlier ones.
    progress: Option<(Progress, bool)>,
    progress_sent_at: Option<Instant>,
    open: OpenPack,
}

#[derive(Default)]
struct OpenPack {
    encoded: Vec<u8>,
    count: usize,
    sharing: PackSharing,
    origins: RunWriter,
    stamps: StampWriter,
    /// Whether a timeout is sure to have every record replayed.
    is_replayed: bool,
    /// A bolt's inputs, which are retained once for each time that they are listed.
    anchors: Vec<u64>,
    /// Its records, if they start trees.
    records: Vec<SentRecord>,
    /// The most records that a pack which starts a tree may have.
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
                attempt: 0,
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
        let (output, stamps) = (&mut self.output, batch.stamps());
        // A late record must follow the watermark, to be late for its receiver too.
        if stamps.first().is_some_and(|stamp| stamp.is_late()) {
            buffer.send_progress(&mut self.tracker, output);
        }
        if buffer.has_replays != batch.has_replays() {
            buffer.seal(&mut self.tracker, output);
            buffer.has_replays = batch.has_replays();
        }
        for (root, run) in batch.runs() {
            match (self.tracker.of_stream(buffer.starts_trees), buffer.format) {
                (Tracked::Open(open), format) => {
                    let records = run.len();
                    match format {
                        WireFormat::Plain => {
                            buffer.send_plain_anchored(reader, run, root, open, output)
                        }
                        WireFormat::Packs { .. } => {
                            buffer.add_anchored((reader, stamps), run, root, open, output)
                        }
                    }
                    if let Some(root) = root {
                        open.sent(root, records - output.refused.len(), &mut output.out);
                    }
                }
                (Tracked::Sent(sent), WireFormat::Plain) => {
                    buffer.send_plain_rooted(reader, run, root, sent, output);
                }
                (Tracked::Sent(sent), WireFormat::Packs { .. }) => {
                    buffer.add_rooted((reader, stamps), run, root, sent, output);
                }
            }
            if let Some(cause) = output.refused.pop() {
                output.refused.clear();
                let stream = &buffer.stream;
                let message = format!("a tuple on stream `{stream}` cannot be sent: {cause}");
                let failure =
                    Failure::new(FailureKind::Failed).with_component(self.component.clone());
                self.tracker.of_stream(buffer.starts_trees).refuse(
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
        match signal {
            Signal::Progress(progress) => return buffer.progress = Some((progress, true)),
            Signal::Resumed => buffer.repeated = None,
            Signal::Replaying | Signal::Exhausted | Signal::Finished => {
                buffer.repeated = Some(signal.clone())
            }
            Signal::CaughtUp => buffer.is_caught_up = true,
            Signal::Batch(_) => {}
        }
        buffer.send_progress(&mut self.tracker, &mut self.output);
        buffer.send_signal(signal, &mut self.tracker, &mut self.output);
    }

    pub(super) fn probe(&mut self, key: (usize, Target), Probe { origin, root }: Probe) {
        let buffer = self
            .buffers
            .get_mut(&key)
            .expect("every route has its buffers");
        buffer.seal(&mut self.tracker, &mut self.output);
        let (input, attempt, out) = (
            split(buffer.target).1,
            self.output.attempt,
            &mut self.output.out,
        );
        let header = PackHeader::Probe {
            input,
            attempt,
            origin,
        }
        .to_bytes();
        // A bolt in another language cannot answer one.
        let is_understood = buffer.format != WireFormat::Plain;
        match self.tracker.of_stream(buffer.starts_trees) {
            Tracked::Open(open) => {
                let lineage = open.lineage(Some(root));
                if is_understood && !lineage.anchors().is_empty() {
                    Outbound::Pack(buffer.address(lineage.anchors()), &[&header]).put(out);
                }
                open.sent(root, 1, out);
            }
            Tracked::Sent(sent) if is_understood => {
                let tree = sent.insert_probe(root);
                sent.start(tree, out, |ids, out| {
                    Outbound::Pack(buffer.address(ids), &[&header]).put(out)
                });
            }
            Tracked::Sent(sent) => sent.end_probe(root, TupleOutcome::Acked),
        }
    }

    pub(super) fn repeat_signals(&mut self) {
        for buffer in self.buffers.values_mut() {
            // Any other would make the replays late that a restarted receiver gets.
            if let Some((progress, is_unsent)) = &mut buffer.progress {
                *is_unsent |= progress.covers_replays();
            }
            buffer.send_progress(&mut self.tracker, &mut self.output);
            if buffer.is_caught_up {
                buffer.send_signal(Signal::CaughtUp, &mut self.tracker, &mut self.output);
            }
            if let Some(signal) = buffer.repeated.clone() {
                buffer.send_signal(signal, &mut self.tracker, &mut self.output);
            }
        }
    }

    pub(super) fn control(&mut self, receiver: TaskId, control: Control) {
        let address = EmitAddress {
            task: Some(receiver.into()),
            stream: CONTROL_STREAM,
            ids: &[],
        };
        Outbound::Pack(address, &[&PackHeader::Control(control).to_bytes()])
            .put(&mut self.output.out);
    }

    /// Ends all that belongs to the attempts before `attempt`.
    pub(super) fn roll_back(&mut self, attempt: u64) {
        self.forget_signals();
        self.seal();
        if let Some(open) = &mut self.tracker.open {
            open.ack_all(&mut self.output.out);
        }
        self.output.attempt = attempt;
    }

    pub(super) fn forget_signals(&mut self) {
        (self.buffers.values_mut()).for_each(|buffer| {
            (buffer.repeated, buffer.progress, buffer.is_caught_up) = (None, None, false)
        });
    }

    /// Sends every open pack, and a bolt's notices. Says whether progress is left for a later call.
    pub(super) fn seal(&mut self) -> bool {
        if let Some(open) = &mut self.tracker.open {
            open.send_notices(&mut self.output.out);
        }
        let mut is_left = false;
        for buffer in self.buffers.values_mut() {
            buffer.seal(&mut self.tracker, &mut self.output);
            if let Some((_, true)) = buffer.progress {
                match buffer
                    .progress_sent_at
                    .is_some_and(|at| at.elapsed() < PROGRESS_PERIOD)
                {
                    true => is_left = true,
                    false => buffer.send_progress(&mut self.tracker, &mut self.output),
                }
            }
        }
        is_left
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
            starts_trees: stream.starts_trees,
            repeated: None,
            is_caught_up: false,
            has_replays: false,
            progress: None,
            progress_sent_at: None,
            open: OpenPack::default(),
        }
    }

    /// Adds neighbouring records of the same tree.
    #[inline]
    fn add_anchored(
        &mut self,
        (reader, stamps): (&dyn BatchReader, &[Stamp]),
        mut run: Range<usize>,
        root: Option<Root>,
        inputs: &mut OpenTuples,
        output: &mut PackOutput,
    ) {
        let lineage = inputs.lineage(root);
        let anchors = lineage.anchors();
        let is_shared = lineage.sharing == PackSharing::Shared;
        if self.open.sharing != lineage.sharing || (!is_shared && self.open.anchors != anchors) {
            self.seal_anchored(inputs, output);
            self.open.sharing = lineage.sharing;
        }
        let limit = output.tuning.pack_records;
        while !run.is_empty() {
            let open = &mut self.open;
            let before = open.count;
            let fitting = run.start..run.end.min(run.start + limit - open.count);
            let (added, refused) = output.encode(reader, fitting, &mut open.encoded);
            open.count += added;
            open.stamps
                .extend(stamps.get(run.start..run.start + added).unwrap_or_default());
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
                self.seal_anchored(inputs, output);
            }
        }
    }

    /// Adds neighbouring records of the same tree, which are several only if they have none.
    #[inline]
    fn add_rooted(
        &mut self,
        (reader, stamps): (&dyn BatchReader, &[Stamp]),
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
                self.seal_rooted(trees, output);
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
            open.stamps
                .extend(stamps.get(index..=index).unwrap_or_default());
            open.records.extend(record);
            if open.count >= open.limit || open.encoded.len() >= PACK_BYTES {
                self.seal_rooted(trees, output);
            }
        }
    }

    fn seal(&mut self, tracker: &mut Tracker, output: &mut PackOutput) {
        match tracker.of_stream(self.starts_trees) {
            Tracked::Open(inputs) => self.seal_anchored(inputs, output),
            Tracked::Sent(trees) => self.seal_rooted(trees, output),
        }
    }

    /// The acks that the pack brings about follow it.
    fn seal_anchored(&mut self, inputs: &mut OpenTuples, output: &mut PackOutput) {
        if self.open.count > 0 {
            // Storm would cancel out an anchor that is named twice.
            let mut ids = self.open.anchors.clone();
            ids.sort_unstable();
            ids.dedup();
            self.write(&ids, output.sender(), &mut output.out);
            (self.open.anchors.drain(..)).for_each(|id| inputs.release(id, &mut output.out));
        }
    }

    fn seal_rooted(&mut self, trees: &mut SentTuples, output: &mut PackOutput) {
        let open = &mut self.open;
        // The loss of several records costs no attempt, so it is never their last.
        open.is_replayed = self.is_retried && open.records.len() > 1;
        if !open.records.is_empty() {
            let (tree, origins) =
                trees.insert(open.records.clone(), open.sharing == PackSharing::Alone);
            open.records.clear();
            open.origins.push_consecutive(origins);
            let sender = output.sender();
            trees.start(tree, &mut output.out, |ids, out| {
                self.write(ids, sender, out)
            });
        } else if open.count > 0 {
            open.origins.push(&Origins::Untracked, open.count as u32);
            self.write(&[], output.sender(), &mut output.out);
        }
    }

    fn write(&mut self, ids: &[u64], (clock, attempt): (ProcessClock, u64), out: &mut Vec<u8>) {
        let (task, input) = split(self.target);
        let (open, stream) = (&mut self.open, &*self.storm_stream);
        let origins = open.origins.finish();
        let header = PackHeader::Records {
            input,
            attempt,
            sharing: open.sharing,
            count: open.count,
            origin_bytes: origins.len(),
            stamp_bytes: open.stamps.encoded.len(),
            sent_at: open.is_replayed.then(|| clock.now()),
            has_replays: self.has_replays,
        };
        let address = EmitAddress { task, stream, ids };
        Outbound::Pack(
            address,
            &[
                &header.to_bytes(),
                origins,
                &open.stamps.encoded,
                &open.encoded,
            ],
        )
        .put(out);
        // Storm's queues count tuples. A huge record brings fillers, so that they bound bytes too.
        for _ in 1..(origins.len() + open.encoded.len()) / PACK_BYTES {
            let address = EmitAddress {
                ids: &[],
                ..address
            };
            Outbound::Pack(address, &[&PackHeader::Filler.to_bytes()]).put(out);
        }
        open.count = 0;
        open.origins.clear();
        open.stamps.clear();
        open.encoded.clear();
        open.encoded.shrink_to(4 * PACK_BYTES);
    }

    fn send_progress(&mut self, tracker: &mut Tracker, output: &mut PackOutput) {
        if let Some((progress, true)) = self.progress {
            (self.progress, self.progress_sent_at) =
                (Some((progress, false)), Some(Instant::now()));
            self.send_signal(Signal::Progress(progress), tracker, output);
        }
    }

    fn send_signal(&mut self, signal: Signal, tracker: &mut Tracker, output: &mut PackOutput) {
        if self.format == WireFormat::Plain {
            return;
        }
        self.seal(tracker, output);
        let input = split(self.target).1;
        let pack = PackHeader::Signal {
            input,
            attempt: output.attempt,
            signal,
        }
        .to_bytes();
        Outbound::Pack(self.address(&[]), &[&pack]).put(&mut output.out);
    }

    fn send_plain_anchored(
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

    fn send_plain_rooted(
        &self,
        reader: &dyn BatchReader,
        run: Range<usize>,
        root: Option<Root>,
        trees: &mut SentTuples,
        output: &mut PackOutput,
    ) {
        for index in run {
            if let Some(tuple) = output.plain_values(reader, index) {
                let write = |ids: &[u64], out: &mut Vec<u8>| {
                    Outbound::Tuple(self.address(ids), &tuple).put(out)
                };
                match root.map(|root| trees.insert(vec![SentRecord { root, hash: None }], true).0) {
                    Some(tree) => trees.start(tree, &mut output.out, write),
                    None => write(&[], &mut output.out),
                }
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
    fn sender(&self) -> (ProcessClock, u64) {
        (self.clock, self.attempt)
    }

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
