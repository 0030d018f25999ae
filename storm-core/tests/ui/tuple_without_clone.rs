use storm_core::prelude::*;

#[derive(Tuple)]
struct Event {
    id: u8,
}

fn main() {}
