use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[derive(Clone, Tuple)]
struct Count {
    total: u64,
}

#[bolt]
async fn echo(_: Word, _: &mut Output<Word>, _: &mut Output<Count>) {}

fn main() {}
