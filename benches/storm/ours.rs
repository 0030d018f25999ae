//! Our contender, as a user would write it, with every setting of packing at its default.

use std::fmt::Write;
use std::time::{Duration, Instant};

use storm_benches::word_count::Word;
use storm_benches::{on_tokio, overload, recovery};
use storm_cluster::{Program, StormSubmitter};
use storm_core::prelude::*;

use crate::cluster::{Job, Kind, TASKS, client_config};
use crate::numbered;
use crate::paced::Paced;

#[derive(Clone, Tuple)]
pub struct Line {
    pub text: String,
}

/// Where there are forwarders, a line is one word.
impl From<Line> for Word {
    fn from(line: Line) -> Self {
        let word = line.text.into();
        Self { word }
    }
}

/// A line's message id is its number of words.
#[spout(output = Line)]
pub struct Lines {
    job: Job,
    #[transient]
    clock: Option<Clock>,
    #[transient]
    words: u64,
}

enum Clock {
    WarmsUntil(Instant),
    /// With the words that had been acked by then.
    MeasuresSince(Instant, u64),
}

impl Lines {
    pub fn new(job: &Job) -> Self {
        Self {
            job: job.clone(),
            clock: None,
            words: 0,
        }
    }
}

impl Spout for Lines {
    type Item = (&'static str, u64);
    type Id = u64;
    const RESUMES: bool = true;

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = Self::Item> + 'static> {
        if cx.positions().get::<bool>("started")?.is_some() {
            self.job.publish("failed", "It has been rolled back.")?;
        }
        let book: &str = std::fs::read_to_string(self.job.folder.join("book"))?.leak();
        let sized = |line: &'static str| (line, line.split_ascii_whitespace().count() as u64);
        let lines: &[_] = Vec::from_iter(book.lines().map(sized)).leak();
        let warm_up = Duration::from_secs(self.job.warm_secs);
        self.clock = Some(Clock::WarmsUntil(Instant::now() + warm_up));
        let result = self.job.folder.join("result");
        let passes = std::iter::repeat(lines).take_while(move |_| !result.exists());
        Ok(source::iter(passes.flatten().copied()))
    }

    async fn next(
        &mut self,
        (text, words): Self::Item,
        out: &mut SpoutCollector<Self>,
    ) -> Result<()> {
        out.emit_tracked(Line { text: text.into() }, words).await;
        Ok(())
    }

    async fn ack(&mut self, words: u64, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.words += words;
        let now = Instant::now();
        match self.clock {
            Some(Clock::WarmsUntil(end)) if now >= end => {
                self.clock = Some(Clock::MeasuresSince(now, self.words));
                self.job.publish("warm", "")
            }
            Some(Clock::MeasuresSince(start, before))
                if (now - start).as_secs() >= self.job.measured_secs =>
            {
                self.clock = None;
                let rate = (self.words - before) as f64 / (now - start).as_secs_f64();
                self.job.publish("result", &rate.to_string())
            }
            _ => Ok(()),
        }
    }

    async fn fail(&mut self, _: u64, _: Failure, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.job.publish("failed", "")
    }

    fn save_positions(&mut self, positions: &mut storm_core::Positions) -> Result<()> {
        positions.set("started", &true)
    }

    async fn close(&mut self) -> Result<()> {
        let passes = self.words / self.job.words;
        self.job.publish("passes", &passes.to_string())
    }
}

#[bolt]
pub async fn split(line: Line, out: &mut Output<Word>) {
    for word in line.text.split_ascii_whitespace() {
        out.emit(Word { word: word.into() }).await;
    }
}

#[bolt]
async fn forward(line: Line, out: &mut Output<Line>) {
    out.emit(line).await;
}

#[bolt]
struct Count {
    job: Job,
    #[transient]
    task: usize,
    /// With a quick hash, as Java's `String.hashCode` is.
    #[transient]
    counts: foldhash::HashMap<Text, u64>,
    #[transient]
    is_busy: bool,
}

fn publish_counts<'a>(
    job: &Job,
    task: usize,
    counts: impl Iterator<Item = (&'a Text, &'a u64)>,
) -> Result<()> {
    let mut text = String::new();
    for (word, count) in counts {
        writeln!(text, "{count}\t{word}")?;
    }
    job.publish(&format!("counts-{task}"), &text)
}

impl BasicBolt for Count {
    type Input = Word;

    async fn prepare(&mut self, cx: &TaskContext, _: &mut Collector<Self>) -> Result<()> {
        self.task = cx.task_index();
        Ok(())
    }

    async fn execute(&mut self, input: Word, _: &mut Collector<Self>) -> Result<()> {
        *self.counts.entry(input.word).or_default() += 1;
        self.is_busy = true;
        Ok(())
    }

    /// Only under multilang, where the end of the input does not reach a bolt.
    async fn tick(&mut self, _: &mut Collector<Self>) -> Result<()> {
        match std::mem::take(&mut self.is_busy) {
            true => Ok(()),
            false => publish_counts(&self.job, self.task, self.counts.iter()),
        }
    }

    async fn cleanup(&mut self, _: &mut Collector<Self>) -> Result<()> {
        publish_counts(&self.job, self.task, self.counts.iter())
    }
}

#[derive(Clone, Tuple)]
struct Total {
    word: Text,
    count: u64,
}

/// Operators hear of no end, so this writes what they have counted.
#[bolt]
struct Latest {
    job: Job,
    #[transient]
    task: usize,
    #[transient]
    counts: foldhash::HashMap<Text, u64>,
}

impl BasicBolt for Latest {
    type Input = Total;

    async fn prepare(&mut self, cx: &TaskContext, _: &mut Collector<Self>) -> Result<()> {
        self.task = cx.task_index();
        Ok(())
    }

    async fn execute(&mut self, total: Total, _: &mut Collector<Self>) -> Result<()> {
        self.counts.insert(total.word, total.count);
        Ok(())
    }

    async fn cleanup(&mut self, _: &mut Collector<Self>) -> Result<()> {
        publish_counts(&self.job, self.task, self.counts.iter())
    }
}

#[bolt]
struct StatefulCount {
    job: Job,
    #[transient]
    task: usize,
}

impl StatefulBolt for StatefulCount {
    type Input = Word;
    type Key = Text;
    type Value = u64;

    async fn prepare(
        &mut self,
        cx: &TaskContext,
        _: &State<Text, u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        self.task = cx.task_index();
        Ok(())
    }

    async fn execute(
        &mut self,
        _: Word,
        count: &mut Entry<'_, Text, u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        *count.or_default() += 1;
        Ok(())
    }

    async fn cleanup(&mut self, counts: &State<Text, u64>, _: &mut Collector<Self>) -> Result<()> {
        publish_counts(&self.job, self.task, counts.iter())
    }
}

pub fn topology(job: Job) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    // Storm's default, where the test cluster counts every tuple.
    (t.config_mut().set_workers(job.workers)).set("topology.stats.sample.rate", 0.05);
    let mut lines = match job.kind {
        Kind::Failures(_) | Kind::Window => return numbered::topology(t, job),
        Kind::Drpc => return crate::drpc::topology(t),
        Kind::Overload => return overload::topology(t, &job.folder),
        Kind::Recovery => return recovery::topology(t, job.store()?, &job.folder),
        Kind::Paced => t.spout("lines", Paced::new(&job)).output(),
        _ => t.spout("lines", Lines::new(&job)).output(),
    };
    let count = |job| Count {
        job,
        task: 0,
        counts: foldhash::HashMap::default(),
        is_busy: false,
    };
    if let Some(forwarders) = job.kind.forwarders() {
        for index in 0..forwarders {
            let bolt = t.bolt(format!("forward-{index}"), forward());
            lines = bolt.parallelism(TASKS).shuffle(&lines).output();
        }
        (t.bolt("count", count(job)).parallelism(TASKS)).fields(&lines, Line::TEXT);
        return Ok(t.build()?);
    }
    if let Kind::Operators = job.kind {
        let words = t.stream_of(&lines).flat_map_into(|line, words| {
            words.extend(
                line.text
                    .split_ascii_whitespace()
                    .map(|word| (Text::from(word), ())),
            )
        });
        let totals = words
            .parallelism(TASKS)
            .keyed()
            .count()
            .map(|(word, count)| Total { word, count })
            .output();
        (t.bolt(
            "latest",
            Latest {
                job,
                task: 0,
                counts: foldhash::HashMap::default(),
            },
        )
        .parallelism(TASKS))
        .fields(&totals, Total::WORD);
        return Ok(t.build()?);
    }
    let split = t.bolt("split", split()).parallelism(TASKS);
    let words = split.shuffle(&lines).output();
    if let Kind::Stateful { has_checkpoints } = job.kind {
        t.store(job.store()?);
        if has_checkpoints {
            t.checkpoints(Duration::from_secs(1));
        }
        let count = t.bolt("count", StatefulCount { job, task: 0 });
        count.parallelism(TASKS).fields(&words, Word::WORD);
    } else {
        (t.bolt("count", count(job)).parallelism(TASKS)).fields(&words, Word::WORD);
    }
    Ok(t.build()?)
}

pub fn submit(program: &Program<Job>, job: &Job) -> Result<()> {
    let submitter = StormSubmitter::new(program, client_config()?);
    on_tokio(async { Ok(submitter.submit(&job.name, job).await.map(drop)?) })
}
