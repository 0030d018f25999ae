//! Reading exactly the records of some ranges. Its calls block.

use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaErrorCode::AutoOffsetReset;
use rdkafka::{Message, Offset, TopicPartitionList};
use storm_core::{Error, Result, Text};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::client::{self, BatchConsumer};
use super::plan::OffsetRange;
use crate::budget::{ByteBudget, HAND_OVER_KBYTES, Reservation};
use crate::raw::RawRecord;
use crate::reporter::describe;
use crate::source::ANSWER_TIMEOUT;

const POLL: Duration = Duration::from_millis(100);

/// Records of one topic that cross to the task together, each with its partition.
#[derive(Default)]
pub(super) struct TopicChunk {
    pub(super) topic: Text,
    pub(super) records: Vec<(i32, RawRecord)>,
    pub(super) buffer: Vec<u8>,
    header_bytes: usize,
    /// Its share of the queue's budget, from when it is sent until it is dropped.
    reservation: Option<Reservation>,
}

impl TopicChunk {
    fn bytes(&self) -> usize {
        self.buffer.len() + self.header_bytes
    }

    fn is_full(&self) -> bool {
        self.records.len() >= 1024 || self.bytes() >= 512 * 1024
    }
}

/// Sends all the records of `ranges`, or fails.
pub(super) fn fetch(
    client: &BatchConsumer,
    ranges: &[OffsetRange],
    chunks: &mpsc::Sender<TopicChunk>,
) -> Result<()> {
    let budget = ByteBudget::new(HAND_OVER_KBYTES);
    // Topics are read one at a time, because rdkafka's end-of-partition event names no topic.
    for ranges in ranges.chunk_by(|one, other| one.topic == other.topic) {
        let mut reader = RangeReader {
            client,
            chunks,
            budget: &budget,
            topic: &ranges[0].topic,
            left: ranges.to_vec(),
            chunk: TopicChunk::default(),
            progressed: Instant::now(),
        };
        let read = reader.run();
        client.unassign()?;
        read?;
    }
    Ok(())
}

struct RangeReader<'a> {
    client: &'a BatchConsumer,
    chunks: &'a mpsc::Sender<TopicChunk>,
    budget: &'a ByteBudget,
    topic: &'a str,
    /// The parts of the ranges that have not been read.
    left: Vec<OffsetRange>,
    chunk: TopicChunk,
    progressed: Instant,
}

impl RangeReader<'_> {
    /// Reads until every range is complete. If a partition ends too early, its leader is asked
    /// whether it has lost records. If not, the replica that is read lags, and the next pass waits
    /// for it.
    fn run(&mut self) -> Result<()> {
        let mut is_confirmed = false;
        loop {
            self.pass(is_confirmed)?;
            if self.left.is_empty() {
                return self.send();
            }
            self.confirm()?;
            is_confirmed = true;
        }
    }

    /// Reads each range as far as it can. `is_confirmed` says that the leaders have all of them.
    fn pass(&mut self, is_confirmed: bool) -> Result<()> {
        self.left.retain(|range| !range.is_empty());
        self.client.assign(&list_of(&self.left)?)?;
        let mut active: Vec<_> = (0..self.left.len()).collect();
        while !active.is_empty() {
            let place_of = |left: &[OffsetRange], partition| {
                (active.iter()).position(|&index| left[index].partition == partition)
            };
            let ended = match self.client.poll(POLL) {
                Some(Ok(message)) => {
                    let Some(place) = place_of(&self.left, message.partition()) else {
                        continue;
                    };
                    let range = &mut self.left[active[place]];
                    if (range.from..range.to).contains(&message.offset()) {
                        let raw = RawRecord::copy(&message, &mut self.chunk.buffer);
                        self.chunk.header_bytes += raw.header_bytes();
                        self.chunk.records.push((range.partition, raw));
                    }
                    range.from = range.from.max(message.offset() + 1);
                    let ended = range.is_empty().then_some(place);
                    if self.chunk.is_full() {
                        self.send()?;
                    }
                    ended
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    let end = self.client.context().end_offset.lock().take();
                    place_of(&self.left, partition).filter(|&place| {
                        // The event proves only that no record is left below its own offset. It
                        // comes from whichever replica was read, which may be behind the leader.
                        let range = &mut self.left[active[place]];
                        range.from = range.from.max(end.unwrap_or(range.from));
                        range.is_empty() || !is_confirmed
                    })
                }
                Some(Err(KafkaError::MessageConsumption(AutoOffsetReset))) => {
                    self.check_progress()?;
                    break;
                }
                // The callbacks have reported any error.
                None | Some(Err(_)) => {
                    self.check_progress()?;
                    None
                }
            };
            if let Some(place) = ended {
                let range = &self.left[active.swap_remove(place)];
                self.client.incremental_unassign(&list_of([range])?)?;
                self.progressed = Instant::now();
            }
        }
        self.left.retain(|range| !range.is_empty());
        Ok(self.client.unassign()?)
    }

    /// Makes sure that the partitions reach the ends of the ranges, and skips what they have lost.
    fn confirm(&mut self) -> Result<()> {
        let asked: Vec<_> = self.left.iter().map(OffsetRange::topic_partition).collect();
        let offset_bounds = client::offset_bounds(self.client, &asked);
        let offset_bounds: KafkaResult<Vec<_>> = offset_bounds.into_iter().collect();
        let offset_bounds = offset_bounds.map_err(|error| self.failure(describe(&error)))?;
        let reporter = &self.client.context().reporter;
        for (range, bounds) in self.left.iter_mut().zip(offset_bounds) {
            range.from = client::resume(
                range.topic_partition(),
                (range.from, range.to),
                &bounds,
                reporter,
            )?;
        }
        Ok(())
    }

    fn check_progress(&mut self) -> Result<()> {
        self.send()?;
        if self.progressed.elapsed() > ANSWER_TIMEOUT || self.chunks.is_closed() {
            let unread = self.left.iter().filter(|range| !range.is_empty());
            let unread: Vec<_> = unread.map(|range| range.partition).collect();
            return Err(self.failure(format_args!(
                "nothing has come from the partitions {unread:?} for {ANSWER_TIMEOUT:?}"
            )));
        }
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        if !self.chunk.records.is_empty() {
            let mut chunk = std::mem::take(&mut self.chunk);
            chunk.topic = self.topic.into();
            let reserving = self.budget.reserve(chunk.bytes());
            chunk.reservation = Some(Handle::current().block_on(reserving));
            let sent = self.chunks.blocking_send(chunk);
            sent.map_err(|_| "the task has stopped")?;
            self.progressed = Instant::now();
        }
        Ok(())
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        format!(
            "cannot read a batch of the Kafka topic {}: {cause}",
            self.topic
        )
        .into()
    }
}

fn list_of<'a>(
    ranges: impl IntoIterator<Item = &'a OffsetRange>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for range in ranges {
        list.add_partition_offset(&range.topic, range.partition, Offset::Offset(range.from))?;
    }
    Ok(list)
}
