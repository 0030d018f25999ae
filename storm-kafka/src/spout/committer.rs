//! Commits offsets and measures lag on a timer. This runs on its own thread, so that commits go on
//! while the spout is throttled, and reading goes on while a commit waits for a broker.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rdkafka::types::RDKafkaErrorCode::{
    AssignmentLost, IllegalGeneration, RebalanceInProgress, StaleMemberEpoch, UnknownMemberId,
};

use super::group::GroupConsumer;
use super::partition::{CommitTable, OwnedPartition};
use super::reader::Reader;
use crate::lag::LagGauges;
use crate::reporter::describe;
use crate::source::FirstOffset;

const LAG_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(super) struct OffsetCommitter<'a> {
    pub(super) reader: &'a Reader,
    pub(super) consumer: &'a GroupConsumer,
    pub(super) commits: &'a CommitTable,
}

impl OffsetCommitter<'_> {
    /// Runs until the other end of `alive` is dropped.
    pub(super) fn run(self, alive: &Receiver<()>) {
        let mut lag = LagGauges::new(&self.reader.task);
        let commit_interval = self.reader.options.commit_interval;
        let (mut committed, mut measured) = (Instant::now(), Instant::now());
        let pause = commit_interval.min(LAG_INTERVAL);
        while alive.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            if committed.elapsed() >= commit_interval {
                committed = Instant::now();
                self.commit();
            }
            if measured.elapsed() >= LAG_INTERVAL {
                measured = Instant::now();
                self.measure(&mut lag);
            }
        }
    }

    /// Commits what is done, and says whether the broker has accepted it.
    pub(super) fn commit(self) -> bool {
        let Err(error) = self.commits.commit(self.consumer) else {
            return true;
        };
        match error.rdkafka_error_code() {
            // These errors are routine during a rebalance. The next owner reads some records again.
            Some(
                AssignmentLost | IllegalGeneration | RebalanceInProgress | StaleMemberEpoch
                | UnknownMemberId,
            ) => tracing::warn!(%error, "the consumer group has refused a commit"),
            _ => (self.reader.reporter).report(format_args!("cannot commit: {}", describe(&error))),
        }
        false
    }

    fn measure(self, lag: &mut LagGauges) {
        let partitions: Vec<Arc<OwnedPartition>> = self.commits.partitions();
        let asked: Vec<_> = partitions
            .iter()
            .map(|owned| owned.topic_partition())
            .collect();
        let ends = FirstOffset::Latest.look_up(self.consumer, &asked);
        lag.set(partitions.iter().zip(ends).map(|(owned, end)| {
            let partition = owned.topic_partition();
            let report = |error: &_| self.reader.reporter.report_unavailable(partition, error);
            let end = end.inspect_err(report).ok();
            (partition, end.map(|end| end - owned.commit_point()))
        }));
    }
}
