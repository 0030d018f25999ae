//! Counts the words of a text file exactly once, however often it is killed on the way.

mod lines;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use storm_cluster::CommandLine;
use storm_core::prelude::*;

use tokio::runtime::Handle;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Prints `count<TAB>word` for each run of non-whitespace in a file, most frequent first. A run
/// that was stopped or killed goes on where it was.
#[derive(Clone, clap::Args, Serialize, Deserialize)]
struct Args {
    /// A text file, in UTF-8 or (with a byte order mark) UTF-16. `-` is standard input, if that is a file.
    file: PathBuf,
    /// The file that keeps the counts and the progress, or a `redis://` URL.
    #[arg(long, value_name = "PATH")]
    state: PathBuf,
    /// Print only the N most frequent words.
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// How many lines are committed together.
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..))]
    batch_lines: u32,
}

impl Args {
    fn store(&self) -> Result<Store> {
        Ok(match self.state.to_str() {
            Some(url) if url.contains("://") => Store::redis(url, "transactional-count")?,
            _ => Store::redb(&self.state),
        })
    }
}

#[derive(Clone, Tuple)]
struct Line {
    text: String,
    /// -1 takes back a line that was counted before it was complete.
    weight: i64,
}

#[derive(Clone, Tuple)]
struct Word {
    word: Text,
    weight: i64,
}

/// A point between two lines. The digest of all lines before it tells whether it is still the
/// same file.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Place {
    line: u64,
    digest: u64,
    /// The length of the line before it, which may have been completed since.
    #[serde(default)]
    length: Option<usize>,
}

impl Place {
    fn after(self, line: &str) -> Self {
        Self {
            line: self.line + 1,
            digest: xxh3_64_with_seed(line.as_bytes(), self.digest),
            length: Some(line.len()),
        }
    }

    fn is(self, other: Self) -> bool {
        (self.line, self.digest) == (other.line, other.digest)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Stretch {
    from: Place,
    to: Place,
    /// The start of its first line, if that has been counted as a whole line.
    #[serde(default)]
    counted: Option<String>,
}

#[spout(output = Line, blocking)]
struct Read {
    file: PathBuf,
    batch_lines: u32,
    #[transient]
    lines: Option<Box<dyn Iterator<Item = Result<String>> + Send>>,
    #[transient]
    place: Place,
    /// The place before the line that was read last, and that line.
    #[transient]
    last: (Place, String),
}
impl Read {
    /// Keeps a batch of very long lines within the message timeout.
    const BATCH_BYTES: usize = 4 << 20;

    fn next_line(&mut self) -> Result<Option<String>> {
        let lines = match &mut self.lines {
            Some(lines) => lines,
            closed => closed.insert(Box::new(lines::read(&self.file).map_err(Error::fatal)?)),
        };
        let line = lines.next().transpose().map_err(Error::fatal)?;
        if let Some(line) = &line {
            self.last = (self.place, line.clone());
            self.place = self.place.after(line);
        }
        Ok(line)
    }

    /// Gives the line before `place` as it was then, if it has grown since.
    fn go_to(&mut self, place: Place) -> Result<Option<String>> {
        if place.line < self.place.line {
            (self.lines, self.place) = (None, Place::default());
        }
        while self.place.line < place.line && self.next_line()?.is_some() {}
        if self.place.is(place) {
            return Ok(None);
        }
        let (before, line) = &self.last;
        match place.length.and_then(|length| line.get(..length)) {
            Some(start) if before.after(start).is(place) => Ok(Some(start.to_owned())),
            _ => {
                let file = self.file.display();
                Err(Error::from(format!(
                    "the state holds the counts of another text than {file}"
                ))
                .fatal())
            }
        }
    }
}

impl BatchSpout for Read {
    type Plan = Stretch;

    async fn open(&mut self, _: &TaskContext) -> Result<()> {
        let problem = match std::fs::metadata(&self.file) {
            Ok(found) if found.is_file() => return Ok(()),
            Ok(_) => Error::from("only a regular file can be read again after a crash"),
            Err(error) => error.into(),
        };
        Err(problem.context(self.file.display()))
    }

    async fn plan(&mut self, previous: Option<&Stretch>) -> Result<NextBatch<Stretch>> {
        let mut from = previous.map_or_else(Place::default, |stretch| stretch.to);
        let counted = self.go_to(from)?;
        if counted.is_some() {
            from = self.last.0;
        }
        let (end, mut bytes) = (from.line + u64::from(self.batch_lines), 0);
        while self.place.line < end && bytes < Self::BATCH_BYTES {
            let Some(line) = self.next_line()? else { break };
            bytes += line.len();
        }
        Ok(match self.place {
            to if to.is(from) => NextBatch::End,
            to => NextBatch::Ready(Stretch { from, to, counted }),
        })
    }

    async fn emit(
        &mut self,
        stretch: Stretch,
        _: Attempt,
        cx: &TaskContext,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        self.go_to(stretch.from)?;
        if let Some(text) = stretch.counted.filter(|_| cx.task_index() == 0) {
            out.emit(Line { text, weight: -1 }).await;
        }
        while self.place.line < stretch.to.line {
            let Some(mut text) = self.next_line()? else {
                break;
            };
            if self.place.line == stretch.to.line {
                text = self.go_to(stretch.to)?.unwrap_or(text);
            }
            if self.place.line as usize % cx.task_count() == cx.task_index() {
                out.emit(Line { text, weight: 1 }).await;
            }
        }
        self.go_to(stretch.to).map(drop)
    }
}

#[bolt(output = Word)]
struct Split;

impl BatchBolt for Split {
    type Input = Line;

    async fn execute(&mut self, line: Line, out: &mut Collector<Self>) -> Result<()> {
        for word in line.text.split_whitespace() {
            out.emit(Word {
                word: word.into(),
                weight: line.weight,
            })
            .await;
        }
        Ok(())
    }
}

#[bolt]
struct Count;

impl TransactionalBolt for Count {
    type Input = Word;
    type Key = Text;
    type Change = i64;
    type Value = u64;

    async fn execute(&mut self, word: Word, seen: &mut i64) -> Result<()> {
        *seen += word.weight;
        Ok(())
    }

    async fn apply(&mut self, seen: i64, total: &mut Entry<'_, Text, u64>) -> Result<()> {
        match total.get().unwrap_or(&0).saturating_add_signed(seen) {
            0 => _ = total.remove(),
            count => _ = total.insert(count),
        }
        Ok(())
    }
}

fn topology(args: Args) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.config_mut().set_workers(2);
    t.store(args.store()?);
    let read = Read {
        file: if args.file == Path::new("-") {
            "/dev/stdin".into()
        } else {
            args.file
        },
        batch_lines: args.batch_lines,
        lines: None,
        place: Place::default(),
        last: Default::default(),
    };
    let lines = t.batch_spout("lines", read).output();
    let words = t
        .bolt("split", Split)
        .parallelism(2)
        .shuffle(&lines)
        .output();
    t.bolt("count", Count)
        .parallelism(2)
        .fields(&words, Word::WORD);
    Ok(t.build()?)
}

fn report(args: &Args) -> Result<()> {
    let store = args.store()?;
    let reading = store.read::<Text, u64>("count");
    let totals = tokio::task::block_in_place(|| Handle::current().block_on(reading))?;
    word_count::print(totals.iter().map(|(word, count)| (word, *count)), args.top)
}

fn main() -> ExitCode {
    CommandLine::new(topology)
        .before_submit(|args: &mut Args| match args.file.is_absolute() {
            true => Ok(()),
            false => Err("the file must be an absolute path on the workers' host".into()),
        })
        .after_run(|args, _| report(&args))
        .main()
}
