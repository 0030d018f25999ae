use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt]
async fn echo(word: Word) -> Word {
    word
}

fn main() {}
