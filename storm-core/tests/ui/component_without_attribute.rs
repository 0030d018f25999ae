use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

struct Echo;

impl BasicBolt for Echo {
    type Input = Word;

    async fn execute(&mut self, word: Word, out: &mut Collector<Self>) -> Result<()> {
        drop((word, out));
        Ok(())
    }
}

fn main() {}
