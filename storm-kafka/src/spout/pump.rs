//! The reader's loop over one consumer: records go to the task, and partitions come and go.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{BorrowedMessage, Message};
use rdkafka::{Offset, TopicPartitionList};
use storm_core::{Result, Text};

use super::clerk::Clerk;
use super::feed::Chunk;
use super::group::{self, Change, Member};
use super::lease::Lease;
use super::reader::Job;
use crate::source::ANSWER_TIMEOUT;
use crate::trouble::describe;

/// The longest that the reader waits for records or for room, before it sees to the other.
const PATIENCE: Duration = Duration::from_millis(100);
/// How often it looks for offsets without records at the ends of its partitions.
const GAP_INTERVAL: Duration = Duration::from_millis(500);
const CENSUS_PATIENCE: Duration = Duration::from_millis(500);

struct Holding {
    lease: Arc<Lease>,
    /// Copies, since the task writes to the lease's cache lines for every record.
    topic: Text,
    partition: i32,
    /// One past the last record that was fetched.
    fetched: i64,
}

pub(super) struct Pump<'a> {
    job: &'a Job,
    member: &'a Member,
    clerk: Clerk<'a>,
    holdings: Vec<Holding>,
    /// Which of them the last record came from.
    current: usize,
    chunk: Chunk,
    is_paused: bool,
}

impl<'a> Pump<'a> {
    pub(super) fn new(clerk: Clerk<'a>) -> Self {
        Self {
            job: clerk.job,
            member: clerk.member,
            clerk,
            holdings: Vec::new(),
            current: 0,
            chunk: Chunk::default(),
            is_paused: false,
        }
    }

    pub(super) fn run(mut self) -> Result<()> {
        let outcome = self.pump();
        (self.holdings.iter()).for_each(|holding| holding.lease.ledger.lock().close());
        if outcome.is_ok() {
            self.skip_gaps();
        }
        self.clerk.commit();
        outcome.map_err(|error| format!("rejoining the group after: {}", describe(&error)).into())
    }

    fn pump(&mut self) -> KafkaResult<()> {
        let mut gaps_seen = Instant::now();
        while !self.job.is_stopped() {
            // Now, since the group says nothing until a topic exists. Polling reports any cause.
            let _ = self.job.census(self.member, CENSUS_PATIENCE);
            if self.hand_over() {
                self.set_paused(false)?;
                self.fill()?;
            } else {
                // A consumer that is not polled misses rebalances, and is put out of its group.
                // Pausing throws away all that was fetched ahead, so it is the last resort.
                self.set_paused(self.chunk.is_full(2))?;
                self.poll(Duration::ZERO)?;
            }
            if gaps_seen.elapsed() >= GAP_INTERVAL {
                gaps_seen = Instant::now();
                self.skip_gaps();
                self.clerk.commits.report_if_overdue();
            }
        }
        Ok(())
    }

    /// Says whether the chunk is empty now.
    fn hand_over(&mut self) -> bool {
        let (job, since) = (self.job, Instant::now());
        while !self.chunk.is_empty() {
            // What is committed ahead is lost if the task does not emit it, so it must have asked.
            let is_wanted = !job.options.at_most_once || job.wishes.more.load(Ordering::Relaxed);
            match job.chunks.try_reserve() {
                Ok(place) if is_wanted => {
                    if job.options.at_most_once && !self.commit_ahead() {
                        thread::sleep(PATIENCE);
                        return false;
                    }
                    place.send(self.chunk.take());
                }
                _ if since.elapsed() >= PATIENCE || job.is_stopped() => return false,
                _ => thread::park_timeout(PATIENCE),
            }
        }
        true
    }

    fn commit_ahead(&self) -> bool {
        for holding in &self.holdings {
            holding.lease.ledger.lock().skip(0, holding.fetched);
        }
        let is_committed = self.clerk.commit();
        (self.job.wishes.more).fetch_and(!is_committed, Ordering::Relaxed);
        is_committed
    }

    /// Waits for a record, and adds those that are there by then.
    fn fill(&mut self) -> KafkaResult<()> {
        let mut wait = PATIENCE;
        while self.poll(wait)? && !self.chunk.is_full(1) {
            wait = Duration::ZERO;
        }
        Ok(())
    }

    /// Says whether it got a record.
    #[inline]
    fn poll(&mut self, wait: Duration) -> KafkaResult<bool> {
        match self.member.poll(wait) {
            Some(Ok(message)) => {
                self.take(&message);
                return Ok(true);
            }
            Some(Err(fatal @ KafkaError::MessageConsumptionFatal(_))) => return Err(fatal),
            // The consumer's callback has reported it.
            Some(Err(_)) => {}
            None => {
                let change = self.member.context().change.lock().take();
                match change {
                    Some(Change::Gain(partitions)) => self.gain(partitions)?,
                    Some(Change::Lose(partitions)) => self.lose(partitions)?,
                    None => {}
                }
            }
        }
        Ok(false)
    }

    #[inline]
    fn take(&mut self, message: &BorrowedMessage<'_>) {
        let (topic, partition) = (message.topic(), message.partition());
        let is_its = |holding: &Holding| holding.partition == partition && holding.topic == topic;
        if !self.holdings.get(self.current).is_some_and(is_its) {
            let Some(index) = self.holdings.iter().position(is_its) else {
                return;
            };
            self.current = index;
        }
        if message.offset() < self.holdings[self.current].fetched {
            self.start_over(message.offset());
        }
        let holding = &mut self.holdings[self.current];
        holding.fetched = message.offset() + 1;
        self.chunk.push(&holding.lease, message);
    }

    /// The topic was made anew, or has lost its tail, so its offsets name other records now.
    #[cold]
    fn start_over(&mut self, offset: i64) {
        let Holding { lease, fetched, .. } = &mut self.holdings[self.current];
        let (topic, partition) = lease.address();
        self.job.trouble.report(format_args!(
            "{topic} partition {partition} has no offset {fetched}: reading from {offset}"
        ));
        self.clerk.commits.remove(lease);
        *lease = Lease::new(topic, partition, offset);
        self.clerk.commits.add(lease.clone(), None);
    }

    fn gain(&mut self, partitions: TopicPartitionList) -> KafkaResult<()> {
        let mut assignment = TopicPartitionList::new();
        let starts = (self.job.census(self.member, ANSWER_TIMEOUT)).and_then(|census| {
            group::find_starts(self.member, partitions, &self.job.options, census)
        });
        for start in starts.as_deref().unwrap_or_default() {
            let offset = Offset::Offset(start.offset);
            assignment.add_partition_offset(&start.topic, start.partition, offset)?;
            let lease = Lease::new(&start.topic, start.partition, start.offset);
            let committed = start.is_committed.then_some(start.offset);
            self.clerk.commits.add(lease.clone(), committed);
            self.holdings.push(Holding {
                topic: lease.topic.clone(),
                partition: start.partition,
                lease,
                fetched: start.offset,
            });
        }
        tracing::info!(partitions = ?assignment.to_topic_map(), "reading from Kafka");
        // The group needs an answer, even from a consumer that is about to be replaced.
        Change::Gain(assignment.clone()).apply(self.member)?;
        starts?;
        // Until a first offset is committed, a successor would look it up again and might skip.
        self.clerk.commit();
        // librdkafka remembers a pause from the last time that it had a partition.
        self.apply_pause(&assignment)
    }

    fn lose(&mut self, partitions: TopicPartitionList) -> KafkaResult<()> {
        self.skip_gaps();
        let is_lost = |holding: &mut Holding| {
            let (topic, partition) = holding.lease.address();
            partitions.find_partition(topic, partition).is_some()
        };
        let lost = self.holdings.extract_if(.., is_lost);
        let lost: Vec<_> = lost.map(|holding| holding.lease).collect();
        for lease in &lost {
            lease.ledger.lock().close();
            self.chunk.forget(lease);
        }
        // If the group has already given them to others, a commit could only set those back.
        if !self.member.assignment_lost() {
            self.wait_for_outcomes(&lost);
            self.clerk.commit();
        }
        lost.iter()
            .for_each(|lease| self.clerk.commits.remove(lease));
        Change::Lose(partitions).apply(self.member)
    }

    /// Spares the next owner from reading again what is in flight here.
    fn wait_for_outcomes(&self, leases: &[Arc<Lease>]) {
        let since = Instant::now();
        while leases.iter().any(|lease| !lease.ledger.lock().is_idle())
            && since.elapsed() < self.job.options.handover_timeout
            && !self.job.is_stopped()
        {
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Transaction markers and aborted records have offsets, but only move the consumer's position.
    fn skip_gaps(&self) {
        let Ok(positions) = self.member.position() else {
            return;
        };
        for Holding { lease, fetched, .. } in &self.holdings {
            let position = positions.find_partition(&lease.topic, lease.partition);
            if let Some(Offset::Offset(position)) = position.map(|found| found.offset()) {
                lease.ledger.lock().skip(*fetched, position);
            }
        }
    }

    fn set_paused(&mut self, is_paused: bool) -> KafkaResult<()> {
        if std::mem::replace(&mut self.is_paused, is_paused) == is_paused {
            return Ok(());
        }
        self.apply_pause(&self.member.assignment()?)
    }

    fn apply_pause(&self, partitions: &TopicPartitionList) -> KafkaResult<()> {
        match self.is_paused {
            true => self.member.pause(partitions),
            false => self.member.resume(partitions),
        }
    }
}

impl Drop for Pump<'_> {
    fn drop(&mut self) {
        (self.member.context().is_attended).store(false, Ordering::Relaxed);
    }
}
