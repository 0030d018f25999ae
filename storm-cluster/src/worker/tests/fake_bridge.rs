//! Plays the Java bridge for one task: it writes and reads the same frames, over two real pipes.
//!
//! The task runs on threads of its own and on the real clock. Nothing is read from it unless the
//! test asks, so a test that does not read holds the task back as a full Storm queue would.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::time::Duration;
use std::{io, thread};

use bytes::{Buf, BufMut};
use storm_core::internal::{Layout, Signal};
use storm_core::{Config, Result, Topology, Tuple, Value};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::nimbus::definition::RELAY;
use crate::plan::{Manifest, Plan};
use crate::worker::wire::notice::Notice;
use crate::worker::wire::origins::{NUMBER_BITS, OriginRun, Origins, RunWriter};
use crate::worker::wire::pack::{PackHeader, PackSharing};
use crate::worker::wire::values;
use crate::worker::{pipes, run_task};

/// Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(30);
/// A task that has sent nothing for this long counts as waiting.
const QUIET: Duration = Duration::from_millis(200);

/// The kinds of `Frame.java`. They are not taken from the worker, so that a change there shows.
mod kind {
    pub(super) const PACK: u8 = 1;
    pub(super) const TUPLE: u8 = 2;
    pub(super) const ACK: u8 = 3;
    pub(super) const FAIL: u8 = 4;
    pub(super) const RESET: u8 = 5;
    pub(super) const START: u8 = 6;
    pub(super) const NOTICE: u8 = 7;
    pub(super) const ACTIVATE: u8 = 8;
    pub(super) const DEACTIVATE: u8 = 9;
    pub(super) const ERROR: u8 = 10;
    pub(super) const COUNT: u8 = 11;
    pub(super) const REPORT: u8 = 18;
    pub(super) const HEARTBEAT: u8 = 12;
    pub(super) const ACK_FAILED: u8 = 13;
    pub(super) const OPEN: u8 = 14;
    pub(super) const ADOPT: u8 = 15;
    pub(super) const ENDED: u8 = 16;
    pub(super) const RELAYED: u8 = 17;
}

/// The relay's task, in a topology that has one.
const RELAY_TASK: u32 = 999;
/// The id of a Storm tuple that is in no tree.
pub(super) const UNTRACKED: u64 = 0;

/// A frame from the task.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Frame {
    Pack(Emitted<Vec<u8>>),
    Plain(Emitted<Vec<Value>>),
    Notices(Emitted<Vec<Notice>>),
    Ack(u64),
    AckFailed(u64),
    Fail(u64),
    Reset(u64),
    Open(u64, Vec<u64>),
    Adopt(u64),
    /// The same, asked of the relay.
    AdoptThrough(u64),
    /// Notices that the relay is to pass on to this task.
    NoticesThrough(u32, Vec<Notice>),
    /// Whether a tree counts as acked.
    Ended(bool),
    Error(String),
    Count(String, u64),
    Report(String),
    Heartbeat,
}

/// One Storm tuple that the task has emitted.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Emitted<B> {
    /// `None` if Storm's grouping chooses.
    pub task: Option<u32>,
    pub stream: String,
    /// A bolt's anchors, or a spout's tree.
    pub ids: Vec<u64>,
    pub body: B,
}

impl Emitted<Vec<u8>> {
    pub(super) fn header(&self) -> PackHeader {
        PackHeader::take(&mut &*self.body).unwrap()
    }

    /// Its sharing, number of records, origins and records. `None` for a signal or a filler.
    fn parts(&self) -> Option<(PackSharing, usize, &[u8], &[u8])> {
        let mut body = &*self.body;
        match PackHeader::take(&mut body).unwrap() {
            PackHeader::Records {
                sharing,
                count,
                origin_bytes,
                stamp_bytes,
                ..
            } => Some((
                sharing,
                count,
                &body[..origin_bytes],
                &body[origin_bytes + stamp_bytes..],
            )),
            _ => None,
        }
    }

    /// Whether it may be skipped once it is overdue.
    pub(super) fn is_replayed(&self) -> bool {
        matches!(
            self.header(),
            PackHeader::Records {
                sent_at: Some(_),
                ..
            }
        )
    }

    pub(super) fn is_probe(&self) -> bool {
        matches!(self.header(), PackHeader::Probe { .. })
    }

    pub(super) fn sharing(&self) -> PackSharing {
        self.parts().unwrap().0
    }

    /// Those of each record.
    pub(super) fn origins(&self) -> Vec<Origins> {
        let runs = OriginRun::all(self.parts().unwrap().2);
        let expand = |run| match run {
            OriginRun::Same(origins, records) => vec![origins; records],
            OriginRun::Consecutive(origins) => origins.map(Origins::One).collect(),
        };
        runs.map(Result::unwrap).flat_map(expand).collect()
    }

    /// Empty for a signal or a filler.
    pub(super) fn records<T: Tuple>(&self) -> Vec<T> {
        let Some((_, count, _, mut encoded)) = self.parts() else {
            return Vec::new();
        };
        let fields = T::fields().unwrap_or_default();
        let records = Vec::from_iter((0..count).map(|_| T::decode(&mut encoded, &fields).unwrap()));
        assert!(encoded.is_empty(), "bytes follow the pack's last record");
        records
    }
}

impl Frame {
    pub(super) fn signal(&self) -> Option<Signal> {
        match self {
            Self::Pack(pack) => match pack.header() {
                PackHeader::Signal { signal, .. } => Some(signal),
                _ => None,
            },
            _ => None,
        }
    }

    fn parse(mut body: &[u8]) -> Self {
        let body = &mut body;
        match body.get_u8() {
            kind::PACK => match take_emitted(body, take_bytes) {
                Emitted {
                    task: Some(RELAY_TASK),
                    body,
                    ..
                } => match &mut &*body {
                    body if body[0] == kind::ADOPT => Self::AdoptThrough((&body[1..]).get_u64()),
                    body => {
                        assert_eq!(body.get_u8(), kind::NOTICE);
                        Self::NoticesThrough(
                            body.get_u32(),
                            Notice::take_all(&take_bytes(body)).unwrap(),
                        )
                    }
                },
                Emitted {
                    task,
                    stream,
                    ids,
                    body,
                } if stream == "#notices" => {
                    let body = Notice::take_all(&body).unwrap();
                    Self::Notices(Emitted {
                        task,
                        stream,
                        ids,
                        body,
                    })
                }
                pack => Self::Pack(pack),
            },
            kind::TUPLE => Self::Plain(take_emitted(body, |it| values::take_all(it).unwrap())),
            kind::ACK => Self::Ack(body.get_u64()),
            kind::ACK_FAILED => Self::AckFailed(body.get_u64()),
            kind::OPEN => Self::Open(body.get_u64(), take_ids(body)),
            kind::ADOPT => Self::Adopt(body.get_u64()),
            kind::ENDED => Self::Ended(body.get_u8() != 0),
            kind::FAIL => Self::Fail(body.get_u64()),
            kind::RESET => Self::Reset(body.get_u64()),
            kind::ERROR => Self::Error(take_text(body)),
            kind::COUNT => Self::Count(take_text(body), body.get_u64()),
            kind::REPORT => Self::Report(take_text(body)),
            kind::HEARTBEAT => Self::Heartbeat,
            other => panic!("the task sent a frame of kind {other}"),
        }
    }
}

/// Dropping it closes both pipes, which ends the task.
pub(super) struct FakeBridge {
    topology: Topology,
    layout: Layout,
    component: usize,
    to_task: Option<Sender>,
    from_task: Option<Receiver>,
    unread: Vec<u8>,
    terminate: Option<oneshot::Sender<()>>,
    ended: oneshot::Receiver<Result<()>>,
}

impl FakeBridge {
    /// Plans `topology` as a submission does, and starts the first task of the component `id`.
    pub(super) async fn start(topology: &Topology, id: &str) -> Self {
        let plan = Plan::of(topology.clone(), Value::Null).unwrap();
        let manifest = &plan.jar_entries(&[])["resources/storm-rust/manifest"];
        let manifest = Manifest::from_bytes(manifest).unwrap();
        let (input, to_task) = pipe();
        let (from_task, output) = pipe();
        let (terminate, terminated) = oneshot::channel();
        let (tell, ended) = oneshot::channel();
        let built = topology.clone();
        let serve = move |mut input| {
            let start = pipes::read_start(&mut input)?;
            let terminated = async {
                match terminated.await {
                    Ok(()) => Ok(()),
                    Err(_) => std::future::pending().await,
                }
            };
            let build = |_| Ok(built.clone());
            run_task(&build, manifest, start, (input, output), terminated)
        };
        thread::spawn(move || tell.send(serve(input)));
        let mut bridge = Self {
            topology: topology.clone(),
            layout: Layout::embedded(topology.graph()).unwrap(),
            component: index_of(topology, id),
            to_task: Some(Sender::from_file(to_task).unwrap()),
            from_task: Some(Receiver::from_file(from_task).unwrap()),
            unread: Vec::new(),
            terminate: Some(terminate),
            ended,
        };
        let start = bridge.start_frame(&plan, id);
        bridge.send_frame(kind::START, &start).await;
        bridge
    }

    fn start_frame(&self, plan: &Plan, id: &str) -> Vec<u8> {
        let mut body = Vec::new();
        body.put_u32(self.tasks(id)[0]);
        put_bytes(&mut body, b"test-1-0");
        let ids = self.topology.components().iter().map(|spec| &*spec.id);
        let tasks = ids.flat_map(|id| self.tasks(id).into_iter().map(move |task| (task, id)));
        let relay = plan
            .definition
            .bolts
            .contains_key(RELAY)
            .then_some((RELAY_TASK, RELAY));
        let tasks = Vec::from_iter(tasks.chain(relay));
        body.put_u32(tasks.len() as u32);
        for (task, id) in tasks {
            body.put_u32(task);
            put_bytes(&mut body, id.as_bytes());
            body.put_u8(true.into());
        }
        let defined = plan.definition.spouts.get(id);
        let defined = defined.unwrap_or_else(|| &plan.definition.bolts[id]);
        let mut conf = plan.conf.clone();
        conf.merge(&serde_json::from_str::<Config>(defined.json_conf.as_ref().unwrap()).unwrap());
        let mut list = Vec::new();
        values::put_all(&mut list, &[Value::from_serde(&conf).unwrap()]).unwrap();
        body.put_slice(&list[size_of::<u32>()..]);
        body
    }

    /// The ids of a component's tasks.
    pub(super) fn tasks(&self, id: &str) -> Vec<u32> {
        let tasks = self.layout.tasks(index_of(&self.topology, id));
        tasks.iter().map(|&task| task.into()).collect()
    }

    /// Sends any frame. It waits while the pipe is full.
    pub(super) async fn send_frame(&mut self, kind: u8, body: &[u8]) {
        let mut frame = Vec::new();
        put_bytes(&mut frame, &[&[kind], body].concat());
        let write = self.to_task.as_mut().unwrap().write_all(&frame);
        (timeout(DEADLINE, write)
            .await
            .expect("the task does not read"))
        .unwrap();
    }

    /// The first task of `source`, and the index of the input by which the bolt takes from it.
    fn sender(&self, source: &str) -> (u32, usize) {
        let index = index_of(&self.topology, source);
        let mut inputs = self.topology.components()[self.component].inputs.iter();
        let input = inputs.position(|input| input.source == index);
        (
            self.tasks(source)[0],
            input.expect("the bolt has no such source"),
        )
    }

    /// The origin of the record at `index` in the Storm tuple `id` from `source`.
    pub(super) fn origin(&self, source: &str, id: u64, index: usize) -> u64 {
        u64::from(self.tasks(source)[0]) << NUMBER_BITS | id << 16 | index as u64
    }

    /// The Storm tuple `id`, as the spout `source` would send `records` to this bolt.
    pub(super) fn pack_of<T: Tuple>(
        &self,
        id: u64,
        source: &str,
        records: &[T],
        sharing: PackSharing,
    ) -> Vec<u8> {
        let mut origins = RunWriter::default();
        origins
            .push_consecutive(self.origin(source, id, 0)..self.origin(source, id, records.len()));
        let origins = origins.finish();
        let header = PackHeader::Records {
            attempt: 0,
            input: self.sender(source).1,
            sharing,
            count: records.len(),
            origin_bytes: origins.len(),
            stamp_bytes: 0,
            sent_at: None,
            has_replays: false,
        };
        let mut bytes = [&header.to_bytes(), origins].concat();
        records
            .iter()
            .for_each(|record| record.encode(&mut bytes).unwrap());
        bytes
    }

    /// Gives a bolt the Storm tuple `id`, which holds these bytes as its pack.
    pub(super) async fn send_pack(&mut self, id: u64, source: &str, pack: &[u8]) {
        let mut body = self.received(id, source);
        put_bytes(&mut body, pack);
        self.send_frame(kind::PACK, &body).await;
    }

    /// Gives a bolt the Storm tuple `id`, which holds a shared pack of `records`.
    pub(super) async fn send_records<T: Tuple>(&mut self, id: u64, source: &str, records: &[T]) {
        let pack = self.pack_of(id, source, records, PackSharing::Shared);
        self.send_pack(id, source, &pack).await;
    }

    pub(super) async fn send_signal(&mut self, source: &str, signal: Signal) {
        let input = self.sender(source).1;
        let pack = PackHeader::Signal {
            input,
            attempt: 0,
            signal,
        }
        .to_bytes();
        self.send_pack(UNTRACKED, source, &pack).await;
    }

    pub(super) async fn send_probe(&mut self, id: u64, source: &str) {
        let (origin, input) = self.sender(source);
        let pack = PackHeader::Probe {
            attempt: 0,
            input,
            origin: origin.into(),
        }
        .to_bytes();
        self.send_pack(id, source, &pack).await;
    }

    /// Gives a bolt the plain Storm tuple `id`.
    pub(super) async fn send_plain(
        &mut self,
        id: u64,
        source: &str,
        stream: &str,
        tuple: &[Value],
    ) {
        let mut body = self.received(id, source);
        put_bytes(&mut body, stream.as_bytes());
        values::put_all(&mut body, tuple).unwrap();
        self.send_frame(kind::TUPLE, &body).await;
    }

    fn received(&self, id: u64, source: &str) -> Vec<u8> {
        [&id.to_be_bytes()[..], &self.sender(source).0.to_be_bytes()].concat()
    }

    pub(super) async fn set_active(&mut self, active: bool) {
        let kind = if active {
            kind::ACTIVATE
        } else {
            kind::DEACTIVATE
        };
        self.send_frame(kind, &[]).await;
    }

    /// Tells a spout that its tree `id` is complete.
    pub(super) async fn ack(&mut self, id: u64) {
        self.send_frame(kind::ACK, &id.to_be_bytes()).await;
    }

    pub(super) async fn fail(&mut self, id: u64) {
        self.send_frame(kind::FAIL, &id.to_be_bytes()).await;
    }

    /// Tells a spout that a bolt has reset the timeout of its tree `id`.
    pub(super) async fn reset(&mut self, id: u64) {
        self.send_frame(kind::RESET, &id.to_be_bytes()).await;
    }

    /// Tells a bolt, as the relay would, whether its tree `id` is complete or has failed.
    pub(super) async fn relay_outcome(&mut self, id: u64, is_complete: bool) {
        let (mut frames, mut body) = (Vec::new(), Vec::new());
        put_bytes(
            &mut frames,
            &[
                &[if is_complete { kind::ACK } else { kind::FAIL }][..],
                &id.to_be_bytes(),
            ]
            .concat(),
        );
        put_bytes(&mut body, &frames);
        self.send_frame(kind::RELAYED, &body).await;
    }

    pub(super) async fn send_notice(&mut self, notice: &Notice) {
        let (mut bytes, mut body) = (Vec::new(), Vec::new());
        notice.put(&mut bytes);
        put_bytes(&mut body, &bytes);
        self.send_frame(kind::NOTICE, &body).await;
    }

    /// Cancel-safe. `None` once the task has closed its pipe.
    async fn read(&mut self) -> Option<Frame> {
        loop {
            if let Some((length, rest)) = self.unread.split_first_chunk()
                && let Some(body) = rest.get(..u32::from_be_bytes(*length) as usize)
            {
                let (frame, size) = (Frame::parse(body), length.len() + body.len());
                self.unread.drain(..size);
                return Some(frame);
            }
            self.unread.reserve(4096);
            let pipe = self.from_task.as_mut().unwrap();
            if pipe.read_buf(&mut self.unread).await.unwrap() == 0 {
                return None;
            }
        }
    }

    /// Skips frames up to the first that `pick` accepts.
    pub(super) async fn find<T>(&mut self, mut pick: impl FnMut(Frame) -> Option<T>) -> T {
        let found = async {
            while let Some(frame) = self.read().await {
                if let Some(picked) = pick(frame) {
                    return picked;
                }
            }
            panic!("the task has ended: {:?}", self.ended().await)
        };
        timeout(DEADLINE, found)
            .await
            .expect("the frame did not come")
    }

    /// The next frame, leaving out heartbeats and statistics.
    pub(super) async fn next(&mut self) -> Frame {
        let is_periodic = |frame: &Frame| {
            matches!(
                frame,
                Frame::Heartbeat | Frame::Count(..) | Frame::Report(_) | Frame::Ended(_)
            )
        };
        self.find(|frame| (!is_periodic(&frame)).then_some(frame))
            .await
    }

    /// The next frame, which must be a pack.
    pub(super) async fn next_pack(&mut self) -> Emitted<Vec<u8>> {
        match self.next().await {
            Frame::Pack(pack) => pack,
            other => panic!("expected a pack, but got {other:?}"),
        }
    }

    /// The next frames, which must be packs and hold exactly `count` records between them.
    pub(super) async fn next_packs<T: Tuple>(&mut self, count: usize) -> Vec<Emitted<Vec<u8>>> {
        let (mut packs, mut seen) = (Vec::new(), 0);
        while seen < count {
            let pack = self.next_pack().await;
            seen += pack.records::<T>().len();
            packs.push(pack);
        }
        assert_eq!(seen, count, "more records came than were expected");
        packs
    }

    /// The frames of [`next`](Self::next) that come before `last`.
    pub(super) async fn until(&mut self, last: &Frame) -> Vec<Frame> {
        let mut frames = Vec::new();
        loop {
            match self.next().await {
                frame if frame == *last => return frames,
                frame => frames.push(frame),
            }
        }
    }

    /// Checks that [`next`](Self::next) has nothing for a while.
    pub(super) async fn assert_quiet(&mut self) {
        assert_eq!(self.next_unless_quiet().await, None);
    }

    pub(super) async fn next_unless_quiet(&mut self) -> Option<Frame> {
        timeout(QUIET, self.next()).await.ok()
    }

    /// Closes the task's input, as the bridge does when Storm stops the task.
    pub(super) fn close_input(&mut self) {
        self.to_task = None;
    }

    /// Stops reading for good, as a worker that has been killed does.
    pub(super) fn close_output(&mut self) {
        self.from_task = None;
    }

    /// Stands for the supervisor's SIGTERM.
    pub(super) fn terminate(&mut self) {
        self.terminate.take().unwrap().send(()).unwrap();
    }

    /// Waits for the result that the task's process would exit with.
    pub(super) async fn ended(&mut self) -> Result<()> {
        let ended = timeout(DEADLINE, &mut self.ended).await;
        ended.expect("the task goes on").expect("the task panicked")
    }
}

fn index_of(topology: &Topology, id: &str) -> usize {
    let index = topology
        .components()
        .iter()
        .position(|spec| &*spec.id == id);
    index.unwrap_or_else(|| panic!("there is no component `{id}`"))
}

fn pipe() -> (File, File) {
    let (reader, writer) = io::pipe().unwrap();
    (OwnedFd::from(reader).into(), OwnedFd::from(writer).into())
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u32(bytes.len() as u32);
    out.put_slice(bytes);
}

fn take_bytes(body: &mut &[u8]) -> Vec<u8> {
    let length = body.get_u32() as usize;
    body.split_off(..length).unwrap().to_vec()
}

fn take_text(body: &mut &[u8]) -> String {
    String::from_utf8(take_bytes(body)).unwrap()
}

fn take_ids(body: &mut &[u8]) -> Vec<u64> {
    (0..body.get_u32()).map(|_| body.get_u64()).collect()
}

fn take_emitted<B>(body: &mut &[u8], take_body: impl FnOnce(&mut &[u8]) -> B) -> Emitted<B> {
    Emitted {
        task: Some(body.get_u32()).filter(|&task| task != 0),
        stream: take_text(body),
        ids: take_ids(body),
        body: take_body(body),
    }
}
