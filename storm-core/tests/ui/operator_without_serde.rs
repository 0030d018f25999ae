use storm_core::prelude::*;

struct Opaque;

fn main() {
    let mut t = TopologyBuilder::new();
    t.stream("numbers", 0..9_u32).map(|_| Opaque).collect();
}
