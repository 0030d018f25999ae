use storm_core::prelude::*;

#[bolt]
struct Echo {
    #[shared]
    #[transient]
    seen: u8,
}

fn main() {}
