use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt(streams(first = Word))]
async fn echo(_: Word, _: &mut Output<Word>) {}

fn main() {}
