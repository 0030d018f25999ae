use storm_core::prelude::*;

#[bolt]
struct Echo;

fn main() {
    let mut t = TopologyBuilder::new();
    t.bolt("echo", Echo);
}
