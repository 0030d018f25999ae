use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt]
async fn echo(_: Word, _: &mut Collector<Self>) {}

fn main() {}
