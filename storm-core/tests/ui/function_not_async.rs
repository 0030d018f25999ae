use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt]
fn echo(word: Word, out: &mut Output<Word>) {
    out.emit(word).await;
}

fn main() {}
