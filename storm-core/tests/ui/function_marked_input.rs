use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt]
async fn echo(#[shared] _: Word) {}

fn main() {}
