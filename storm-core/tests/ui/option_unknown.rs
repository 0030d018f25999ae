use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt(ouput = Word)]
struct Echo;

impl BasicBolt for Echo {
    type Input = Word;

    async fn execute(&mut self, word: Word, out: &mut Collector<Self>) -> Result<()> {
        out.emit(word).await;
        Ok(())
    }
}

fn main() {}
