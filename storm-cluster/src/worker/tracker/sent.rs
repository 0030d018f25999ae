//! The trees that a spout, or a bolt with windows, has in flight, and the records that each stands for.

use std::ops::Range;

use foldhash::HashMap;
use storm_core::internal::{AckDeltas, ComponentSpec, Root};
use storm_core::{Failure, FailureKind};
use tokio::time::Instant;

use super::sent_packs::{SentPack, SentPacks, SentRecord};
use super::suspects::Suspects;
use super::{BRANCH, TreeIds};
use crate::worker::wire::frame::{Outbound, TupleOutcome};
use crate::worker::wire::notice::Notice;
use crate::worker::wire::origins::OriginSet;

/// A max pending is split into so many packs, so that the pipeline stays full.
const PACKS_IN_FLIGHT: usize = 8;

pub(in crate::worker) struct SentTuples {
    trees: HashMap<u64, Tree>,
    tree_ids: TreeIds,
    packs: SentPacks,
    /// By tree, each with the sweep before it started. They are no records, so Storm does not count them.
    probes: HashMap<u64, (Root, u64)>,
    pack_limit: usize,
    suspects: Suspects,
    sweeps: u64,
    /// For a bolt, the relay's task.
    relay: Option<u32>,
    pub(super) tell_owner: Box<dyn Fn(AckDeltas) + Send>,
}

/// The executor has counted each of its records once for it.
struct Tree {
    origins: OriginSet,
    /// Whether what becomes of the tree becomes of each record. If not, it fails only by a loss.
    is_alone: bool,
    /// `None` if a bolt has opened it.
    sent_at: Option<Instant>,
    /// The sweep before it started, or its timeout was last reset.
    sweep: u64,
}

impl SentTuples {
    /// A timeout strikes at most an eighth late.
    pub(in crate::worker) const SWEEPS_PER_TIMEOUT: u32 = 8;

    pub(in crate::worker) fn new(
        task: u32,
        max_pending: Option<usize>,
        mut tree_ids: TreeIds,
        relay: Option<u32>,
        tell_owner: impl Fn(AckDeltas) + Send + 'static,
    ) -> Self {
        Self {
            trees: HashMap::default(),
            packs: SentPacks::new(task, tree_ids.next()),
            tree_ids,
            probes: HashMap::default(),
            pack_limit: max_pending.map_or(usize::MAX, |most| most.div_ceil(PACKS_IN_FLIGHT)),
            suspects: Suspects::default(),
            sweeps: 0,
            relay,
            tell_owner: Box::new(tell_owner),
        }
    }

    /// The most records that a pack should have just now.
    pub(in crate::worker) fn pack_limit(&self) -> usize {
        self.pack_limit
    }

    /// The most records that this one's pack may have, if it is the replay of one that was lost.
    #[inline]
    pub(in crate::worker) fn suspect_limit(&mut self, record: SentRecord) -> Option<usize> {
        self.suspects.pack_limit(record.hash?, record.root)
    }

    /// Starts the tree of one Storm tuple. Gives its id, and the origins of the records.
    pub(in crate::worker) fn insert(
        &mut self,
        records: Vec<SentRecord>,
        is_alone: bool,
    ) -> (u64, Range<u64>) {
        let origins = self.packs.insert(records);
        let tree = Tree {
            origins: OriginSet::of_sorted(std::slice::from_ref(&origins)),
            is_alone,
            sent_at: Some(Instant::now()),
            sweep: self.sweeps,
        };
        let id = self.tree_ids.next();
        self.trees.insert(id, tree);
        (id, origins)
    }

    /// Has `write` append the first tuple of `tree`, with the ids that it is given.
    pub(in crate::worker) fn start(
        &self,
        tree: u64,
        out: &mut Vec<u8>,
        write: impl FnOnce(&[u64], &mut Vec<u8>),
    ) {
        if self.relay.is_none() {
            return write(&[tree], out);
        }
        Outbound::Open(BRANCH, &[tree]).put(out);
        write(&[BRANCH], out);
        Outbound::Ack(BRANCH).put(out);
        self.adopt(tree, out);
    }

    fn adopt(&self, tree: u64, out: &mut Vec<u8>) {
        self.relay
            .map_or(Outbound::Adopt(tree), |relay| Outbound::AdoptThrough {
                relay,
                tree,
            })
            .put(out);
    }

    /// Starts the tree of a probe, and gives its id.
    pub(in crate::worker) fn insert_probe(&mut self, root: Root) -> u64 {
        let id = self.tree_ids.next();
        self.probes.insert(id, (root, self.sweeps));
        id
    }

    pub(in crate::worker) fn end_probe(&self, root: Root, outcome: TupleOutcome) {
        let mut deltas = AckDeltas::default();
        match outcome {
            TupleOutcome::Acked => deltas.add(root, -1),
            _ => deltas.fail(Some(root), &Failure::new(FailureKind::Unknown)),
        }
        (self.tell_owner)(deltas);
    }

    /// A record that is no longer in flight has failed already, and is passed over.
    pub(in crate::worker) fn hear(
        &mut self,
        notices: Vec<Notice>,
        owner: &ComponentSpec,
        out: &mut Vec<u8>,
    ) {
        let mut deltas = AckDeltas::default();
        for notice in notices {
            let is_alone = matches!(notice, Notice::Branched { .. });
            match notice {
                Notice::Failed(failure, origins) => self.packs.visit(
                    &origins,
                    |pack| pack.has_failure = true,
                    |record| deltas.failures.push((record.root, failure.clone())),
                ),
                Notice::Answered(answer, origins) => self.packs.visit(
                    &origins,
                    |_| {},
                    |record| {
                        if let Err(error) = owner.take_answer(record.root, &answer) {
                            let failure =
                                Failure::new(FailureKind::Failed).with_component(owner.id.clone());
                            deltas.failures.push((
                                record.root,
                                failure.with_message(error.context("an answer")),
                            ));
                        }
                    },
                ),
                Notice::Moved { tree: id, origins } | Notice::Branched { tree: id, origins } => {
                    let count = |record: SentRecord| deltas.add(record.root, 1);
                    self.packs.visit(&origins, |pack| pack.trees += 1, count);
                    let tree = Tree {
                        origins,
                        is_alone,
                        sent_at: None,
                        sweep: self.sweeps,
                    };
                    self.trees.insert(id, tree);
                    self.adopt(id, out);
                }
            }
        }
        (self.tell_owner)(deltas);
    }

    pub(in crate::worker) fn resolve(&mut self, id: u64, outcome: TupleOutcome, out: &mut Vec<u8>) {
        if let Some((root, _)) = self.probes.remove(&id) {
            return self.end_probe(root, outcome);
        }
        let Some(tree) = self.trees.remove(&id) else {
            return;
        };
        let (mut deltas, mut count, mut lost) = (AckDeltas::default(), 0, Vec::new());
        let (is_complete, mut has_failure) = (outcome == TupleOutcome::Acked, false);
        let leave = |pack: &mut SentPack| {
            pack.trees -= 1;
            has_failure |= std::mem::take(&mut pack.has_failure);
        };
        self.packs.visit(&tree.origins, leave, |record| {
            count += 1;
            match is_complete {
                true => deltas.add(record.root, -1),
                false => lost.push(record),
            }
        });
        if !lost.is_empty() {
            let failure = Failure::new(match outcome {
                TupleOutcome::TimedOut if tree.is_alone || count == 1 => FailureKind::TimedOut,
                _ if tree.is_alone => FailureKind::Unknown,
                _ => FailureKind::PackFailed,
            });
            (deltas.failures).extend(lost.iter().map(|record| (record.root, failure.clone())));
            // The loss of a bolt's branch has been charged to the records that it descends from.
            if !tree.is_alone || tree.sent_at.is_some() {
                (self.suspects).add(lost.iter().filter_map(|record| record.hash), count);
            }
        }
        (self.tell_owner)(deltas);

        // A tree that a bolt has opened continues one that is counted already.
        let acked = is_complete && !has_failure;
        if self.relay.is_none() && (tree.sent_at.is_some() || !acked) {
            let after = tree.sent_at.map(|at| at.elapsed()).unwrap_or_default();
            Outbound::Ended { acked, after }.put(out);
        }
    }

    pub(in crate::worker) fn reset_timeout(&mut self, id: u64) {
        if let Some(tree) = self.trees.get_mut(&id) {
            tree.sweep = self.sweeps;
        }
    }

    /// Fails the trees that are overdue. Sweeps are counted and not timed, as outcomes wait unread
    /// for as long as the spout blocks its thread.
    pub(in crate::worker) fn sweep(&mut self, out: &mut Vec<u8>) {
        self.sweeps += 1;
        self.suspects.forget_old();
        let is_overdue = |tree: &Tree| self.sweeps - tree.sweep > Self::SWEEPS_PER_TIMEOUT.into();
        let overdue = self.trees.iter().filter(|(_, tree)| is_overdue(tree));
        let first_origin = |tree: &Tree| tree.origins.ranges().next().map(|range| range.start);
        let mut overdue = Vec::from_iter(overdue.map(|(&id, tree)| (first_origin(tree), id)));
        let lost_probes = self
            .probes
            .iter()
            .filter(|(_, (_, sweep))| self.sweeps - sweep > Self::SWEEPS_PER_TIMEOUT.into());
        overdue.extend(lost_probes.map(|(&id, _)| (None, id)));
        // The spout replays them in this order.
        overdue.sort_unstable();
        for (_, id) in overdue {
            self.resolve(id, TupleOutcome::TimedOut, out);
        }
    }
}
