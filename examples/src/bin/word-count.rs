//! Counts the words of text files.

use std::collections::HashMap;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use storm_core::prelude::*;
use storm_examples::lines;

/// Prints `count<TAB>word` for each run of non-whitespace in the files, most frequent first.
#[derive(Parser)]
struct Args {
    /// Text files, in UTF-8 or (with a byte order mark) UTF-16.
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Print only the N most frequent words.
    #[arg(long, value_name = "N")]
    top: Option<usize>,
}

#[derive(Clone, Tuple)]
struct Line {
    text: String,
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

#[spout(blocking)]
async fn read(out: &mut SpoutOutput<Line>, files: &[PathBuf]) -> Result<()> {
    for file in files {
        for text in lines::read(file).map_err(Error::fatal)? {
            let text = text.map_err(Error::fatal)?;
            out.emit_tracked(Line { text }, ()).await;
        }
    }
    Ok(())
}

#[bolt]
async fn split(line: Line, out: &mut Output<Word>) {
    for word in line.text.split_whitespace() {
        out.emit(Word { word: word.into() }).await;
    }
}

#[bolt(output = Total)]
#[derive(Default)]
struct Count {
    #[transient]
    counts: HashMap<Text, u64>,
}

impl BasicBolt for Count {
    type Input = Word;

    async fn execute(&mut self, input: Word, _: &mut Collector<Self>) -> Result<()> {
        *self.counts.entry(input.word).or_default() += 1;
        Ok(())
    }

    async fn cleanup(&mut self, out: &mut Collector<Self>) -> Result<()> {
        for (word, count) in self.counts.drain() {
            out.emit(Total { word, count }).await;
        }
        Ok(())
    }
}

#[bolt]
async fn gather(total: Total, #[shared] totals: &std::sync::mpsc::Sender<Total>) -> Result<()> {
    Ok(totals.send(total)?)
}

async fn run(args: Args) -> Result<()> {
    let (sender, totals) = std::sync::mpsc::channel();
    let mut t = TopologyBuilder::new();
    let lines = t.spout("lines", read(args.files)).output();
    let words = t
        .bolt("split", split())
        .parallelism(2)
        .shuffle(&lines)
        .output();
    let counts = t
        .bolt("count", Count::default())
        .parallelism(2)
        .fields(&words, Word::WORD)
        .output();
    t.bolt("gather", gather(sender)).global(&counts);
    let summary = t.build()?.run().await?;

    let mut totals: Vec<Total> = totals.try_iter().collect();
    totals.sort_unstable_by(|a, b| (b.count, &a.word).cmp(&(a.count, &b.word)));
    let words: u64 = totals.iter().map(|total| total.count).sum();
    let seconds = summary.stats().uptime().as_secs_f64();
    eprintln!(
        "{words} words in {seconds:.2} s, {:.1} million per second",
        words as f64 / seconds / 1e6
    );

    let mut stdout = BufWriter::new(std::io::stdout().lock());
    let printed = (totals.iter().take(args.top.unwrap_or(usize::MAX)))
        .try_for_each(|total| writeln!(stdout, "{}\t{}", total.count, total.word))
        .and_then(|()| stdout.flush());
    match printed {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    run(Args::parse()).await.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
