//! The reader's loop over one consumer. It sends records to the task and handles rebalances.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{BorrowedMessage, Message};
use rdkafka::{Offset, TopicPartitionList};
use storm_core::{Result, Text};

use super::assignment::OwnAssignment;
use super::chunk::{Chunk, PartitionChange};
use super::committer::OffsetCommitter;
use super::group::{GroupConsumer, Rebalance};
use super::partition::{OwnedPartition, id_of};
use super::reader::Reader;
use super::start::{self, StartOffset};
use super::waiting::WaitingPartitions;
use crate::reporter::describe;
use crate::source::{ANSWER_TIMEOUT, FirstOffset};

/// The longest wait for records or for room in the queue, so that neither starves the other.
const MAX_WAIT: Duration = Duration::from_millis(100);
/// How often the loop checks for offsets without records, hung commits and waiting partitions.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
const METADATA_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a lost partition goes on holding the watermark, so that its next owner does by then.
const HANDOVER_GRACE: Duration = Duration::from_secs(3);

struct FetchPosition {
    owned: Arc<OwnedPartition>,
    /// `topic` and `partition` are copied from `owned`, whose cache lines the task writes to for
    /// every record.
    topic: Text,
    partition: i32,
    /// One past the last record that was fetched.
    fetched: i64,
    /// Whether the broker has said that it has no more.
    is_at_end: bool,
    /// Its end when it was assigned, if a topic with the same numbers may be read too.
    first_end: i64,
}

pub(super) struct PollLoop<'a, 'env> {
    reader: &'a Reader,
    consumer: &'a GroupConsumer,
    committer: OffsetCommitter<'a>,
    positions: Vec<FetchPosition>,
    /// The index of the partition that the last record came from.
    current: usize,
    /// These are assigned, but paused until their start is known.
    waiting: WaitingPartitions<'a, 'env>,
    chunk: Chunk,
    /// There under checkpoints, where the group assigns nothing.
    own: Option<OwnAssignment>,
    is_paused: bool,
    /// The partitions that are paused as they are ahead in event time.
    ahead: Vec<u64>,
    /// With event time: all that are assigned, and when to tell the task that it has no others.
    assigned: Vec<u64>,
    settles_at: Option<Instant>,
}

impl<'a, 'env> PollLoop<'a, 'env> {
    pub(super) fn new(
        committer: OffsetCommitter<'a>,
        waiting: WaitingPartitions<'a, 'env>,
        own: Option<OwnAssignment>,
    ) -> Self {
        Self {
            reader: committer.reader,
            consumer: committer.consumer,
            committer,
            positions: Vec::new(),
            current: 0,
            waiting,
            chunk: Chunk::default(),
            own,
            is_paused: false,
            ahead: Vec::new(),
            assigned: Vec::new(),
            settles_at: None,
        }
    }

    pub(super) fn run(mut self) -> Result<()> {
        let outcome = self.poll_until_stopped();
        (self.positions.iter()).for_each(|position| position.owned.tracker.lock().close());
        if outcome.is_ok() {
            self.skip_gaps();
        }
        self.committer.commit();
        outcome.map_err(|error| format!("rejoining the group after: {}", describe(&error)).into())
    }

    fn poll_until_stopped(&mut self) -> KafkaResult<()> {
        let mut checked = Instant::now();
        while !self.reader.is_stopped() {
            // Partitions are counted before any assignment, which does not come until a topic
            // exists. An error is ignored because polling reports its cause.
            let _ = self
                .reader
                .partition_counts(self.consumer, METADATA_TIMEOUT);
            if let Some(new) = self
                .own
                .as_mut()
                .and_then(|own| own.poll(self.reader, self.consumer))
            {
                self.assign(new)?;
            }
            let ahead = self.reader.flags.ahead.lock().take();
            if let Some(ahead) = ahead {
                self.set_ahead(ahead)?;
            }
            if self
                .settles_at
                .take_if(|at| *at <= Instant::now())
                .is_some()
            {
                self.chunk
                    .push_change(PartitionChange::Settled(self.assigned.clone()));
            }
            if self.hand_over() {
                self.set_paused(false)?;
                self.fill()?;
            } else {
                // A consumer that is not polled misses rebalances, and is put out of its group.
                // Pausing throws away all that was fetched ahead, so it is the last resort.
                self.set_paused(self.chunk.is_full(2))?;
                self.poll(Duration::ZERO)?;
            }
            if checked.elapsed() >= CHECK_INTERVAL {
                checked = Instant::now();
                self.skip_gaps();
                self.committer.commits.report_if_overdue();
                self.start_waiting()?;
            }
        }
        Ok(())
    }

    /// Tries to send the chunk to the task, and says whether it is empty now.
    fn hand_over(&mut self) -> bool {
        let (reader, since) = (self.reader, Instant::now());
        while !self.chunk.is_empty() {
            // At most once, a chunk is committed first and lost unless it is emitted. So it is sent
            // only to a task that is waiting for it.
            let is_wanted =
                !reader.options.at_most_once || reader.flags.wants_more.load(Ordering::Relaxed);
            let reservation = reader.budget.try_reserve(self.chunk.bytes());
            match (reader.chunks.try_reserve(), reservation) {
                (Ok(place), Some(reservation)) if is_wanted => {
                    if reader.options.at_most_once && !self.commit_ahead() {
                        thread::sleep(MAX_WAIT);
                        return false;
                    }
                    place.send(self.chunk.take(reservation));
                }
                _ if since.elapsed() >= MAX_WAIT || reader.is_stopped() => return false,
                _ => thread::park_timeout(MAX_WAIT),
            }
        }
        true
    }

    fn commit_ahead(&self) -> bool {
        for position in &self.positions {
            position.owned.tracker.lock().skip(0, position.fetched);
        }
        let is_committed = self.committer.commit();
        (self.reader.flags.wants_more).fetch_and(!is_committed, Ordering::Relaxed);
        is_committed
    }

    /// Waits for a record, and adds those that are there by then.
    fn fill(&mut self) -> KafkaResult<()> {
        let mut wait = MAX_WAIT;
        while self.poll(wait)? && !self.chunk.is_full(1) {
            wait = Duration::ZERO;
        }
        Ok(())
    }

    /// Says whether it got a record.
    #[inline]
    fn poll(&mut self, wait: Duration) -> KafkaResult<bool> {
        match self.consumer.poll(wait) {
            Some(Ok(message)) => {
                self.take(&message);
                return Ok(true);
            }
            Some(Err(fatal @ KafkaError::MessageConsumptionFatal(_))) => return Err(fatal),
            Some(Err(KafkaError::PartitionEOF(partition))) => self.reach_end(partition),
            // The consumer's callback has reported this error.
            Some(Err(_)) => {}
            None => {
                let change = self.consumer.context().change.lock().take();
                match change {
                    Some(Rebalance::Assign(partitions)) => self.assign(partitions)?,
                    Some(Rebalance::Revoke(partitions)) => self.revoke(partitions)?,
                    None => {}
                }
            }
        }
        Ok(false)
    }

    #[inline]
    fn take(&mut self, message: &BorrowedMessage<'_>) {
        let (topic, partition) = (message.topic(), message.partition());
        let is_its =
            |position: &FetchPosition| position.partition == partition && position.topic == topic;
        if !self.positions.get(self.current).is_some_and(is_its) {
            let Some(index) = self.positions.iter().position(is_its) else {
                return;
            };
            self.current = index;
        }
        if message.offset() < self.positions[self.current].fetched {
            self.start_over(message.offset());
        }
        let position = &mut self.positions[self.current];
        position.fetched = message.offset() + 1;
        if std::mem::take(&mut position.is_at_end) {
            self.chunk
                .push_change(PartitionChange::Backlog(position.owned.id, true));
        }
        self.chunk.push(&position.owned, message);
    }

    /// The event names no topic, so among several it counts for those that are past their first backlog.
    fn reach_end(&mut self, partition: i32) {
        let is_ambiguous = self
            .positions
            .iter()
            .filter(|it| it.partition == partition)
            .count()
            > 1;
        let consumed = is_ambiguous
            .then(|| self.consumer.position().ok())
            .flatten();
        for position in self
            .positions
            .iter_mut()
            .filter(|it| it.partition == partition && !it.is_at_end)
        {
            let consumed = consumed.as_ref().and_then(|list| {
                list.find_partition(&position.topic, partition)?
                    .offset()
                    .to_raw()
            });
            position.is_at_end =
                !is_ambiguous || position.fetched.max(consumed.unwrap_or(0)) >= position.first_end;
            if position.is_at_end {
                self.chunk
                    .push_change(PartitionChange::Backlog(position.owned.id, false));
            }
        }
    }

    /// Tells the task of new partitions.
    fn announce(&mut self, partitions: &TopicPartitionList) {
        let ids = Vec::from_iter(
            partitions
                .elements()
                .iter()
                .map(|it| id_of(it.topic(), it.partition())),
        );
        self.assigned.extend(&ids);
        self.chunk.push_change(PartitionChange::Assigned(ids));
        let grace = if self.own.is_some() {
            Duration::ZERO
        } else {
            HANDOVER_GRACE
        };
        self.settles_at = Some(Instant::now() + grace);
    }

    fn look_up_first_ends(&mut self) {
        if self
            .positions
            .iter()
            .all(|it| it.topic == self.positions[0].topic)
        {
            return;
        }
        let asked = Vec::from_iter(self.positions.iter().map(|it| it.owned.topic_partition()));
        let ends = FirstOffset::Latest.look_up(self.consumer, &asked);
        for (position, end) in self.positions.iter_mut().zip(ends) {
            position.first_end = end.unwrap_or(0);
        }
    }

    /// Restarts tracking after offsets have gone back. The topic was recreated or truncated, so its
    /// offsets now name other records.
    #[cold]
    fn start_over(&mut self, offset: i64) {
        let FetchPosition { owned, fetched, .. } = &mut self.positions[self.current];
        let (topic, partition) = owned.topic_partition();
        self.reader.reporter.report(format_args!(
            "{topic} partition {partition} has no offset {fetched}: reading from {offset}"
        ));
        self.committer.commits.remove(owned);
        *owned = OwnedPartition::new(topic, partition, offset);
        self.reader
            .positions
            .iter()
            .for_each(|it| it.add(owned, offset));
        self.committer.commits.add(owned.clone(), None);
    }

    fn assign(&mut self, partitions: TopicPartitionList) -> KafkaResult<()> {
        self.waiting.add(&partitions);
        if self.reader.reports_partitions {
            self.announce(&partitions);
        }
        let first = self.reader.options.source.first_offset;
        let starts = start::find(self.reader, self.consumer, partitions.clone(), first);
        // The group expects every partition to be taken, so those without a start get a dummy one.
        let mut assignment = partitions;
        assignment.set_all_offsets(Offset::Offset(0))?;
        for start in &starts {
            let offset = Offset::Offset(start.offset);
            assignment.set_partition_offset(&start.topic, start.partition, offset)?;
            self.track(start);
        }
        match self.own {
            Some(_) => self.consumer.incremental_assign(&assignment)?,
            None => Rebalance::Assign(assignment).apply(self.consumer)?,
        }
        self.begin_reading()
    }

    /// Begins to read the waiting partitions whose start has been found since.
    fn start_waiting(&mut self) -> KafkaResult<()> {
        let starts = self.waiting.poll(self.reader, self.consumer);
        for start in &starts {
            let (partition, offset) = (start.partition, Offset::Offset(start.offset));
            (self.consumer).seek(&start.topic, partition, offset, ANSWER_TIMEOUT)?;
            self.track(start);
        }
        match starts.is_empty() {
            true => Ok(()),
            false => self.begin_reading(),
        }
    }

    fn track(&mut self, start: &StartOffset) {
        tracing::info!(
            start.topic,
            start.partition,
            start.offset,
            "reading from Kafka"
        );
        self.waiting.remove(start);
        let owned = OwnedPartition::new(&start.topic, start.partition, start.offset);
        self.reader
            .positions
            .iter()
            .for_each(|it| it.add(&owned, start.offset));
        let committed = start.is_committed.then_some(start.offset);
        self.committer.commits.add(owned.clone(), committed);
        self.positions.push(FetchPosition {
            topic: owned.topic.clone(),
            partition: start.partition,
            owned,
            fetched: start.offset,
            is_at_end: false,
            first_end: 0,
        });
    }

    fn begin_reading(&mut self) -> KafkaResult<()> {
        if self.reader.reports_partitions {
            self.look_up_first_ends();
        }
        self.consumer.pause(&self.waiting.list())?;
        // Until a first offset is committed, a successor would look it up again and might skip.
        self.committer.commit();
        // librdkafka remembers a pause from the last time that it had a partition.
        self.apply_pause()
    }

    fn revoke(&mut self, partitions: TopicPartitionList) -> KafkaResult<()> {
        self.skip_gaps();
        self.waiting.revoke(&partitions);
        let revoked = Vec::from_iter(
            partitions
                .elements()
                .iter()
                .map(|it| id_of(it.topic(), it.partition())),
        );
        self.assigned.retain(|id| !revoked.contains(id));
        // An assignment follows, and tells which of them are gone for good.
        self.settles_at = None;
        let is_lost = |position: &mut FetchPosition| {
            let (topic, partition) = position.owned.topic_partition();
            partitions.find_partition(topic, partition).is_some()
        };
        let lost = self.positions.extract_if(.., is_lost);
        let lost: Vec<_> = lost.map(|position| position.owned).collect();
        for owned in &lost {
            owned.tracker.lock().close();
            self.chunk.forget(owned);
        }
        // If the group has already given them to others, a commit could only set those back.
        if !self.consumer.assignment_lost() {
            self.wait_for_outcomes(&lost);
            self.committer.commit();
        }
        lost.iter()
            .for_each(|owned| self.committer.commits.remove(owned));
        Rebalance::Revoke(partitions).apply(self.consumer)
    }

    /// Waits for records in flight, so that the next owner does not read them again.
    fn wait_for_outcomes(&self, partitions: &[Arc<OwnedPartition>]) {
        let since = Instant::now();
        while partitions
            .iter()
            .any(|owned| !owned.tracker.lock().is_idle())
            && since.elapsed() < self.reader.options.handover_timeout
            && !self.reader.is_stopped()
        {
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Lets commits pass transaction markers and aborted records, which have offsets but show only
    /// in the consumer's position.
    fn skip_gaps(&self) {
        let Ok(consumed) = self.consumer.position() else {
            return;
        };
        for FetchPosition { owned, fetched, .. } in &self.positions {
            let position = consumed.find_partition(&owned.topic, owned.partition);
            if let Some(Offset::Offset(position)) = position.map(|found| found.offset()) {
                owned.tracker.lock().skip(*fetched, position);
            }
        }
    }

    fn set_paused(&mut self, is_paused: bool) -> KafkaResult<()> {
        if std::mem::replace(&mut self.is_paused, is_paused) == is_paused {
            return Ok(());
        }
        self.apply_pause()
    }

    fn set_ahead(&mut self, ahead: Vec<u64>) -> KafkaResult<()> {
        let before = std::mem::replace(&mut self.ahead, ahead);
        self.apply_pause_to(|id| before.contains(&id) != self.ahead.contains(&id))
    }

    fn apply_pause(&self) -> KafkaResult<()> {
        self.apply_pause_to(|_| true)
    }

    fn apply_pause_to(&self, is_chosen: impl Fn(u64) -> bool) -> KafkaResult<()> {
        let (mut paused, mut resumed) = (TopicPartitionList::new(), TopicPartitionList::new());
        for position in self.positions.iter().filter(|it| is_chosen(it.owned.id)) {
            let is_paused = self.is_paused || self.ahead.contains(&position.owned.id);
            let list = if is_paused { &mut paused } else { &mut resumed };
            list.add_partition(&position.topic, position.partition);
        }
        self.consumer.pause(&paused)?;
        self.consumer.resume(&resumed)
    }
}

impl Drop for PollLoop<'_, '_> {
    fn drop(&mut self) {
        (self.consumer.context().is_polled).store(false, Ordering::Relaxed);
    }
}
