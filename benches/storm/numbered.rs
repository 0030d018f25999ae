//! The jobs on numbered records, and our contender in them. `Numbered.java` is its twin.
//!
//! One spout task emits tracked records 1, 2, 3 and so on without end, and replays none. A record
//! has one of [`KEYS`] keys, and its number is its time in milliseconds.
//!
//! - With failures, two tasks pass the records on, and two take them by key and fail some. The job
//!   fails if the spout hears the wrong outcome for any record.
//! - With windows, two tasks keep them in tumbling windows and emit the size of each key's. The job
//!   fails unless a last task gets every window, whole and in order.
//!
//! Besides `warm`, `result` and `failed`, the job writes `checked` once its check has seen a case.

use std::time::{Duration, Instant};

use storm_benches::harness::Run;
use storm_core::prelude::*;

use crate::cluster::{Job, Kind, TASKS};

const KEYS: u64 = 100;
const WINDOW_MILLIS: u64 = 10_000;
/// Ten windows.
const WINDOW_MAX_PENDING: u32 = 100_000;

pub fn run(workers: u32, kind: Kind, submit: impl Fn(&Job) -> Result<()>) -> Result<Run> {
    let folder = tempfile::tempdir()?;
    let job = Job::new(folder.path(), workers, kind, 0)?;
    job.run(submit, |id| {
        let (result, cores, peak) = job.result(id)?;
        job.wait_for("the check", || job.read("checked"))?;
        let rate = result.parse()?;
        let run = Run::new(rate, ()).note("CPU ns per record", cores / rate * 1e9);
        Ok(run.note("peak MB", peak))
    })
}

#[derive(Clone, Tuple)]
struct Record {
    key: u64,
    number: u64,
}

#[spout(output = Record)]
struct Numbers {
    job: Job,
    one_in: u64,
    #[transient]
    acked: u64,
    /// When the current span began, and how many had been acked by then.
    #[transient]
    span: Option<(Instant, u64)>,
    #[transient]
    is_warm: bool,
}

impl Spout for Numbers {
    type Item = u64;
    type Id = u64;

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = u64> + 'static> {
        self.span = Some((Instant::now(), 0));
        if let Kind::Failures(u64::MAX) = self.job.kind {
            self.job.publish("checked", "")?;
        }
        Ok(source::iter(1..))
    }

    async fn next(&mut self, number: u64, out: &mut SpoutCollector<Self>) -> Result<()> {
        let key = number % KEYS;
        out.emit_tracked(Record { key, number }, number).await;
        Ok(())
    }

    async fn ack(&mut self, number: u64, _: &mut SpoutCollector<Self>) -> Result<()> {
        if number.is_multiple_of(self.one_in) {
            return self.job.publish("failed", &format!("{number} was acked"));
        }
        self.acked += 1;
        // The clock costs more than the rest of an ack.
        let Some((start, before)) = self.span.filter(|_| self.acked.is_multiple_of(256)) else {
            return Ok(());
        };
        let elapsed = start.elapsed();
        if !self.is_warm && elapsed.as_secs() >= self.job.warm_secs {
            (self.is_warm, self.span) = (true, Some((Instant::now(), self.acked)));
            self.job.publish("warm", "")?;
        } else if self.is_warm && elapsed.as_secs() >= self.job.measured_secs {
            self.span = None;
            let rate = (self.acked - before) as f64 / elapsed.as_secs_f64();
            self.job.publish("result", &rate.to_string())?;
        }
        Ok(())
    }

    async fn fail(
        &mut self,
        number: u64,
        why: Failure,
        _: &mut SpoutCollector<Self>,
    ) -> Result<()> {
        match (number / self.one_in, number % self.one_in) {
            (1, 0) => self.job.publish("checked", ""),
            (_, 0) => Ok(()),
            _ if why.kind() == FailureKind::Stopped => Ok(()),
            _ => self.job.publish("failed", &format!("{number} {why}")),
        }
    }
}

#[bolt]
async fn forward(record: Record, out: &mut Output<Record>) {
    out.emit(record).await;
}

#[bolt]
async fn refuse(record: Record, one_in: &u64) -> Result<()> {
    match record.number.is_multiple_of(*one_in) {
        true => Err("a bad record".into()),
        false => Ok(()),
    }
}

#[derive(Clone, Tuple)]
struct Size {
    key: u64,
    end: u64,
    records: u64,
}

#[bolt(output = Size)]
struct Measure;

impl WindowedBolt for Measure {
    type Input = Record;
    type Key = u64;

    async fn execute(
        &mut self,
        window: Window<'_, Record, u64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let (key, end) = (*window.key(), window.bounds().end() as u64);
        let records = window.iter().filter(|record| record.key == key).count() as u64;
        out.emit(Size { key, end, records }).await;
        Ok(())
    }
}

#[bolt]
struct Check {
    job: Job,
    /// The end of each key's latest window.
    ends: Vec<u64>,
}

impl BasicBolt for Check {
    type Input = Size;

    async fn execute(&mut self, size: Size, _: &mut Collector<Self>) -> Result<()> {
        let Size { key, end, records } = size;
        let previous = std::mem::replace(&mut self.ends[key as usize], end);
        if (end, records) != (previous + WINDOW_MILLIS, WINDOW_MILLIS / KEYS) {
            let why = format!("key {key} has {records} records up to {end}, after {previous}");
            self.job.publish("failed", &why)?;
        } else if (key, previous) == (0, 0) {
            self.job.publish("checked", "")?;
        }
        Ok(())
    }
}

pub fn topology(mut t: TopologyBuilder, job: Job) -> Result<Topology> {
    let one_in = match job.kind {
        Kind::Failures(one_in) => Some(one_in),
        _ => None,
    };
    let numbers = Numbers {
        job: job.clone(),
        one_in: one_in.unwrap_or(u64::MAX),
        acked: 0,
        span: None,
        is_warm: false,
    };
    let records = t.spout("numbers", numbers).output();
    if let Some(one_in) = one_in {
        let forward = t.bolt("forward", forward()).parallelism(TASKS);
        let records = forward.shuffle(&records).output();
        (t.bolt("refuse", refuse(one_in)).parallelism(TASKS)).fields(&records, Record::KEY);
    } else {
        t.config_mut().set_max_spout_pending(WINDOW_MAX_PENDING);
        let measure = (t.bolt("measure", Measure).parallelism(TASKS))
            .tumbling_window(Duration::from_millis(WINDOW_MILLIS))
            .event_time(|record| record.number as i64);
        let sizes = measure.fields(&records, Record::KEY).output();
        let ends = vec![0; KEYS as usize];
        t.bolt("check", Check { job, ends }).global(&sizes);
    }
    Ok(t.build()?)
}
