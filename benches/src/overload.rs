//! Slow bolts behind endless sources with retries, each with a stateful bolt after it, on default
//! settings. The bolts mostly sleep, so all cases run side by side in one topology.

use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use storm_core::prelude::*;

use crate::harness::{Run, Workload};

/// Each with the milliseconds of a call before and after the [`CHANGE`].
const CASES: [(&str, u64, u64); 4] = [
    ("1-ms", 1, 1),
    ("20-ms", 20, 20),
    ("1-s", 1_000, 1_000),
    ("slowdown", 2, 200),
];
/// These count from a bolt's first call. Measuring starts two default timeouts after the change.
const CHANGE: Duration = Duration::from_secs(10);
const MEASURED_FROM: Duration = Duration::from_secs(70);
const MEASURED_UNTIL: Duration = Duration::from_secs(110);

#[derive(Clone, Tuple)]
struct Job {
    number: u64,
    group: u8,
}

/// Writes its goodput, and the replays that it has seen before and since measuring began.
#[bolt(output = Job)]
#[derive(Default)]
struct Slow {
    millis: (u64, u64),
    report: PathBuf,
    #[transient]
    start: Option<Instant>,
    #[transient]
    next: u64,
    #[transient]
    replays: [u64; 2],
    #[transient]
    measured_from: Option<Instant>,
    #[transient]
    useful: Duration,
}

impl BasicBolt for Slow {
    type Input = Job;

    async fn execute(&mut self, job: Job, out: &mut Collector<Self>) -> Result<()> {
        let now = Instant::now();
        let age = now - *self.start.get_or_insert(now);
        let millis = if age < CHANGE {
            self.millis.0
        } else {
            self.millis.1
        };
        tokio::time::sleep(Duration::from_millis(millis)).await;
        // One task sends to one, so a number that is not the highest yet has timed out before.
        let is_replay = job.number < self.next;
        self.next = self.next.max(job.number + 1);
        self.replays[usize::from(age >= MEASURED_FROM)] += u64::from(is_replay);
        if age >= MEASURED_FROM {
            let span = self.measured_from.get_or_insert(now).elapsed();
            self.useful += if is_replay {
                Duration::ZERO
            } else {
                now.elapsed()
            };
            if age >= MEASURED_UNTIL && !self.report.exists() {
                let figures = (100.0 * self.useful.div_duration_f64(span), self.replays);
                let draft = self.report.with_extension("draft");
                fs::write(&draft, serde_json::to_vec(&figures)?)?;
                fs::rename(draft, &self.report)?;
            }
        }
        out.emit(job).await;
        Ok(())
    }
}

#[bolt]
struct Count;

impl StatefulBolt for Count {
    type Input = Job;
    type Key = u8;
    type Value = u64;

    async fn execute(
        &mut self,
        _: Job,
        count: &mut Entry<'_, u8, u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        *count.or_default() += 1;
        Ok(())
    }
}

/// Adds every case. Each reports by a file of its name in `folder`.
pub fn topology(mut t: TopologyBuilder, folder: &Path) -> Result<Topology> {
    for (case, before, after) in CASES {
        let jobs = (0..).map(|number| Job {
            number,
            group: number as u8,
        });
        let jobs = t.spout_iter(format!("source-{case}"), jobs).output();
        t.retry(&jobs, Retry::forever());
        let slow = Slow {
            millis: (before, after),
            report: folder.join(case),
            ..Slow::default()
        };
        let done = t.bolt(format!("slow-{case}"), slow).shuffle(&jobs).output();
        t.bolt(format!("count-{case}"), Count)
            .fields(&done, Job::GROUP);
    }
    Ok(t.build()?)
}

/// Waits until every case has reported.
pub fn wait(folder: &Path) -> Result<()> {
    let deadline = Instant::now() + MEASURED_UNTIL * 3;
    while !CASES.iter().all(|(case, ..)| folder.join(case).exists()) {
        if Instant::now() > deadline {
            return Err("a slow bolt has stopped getting tuples".into());
        }
        std::thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}

/// One contender for each case. `run` runs the [`topology`] once, until [`wait`] returns.
pub fn workload(run: impl Fn(&Path) -> Result<()> + 'static) -> Workload {
    let shared = Rc::new((run, OnceCell::new()));
    let mut workload =
        Workload::new("% of the bolt's time in calls that are not replays").rounds(1);
    for (case, ..) in CASES {
        let shared = shared.clone();
        workload = workload.contender(case, move || {
            let (run, done) = &*shared;
            let folder = match done.get() {
                Some(folder) => folder,
                None => {
                    let folder = tempfile::tempdir()?;
                    run(folder.path())?;
                    done.get_or_init(|| folder)
                }
            };
            let (goodput, [early, late]): (f64, [f64; 2]) =
                serde_json::from_slice(&fs::read(folder.path().join(case))?)?;
            Ok(Run::new(goodput, ())
                .note("replays in the first 70 s", early)
                .note("replays since", late))
        });
    }
    workload
}
