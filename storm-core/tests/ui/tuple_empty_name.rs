use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Event {
    #[tuple(rename = "")]
    id: u8,
}

fn main() {}
