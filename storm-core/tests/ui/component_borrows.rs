use storm_core::prelude::*;

#[bolt]
struct Echo<'a> {
    prefix: &'a str,
}

fn main() {}
