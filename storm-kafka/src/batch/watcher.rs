//! A thread of the coordinator that polls the partitions' offsets, so that planning never waits for
//! a broker and lag is measured while batches are stuck.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};
use storm_core::{Result, TaskContext};

use super::BatchOptions;
use super::client::{self, BatchConsumer};
use super::plan::TopicPartition;
use crate::lag::LagGauges;
use crate::reporter::describe;
use crate::source::{ANSWER_TIMEOUT, FirstOffset, TopicFilter};

/// How soon new topics and partitions are found.
const LISTING_INTERVAL: Duration = Duration::from_secs(5);

/// The partitions that could be read at one time.
pub(super) struct Snapshot {
    pub(super) partitions: BTreeMap<TopicPartition, PartitionOffsets>,
    /// False if a partition was left out because its leader is missing or does not answer.
    pub(super) is_complete: bool,
}

pub(super) struct PartitionOffsets {
    pub(super) bounds: Range<i64>,
    /// The offset of a [`FirstOffset::At`].
    pub(super) at_time: Option<i64>,
}

#[derive(Default)]
struct WatcherState {
    snapshot: Option<Arc<Snapshot>>,
    /// The ends of the last batch that is committed.
    done: Option<BTreeMap<TopicPartition, i64>>,
    assumed: Option<BTreeMap<TopicPartition, i64>>,
}

/// Dropping it ends the thread.
pub(super) struct PartitionWatcher {
    state: Arc<Mutex<WatcherState>>,
    alive: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl PartitionWatcher {
    pub(super) fn start(
        task: &TaskContext,
        client: Arc<BatchConsumer>,
        options: &BatchOptions,
    ) -> Result<Self> {
        let watch_loop = WatchLoop {
            client,
            filter: options.source.topics.filter()?,
            options: options.clone(),
            state: Arc::default(),
            lag: LagGauges::new(task),
            listing: None,
            at_time: BTreeMap::new(),
            published: BTreeMap::new(),
        };
        let (state, span) = (watch_loop.state.clone(), tracing::Span::current());
        let (alive, watched) = mpsc::channel();
        let thread = thread::Builder::new().name("kafka-watcher".into());
        Ok(Self {
            state,
            alive,
            thread: thread.spawn(move || span.in_scope(|| watch_loop.run(&watched)))?,
        })
    }

    pub(super) fn latest(&self) -> Option<Arc<Snapshot>> {
        self.state.lock().snapshot.clone()
    }

    pub(super) fn note_done(&self, done: BTreeMap<TopicPartition, i64>) {
        self.state.lock().done = Some(done);
    }

    /// Gives the offsets from which lag is measured until this run commits a batch.
    pub(super) fn assume_done(&self, done: impl FnOnce() -> BTreeMap<TopicPartition, i64>) {
        self.state.lock().assumed.get_or_insert_with(done);
    }

    /// Blocks until the thread has sent its last commit.
    pub(super) fn stop(self) {
        drop(self.alive);
        let _ = self.thread.join();
    }
}

struct Listing {
    with_leader: Vec<TopicPartition>,
    is_complete: bool,
    made: Instant,
}

struct WatchLoop {
    client: Arc<BatchConsumer>,
    filter: TopicFilter,
    options: BatchOptions,
    state: Arc<Mutex<WatcherState>>,
    lag: LagGauges,
    listing: Option<Listing>,
    at_time: BTreeMap<TopicPartition, i64>,
    /// The offsets that were last committed to the group.
    published: BTreeMap<TopicPartition, i64>,
}

impl WatchLoop {
    fn run(mut self, alive: &mpsc::Receiver<()>) {
        loop {
            match self.snapshot() {
                Ok(snapshot) => self.share(snapshot),
                Err(error) => self.report(format_args!(
                    "cannot list the partitions: {}",
                    describe(&error)
                )),
            }
            let woken = alive.recv_timeout(self.options.batch_interval);
            if let Err(error) = self.publish() {
                self.report(format_args!("cannot commit: {}", describe(&error)));
            }
            if woken != Err(RecvTimeoutError::Timeout) {
                return;
            }
            self.poll_events();
        }
    }

    /// Drains the event queue, so that the callbacks report its errors.
    fn poll_events(&self) {
        while self.client.poll(Duration::from_millis(1)).is_some() {}
    }

    fn report(&self, problem: impl std::fmt::Display) {
        self.client.context().reporter.report(problem);
    }

    fn list(&self) -> KafkaResult<Listing> {
        let mut listing = Listing {
            with_leader: Vec::new(),
            is_complete: true,
            made: Instant::now(),
        };
        for asked in self.filter.metadata_requests() {
            let answer = self.client.fetch_metadata(asked, ANSWER_TIMEOUT)?;
            let topics = answer.topics().iter();
            for topic in topics.filter(|topic| self.filter.matches(topic.name())) {
                let name = topic.name();
                if let Some(code) = topic.error().map(RDKafkaErrorCode::from) {
                    self.report(format_args!("topic not available: {name}: {code}"));
                    listing.is_complete &= code == RDKafkaErrorCode::UnknownTopicOrPartition;
                }
                for partition in topic.partitions() {
                    let id = partition.id();
                    if partition.leader() >= 0 {
                        listing.with_leader.push((name.to_owned(), id));
                    } else {
                        self.report(format_args!("{name} partition {id} has no leader"));
                        listing.is_complete = false;
                    }
                }
            }
        }
        Ok(listing)
    }

    fn snapshot(&mut self) -> KafkaResult<Snapshot> {
        // After an error the partitions are listed again.
        let listing = match self.listing.take() {
            Some(listing) if listing.made.elapsed() < LISTING_INTERVAL => listing,
            _ => self.list()?,
        };
        let mut asked: Vec<_> = (listing
            .with_leader
            .iter()
            .map(|(topic, id)| (&**topic, *id)))
        .collect();
        let reporter = &self.client.context().reporter;
        let first_offset = self.options.source.first_offset;
        if let FirstOffset::At(_) = first_offset {
            let mut new = asked.clone();
            new.retain(|&(topic, id)| !self.at_time.contains_key(&(topic.to_owned(), id)));
            for (&(topic, id), offset) in new.iter().zip(first_offset.look_up(&self.client, &new)) {
                match offset {
                    Ok(offset) => drop(self.at_time.insert((topic.to_owned(), id), offset)),
                    Err(error) => {
                        reporter.report_unavailable((topic, id), &error);
                        asked.retain(|&partition| partition != (topic, id));
                    }
                }
            }
        }
        let mut partitions = BTreeMap::new();
        for (&(topic, id), bounds) in asked
            .iter()
            .zip(client::offset_bounds(&self.client, &asked))
        {
            match bounds {
                Ok(bounds) => {
                    let partition = (topic.to_owned(), id);
                    let at_time = self.at_time.get(&partition).copied();
                    partitions.insert(partition, PartitionOffsets { bounds, at_time });
                }
                Err(error) => reporter.report_unavailable((topic, id), &error),
            }
        }
        let has_all = partitions.len() == listing.with_leader.len();
        let is_complete = has_all && listing.is_complete;
        self.listing = has_all.then_some(listing);
        Ok(Snapshot {
            partitions,
            is_complete,
        })
    }

    fn share(&mut self, snapshot: Snapshot) {
        let mut state = self.state.lock();
        let done = state.done.as_ref().or(state.assumed.as_ref());
        let lags = snapshot.partitions.iter().map(|(topic_partition, seen)| {
            let done = done.and_then(|done| done.get(topic_partition));
            let done = done.unwrap_or(&seen.bounds.start);
            (
                (&*topic_partition.0, topic_partition.1),
                Some(seen.bounds.end - done),
            )
        });
        self.lag.set(lags);
        state.snapshot = Some(Arc::new(snapshot));
    }

    /// Commits the progress to the group, only so that Kafka's tools can show it.
    fn publish(&mut self) -> KafkaResult<()> {
        let state = self.state.lock();
        let (Some(snapshot), Some(done)) = (&state.snapshot, &state.done) else {
            return Ok(());
        };
        let mut moved = TopicPartitionList::new();
        for (topic_partition, &done) in done {
            if snapshot.partitions.contains_key(topic_partition)
                && self.published.insert(topic_partition.clone(), done) != Some(done)
            {
                moved.add_partition_offset(
                    &topic_partition.0,
                    topic_partition.1,
                    Offset::Offset(done),
                )?;
            }
        }
        match moved.count() {
            0 => Ok(()),
            _ => self.client.commit(&moved, CommitMode::Async),
        }
    }
}
