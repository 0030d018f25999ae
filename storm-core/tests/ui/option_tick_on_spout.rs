use storm_core::prelude::*;

#[spout(tick = "5s")]
struct Echo;

fn main() {}
