use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt]
struct Echo {
    #[shared]
    lock: std::sync::Mutex<u8>,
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
    t.bolt("echo", Echo { lock: 0.into() });
}
