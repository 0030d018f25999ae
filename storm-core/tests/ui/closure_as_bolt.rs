use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

fn main() {
    let mut t = TopologyBuilder::new();
    let words = t.spout_iter("words", Vec::<Word>::new()).output();
    t.bolt("print", |word: Word| println!("{}", word.text)).shuffle(&words);
}
