use std::time::Duration;

use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: Text,
}

#[bolt]
async fn print(_: Word) {}

fn main() {
    let mut t = TopologyBuilder::new();
    t.bolt("print", print()).tumbling_window(Duration::from_secs(1));
}
