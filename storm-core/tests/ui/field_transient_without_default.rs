use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt]
struct Echo {
    #[transient]
    start: std::time::Instant,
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
    let start = std::time::Instant::now();
    t.bolt("echo", Echo { start });
}
