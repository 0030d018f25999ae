use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Event {
    #[tuple(flatten)]
    id: u8,
}

fn main() {}
