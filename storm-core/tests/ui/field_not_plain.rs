use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt]
struct Echo {
    file: std::fs::File,
}

impl BasicBolt for Echo {
    type Input = Word;

    async fn execute(&mut self, word: Word, out: &mut Collector<Self>) -> Result<()> {
        let _ = (word, out);
        Ok(())
    }
}

fn main() {
    let mut t = TopologyBuilder::new();
    let file = std::fs::File::open("log").unwrap();
    t.bolt("echo", Echo { file });
}
