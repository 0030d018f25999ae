//! Playing the coordinator, and the senders, of a batch bolt under test.

use super::{BoltTest, Fed, stand_in};
use crate::ack::Anchor;
use crate::builder::TopologyBuilder;
use crate::channel::{Attempt, BatchPhase, Mark, Order, Signal};
use crate::graph::{BatchSpec, Role};
use crate::runtime::Bolt;

impl<B: Bolt<Kind>, Kind> BoltTest<B, Kind> {
    /// Gives a batch bolt its whole share of a new attempt at the batch `txid`, from the first task
    /// of its first subscription. The result is acked once the share has been processed, which
    /// includes `finish_batch` unless the bolt waits for a [`commit`](Self::commit).
    ///
    /// # Panics
    /// If it is not a batch bolt, or as [`feed`](Self::feed).
    pub async fn feed_batch(
        &mut self,
        txid: u64,
        inputs: impl IntoIterator<Item = B::Input>,
    ) -> Fed {
        let id = self.attempts.len() as u64 + 1;
        let attempt = Attempt { era: 0, txid, id };
        self.attempts.push(attempt);
        let fed = self.order(attempt, BatchPhase::Process);
        let records: Vec<_> = (inputs.into_iter().map(|input| (input, Anchor::NONE))).collect();
        let (first, count) = (self.first_sender(), records.len() as u64);
        let mark = |serial, total| {
            Signal::Batch(Mark {
                serial,
                attempt,
                total,
            })
        };
        self.deliver_signal(first, mark(2 * id, None));
        self.deliver(first, records);
        for input in 0..self.harness.spec().data_inputs().len() {
            for &task in self.tasks_of(input) {
                let total = if (input, task) == first { count } else { 0 };
                self.deliver_signal((input, task), mark(2 * id + 1, Some(total)));
            }
        }
        self.settle().await;
        fed
    }

    /// Commits the last attempt at the batch `txid`. To replay a commit, feed the batch again.
    ///
    /// # Panics
    /// If that batch has not been fed.
    pub async fn commit(&mut self, txid: u64) -> Fed {
        let attempt = self.attempts.iter().rfind(|attempt| attempt.txid == txid);
        let fed = self.order(
            *attempt.expect("the batch has not been fed"),
            BatchPhase::Commit,
        );
        self.settle().await;
        fed
    }

    fn order(&self, attempt: Attempt, phase: BatchPhase) -> Fed {
        assert!(
            self.harness.spec().batch.is_some(),
            "it is not a batch bolt"
        );
        let input = self.harness.spec().data_inputs().len();
        let order = Order {
            attempt,
            phase,
            committed: 0,
            plan: None,
        };
        self.deliver_tracked((input, self.tasks_of(input)[0]), order)
    }
}

/// Lets the plain spouts that a batch bolt subscribes to stand in for a batch spout.
pub(super) fn adopt_stand_ins(builder: &mut TopologyBuilder, bolt: usize) {
    let components = &builder.components;
    let sources = components[bolt].inputs.iter().map(|input| input.source);
    let stand_ins: Vec<_> = sources
        .filter(|&source| components[source].role == Role::Spout)
        .collect();
    if components[bolt].batch.is_none() || stand_ins.is_empty() {
        return;
    }
    let coordinator = Some(components.len());
    stand_in::<Order>(builder, "stand-in-coordinator");
    for source in stand_ins {
        builder.components[source].batch = Some(BatchSpec {
            coordinator,
            ..BatchSpec::default()
        });
    }
}
