use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Event {
    id: u8,
    at: std::time::Instant,
}

#[bolt]
async fn sink(_: Event, _: &mut Output<Event>) {}

fn main() {}
