//! One contender's run on the cluster. Whatever its language, it follows the same rules.
//!
//! One spout task emits the lines of `book`, tracked, in whole passes, until the warm-up and the
//! measured span are over. Two tasks split them, and two count the words, unless the job's [`Kind`]
//! says otherwise. The contender reports by files in the job's folder:
//!
//! - `warm`, empty, when the measured span begins;
//! - `result`, when it ends: the words per second that were acked in it or, at a fixed rate, the
//!   nanoseconds from emit to ack of each of its lines;
//! - `passes`, their number, once every line has been acked. A failed line writes `failed`;
//! - `counts-TASK`, lines of `count<TAB>word`, when a counter has had its last word.
//!
//! Jobs on numbered records have their own rules, in `numbered.rs`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde::{Deserialize, Serialize};
use storm_benches::harness::Run;
use storm_benches::word_count::{Answer, Counts};
use storm_benches::{book, on_tokio};
use storm_cluster::{ClientConfig, Nimbus};
use storm_core::Result;
use storm_core::state::Store;

use crate::usage::Usage;

pub const TASKS: usize = 2;
/// A pass of that many single words is short for the slowest contender too.
const FORWARDED_WORDS: usize = 50_000;
/// In one pass at a fixed rate, which takes a second.
pub const PACED_LINES: usize = 1_000;
/// On two busy cores, the JIT compilers of two workers take a quarter of the CPU for about 80 s.
const WARM_SECS: u64 = 90;
/// Shortens the warm-up, to try a benchmark out.
const WARM_SECS_VARIABLE: &str = "STORM_BENCH_WARM_SECS";
const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Split,
    /// The same with stream operators.
    Operators,
    /// A function that is called from outside.
    Drpc,
    /// Each line is one word, and this many bolts pass it on in the splitter's place.
    Forward(usize),
    /// At a fixed rate.
    Paced,
    /// Numbered records, of which one in this many fails.
    Failures(u64),
    /// Numbered records, in keyed windows of event time.
    Window,
    /// The counts are state in Redis.
    Stateful {
        has_checkpoints: bool,
    },
    /// A process that is killed under checkpoints.
    Recovery,
    /// Slow bolts, which report by files of their own.
    Overload,
}

impl Kind {
    pub fn forwarders(self) -> Option<usize> {
        match self {
            Self::Forward(bolts) => Some(bolts),
            _ => None,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    pub folder: PathBuf,
    pub workers: u32,
    pub kind: Kind,
    /// In one pass.
    pub words: u64,
    pub warm_secs: u64,
    pub measured_secs: u64,
    /// The server of `scripts/with-redis`, if there is one.
    pub redis: Option<String>,
}

impl Job {
    pub fn new(folder: &Path, workers: u32, kind: Kind, words: u64) -> Result<Self> {
        let warm_secs = env::var(WARM_SECS_VARIABLE).map_or(Ok(WARM_SECS), |secs| secs.parse());
        Ok(Self {
            name: "bench".to_owned(),
            folder: folder.to_owned(),
            workers,
            kind,
            words,
            warm_secs: warm_secs?,
            measured_secs: 10,
            redis: env::var("REDIS_URL").ok(),
        })
    }

    /// An empty store of the job's own.
    pub fn store(&self) -> Result<Store> {
        let url = self
            .redis
            .as_ref()
            .ok_or("this runs under scripts/with-redis")?;
        Ok(Store::redis(url, &self.folder.to_string_lossy())?)
    }

    /// Has `submit` start the job, gives `measure` the topology's id, and removes the topology.
    pub fn run(
        &self,
        submit: impl Fn(&Self) -> Result<()>,
        measure: impl FnOnce(&str) -> Result<Run>,
    ) -> Result<Run> {
        submit(self)?;
        let nimbus = Nimbus::new(&client_config()?.merged())?;
        let id = on_tokio(async { Ok(nimbus.info(&self.name).await?.id) })?;
        let run = measure(&id);
        on_tokio(async {
            nimbus.kill(&self.name, Some(Duration::ZERO)).await?;
            Ok(nimbus.removed(&self.name).await?)
        })?;
        let run = run?;
        self.wait_for("the workers to end", || {
            (Usage::of(&id).processes == 0).then_some(())
        })?;
        Ok(run)
    }

    /// Waits for the measured span. Gives its result, the cores in use and the peak megabytes.
    pub fn result(&self, id: &str) -> Result<(String, f64, f64)> {
        self.wait_for("the warm-up", || self.read("warm"))?;
        let (before, start) = (Usage::of(id), Instant::now());
        let result = self.wait_for("the result", || self.read("result"))?;
        let after = Usage::of(id);
        let cores = (after.cpu.saturating_sub(before.cpu)).div_duration_f64(start.elapsed());
        Ok((result, cores, after.peak_bytes as f64 / 1e6))
    }

    /// Writes a file so that no reader sees half of it.
    pub fn publish(&self, file: &str, text: &str) -> Result<()> {
        let partial = self.folder.join(format!(".{file}"));
        fs::write(&partial, text)?;
        Ok(fs::rename(partial, self.folder.join(file))?)
    }

    pub fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.folder.join(file)).ok()
    }

    pub fn wait_for<T>(&self, what: &str, mut ready: impl FnMut() -> Option<T>) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            if let Some(why) = self.read("failed") {
                return Err(format!("the job has failed. {why}").into());
            }
            if let Some(found) = ready() {
                return Ok(found);
            }
            thread::sleep(Duration::from_millis(50));
        }
        Err(format!("gave up waiting for {what}").into())
    }

    /// The lines of all counters. A word that two of them have appears twice.
    fn counts(&self) -> Option<Vec<(String, u64)>> {
        let tasks = (0..TASKS).map(|task| self.read(&format!("counts-{task}")));
        let text = tasks.collect::<Option<String>>()?;
        let entries = text.lines().map(|line| {
            let (count, word) = line.split_once('\t')?;
            Some((word.to_owned(), count.parse().ok()?))
        });
        entries.collect()
    }
}

/// A folder that `scripts/with-storm` names.
pub fn folder(variable: &str) -> Result<PathBuf> {
    let path = env::var_os(variable).ok_or("this runs under scripts/with-storm")?;
    Ok(path.into())
}

/// Never `ClientConfig::load`, which would prefer the developer's own cluster.
pub fn client_config() -> Result<ClientConfig> {
    let file = folder("STORM_CONF_DIR")?.join("storm.yaml");
    Ok(ClientConfig::from_file(file)?)
}

pub fn word_count(workers: u32, kind: Kind, submit: impl Fn(&Job) -> Result<()>) -> Result<Run> {
    let book = book::text()?;
    let text = match kind {
        Kind::Forward(_) => {
            Vec::from_iter(book.split_ascii_whitespace().take(FORWARDED_WORDS)).join("\n")
        }
        Kind::Paced => Vec::from_iter(book.lines().take(PACED_LINES)).join("\n"),
        _ => book.to_owned(),
    };
    let folder = tempfile::tempdir()?;
    let words = text.split_ascii_whitespace().count() as u64;
    let job = Job::new(folder.path(), workers, kind, words)?;
    job.publish("book", &text)?;
    job.run(submit, |id| measure(&job, id, &text))
}

fn measure(job: &Job, id: &str, text: &str) -> Result<Run> {
    let (result, cores, peak) = job.result(id)?;
    let passes: u64 = job
        .wait_for("the last ack", || job.read("passes"))?
        .parse()?;
    let counts = job.wait_for("the counts to add up", || {
        let counts = job.counts()?;
        let total: u64 = counts.iter().map(|(_, count)| count).sum();
        (total >= passes * job.words).then_some(counts)
    })?;
    let mut expected = Counts::new();
    for word in text.split_ascii_whitespace() {
        *expected.entry(word.into()).or_default() += 1;
    }
    let is_right = |(word, count): &(String, u64)| {
        expected
            .get(word.as_str())
            .is_some_and(|once| once * passes == *count)
    };
    if counts.len() != expected.len() || !counts.iter().all(is_right) {
        return Err(format!("the counts are not those of {passes} passes of the book").into());
    }
    let answer = Answer::of(&expected);
    let run = if let Kind::Paced = job.kind {
        let nanos = result
            .lines()
            .map(|line| line.parse().map(Duration::from_nanos));
        Run::p99(nanos.collect::<Result<_, _>>()?, answer).note("cores", cores)
    } else {
        let rate = result.parse()?;
        Run::new(rate, answer).note("CPU ns per word", cores / rate * 1e9)
    };
    Ok(run.note("peak MB", peak))
}
