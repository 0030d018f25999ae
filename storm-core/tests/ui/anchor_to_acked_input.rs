use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt(output = Word)]
struct Echo;

impl RichBolt for Echo {
    type Input = Word;

    async fn execute(
        &mut self,
        word: Word,
        ticket: Ticket,
        out: &mut RichCollector<Self>,
    ) -> Result<()> {
        ticket.ack();
        out.emit(&ticket, word).await;
        Ok(())
    }
}

fn main() {}
