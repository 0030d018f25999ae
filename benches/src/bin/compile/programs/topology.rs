use std::collections::HashMap;

use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Line {
    text: String,
}

#[derive(Clone, Tuple)]
struct Word {
    text: Text,
}

#[bolt]
async fn split(line: Line, out: &mut Output<Word>) {
    for word in line.text.split_whitespace() {
        out.emit(Word { text: word.into() }).await;
    }
}

#[bolt]
#[derive(Default)]
struct Count {
    #[transient]
    counts: HashMap<Text, u64>,
}

impl BasicBolt for Count {
    type Input = Word;

    async fn execute(&mut self, word: Word, _: &mut Collector<Self>) -> Result<()> {
        *self.counts.entry(word.text).or_default() += 1;
        Ok(())
    }

    async fn cleanup(&mut self, _: &mut Collector<Self>) -> Result<()> {
        for (word, count) in &self.counts {
            println!("{word} {count}");
        }
        Ok(())
    }
}

fn topology((): ()) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    let text = "calm before the storm".into();
    let lines = t.spout_iter("lines", [Line { text }]).output();
    let words = t.bolt("split", split()).shuffle(&lines).output();
    let count = t.bolt("count", Count::default()).parallelism(2);
    count.fields(&words, Word::TEXT);
    Ok(t.build()?)
}

fn main() -> std::process::ExitCode {
    storm_cluster::main(topology)
}
