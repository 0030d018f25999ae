use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Event {
    #[tuple(rename = "a", rename = "b")]
    id: u8,
}

fn main() {}
