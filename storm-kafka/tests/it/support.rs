//! Topologies of a spout of numbers and a sink that the test controls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use storm_core::prelude::*;
use storm_core::{Summary, TopologyHandle};
use storm_kafka::{KafkaConfig, KafkaSpout, Record, Topics, decode};

use crate::broker::{PATIENCE, Topic, brokers, until};

pub(crate) type Number = Record<Vec<u8>, u64>;
pub(crate) type Numbers = KafkaSpout<Vec<u8>, u64>;

pub(crate) fn kafka() -> KafkaConfig {
    KafkaConfig::new(brokers()).set("heartbeat.interval.ms", 200)
}

pub(crate) fn numbers_of(kafka: &KafkaConfig, group: &str, topics: impl Into<Topics>) -> Numbers {
    KafkaSpout::new(kafka, group, topics)
        .values(decode::json::<u64>)
        .commit_interval(Duration::from_millis(50))
}

pub(crate) fn numbers(topic: &Topic) -> Numbers {
    numbers_of(&kafka(), topic.name, topic.name)
}

/// What a [`Sink`] has seen, and what it does with each number.
#[derive(Default)]
pub(crate) struct SinkState {
    pub(crate) seen: Vec<u64>,
    pub(crate) fails: BTreeSet<u64>,
    pub(crate) holds: BTreeSet<u64>,
    pub(crate) held: BTreeMap<u64, Ticket>,
}

/// Acks every number that its state does not say to fail or hold.
#[bolt]
#[derive(Clone, Default)]
pub(crate) struct Sink {
    #[shared]
    pub(crate) state: Arc<Mutex<SinkState>>,
}

impl RichBolt for Sink {
    type Input = Number;

    async fn execute(
        &mut self,
        n: Number,
        ticket: Ticket,
        _: &mut RichCollector<Self>,
    ) -> Result<()> {
        let (number, mut state) = (n.value.unwrap(), self.state.lock());
        state.seen.push(number);
        if state.fails.contains(&number) {
            ticket.fail_with("poison");
        } else if state.holds.remove(&number) {
            state.held.insert(number, ticket);
        } else {
            ticket.ack();
        }
        Ok(())
    }
}

impl Sink {
    pub(crate) fn failing(number: u64) -> Self {
        let sink = Self::default();
        sink.state.lock().fails.insert(number);
        sink
    }

    pub(crate) fn holding(numbers: impl IntoIterator<Item = u64>) -> Self {
        let sink = Self::default();
        sink.state.lock().holds.extend(numbers);
        sink
    }

    pub(crate) fn release(&self, number: u64) {
        self.state.lock().held.remove(&number).unwrap().ack();
    }

    pub(crate) fn seen(&self) -> Vec<u64> {
        let mut seen = self.state.lock().seen.clone();
        seen.sort_unstable();
        seen
    }

    pub(crate) fn times(&self, number: u64) -> usize {
        self.seen()
            .into_iter()
            .filter(|seen| *seen == number)
            .count()
    }

    /// Waits until it has seen exactly these, each as often as it is listed.
    pub(crate) async fn await_all(&self, numbers: impl IntoIterator<Item = u64>) {
        let numbers = Vec::from_iter(numbers);
        until(true, || self.state.lock().seen.len() >= numbers.len()).await;
        assert_eq!(self.seen(), numbers);
    }

    pub(crate) fn behind(&self, spout: Numbers) -> (TopologyBuilder, StreamRef<Number>) {
        let mut t = TopologyBuilder::new();
        t.config_mut().set_message_timeout(PATIENCE);
        let records = t.spout("kafka", spout).outputs().records;
        t.bolt("sink", self.clone()).shuffle(&records);
        (t, records)
    }

    pub(crate) async fn read(&self, spout: Numbers) -> TopologyHandle {
        start(self.behind(spout).0).await
    }
}

#[bolt]
pub(crate) async fn keep<T: Send + 'static>(input: T, #[shared] kept: &Arc<Mutex<Vec<T>>>) {
    kept.lock().push(input);
}

/// Subscribes a bolt that keeps all of `stream`.
pub(crate) fn kept<T: Tuple>(
    t: &mut TopologyBuilder,
    id: &str,
    stream: &StreamRef<T>,
) -> Arc<Mutex<Vec<T>>> {
    let kept = Arc::new(Mutex::new(Vec::new()));
    t.bolt(id, keep::<T>(kept.clone())).shuffle(stream);
    kept
}

pub(crate) async fn start(t: TopologyBuilder) -> TopologyHandle {
    t.build().unwrap().start().await.unwrap()
}

pub(crate) async fn drain(handle: TopologyHandle) -> Summary {
    let summary = handle.shutdown(PATIENCE).await.unwrap();
    assert!(summary.is_drained());
    summary
}

pub(crate) async fn await_error(handle: &TopologyHandle, text: &str) {
    until(Ok(()), || {
        let errors = format!("{:?}", handle.errors());
        errors.contains(text).then_some(()).ok_or(errors)
    })
    .await;
}
