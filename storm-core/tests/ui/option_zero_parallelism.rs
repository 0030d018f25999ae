use storm_core::prelude::*;

#[bolt(parallelism = 0)]
struct Echo;

fn main() {}
