use storm_core::prelude::*;

#[derive(Clone, Tuple)]
enum Event {
    Start,
}

#[bolt]
async fn sink(_: Event, _: &mut Output<Event>) {}

fn main() {}
