//! Counts the words of text files.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, Sender};

use serde::{Deserialize, Serialize};
use storm_cluster::CommandLine;
use storm_core::Summary;
use storm_core::file::{self, BadLine, Line};
use storm_core::prelude::*;

/// Prints `count<TAB>word` for each run of non-whitespace in the files, most frequent first.
#[derive(Clone, clap::Args, Serialize, Deserialize)]
struct Args {
    /// Text files, in UTF-8 or (with a byte order mark) UTF-16. `-` is standard input.
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Print only the N most frequent words.
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print no counts: each counting task keeps its own up to date in a file here.
    #[arg(long, value_name = "DIR", conflicts_with = "top")]
    out: Option<PathBuf>,
}

#[derive(Clone, Tuple)]
struct Word {
    word: Text,
}

#[derive(Clone, Tuple)]
struct Total {
    word: Text,
    count: u64,
}

#[bolt]
async fn give_up(line: BadLine) -> Result<()> {
    Err(Error::from(line.to_string()).fatal())
}

#[bolt]
async fn split(line: Line, out: &mut Output<Word>) {
    for word in line.text.split_whitespace() {
        out.emit(Word { word: word.into() }).await;
    }
}

#[bolt(output = Total, tick = "1s")]
#[derive(Default)]
struct Count {
    folder: Option<PathBuf>,
    #[transient]
    task: usize,
    #[transient]
    counts: HashMap<Text, u64>,
    #[transient]
    is_saved: bool,
}

impl Count {
    /// Replaces this task's file in one step, so that a reader never sees half of it.
    fn save(&mut self) -> Result<()> {
        let Some(folder) = self.folder.as_ref().filter(|_| !self.is_saved) else {
            return Ok(());
        };
        let write = || {
            fs::create_dir_all(folder)?;
            let partial = folder.join(format!(".count-{}.partial", self.task));
            let counts = self.counts.iter().map(|(word, count)| (word, *count));
            word_count::write(File::create(&partial)?, counts, None)?;
            fs::rename(partial, folder.join(format!("count-{}.tsv", self.task)))
        };
        write().map_err(|error| Error::from(error).context(folder.display()).fatal())?;
        self.is_saved = true;
        Ok(())
    }
}

impl BasicBolt for Count {
    type Input = Word;

    async fn prepare(&mut self, cx: &TaskContext, _: &mut Collector<Self>) -> Result<()> {
        self.task = cx.task_index();
        self.save()
    }

    async fn execute(&mut self, input: Word, _: &mut Collector<Self>) -> Result<()> {
        *self.counts.entry(input.word).or_default() += 1;
        self.is_saved = false;
        Ok(())
    }

    async fn tick(&mut self, _: &mut Collector<Self>) -> Result<()> {
        self.save()
    }

    async fn cleanup(&mut self, out: &mut Collector<Self>) -> Result<()> {
        self.save()?;
        for (word, count) in self.counts.drain() {
            out.emit(Total { word, count }).await;
        }
        Ok(())
    }
}

#[bolt]
async fn gather(total: Total, #[shared] totals: &Sender<Total>) -> Result<()> {
    Ok(totals.send(total)?)
}

fn topology(args: Args, totals: &Sender<Total>) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.config_mut().set_workers(2);
    let (first, others) = args.files.split_first().ok_or("no file was given")?;
    let lines = t.spout("lines", file::lines(first).and(others)).outputs();
    t.bolt("bad-lines", give_up()).global(&lines.bad);
    let words = t
        .bolt("split", split())
        .parallelism(2)
        .shuffle(&lines.records)
        .output();
    let count = Count {
        folder: args.out.clone(),
        ..Count::default()
    };
    let counts = t
        .bolt("count", count)
        .parallelism(2)
        .fields(&words, Word::WORD)
        .output();
    if args.out.is_none() {
        t.bolt("gather", gather(totals.clone())).global(&counts);
    }
    Ok(t.build()?)
}

fn report(args: &Args, summary: &Summary, totals: &[Total]) -> Result<()> {
    let stats = summary.stats();
    let words = stats.component("count").map_or(0, |count| count.executed());
    let seconds = stats.uptime().as_secs_f64();
    // With standard error closed, there is nobody to tell.
    let _ = writeln!(
        io::stderr(),
        "{words} words in {seconds:.2} s, {:.1} million per second",
        words as f64 / seconds / 1e6
    );
    let counts = totals.iter().map(|total| (&total.word, total.count));
    word_count::print(counts, args.top)
}

fn check_for_storm(args: &mut Args) -> Result<()> {
    let out = (args.out.as_ref()).ok_or("on Storm the counts go to files: add --out DIR")?;
    match args
        .files
        .iter()
        .chain([out])
        .find(|path| path.is_relative())
    {
        Some(path) => Err(format!("{path:?} must be an absolute path on the workers' host").into()),
        None => Ok(()),
    }
}

fn main() -> ExitCode {
    let (sender, totals) = mpsc::channel();
    CommandLine::new(move |args| topology(args, &sender))
        .before_submit(check_for_storm)
        .after_run(move |args, summary| report(&args, summary, &Vec::from_iter(totals.try_iter())))
        .main()
}
