use storm_core::prelude::*;

#[bolt(config(debug = true))]
struct Echo;

fn main() {}
