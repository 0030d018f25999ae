//! Storm's first example: two rich bolts, each of which appends `!!!`.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use storm_cluster::CommandLine;
use storm_core::prelude::*;
use crate::v0_1::examples::timed::Timed;

/// Prints random words with six exclamation marks.
#[derive(clap::Args, Serialize, Deserialize)]
struct Args {
    #[command(flatten)]
    time: Timed,
}

#[derive(Clone, Tuple)]
struct Word {
    word: String,
}

#[spout(output = Word)]
struct RandomWords {
    time: Timed,
}

impl Spout for RandomWords {
    type Item = ();
    type Id = ();

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = ()> + 'static> {
        Ok(self.time.every(Duration::from_millis(100)))
    }

    async fn next(&mut self, (): (), out: &mut SpoutCollector<Self>) -> Result<()> {
        const WORDS: [&str; 5] = ["thunder", "lightning", "hail", "gale", "squall"];
        let word = WORDS[fastrand::usize(..WORDS.len())].to_owned();
        out.emit_tracked(Word { word }, ()).await;
        Ok(())
    }
}

#[bolt(output = Word)]
struct Exclaim;

impl RichBolt for Exclaim {
    type Input = Word;

    async fn execute(
        &mut self,
        input: Word,
        ticket: Ticket,
        out: &mut RichCollector<Self>,
    ) -> Result<()> {
        let word = input.word + "!!!";
        out.emit(&ticket, Word { word }).await;
        ticket.ack();
        Ok(())
    }
}

#[bolt]
async fn print(input: Word) -> Result<()> {
    writeln!(std::io::stdout(), "{}", input.word).map_err(|error| Error::from(error).fatal())
}

fn topology(args: Args) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.config_mut().set_workers(3);
    let words = RandomWords { time: args.time };
    let words = t.spout("word", words).parallelism(10).output();
    let once = t
        .bolt("exclaim1", Exclaim)
        .parallelism(3)
        .shuffle(&words)
        .output();
    let twice = t
        .bolt("exclaim2", Exclaim)
        .parallelism(2)
        .shuffle(&once)
        .output();
    t.bolt("print", print()).global(&twice);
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
