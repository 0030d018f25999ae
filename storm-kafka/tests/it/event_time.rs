//! Backlogs in several partitions, on their way to windows.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::Mutex;
use storm_core::TopologyHandle;
use storm_core::prelude::*;

use crate::broker::*;
use crate::support::*;

const MINUTE: i64 = 60_000;

#[derive(Default)]
struct Seen {
    /// The size of each window's last result, by its start.
    sizes: BTreeMap<i64, usize>,
    /// The most records that were in open windows at once, and how many are now.
    most_open: usize,
    open: usize,
}

#[bolt]
#[derive(Clone, Default)]
struct Count {
    #[shared]
    seen: Arc<Mutex<Seen>>,
}

impl FoldBolt for Count {
    type Input = Number;
    type Key = ();
    type Accumulator = usize;

    fn fold(&mut self, count: &mut usize, _: &Number) -> Result<()> {
        let mut seen = self.seen.lock();
        (*count, seen.open) = (*count + 1, seen.open + 1);
        seen.most_open = seen.most_open.max(seen.open);
        Ok(())
    }

    fn merge(&mut self, count: &mut usize, later: &usize) {
        *count += later;
    }

    async fn finish(
        &mut self,
        (): &(),
        bounds: Bounds,
        count: usize,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        let mut seen = self.seen.lock();
        seen.open -= count - seen.sizes.insert(bounds.start(), count).unwrap_or(0);
        Ok(())
    }
}

impl Count {
    /// Waits until exactly `minutes` windows have fired, each with `size` records, and none was late.
    async fn await_minutes(&self, handle: &TopologyHandle, minutes: usize, size: usize) {
        until(vec![size; minutes], || {
            Vec::from_iter(self.seen.lock().sizes.values().copied())
        })
        .await;
        assert_eq!(handle.stats().component("count").unwrap().late, 0);
    }
}

/// Each record has its time as its timestamp and as its value.
fn fill(topic: &Topic, partition: i32, times: impl IntoIterator<Item = i64>) {
    for (count, time) in times.into_iter().enumerate() {
        if count % 50_000 == 0 {
            topic.flush();
        }
        let value = time.to_string();
        topic.send(
            topic
                .record()
                .partition(partition)
                .timestamp(time)
                .payload(value.as_bytes()),
        );
    }
    topic.flush();
}

/// They start yesterday, since the broker deletes what is a week old.
fn minutes(count: i64, step: usize) -> impl Iterator<Item = i64> {
    static START: LazyLock<i64> =
        LazyLock::new(|| (UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 / 60 - 24 * 60) * MINUTE);
    (*START..=*START + count * MINUTE).step_by(step)
}

#[bolt]
async fn pass(record: Number, out: &mut Output<Number>) {
    out.emit(record).await;
}

async fn in_source_time(spout: Numbers, tasks: usize, count: &Count) -> TopologyHandle {
    let mut t = TopologyBuilder::new();
    let records = t.spout("kafka", spout).parallelism(tasks).outputs().records;
    t.event_time(&records, |record| record.timestamp);
    let passed = t
        .bolt("pass", pass())
        .parallelism(2)
        .shuffle(&records)
        .output();
    t.bolt("count", count.clone())
        .tumbling_window(Duration::from_secs(60))
        .global(&passed);
    start(t).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn one_ordered_partition_is_never_late_and_a_task_without_one_holds_nothing_back() {
    let (topic, count) = (Topic::new("one-ordered", 1).await, Count::default());
    fill(&topic, 0, minutes(200, 1_000));
    let handle = in_source_time(numbers(&topic).handover_timeout(PATIENCE), 2, &count).await;
    // A task that takes the partition over at its end has no watermark until the next record.
    until(200, || {
        fill(&topic, 0, minutes(200, 1_000).last());
        count.seen.lock().sizes.len()
    })
    .await;
    count.await_minutes(&handle, 200, 60).await;
    drain(handle).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_window_with_its_own_time_gets_the_backlogs_of_two_topics_in_time() {
    let topics = [
        Topic::new("backlog-a", 3).await,
        Topic::new("backlog-b", 2).await,
    ];
    // One partition stays empty.
    for (topic, partition) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        fill(&topics[topic], partition, minutes(61, 1_000));
    }
    let (mut t, count) = (TopologyBuilder::new(), Count::default());
    let records = t
        .spout(
            "kafka",
            numbers_of(&kafka(), "backlog", ["backlog-a", "backlog-b"]),
        )
        .outputs()
        .records;
    let bolt = t
        .bolt("count", count.clone())
        .tumbling_window(Duration::from_secs(60))
        .include_start();
    bolt.event_time(|record| record.value.unwrap() as i64)
        .lag(Duration::from_secs(60))
        .global(&records);
    let handle = start(t).await;
    count.await_minutes(&handle, 60, 240).await;
    drain(handle).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_partition_that_runs_ahead_waits_outside_the_windows() {
    let topic = Topic::new("uneven", 2).await;
    fill(&topic, 0, minutes(100, 20));
    fill(&topic, 1, minutes(100, 40));
    for (tasks, most_open) in [(1, 20_000), (2, 70_000)] {
        let (group, count) = (format!("uneven-{tasks}"), Count::default());
        let handle = in_source_time(
            numbers_of(&kafka(), &group, topic.name).handover_timeout(PATIENCE),
            tasks,
            &count,
        )
        .await;
        until(100, || {
            (0..2).for_each(|partition| fill(&topic, partition, minutes(100, 1_000).last()));
            count.seen.lock().sizes.len()
        })
        .await;
        count.await_minutes(&handle, 100, 4_500).await;
        let seen = count.seen.lock().most_open;
        assert!(seen < most_open, "{seen} records were in open windows");
        drain(handle).await;
    }
}
