use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Event {
    #[tuple(skip)]
    id: u8,
}

fn main() {}
