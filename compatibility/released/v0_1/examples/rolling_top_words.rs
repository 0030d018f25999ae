//! Storm's trending topics: sliding counts of each word, and a ranking of each window.

use std::cmp::Reverse;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use storm_cluster::CommandLine;
use storm_core::prelude::*;
use crate::v0_1::examples::timed::Timed;

const SLIDE: Duration = Duration::from_secs(1);

/// Prints, each second, the most frequent of the latest random words with their counts.
#[derive(clap::Args, Serialize, Deserialize)]
struct Args {
    /// How many words to rank.
    #[arg(long, value_name = "N", default_value_t = 3)]
    top: usize,
    /// How many seconds to look back.
    #[arg(long, value_name = "N", default_value_t = 5)]
    window: u32,
    #[command(flatten)]
    time: Timed,
}

#[derive(Clone, Tuple)]
struct Word {
    word: Text,
}

#[derive(Clone, Tuple)]
struct Count {
    word: Text,
    count: u64,
    window_end: i64,
}

fn random_word() -> Word {
    const WORDS: [&str; 8] = [
        "rain",
        "wind",
        "thunder",
        "lightning",
        "hail",
        "gale",
        "squall",
        "sleet",
    ];
    let word = WORDS[fastrand::usize(..WORDS.len())].into();
    Word { word }
}

#[bolt(output = Count)]
struct RollingCount;

impl FoldBolt for RollingCount {
    type Input = Word;
    type Key = Text;
    type Accumulator = u64;

    fn fold(&mut self, count: &mut u64, _: &Word) -> Result<()> {
        *count += 1;
        Ok(())
    }

    fn merge(&mut self, count: &mut u64, later: &u64) {
        *count += later;
    }

    async fn finish(
        &mut self,
        word: &Text,
        bounds: Bounds,
        count: u64,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let (word, window_end) = (word.clone(), bounds.end());
        out.emit(Count {
            word,
            count,
            window_end,
        })
        .await;
        Ok(())
    }
}

#[bolt]
struct Rank {
    top: usize,
}

impl WindowedBolt for Rank {
    type Input = Count;
    type Key = ();

    async fn execute(&mut self, window: Window<'_, Count>, _: &mut Collector<Self>) -> Result<()> {
        let mut counts = Vec::from_iter(window.iter());
        counts.sort_by_key(|entry| (Reverse(entry.count), &entry.word));
        let top = counts.iter().take(self.top);
        let ranking = Vec::from_iter(top.map(|entry| format!("{} {}", entry.word, entry.count)));
        writeln!(std::io::stdout(), "{}", ranking.join("\t"))
            .map_err(|error| Error::from(error).fatal())
    }
}

fn topology(args: Args) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    let words = move |_: &_| {
        args.time
            .every(Duration::from_millis(10))
            .map(|()| random_word())
    };
    let words = t.spout_stream("words", words).parallelism(2).output();
    // Aligned, the windows of all tasks end together, and that end is the ranking's event time.
    let counts = t
        .bolt("count", RollingCount)
        .sliding_window(Duration::from_secs(args.window.into()), SLIDE)
        .align_to_clock()
        .parallelism(2)
        .fields(&words, Word::WORD)
        .output();
    t.bolt("rank", Rank { top: args.top })
        .tumbling_window(SLIDE)
        .event_time(|count| count.window_end)
        .idle_timeout(5 * SLIDE)
        .global(&counts);
    Ok(t.build()?)
}

pub fn main() -> ExitCode {
    CommandLine::new(topology)
        .before_submit(|args: &mut Args| {
            args.time.on_storm = true;
            Ok(())
        })
        .main()
}
