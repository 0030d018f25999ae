use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt]
async fn echo(_: Word) {}

fn main() {
    let mut t = TopologyBuilder::new();
    t.bolt("echo", echo()).shuffle("words");
}
