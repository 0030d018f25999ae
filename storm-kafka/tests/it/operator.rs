//! What operators and other producers do to a topic. The example's tests need none of it.

use std::ops::Range;

use rdkafka::Offset;
use rdkafka::admin::{AdminOptions, NewPartitions};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::message::OwnedMessage;
use rdkafka::producer::Producer;

use crate::broker::{PATIENCE, Topic, admin, client};

impl Topic {
    pub(crate) async fn grow(&mut self, partitions: i32) {
        let (admin, more) = (admin(), NewPartitions::new(self.name, partitions as usize));
        let grown = admin.create_partitions([&more], &AdminOptions::new()).await;
        grown.unwrap().remove(0).unwrap();
        self.partitions = partitions;
        self.await_leaders().await;
        self.producer = client().create().unwrap();
    }

    /// Removes records, as retention does.
    pub(crate) async fn delete_below(&self, offset: i64) {
        let (admin, below) = (admin(), self.all_at(Offset::Offset(offset)));
        let deleted = admin.delete_records(&below, &AdminOptions::new()).await;
        deleted.unwrap();
    }

    /// Writes each range of numbers in a transaction, and commits it or not.
    pub(crate) fn transact(&mut self, ranges: impl IntoIterator<Item = (Range<u64>, bool)>) {
        let transactional = client()
            .set("transactional.id", self.name)
            .create()
            .unwrap();
        let plain = std::mem::replace(&mut self.producer, transactional);
        self.producer.init_transactions(PATIENCE).unwrap();
        for (numbers, commits) in ranges {
            self.producer.begin_transaction().unwrap();
            self.fill(numbers);
            match commits {
                true => self.producer.commit_transaction(PATIENCE).unwrap(),
                false => self.producer.abort_transaction(PATIENCE).unwrap(),
            }
        }
        self.producer = plain;
    }

    /// Commits as an operator does. The group must have no members.
    pub(crate) fn commit(&self, offset: i64) {
        let all = self.all_at(Offset::Offset(offset));
        self.outsider.commit(&all, CommitMode::Sync).unwrap();
    }

    pub(crate) fn reread(&mut self, count: usize) -> Vec<OwnedMessage> {
        self.reader = None;
        self.read(count)
    }
}
