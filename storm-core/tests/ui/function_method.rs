use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

struct Echo;

impl Echo {
    #[bolt]
    async fn echo(&self, _: Word) {}
}

fn main() {}
