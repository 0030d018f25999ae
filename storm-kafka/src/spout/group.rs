//! A member of a consumer group: taking partitions, and giving them back.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};
use storm_core::Result;

use super::reader::Reader;
use crate::reporter::{ErrorReporter, describe};
use crate::source::{Selection, bad_pattern};

pub(super) type GroupConsumer = BaseConsumer<GroupCallbacks>;

/// A change of assignment. The group waits until the consumer has [applied](Self::apply) it.
pub(super) enum Rebalance {
    Assign(TopicPartitionList),
    Revoke(TopicPartitionList),
}

impl Rebalance {
    pub(super) fn apply(&self, consumer: &GroupConsumer) -> KafkaResult<()> {
        let is_incremental = matches!(
            consumer.rebalance_protocol(),
            RebalanceProtocol::Cooperative
        );
        match self {
            Self::Assign(partitions) if is_incremental => consumer.incremental_assign(partitions),
            Self::Assign(partitions) => consumer.assign(partitions),
            Self::Revoke(partitions) if is_incremental => consumer.incremental_unassign(partitions),
            Self::Revoke(_) => consumer.unassign(),
        }
    }
}

/// Stores a rebalance for the poll loop, which handles it as soon as its poll has returned.
pub(super) struct GroupCallbacks {
    reporter: ErrorReporter,
    pub(super) change: Mutex<Option<Rebalance>>,
    /// False while no poll loop runs. The callback then applies a rebalance itself, because
    /// dropping a consumer blocks until that is done.
    pub(super) is_polled: AtomicBool,
}

impl ClientContext for GroupCallbacks {
    fn error(&self, error: KafkaError, reason: &str) {
        self.reporter.error(error, reason);
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.reporter.log(level, facility, message);
    }
}

impl ConsumerContext for GroupCallbacks {
    fn rebalance(
        &self,
        consumer: &GroupConsumer,
        kind: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        let change = match kind {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => Rebalance::Assign(list.clone()),
            _ => Rebalance::Revoke(list.clone()),
        };
        if self.is_polled.load(Ordering::Relaxed) {
            *self.change.lock() = Some(change);
        } else if let Err(error) = change.apply(consumer) {
            tracing::debug!(%error, "while leaving the consumer group");
        }
    }
}

/// Makes a consumer that joins the group in the background, unless there are checkpoints.
pub(super) fn join(reader: &Reader) -> Result<GroupConsumer> {
    let Reader {
        settings,
        options,
        reporter,
        ..
    } = reader;
    let topics = options.source.topics.subscription()?;
    let mut settings = settings.clone().for_consumer(&options.source.group)?;
    // This interval decides how soon new topics and partitions are found.
    settings.set_default("topic.metadata.refresh.interval.ms", 5_000);

    settings.set(
        "enable.partition.eof",
        if reader.reports_partitions {
            "true"
        } else {
            "false"
        },
    );
    if let Selection::Pattern(_) = options.source.topics.0 {
        settings.set_default("topic.blacklist", "^__");
    }
    let consumer: GroupConsumer = settings.create(GroupCallbacks {
        reporter: reporter.clone(),
        change: Mutex::new(None),
        is_polled: AtomicBool::new(false),
    })?;
    if reader.positions.is_some() {
        return Ok(consumer);
    }
    let names: Vec<_> = topics.iter().map(String::as_str).collect();
    consumer
        .subscribe(&names)
        .map_err(|error| match &options.source.topics.0 {
            Selection::Pattern(pattern) => bad_pattern(pattern),
            Selection::Names(_) => format!("cannot subscribe to {names:?}: {}", describe(&error)),
        })?;
    Ok(consumer)
}
