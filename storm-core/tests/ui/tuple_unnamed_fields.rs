use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Event(u8);

#[bolt]
async fn sink(_: Event, _: &mut Output<Event>) {}

fn main() {}
