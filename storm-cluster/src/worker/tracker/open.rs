//! The Storm tuples that a bolt has not answered yet, and the roots of their records.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use storm_core::Failure;
use storm_core::internal::{AckDeltas, Proxies, Root};
use tokio::time::Instant;

use super::notices::{NoticeBuffers, distinct};
use super::{BRANCH, Relay, TreeIds};
use crate::process::Tuning;
use crate::worker::wire::frame::Outbound;
use crate::worker::wire::notice::Notice;
use crate::worker::wire::origins::{OriginSetBuilder, Origins};
use crate::worker::wire::pack::PackSharing;

/// A root is its tuple's id above its index in that tuple. The spare bit keeps the roots of two
/// tuples from being neighbours.
const INDEX_BITS: u32 = Tuning::MAX_PACK_RECORDS.ilog2() + 1;
/// More would take megabytes in every pack that has such a record.
const MAX_ORIGIN_RANGES: usize = 1 << 20;
const MAX_MESSAGE_BYTES: usize = 64 << 10;

/// The roots of one Storm tuple.
pub(in crate::worker) struct TupleRoots {
    id: u64,
    sharing: PackSharing,
    is_replayed: bool,
    roots: Vec<RootCount>,
}

struct RootCount {
    /// Its unfinished records, and their children that are in no pack yet. Zero once it has ended.
    count: i64,
    origins: Origins,
}

impl TupleRoots {
    pub(in crate::worker) fn new(id: u64, sharing: PackSharing, is_replayed: bool) -> Self {
        let roots = Vec::new();
        Self {
            id,
            sharing,
            is_replayed,
            roots,
        }
    }

    /// Gives a root to neighbouring records, if they are tracked.
    #[inline]
    pub(in crate::worker) fn add(&mut self, origins: Origins, records: usize) -> Option<Root> {
        if records == 0 || matches!(origins, Origins::Untracked) {
            return None;
        }
        let root = Root::new(self.id << INDEX_BITS | self.roots.len() as u64);
        let count = records as i64;
        self.roots.push(RootCount { count, origins });
        Some(root)
    }
}

#[inline]
fn split(root: Root) -> (u64, usize) {
    let index = root.number() & ((1 << INDEX_BITS) - 1);
    (root.number() >> INDEX_BITS, index as usize)
}

struct OpenTuple {
    sharing: PackSharing,
    /// Whether a timeout of its trees is sure to have its records replayed.
    is_replayed: bool,
    roots: Vec<RootCount>,
    /// Its roots that have not ended, and the packs and notices that will be anchored to it.
    unfinished: usize,
    has_failure: bool,
    /// Whether its trees stand for nothing but its open roots.
    is_exact: bool,
    /// When it arrived, or moved to its present trees.
    since: Instant,
    /// The same, or when its timeout was last reset.
    fresh_at: Instant,
}

/// What a bolt's record descends from.
#[derive(Clone)]
pub(in crate::worker) struct Lineage {
    pub sharing: PackSharing,
    pub origins: Origins,
    /// Whether a timeout of its trees is sure to have it replayed.
    pub is_replayed: bool,
    anchors: Anchors,
}

#[derive(Clone)]
enum Anchors {
    None,
    One(u64),
    Many(Arc<[u64]>),
}

impl Lineage {
    const UNTRACKED: Self = Self {
        sharing: PackSharing::Shared,
        origins: Origins::Untracked,
        is_replayed: false,
        anchors: Anchors::None,
    };

    /// The distinct ids of its Storm tuples, in order.
    #[inline]
    pub(in crate::worker) fn anchors(&self) -> &[u64] {
        match &self.anchors {
            Anchors::None => &[],
            Anchors::One(id) => std::slice::from_ref(id),
            Anchors::Many(ids) => ids,
        }
    }
}

pub(in crate::worker) struct OpenTuples {
    open: HashMap<u64, OpenTuple>,
    proxies: Proxies,
    /// That of the last proxy, whose records may go to many tasks.
    joint_lineage: Option<(Root, Lineage)>,
    notices: NoticeBuffers,
    tree_ids: TreeIds,
    timeout: Duration,
}

impl OpenTuples {
    pub(in crate::worker) fn new(
        message_timeout: Duration,
        tree_ids: TreeIds,
        relay: Option<Relay>,
    ) -> Self {
        Self {
            open: HashMap::default(),
            proxies: Proxies::default(),
            joint_lineage: None,
            notices: NoticeBuffers::new(relay),
            tree_ids,
            timeout: message_timeout,
        }
    }

    pub(in crate::worker) fn insert(&mut self, tuple: TupleRoots, out: &mut Vec<u8>) {
        let TupleRoots {
            id,
            sharing,
            is_replayed,
            roots,
        } = tuple;
        if roots.is_empty() {
            return Outbound::Ack(id).put(out);
        }
        let now = Instant::now();
        let tuple = OpenTuple {
            sharing,
            is_replayed,
            unfinished: roots.len(),
            roots,
            has_failure: false,
            is_exact: sharing == PackSharing::Alone,
            since: now,
            fresh_at: now,
        };
        self.open.insert(id, tuple);
    }

    pub(in crate::worker) fn proxy(&mut self, parents: &[Root]) -> Root {
        self.proxies.insert(parents)
    }

    pub(in crate::worker) fn apply(&mut self, deltas: AckDeltas, out: &mut Vec<u8>) {
        let deltas = self.proxies.resolve(deltas);
        for alike in deltas.failures.chunk_by(|(_, a), (_, b)| a == b) {
            self.fail(alike.iter().map(|&(root, _)| root), &alike[0].1, out);
        }
        for sum in deltas.sums {
            sum.roots().for_each(|root| self.add(root, sum.delta, out));
        }
    }

    /// Takes records from the count of their root, as their pack now retains its tuples.
    #[inline]
    pub(in crate::worker) fn sent(&mut self, root: Root, records: usize, out: &mut Vec<u8>) {
        if root.is_proxy() {
            let mut deltas = AckDeltas::default();
            deltas.add(root, -(records as i64));
            self.apply(deltas, out);
        } else {
            self.add(root, -(records as i64), out);
        }
    }

    #[inline]
    fn add(&mut self, root: Root, delta: i64, out: &mut Vec<u8>) {
        let (id, index) = split(root);
        if let Some(tuple) = self.open.get_mut(&id)
            && let Some(root) = tuple.roots.get_mut(index).filter(|root| root.count != 0)
        {
            root.count = root.count.wrapping_add(delta);
            if root.count == 0 {
                tuple.is_exact = tuple.sharing == PackSharing::Alone;
                tuple.unfinished -= 1;
                if tuple.unfinished == 0 {
                    self.ack(id, out);
                }
            }
        }
    }

    fn ack(&mut self, id: u64, out: &mut Vec<u8>) {
        if let Some(tuple) = self.open.remove(&id) {
            tuple.ack(id).put(out);
        }
    }

    /// Keeps a tuple unanswered until something that is anchored to it has left.
    #[inline]
    pub(in crate::worker) fn retain(&mut self, id: u64) {
        if let Some(tuple) = self.open.get_mut(&id) {
            tuple.unfinished += 1;
        }
    }

    /// Undoes one [`retain`](Self::retain).
    pub(in crate::worker) fn release(&mut self, id: u64, out: &mut Vec<u8>) {
        if let Some(tuple) = self.open.get_mut(&id) {
            tuple.unfinished -= 1;
            if tuple.unfinished == 0 {
                self.ack(id, out);
            }
        }
    }

    #[inline]
    fn find(&self, root: Root) -> Option<(u64, &OpenTuple, &RootCount)> {
        let (id, index) = split(root);
        let tuple = self.open.get(&id)?;
        let root = tuple.roots.get(index).filter(|root| root.count != 0)?;
        Some((id, tuple, root))
    }

    /// For a record with this root. Inputs that have ended are left out.
    #[inline]
    pub(in crate::worker) fn lineage(&mut self, root: Option<Root>) -> Lineage {
        match root {
            None => Lineage::UNTRACKED,
            Some(proxy) if proxy.is_proxy() => {
                let known = self.joint_lineage.take().filter(|(last, _)| *last == proxy);
                let known =
                    known.unwrap_or_else(|| (proxy, self.join(&self.proxies.expand([proxy]))));
                self.joint_lineage.insert(known).1.clone()
            }
            Some(root) => {
                (self.find(root)).map_or(Lineage::UNTRACKED, |(id, tuple, root)| Lineage {
                    sharing: tuple.sharing,
                    origins: root.origins.clone(),
                    is_replayed: tuple.is_replayed,
                    anchors: Anchors::One(id),
                })
            }
        }
    }

    fn join(&self, roots: &[Root]) -> Lineage {
        let (mut origins, mut are_known) = (OriginSetBuilder::default(), true);
        let (mut anchors, mut sharing) = (Vec::new(), None);
        for (id, tuple, root) in roots.iter().filter_map(|&root| self.find(root)) {
            are_known &= origins.add(&root.origins);
            if anchors.last() != Some(&id) {
                anchors.push(id);
                let is_alike = sharing.is_none_or(|sharing| sharing == tuple.sharing);
                sharing = Some(if is_alike {
                    tuple.sharing
                } else {
                    PackSharing::Apart
                });
            }
        }
        let Some(sharing) = sharing else {
            return Lineage::UNTRACKED;
        };
        let origins = origins.finish();
        let (sharing, origins) = match are_known && origins.range_count() <= MAX_ORIGIN_RANGES {
            true => (sharing, Origins::Many(origins.into())),
            false => (sharing.max(PackSharing::Apart), Origins::Unknown),
        };
        Lineage {
            sharing,
            origins,
            is_replayed: false,
            anchors: Anchors::Many(distinct(&mut anchors).into()),
        }
    }

    /// Ends these roots, and tells their spouts why. Where only Storm knows those, it fails the
    /// whole tuple.
    #[cold]
    fn fail(&mut self, roots: impl Iterator<Item = Root>, failure: &Failure, out: &mut Vec<u8>) {
        let (mut origins, mut ended) = (OriginSetBuilder::default(), Vec::new());
        for (id, index) in roots.map(split) {
            let Some(tuple) = self.open.get_mut(&id) else {
                continue;
            };
            let Some(root) = tuple.roots.get_mut(index).filter(|root| root.count != 0) else {
                continue;
            };
            if origins.add(&root.origins) {
                root.count = 0;
                tuple.has_failure = true;
                tuple.is_exact = tuple.sharing == PackSharing::Alone;
                ended.push(id);
            } else {
                self.open.remove(&id);
                Outbound::Fail(id).put(out);
            }
        }
        let failure = match failure.message() {
            Some(text) if text.len() > MAX_MESSAGE_BYTES => {
                (failure.clone()).with_message(&text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)])
            }
            _ => failure.clone(),
        };
        let mut anchors = ended.clone();
        let anchors = distinct(&mut anchors);
        for (task, origins) in origins.finish_by_task() {
            self.notify(
                task,
                &Notice::Failed(failure.clone(), origins),
                anchors,
                out,
            );
        }
        ended.into_iter().for_each(|id| self.release(id, out));
    }

    /// Says whether it is known which records `root` descends from.
    pub(in crate::worker) fn answer(
        &mut self,
        root: Root,
        answer: &[u8],
        out: &mut Vec<u8>,
    ) -> bool {
        let (lineage, mut origins) = (self.lineage(Some(root)), OriginSetBuilder::default());
        let are_known = origins.add(&lineage.origins);
        for (task, origins) in origins.finish_by_task() {
            self.notify(
                task,
                &Notice::Answered(answer.to_vec(), origins),
                lineage.anchors(),
                out,
            );
        }
        are_known
    }

    fn notify(&mut self, task: u32, notice: &Notice, anchors: &[u64], out: &mut Vec<u8>) {
        anchors.iter().for_each(|&id| self.retain(id));
        self.notices.add(task, notice, anchors);
        if self.notices.is_full() {
            self.send_notices(out);
        }
    }

    pub(in crate::worker) fn send_notices(&mut self, out: &mut Vec<u8>) {
        for id in self.notices.send(out) {
            self.release(id, out);
        }
    }

    /// Has `write` append plain tuples with the anchors that it is given. They carry no origins,
    /// so they get new trees unless those of their inputs stand for nothing else.
    pub(in crate::worker) fn anchor_plain(
        &mut self,
        lineage: &Lineage,
        out: &mut Vec<u8>,
        write: impl FnOnce(&[u64], &mut Vec<u8>),
    ) {
        let mut origins = OriginSetBuilder::default();
        let anchors = lineage.anchors();
        if lineage.sharing == PackSharing::Alone
            || anchors.is_empty()
            || !origins.add(&lineage.origins)
        {
            return write(anchors, out);
        }
        let mut trees = Vec::new();
        for (task, origins) in origins.finish_by_task() {
            let tree = self.tree_ids.next();
            trees.push(tree);
            self.notify(task, &Notice::Branched { tree, origins }, anchors, out);
        }
        Outbound::Open(BRANCH, &trees).put(out);
        write(&[BRANCH], out);
        Outbound::Ack(BRANCH).put(out);
    }

    /// Moves the unfinished records of tuples that are `age` old to new trees. The old ones can
    /// then end, so a record that is held or slow keeps no other pending, and does not time it out.
    ///
    /// No pack may be open: it would be anchored to trees that its records are not in.
    pub(in crate::worker) fn move_unfinished(&mut self, age: Duration, out: &mut Vec<u8>) {
        let now = Instant::now();
        let is_due = |tuple: &OpenTuple| !tuple.is_exact && now - tuple.since >= age;
        let due = self.open.iter().filter(|(_, tuple)| is_due(tuple));
        let mut moves = Vec::new();
        for id in Vec::from_iter(due.map(|(&id, _)| id)) {
            let Some(tuple) = self.open.get_mut(&id) else {
                continue;
            };
            tuple.is_exact = true;
            let mut origins = OriginSetBuilder::default();
            let mut unfinished = tuple.roots.iter().filter(|root| root.count != 0);
            if !unfinished.all(|root| origins.add(&root.origins)) {
                continue;
            }
            let mut trees = Vec::new();
            for (task, origins) in origins.finish_by_task() {
                let tree = self.tree_ids.next();
                trees.push(tree);
                self.notify(task, &Notice::Moved { tree, origins }, &[id], out);
            }
            moves.push((id, trees));
        }
        self.send_notices(out);
        for (id, trees) in moves {
            if let Some(tuple) = self.open.get_mut(&id) {
                (tuple.since, tuple.fresh_at) = (now, now);
                // A tree of one record times out at the cost of an attempt, maybe of the last.
                tuple.is_replayed = false;
                tuple.ack(id).put(out);
                Outbound::Open(id, &trees).put(out);
            }
        }
    }

    pub(in crate::worker) fn fail_all(&mut self, out: &mut Vec<u8>) {
        for (id, _) in self.open.drain() {
            Outbound::Fail(id).put(out);
        }
    }

    /// Follows a rollback. A failure would have their records taken for the cause.
    pub(in crate::worker) fn ack_all(&mut self, out: &mut Vec<u8>) {
        (self.proxies, self.joint_lineage) = (Proxies::default(), None);
        for (id, _) in self.open.drain() {
            Outbound::Ack(id).put(out);
        }
    }

    /// Many records may ask for one tuple, and each reset costs Storm a message for each tree.
    pub(in crate::worker) fn renew(&mut self, roots: &[Root], out: &mut Vec<u8>) {
        let now = Instant::now();
        let roots = self.proxies.expand(roots.iter().copied());
        for alike in roots.chunk_by(|&a, &b| split(a).0 == split(b).0) {
            let id = split(alike[0]).0;
            if let Some(tuple) = self.open.get_mut(&id)
                && now - tuple.fresh_at >= self.timeout / 50
            {
                tuple.fresh_at = now;
                Outbound::Reset(id).put(out);
            }
        }
    }

    /// How long the timeouts of its tuples have been running: the shortest and the longest time.
    pub(in crate::worker) fn ages(&self) -> Option<(Duration, Duration)> {
        let times = || self.open.values().map(|tuple| tuple.fresh_at);
        Some((times().max()?.elapsed(), times().min()?.elapsed()))
    }
}

impl OpenTuple {
    fn ack(&self, id: u64) -> Outbound<'static> {
        match self.has_failure {
            false => Outbound::Ack(id),
            true => Outbound::AckFailed(id),
        }
    }
}
