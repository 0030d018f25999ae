use storm_core::prelude::*;

#[bolt(output = String)]
struct Echo;

fn main() {}
