use storm_core::prelude::*;

#[bolt]
enum Echo {
    Loud,
}

fn main() {}
