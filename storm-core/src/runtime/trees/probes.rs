//! Finding out how many of a spout's records are still queued.
//!
//! Acks cannot tell, since windows, commits and tickets keep trees open on purpose. So a probe
//! follows the records through the same queues, and each bolt acks it as soon as it has executed
//! what came before. When the probe's tree is complete, those records are no longer queued.

use std::collections::VecDeque;

use tokio::time::Instant;

use crate::ack::Root;
use crate::runtime::adaptive_limit::AdaptiveLimit;
use crate::runtime::task::Task;

/// The first limit of a whole spout. A bolt that takes a second for each record gets through it in
/// about half the default timeout.
const LARGEST_FIRST_LIMIT: usize = 16;
const FIRST_RECORDS_PER_TASK: usize = 4;
/// Several probes are out at once, so that the queues never run dry while one is on its way back.
const PROBES_PER_LIMIT: usize = 4;

struct SentProbe {
    root: Root,
    at: Instant,
    /// How many records the task had ever sent, and how many of them were queued.
    sent: u64,
    queued: usize,
    /// Whether it has come back, or has been lost.
    came_back: Option<bool>,
}

pub(super) struct Probes {
    limit: AdaptiveLimit,
    /// Totals of tracked records: sent, followed by a probe, and known to have been executed.
    sent: u64,
    probed: u64,
    passed: u64,
    out: VecDeque<SentProbe>,
}

impl Probes {
    /// `None` for a spout with a max pending of its own, without ackers, or on a transport that
    /// carries no probes.
    pub(super) fn of(task: &Task) -> Option<Self> {
        let (setup, settings) = (&task.setup, &task.setup.settings);
        let most = setup.most_queued.filter(|_| setup.has_adaptive_limit())?;
        let bolts = setup.topology.graph.downstream_of(setup.component);
        let tasks = || bolts.iter().map(|&bolt| setup.layout.tasks(bolt).len());
        let widest = tasks().max().unwrap_or(1);
        let share = |records: usize| records.div_ceil(task.context.task_count());
        let first = share(LARGEST_FIRST_LIMIT.min(FIRST_RECORDS_PER_TASK * widest));
        Some(Self {
            limit: AdaptiveLimit::new(
                first,
                most,
                [widest, tasks().sum()].map(share),
                settings.message_timeout,
                setup.max_record_bytes.is_some(),
            ),
            sent: 0,
            probed: 0,
            passed: 0,
            out: VecDeque::new(),
        })
    }

    pub(super) fn records_per_probe(&self) -> usize {
        self.limit.size().div_ceil(PROBES_PER_LIMIT)
    }

    /// A record that has had its outcome is not queued either, so `in_flight` is a second bound.
    fn queued(&self, in_flight: usize) -> usize {
        in_flight.min((self.sent - self.passed) as usize)
    }

    /// How many more records may be sent.
    pub(super) fn room(&self, in_flight: usize) -> usize {
        self.limit.size().saturating_sub(self.queued(in_flight))
    }

    pub(super) fn note_sent(&mut self, records: usize) {
        self.sent += records as u64;
    }

    /// A spout that is far from its limit needs no probes.
    pub(super) fn is_due(&self, in_flight: usize) -> bool {
        let unprobed = (self.sent - self.probed) as usize;
        self.queued(in_flight) * 2 >= self.limit.size()
            && unprobed > 0
            && (unprobed >= self.records_per_probe() || self.out.is_empty())
    }

    pub(super) fn start(&mut self, root: Root, in_flight: usize, now: Instant) {
        self.probed = self.sent;
        self.out.push_back(SentProbe {
            root,
            at: now,
            sent: self.sent,
            queued: self.queued(in_flight),
            came_back: None,
        });
    }

    /// Takes probes in the order of sending. Each goes only where tuples went since the one before,
    /// so it proves nothing about earlier records until that one has ended too.
    pub(super) fn end(&mut self, root: Root, came_back: bool, now: Instant) {
        if let Some(probe) = self.out.iter_mut().find(|probe| probe.root == root) {
            probe.came_back = Some(came_back);
        }
        while let Some(probe) = self.out.pop_front_if(|probe| probe.came_back.is_some()) {
            let passed = (probe.sent - std::mem::replace(&mut self.passed, probe.sent)) as usize;
            match probe.came_back {
                Some(true) => self.limit.adjust(passed, probe.queued, now - probe.at),
                _ => self.limit.shrink(),
            }
        }
    }
}
