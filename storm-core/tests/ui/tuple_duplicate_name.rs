use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Event {
    id: u8,
    #[tuple(rename = "id")]
    other: u8,
}

#[bolt]
async fn sink(_: Event, _: &mut Output<Event>) {}

fn main() {}
