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

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde::{Deserialize, Serialize};
use storm_benches::harness::Run;
use storm_benches::word_count::{Answer, Counts};
use storm_benches::{book, on_tokio};
use storm_cluster::{ClientConfig, Nimbus};
use storm_core::Result;

use crate::usage::Usage;

pub const TASKS: usize = 2;
/// A pass of that many single words is short for the slowest contender too.
const FORWARDED_WORDS: usize = 50_000;
/// In one pass at a fixed rate, which takes a second.
pub const PACED_LINES: usize = 1_000;
/// On two busy cores, the JIT compilers of two workers take a quarter of the CPU for about 80 s.
const WARM_SECS: u64 = 90;
const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Split,
    /// Each line is one word, and this many bolts pass it on in the splitter's place.
    Forward(usize),
    /// At a fixed rate.
    Paced,
}

impl Kind {
    pub fn forwarders(self) -> Option<usize> {
        match self {
            Self::Forward(bolts) => Some(bolts),
            Self::Split | Self::Paced => None,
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
}

impl Job {
    /// Writes a file so that no reader sees half of it.
    pub fn publish(&self, file: &str, text: &str) -> Result<()> {
        let partial = self.folder.join(format!(".{file}"));
        fs::write(&partial, text)?;
        Ok(fs::rename(partial, self.folder.join(file))?)
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.folder.join(file)).ok()
    }

    fn wait_for<T>(&self, what: &str, mut ready: impl FnMut() -> Option<T>) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            if self.read("failed").is_some() {
                return Err("a line has failed".into());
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
        Kind::Split => book.to_owned(),
        Kind::Forward(_) => {
            Vec::from_iter(book.split_ascii_whitespace().take(FORWARDED_WORDS)).join("\n")
        }
        Kind::Paced => Vec::from_iter(book.lines().take(PACED_LINES)).join("\n"),
    };
    let folder = tempfile::tempdir()?;
    let job = Job {
        name: "word-count".to_owned(),
        folder: folder.path().to_owned(),
        workers,
        kind,
        words: text.split_ascii_whitespace().count() as u64,
        warm_secs: WARM_SECS,
        measured_secs: 10,
    };
    job.publish("book", &text)?;
    submit(&job)?;

    let nimbus = Nimbus::new(&client_config()?.merged())?;
    let id = on_tokio(async { Ok(nimbus.info(&job.name).await?.id) })?;
    let run = measure(&job, &id, &text);
    on_tokio(async {
        nimbus.kill(&job.name, Some(Duration::ZERO)).await?;
        Ok(nimbus.removed(&job.name).await?)
    })?;
    let run = run?;
    job.wait_for("the workers to end", || {
        (Usage::of(&id).processes == 0).then_some(())
    })?;
    Ok(run)
}

fn measure(job: &Job, id: &str, text: &str) -> Result<Run> {
    job.wait_for("the warm-up", || job.read("warm"))?;
    let (before, start) = (Usage::of(id), Instant::now());
    let result = job.wait_for("the result", || job.read("result"))?;
    let after = Usage::of(id);
    let cores = (after.cpu.saturating_sub(before.cpu)).div_duration_f64(start.elapsed());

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
    Ok(run.note("peak MB", after.peak_bytes as f64 / 1e6))
}
