use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt]
struct Count;

impl StatefulBolt for Count {
    type Input = Word;
    type Key = f32;
    type Value = u64;

    async fn execute(&mut self, _: Word, _: &mut Entry<'_, f32, u64>, _: &mut Collector<Self>) -> Result<()> {
        Ok(())
    }
}

fn main() {
    let mut t = TopologyBuilder::new();
    let words = t.spout_iter("words", Vec::<Word>::new()).output();
    t.bolt("count", Count).global(&words);
}
