use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt]
async fn echo(word: Word, out: &mut Output<Word>) {
    let _held = std::rc::Rc::new(0);
    out.emit(word).await;
}

fn main() {}
