//! Storm's first example: two rich bolts, each of which appends `!!!`.

use std::io::Write;
use std::time::Duration;

use clap::Parser;
use storm_core::prelude::*;

/// Prints random words with six exclamation marks.
#[derive(Parser)]
struct Args {
    /// Stop after this many seconds.
    #[arg(long, value_name = "N", default_value_t = 10)]
    seconds: u32,
}

#[derive(Clone, Tuple)]
struct Word {
    word: String,
}

#[spout(output = Word)]
struct RandomWords;

impl Spout for RandomWords {
    type Item = ();
    type Id = ();

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = ()> + 'static> {
        Ok(source::every(Duration::from_millis(100)))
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

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let mut t = TopologyBuilder::new();
    let words = t.spout("word", RandomWords).parallelism(10).output();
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

    let handle = t.build()?.start().await?;
    let time_is_up = tokio::time::sleep(Duration::from_secs(args.seconds.into()));
    handle
        .shutdown_on(time_is_up, Duration::from_secs(5))
        .await?;
    Ok(())
}
