use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt]
struct Prefix {
    prefix: std::rc::Rc<String>,
}

impl BasicBolt for Prefix {
    type Input = Word;

    async fn execute(&mut self, word: Word, _: &mut Collector<Self>) -> Result<()> {
        println!("{}{}", self.prefix, word.text);
        Ok(())
    }
}

fn main() {
    let mut t = TopologyBuilder::new();
    let words = t.spout_iter("words", Vec::<Word>::new()).output();
    t.bolt("prefix", Prefix { prefix: Default::default() }).shuffle(&words);
}
