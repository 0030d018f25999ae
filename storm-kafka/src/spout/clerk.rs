//! Committing and measuring lag on a timer. It has its own thread, so that it goes on while the
//! spout is throttled, and reading goes on while it waits for a broker.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rdkafka::types::RDKafkaErrorCode::{
    AssignmentLost, IllegalGeneration, RebalanceInProgress, StaleMemberEpoch, UnknownMemberId,
};

use super::group::Member;
use super::lease::{Commits, Lease};
use super::reader::Job;
use crate::lag::Lag;
use crate::source::FirstOffset;
use crate::trouble::describe;

const LAG_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(super) struct Clerk<'a> {
    pub(super) job: &'a Job,
    pub(super) member: &'a Member,
    pub(super) commits: &'a Commits,
}

impl Clerk<'_> {
    /// Runs until the other end of `alive` is dropped.
    pub(super) fn run(self, alive: &Receiver<()>) {
        let mut lag = Lag::new(&self.job.task);
        let commit_interval = self.job.options.commit_interval;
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

    /// Says whether the broker has taken it.
    pub(super) fn commit(self) -> bool {
        let Err(error) = self.commits.commit(self.member) else {
            return true;
        };
        match error.rdkafka_error_code() {
            // Routine while partitions move. Whoever gets them reads some records again.
            Some(
                AssignmentLost | IllegalGeneration | RebalanceInProgress | StaleMemberEpoch
                | UnknownMemberId,
            ) => tracing::warn!(%error, "the consumer group has refused a commit"),
            _ => (self.job.trouble).report(format_args!("cannot commit: {}", describe(&error))),
        }
        false
    }

    fn measure(self, lag: &mut Lag) {
        let leases: Vec<Arc<Lease>> = self.commits.leases();
        let partitions: Vec<_> = leases.iter().map(|lease| lease.address()).collect();
        match FirstOffset::Latest.look_up(self.member, &partitions) {
            Ok(ends) => lag.set(
                (leases.iter().zip(ends))
                    .map(|(lease, end)| (lease.address(), end - lease.commit_point())),
            ),
            Err(error) => (self.job.trouble).report(format_args!(
                "cannot find the ends of the partitions: {}",
                describe(&error)
            )),
        }
    }
}
