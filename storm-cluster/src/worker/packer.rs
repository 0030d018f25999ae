//! Turns batches of records into Storm tuples.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use storm_core::seam::{Batch, BatchReader, Root, Signal, Target};
use storm_core::{Failure, FailureKind};

use super::tracker::{Company, Members, Tracker};
use super::wire::frame::{Address, Outbound};
use super::wire::{pack, values};
use crate::plan::Carrier;
use crate::process::Tuning;

/// A pack is sent once it has this many bytes.
const PACK_BYTES: usize = 64 << 10;

/// Collects records in one open pack for each stream and receiver, and appends frames to `out`.
pub(super) struct Packer {
    lanes: HashMap<(usize, Target), Lane>,
    sink: Sink,
}

/// What all lanes share.
struct Sink {
    component: Arc<str>,
    tuning: Tuning,
    tracker: Tracker,
    out: Vec<u8>,
    /// Why a record was last refused, until that has been reported.
    refusal: Option<String>,
}

/// One stream to one receiver.
pub(super) struct Lane {
    stream: String,
    /// The Storm stream that carries it.
    storm_stream: String,
    target: Target,
    carrier: Carrier,
    /// Said again now and then, for a receiver that has restarted or missed it.
    standing: Option<Signal>,
    open: OpenPack,
}

#[derive(Default)]
struct OpenPack {
    encoded: Vec<u8>,
    count: usize,
    company: Company,
    members: Members,
    /// The trees of every record, if the company is `Alone`.
    only_roots: Vec<Root>,
}

impl Packer {
    pub(super) fn new(
        component: Arc<str>,
        tuning: Tuning,
        tracker: Tracker,
        lanes: impl IntoIterator<Item = (usize, Lane)>,
    ) -> Self {
        let lanes = (lanes.into_iter()).map(|(stream, lane)| ((stream, lane.target), lane));
        Self {
            lanes: lanes.collect(),
            sink: Sink {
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
        &mut self.sink.out
    }

    pub(super) fn tracker(&mut self) -> (&mut Tracker, &mut Vec<u8>) {
        (&mut self.sink.tracker, &mut self.sink.out)
    }

    pub(super) fn take_refusal(&mut self) -> Option<String> {
        self.sink.refusal.take()
    }

    pub(super) fn add(&mut self, key: (usize, Target), batch: &Batch, reader: &dyn BatchReader) {
        let lane = self.lanes.get_mut(&key).expect("every route has its lanes");
        let sink = &mut self.sink;
        let limit = sink.tuning.pack_records.min(sink.tracker.pack_limit());
        for (roots, run) in batch.runs() {
            match lane.carrier {
                Carrier::Plain => run.for_each(|index| lane.send_plain(reader, index, roots, sink)),
                Carrier::Packs { may_be_held } => {
                    let company = sink.tracker.company(roots, may_be_held);
                    lane.add_run(reader, run, roots, company, limit, sink);
                }
            }
        }
    }

    pub(super) fn signal(&mut self, key: (usize, Target), signal: Signal) {
        let lane = self.lanes.get_mut(&key).expect("every route has its lanes");
        lane.send_signal(&signal, &mut self.sink);
        match signal {
            Signal::Exhausted | Signal::Finished => lane.standing = Some(signal),
            Signal::Batch(_) => {}
            // Said again to a receiver that has restarted, it would make its replays late.
            Signal::Watermark(_) => {}
        }
    }

    pub(super) fn repeat_signals(&mut self) {
        for lane in self.lanes.values_mut() {
            if let Some(signal) = lane.standing.clone() {
                lane.send_signal(&signal, &mut self.sink);
            }
        }
    }

    pub(super) fn forget_signals(&mut self) {
        (self.lanes.values_mut()).for_each(|lane| lane.standing = None);
    }

    /// Sends every open pack.
    pub(super) fn seal(&mut self) {
        (self.lanes.values_mut()).for_each(|lane| lane.seal(&mut self.sink));
    }
}

impl Lane {
    pub(super) fn new(stream: &str, target: Target, carrier: Carrier) -> Self {
        Self {
            stream: stream.to_owned(),
            storm_stream: carrier.storm_stream(stream),
            target,
            carrier,
            standing: None,
            open: OpenPack::default(),
        }
    }

    /// Adds neighbouring records of the same trees.
    #[inline]
    fn add_run(
        &mut self,
        reader: &dyn BatchReader,
        mut run: Range<usize>,
        roots: &[Root],
        company: Company,
        limit: usize,
        sink: &mut Sink,
    ) {
        let alone = company == Company::Alone;
        if self.open.company != company || (alone && self.open.only_roots != roots) {
            self.seal(sink);
            self.open.company = company;
            roots.clone_into(&mut self.open.only_roots);
        }
        while !run.is_empty() {
            let open = &mut self.open;
            let before = open.count;
            let mut refused = None;
            while open.count < limit && open.encoded.len() < PACK_BYTES && refused.is_none() {
                let Some(index) = run.next() else { break };
                let start = open.encoded.len();
                refused = match reader.encode(index, &mut open.encoded) {
                    Ok(()) => sink.check_size(open.encoded.len() - start).err(),
                    Err(error) => Some(error.to_string()),
                };
                match refused {
                    None => open.count += 1,
                    Some(_) => open.encoded.truncate(start),
                }
            }
            let added = (open.count - before) as i64;
            if added > 0 && company != Company::Untracked {
                (open.members).extend(roots.iter().map(|&root| (root, added)));
            }
            if open.count >= limit || open.encoded.len() >= PACK_BYTES {
                self.seal(sink);
            }
            if let Some(cause) = refused {
                sink.refuse(&self.stream, roots, &cause);
            }
        }
    }

    fn seal(&mut self, sink: &mut Sink) {
        let (task, input) = split(self.target);
        let (open, stream) = (&mut self.open, &*self.storm_stream);
        if open.count == 0 {
            return;
        }
        let write = |ids: &[u64], alone, out: &mut Vec<u8>| {
            let header = pack::records_header(input, open.count, alone);
            Outbound::Pack(Address { task, stream, ids }, [&header, &open.encoded]).put(out);
        };
        (sink.tracker).dispatch(&mut open.members, open.company, &mut sink.out, write);
        // Storm's queues count tuples. A huge record brings fillers, so that they bound bytes too.
        for _ in 1..open.encoded.len() / PACK_BYTES {
            let address = Address {
                task,
                stream,
                ids: &[],
            };
            Outbound::Pack(address, [&pack::filler(), &[]]).put(&mut sink.out);
        }
        open.count = 0;
        open.encoded.clear();
        open.encoded.shrink_to(4 * PACK_BYTES);
    }

    fn send_signal(&mut self, signal: &Signal, sink: &mut Sink) {
        if self.carrier == Carrier::Plain {
            return;
        }
        self.seal(sink);
        let (task, input) = split(self.target);
        let (stream, ids) = (&*self.storm_stream, &[][..]);
        let pack = pack::of_signal(input, signal);
        Outbound::Pack(Address { task, stream, ids }, [&pack, &[]]).put(&mut sink.out);
    }

    fn send_plain(&self, reader: &dyn BatchReader, index: usize, roots: &[Root], sink: &mut Sink) {
        let mut encoded = Vec::new();
        let outcome = (reader.values(index).map_err(|error| error.to_string()))
            .and_then(|tuple| values::put_all(&mut encoded, &tuple).map_err(|e| e.to_string()))
            .and_then(|()| sink.check_size(encoded.len()));
        if let Err(cause) = outcome {
            return sink.refuse(&self.stream, roots, &cause);
        }
        let (task, stream) = (split(self.target).0, &*self.storm_stream);
        let write = |ids: &[u64], _, out: &mut Vec<u8>| {
            Outbound::Tuple(Address { task, stream, ids }, &encoded).put(out);
        };
        let mut members = roots.iter().map(|&root| (root, 1)).collect();
        (sink.tracker).dispatch(&mut members, Company::Alone, &mut sink.out, write);
    }
}

/// The task to emit to, and its input.
fn split(target: Target) -> (Option<u32>, usize) {
    match target {
        Target::Task { task, input } => (Some(task.into()), input),
        Target::Delegated => (None, 0),
    }
}

impl Sink {
    #[inline]
    fn check_size(&self, bytes: usize) -> Result<(), String> {
        let limit = self.tuning.max_record_bytes;
        if bytes > limit {
            let key = Tuning::MAX_RECORD_BYTES;
            return Err(format!("it takes {bytes} bytes, and `{key}` is {limit}"));
        }
        Ok(())
    }

    #[cold]
    fn refuse(&mut self, stream: &str, roots: &[Root], cause: &str) {
        let message = format!("a tuple on stream `{stream}` cannot be sent: {cause}");
        let failure = Failure::new(FailureKind::Failed).with_component(self.component.clone());
        let failure = failure.with_message(&message);
        self.tracker.refuse(roots, &failure, &mut self.out);
        self.refusal = Some(message);
    }
}
