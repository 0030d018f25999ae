use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt]
async fn echo(_: Word, _limit: u64) {}

fn main() {
    let mut t = TopologyBuilder::new();
    t.bolt("echo", echo(5));
}
