use storm_core::prelude::*;

#[derive(Clone, Tuple)]
#[tuple(locale)]
struct Event {
    at: std::time::Instant,
}

fn main() {}
