//! The coordinator's thread, which looks at what Kafka has. Planning thus never waits for a
//! broker, and lag is measured while batches are stuck.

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

use super::Options;
use super::client::{self, Client};
use super::plan::Address;
use crate::lag::Lag;
use crate::source::{ANSWER_TIMEOUT, Filter, FirstOffset};
use crate::trouble::describe;

/// How soon new topics and partitions are found.
const LISTING_INTERVAL: Duration = Duration::from_secs(5);

/// The partitions that could be read at one time.
pub(super) struct Survey {
    pub(super) partitions: BTreeMap<Address, Sighting>,
    /// Whether no partition was left out for want of a leader.
    pub(super) is_whole: bool,
}

pub(super) struct Sighting {
    pub(super) extent: Range<i64>,
    /// The offset of a [`FirstOffset::At`].
    pub(super) at_time: Option<i64>,
}

#[derive(Default)]
struct Board {
    survey: Option<Arc<Survey>>,
    /// The ends of the last batch that is committed.
    done: Option<BTreeMap<Address, i64>>,
    assumed: Option<BTreeMap<Address, i64>>,
}

/// Dropping it ends the thread.
pub(super) struct Surveyor {
    board: Arc<Mutex<Board>>,
    alive: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl Surveyor {
    pub(super) fn start(
        task: &TaskContext,
        client: Arc<Client>,
        options: &Options,
    ) -> Result<Self> {
        let rounds = Rounds {
            client,
            filter: options.topics.filter()?,
            options: options.clone(),
            board: Arc::default(),
            lag: Lag::new(task),
            listing: None,
            at_time: BTreeMap::new(),
            published: BTreeMap::new(),
        };
        let (board, span) = (rounds.board.clone(), tracing::Span::current());
        let (alive, watched) = mpsc::channel();
        let thread = thread::Builder::new().name("kafka-surveyor".into());
        Ok(Self {
            board,
            alive,
            thread: thread.spawn(move || span.in_scope(|| rounds.run(&watched)))?,
        })
    }

    pub(super) fn latest(&self) -> Option<Arc<Survey>> {
        self.board.lock().survey.clone()
    }

    pub(super) fn note_done(&self, done: BTreeMap<Address, i64>) {
        self.board.lock().done = Some(done);
    }

    /// For the lag, until a batch is committed in this run.
    pub(super) fn assume_done(&self, done: impl FnOnce() -> BTreeMap<Address, i64>) {
        self.board.lock().assumed.get_or_insert_with(done);
    }

    /// Blocks until the thread has sent its last commit.
    pub(super) fn stop(self) {
        drop(self.alive);
        let _ = self.thread.join();
    }
}

struct Listing {
    led: Vec<Address>,
    is_whole: bool,
    made: Instant,
}

struct Rounds {
    client: Arc<Client>,
    filter: Filter,
    options: Options,
    board: Arc<Mutex<Board>>,
    lag: Lag,
    listing: Option<Listing>,
    at_time: BTreeMap<Address, i64>,
    /// What the group was last told.
    published: BTreeMap<Address, i64>,
}

impl Rounds {
    fn run(mut self, alive: &mpsc::Receiver<()>) {
        loop {
            match self.survey() {
                Ok(survey) => self.post(survey),
                Err(error) => self.report(format_args!(
                    "cannot find the ends of the partitions: {}",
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
            self.hear_events();
        }
    }

    /// A poll ends at each error, which the callbacks report.
    fn hear_events(&self) {
        while self.client.poll(Duration::from_millis(1)).is_some() {}
    }

    fn report(&self, problem: impl std::fmt::Display) {
        self.client.context().0.report(problem);
    }

    fn list(&self) -> KafkaResult<Listing> {
        let mut listing = Listing {
            led: Vec::new(),
            is_whole: true,
            made: Instant::now(),
        };
        for asked in self.filter.questions() {
            let answer = self.client.fetch_metadata(asked, ANSWER_TIMEOUT)?;
            let topics = answer.topics().iter();
            for topic in topics.filter(|topic| self.filter.admits(topic.name())) {
                let name = topic.name();
                if let Some(code) = topic.error().map(RDKafkaErrorCode::from) {
                    self.report(format_args!("topic not available: {name}: {code}"));
                    listing.is_whole &= code == RDKafkaErrorCode::UnknownTopicOrPartition;
                }
                for partition in topic.partitions() {
                    let id = partition.id();
                    if partition.leader() >= 0 {
                        listing.led.push((name.to_owned(), id));
                    } else {
                        self.report(format_args!("{name} partition {id} has no leader"));
                        listing.is_whole = false;
                    }
                }
            }
        }
        Ok(listing)
    }

    fn survey(&mut self) -> KafkaResult<Survey> {
        // After an error the partitions are listed again.
        let listing = match self.listing.take() {
            Some(listing) if listing.made.elapsed() < LISTING_INTERVAL => listing,
            _ => self.list()?,
        };
        let asked: Vec<_> = (listing.led.iter().map(|(topic, id)| (&**topic, *id))).collect();
        if let at @ FirstOffset::At(_) = self.options.first_offset {
            let mut new = asked.clone();
            new.retain(|&(topic, id)| !self.at_time.contains_key(&(topic.to_owned(), id)));
            let offsets = at.look_up(&self.client, &new)?;
            let new = new.into_iter().map(|(topic, id)| (topic.to_owned(), id));
            self.at_time.extend(new.zip(offsets));
        }
        let extents = client::extents(&self.client, &asked)?;
        let sightings = listing.led.iter().zip(extents).map(|(address, extent)| {
            let at_time = self.at_time.get(address).copied();
            (address.clone(), Sighting { extent, at_time })
        });
        let survey = Survey {
            partitions: sightings.collect(),
            is_whole: listing.is_whole,
        };
        self.listing = Some(listing);
        Ok(survey)
    }

    fn post(&mut self, survey: Survey) {
        let mut board = self.board.lock();
        let done = board.done.as_ref().or(board.assumed.as_ref());
        let lags = survey.partitions.iter().map(|(address, seen)| {
            let done = done.and_then(|done| done.get(address));
            let done = done.unwrap_or(&seen.extent.start);
            ((&*address.0, address.1), seen.extent.end - done)
        });
        self.lag.set(lags);
        board.survey = Some(Arc::new(survey));
    }

    /// Shows the progress to Kafka's own tools. Nothing here reads it back.
    fn publish(&mut self) -> KafkaResult<()> {
        let board = self.board.lock();
        let (Some(survey), Some(done)) = (&board.survey, &board.done) else {
            return Ok(());
        };
        let mut moved = TopicPartitionList::new();
        for (address, &done) in done {
            if survey.partitions.contains_key(address)
                && self.published.insert(address.clone(), done) != Some(done)
            {
                moved.add_partition_offset(&address.0, address.1, Offset::Offset(done))?;
            }
        }
        match moved.count() {
            0 => Ok(()),
            _ => self.client.commit(&moved, CommitMode::Async),
        }
    }
}
