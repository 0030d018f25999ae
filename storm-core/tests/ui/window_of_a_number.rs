use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt]
struct Count;

impl WindowedBolt for Count {
    type Input = Word;
    type Key = ();

    async fn execute(&mut self, _: Window<'_, Word>, _: &mut Collector<Self>) -> Result<()> {
        Ok(())
    }
}

fn main() {
    let mut t = TopologyBuilder::new();
    let words = t.spout_iter("words", Vec::<Word>::new()).output();
    t.bolt("count", Count).tumbling_window(30).shuffle(&words);
}
