use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[spout]
async fn echo(_: &mut Output<Word>) {}

fn main() {}
