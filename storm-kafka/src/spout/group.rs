//! A member of a consumer group: taking partitions, and giving them back.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use storm_core::Result;

use super::Options;
use crate::config::Settings;
use crate::source::{ANSWER_TIMEOUT, FirstOffset, Selection, bad_pattern};
use crate::trouble::{Trouble, describe};

pub(super) type Member = BaseConsumer<Callbacks>;

/// What the group has decided. It waits until the member has [applied](Self::apply) it.
pub(super) enum Change {
    Gain(TopicPartitionList),
    Lose(TopicPartitionList),
}

impl Change {
    pub(super) fn apply(&self, member: &Member) -> KafkaResult<()> {
        let in_steps = matches!(member.rebalance_protocol(), RebalanceProtocol::Cooperative);
        match self {
            Self::Gain(partitions) if in_steps => member.incremental_assign(partitions),
            Self::Gain(partitions) => member.assign(partitions),
            Self::Lose(partitions) if in_steps => member.incremental_unassign(partitions),
            Self::Lose(_) => member.unassign(),
        }
    }
}

/// Keeps a change for the reader, which deals with it as soon as its poll has returned.
pub(super) struct Callbacks {
    trouble: Trouble,
    pub(super) change: Mutex<Option<Change>>,
    /// Off while no reader polls: a consumer that is dropped waits for its changes to be applied.
    pub(super) is_attended: AtomicBool,
}

impl ClientContext for Callbacks {
    fn error(&self, error: KafkaError, reason: &str) {
        self.trouble.error(error, reason);
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.trouble.log(level, facility, message);
    }
}

impl ConsumerContext for Callbacks {
    fn rebalance(&self, member: &Member, kind: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let change = match kind {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => Change::Gain(list.clone()),
            _ => Change::Lose(list.clone()),
        };
        if self.is_attended.load(Ordering::Relaxed) {
            *self.change.lock() = Some(change);
        } else if let Err(error) = change.apply(member) {
            tracing::debug!(%error, "while leaving the consumer group");
        }
    }
}

/// Makes a consumer that joins the group in the background.
pub(super) fn join(settings: &Settings, options: &Options, trouble: &Trouble) -> Result<Member> {
    let topics = options.topics.subscription()?;
    let mut settings = settings.clone().for_consumer(&options.group)?;
    // How soon new topics and partitions are found.
    settings.suggest("topic.metadata.refresh.interval.ms", 5_000);
    if let Selection::Pattern(_) = options.topics.0 {
        settings.suggest("topic.blacklist", "^__");
    }
    let member: Member = settings.create(Callbacks {
        trouble: trouble.clone(),
        change: Mutex::new(None),
        is_attended: AtomicBool::new(false),
    })?;
    let names: Vec<_> = topics.iter().map(String::as_str).collect();
    member
        .subscribe(&names)
        .map_err(|error| match &options.topics.0 {
            Selection::Pattern(pattern) => bad_pattern(pattern),
            Selection::Names(_) => format!("cannot subscribe to {names:?}: {}", describe(&error)),
        })?;
    Ok(member)
}

/// How many partitions each topic had when the task first reached a broker.
pub(super) struct Census(HashMap<String, usize>);

impl Census {
    pub(super) fn take(member: &Member, timeout: Duration) -> KafkaResult<Self> {
        let cluster = member.fetch_metadata(None, timeout)?;
        let topics = cluster.topics().iter();
        let sizes = topics.map(|topic| (topic.name().to_owned(), topic.partitions().len()));
        Ok(Self(sizes.collect()))
    }

    fn lacks(&self, start: &Start) -> bool {
        (self.0.get(&start.topic)).is_none_or(|&size| start.partition as usize >= size)
    }
}

/// Where reading a gained partition begins.
pub(super) struct Start {
    pub(super) topic: String,
    pub(super) partition: i32,
    pub(super) offset: i64,
    pub(super) is_committed: bool,
}

/// A partition that is newer than the `census` begins at its earliest record.
pub(super) fn find_starts(
    member: &Member,
    gained: TopicPartitionList,
    options: &Options,
    census: Option<&Census>,
) -> KafkaResult<Vec<Start>> {
    if gained.count() == 0 {
        return Ok(Vec::new());
    }
    let mut starts = Vec::new();
    for commit in member.committed_offsets(gained, ANSWER_TIMEOUT)?.elements() {
        commit.error()?;
        let counts = !options.ignores_old_commits || commit.metadata() == options.deployment;
        let committed = match commit.offset() {
            Offset::Offset(offset) if counts => Some(offset),
            _ => None,
        };
        starts.push(Start {
            topic: commit.topic().to_owned(),
            partition: commit.partition(),
            offset: committed.unwrap_or_default(),
            is_committed: committed.is_some(),
        });
    }
    let (new, old): (Vec<_>, Vec<_>) = (starts.iter_mut())
        .filter(|start| !start.is_committed)
        .partition(|start| census.is_some_and(|census| census.lacks(start)));
    for (fresh, first) in [(new, FirstOffset::Earliest), (old, options.first_offset)] {
        let partitions: Vec<_> = fresh
            .iter()
            .map(|start| (&*start.topic, start.partition))
            .collect();
        let offsets = first.look_up(member, &partitions)?;
        for (start, offset) in fresh.into_iter().zip(offsets) {
            start.offset = offset;
        }
    }
    Ok(starts)
}
