use storm_core::prelude::*;

#[spout]
struct Echo;

fn main() {
    let mut t = TopologyBuilder::new();
    t.spout("echo", Echo);
}
