use storm_core::prelude::*;

fn main() {
    let mut t = TopologyBuilder::new();
    t.stream("numbers", 0..9_u32)
        .map(|n| n + 1)
        .filter(|n| n % 2)
        .key_by(|n| n % 3)
        .count()
        .print();
}
