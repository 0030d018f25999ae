use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[derive(Clone, Tuple)]
struct Count {
    total: u64,
}

#[spout]
async fn words(_: &mut SpoutOutput<Word>) {}

#[bolt]
async fn echo(_: Word) {}

fn main() {
    let mut t = TopologyBuilder::new();
    let words = t.spout("words", words()).output();
    t.bolt("echo", echo()).fields(&words, Count::TOTAL);
}
