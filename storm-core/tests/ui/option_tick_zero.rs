use storm_core::prelude::*;

#[bolt(tick = "0s")]
struct Echo;

fn main() {}
