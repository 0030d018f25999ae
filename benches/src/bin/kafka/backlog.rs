//! Whether memory follows the length of a backlog that is read in event time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use storm_benches::harness::{Run, Workload};
use storm_benches::on_tokio;
use storm_core::prelude::*;
use storm_kafka::{KafkaConfig, KafkaSpout, Record};

use crate::{Job, PATIENCE, Reader, Reading, brokers, fill, in_child, peak_megabytes, topic_of};

const RECORDS_PER_SECOND: u64 = 250;
const HOUR: u64 = 3_600 * RECORDS_PER_SECOND;
const KEYS: u64 = 1_000;

pub fn workload() -> Result<Workload> {
    // The partitions have 1, 2, 4 and 8 fifteenths of the records, so some would run far ahead.
    for hours in [1, 10] {
        fill(hours * HOUR, |number| (number % 15 + 1).ilog2() as i32)?;
    }
    let peak = |hours| {
        move || {
            let reading = in_child(Reader::Windowed, hours * HOUR, false)?;
            Ok(Run::new(reading.peak_megabytes, ()).note("records per second", reading.rate))
        }
    };
    Ok(Workload::new("MB at the peak")
        .rounds(3)
        .contender("ten-hours", peak(10))
        .contender("one-hour", peak(1)))
}

#[derive(Clone, Tuple)]
struct Number {
    key: u64,
    value: u64,
}

#[bolt]
async fn key(record: Record<Vec<u8>, u64>, out: &mut Output<Number>) {
    if let Some(value) = record.value {
        out.emit(Number {
            key: value % KEYS,
            value,
        })
        .await;
    }
}

#[bolt]
struct Sum {
    #[shared]
    total: Arc<AtomicU64>,
}

impl FoldBolt for Sum {
    type Input = Number;
    type Key = u64;
    type Accumulator = u64;

    fn fold(&mut self, sum: &mut u64, number: &Number) -> Result<()> {
        *sum += number.value;
        Ok(())
    }

    fn merge(&mut self, sum: &mut u64, later: &u64) {
        *sum += later;
    }

    async fn finish(
        &mut self,
        _: &u64,
        _: Bounds,
        sum: u64,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        self.total.fetch_add(sum, Ordering::Relaxed);
        Ok(())
    }
}

pub fn read(job: Job, group: &str) -> Result<Reading> {
    let spout = KafkaSpout::new(&KafkaConfig::new(brokers()?), group, topic_of(job.records));
    let spout = spout.values(|value| {
        Ok(u64::from_le_bytes(
            *value.first_chunk().ok_or("a short record")?,
        ))
    });
    let (mut t, total) = (TopologyBuilder::new(), Arc::<AtomicU64>::default());
    let records = t.spout("kafka", spout).outputs().records;
    t.event_time(&records, |record| {
        record
            .value
            .map(|number| (number * 1_000 / RECORDS_PER_SECOND) as i64)
    });
    let numbers = t.bolt("key", key()).shuffle(&records).output();
    let sum = t
        .bolt(
            "sum",
            Sum {
                total: total.clone(),
            },
        )
        .tumbling_window(Duration::from_secs(60));
    sum.fields(&numbers, Number::KEY);
    on_tokio(async {
        let (handle, start) = (t.build()?.start().await?, Instant::now());
        let is_read = || {
            handle
                .stats()
                .component("kafka")
                .is_some_and(|spout| spout.acked() >= job.records)
        };
        while !is_read() && start.elapsed() < PATIENCE {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let rate = job.records as f64 / start.elapsed().as_secs_f64();
        handle.shutdown(PATIENCE).await?;
        Ok(Reading {
            rate,
            sum: total.load(Ordering::Relaxed),
            peak_megabytes: peak_megabytes()?,
        })
    })
}
