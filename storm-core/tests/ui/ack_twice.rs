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
        _: Word,
        ticket: Ticket,
        _: &mut RichCollector<Self>,
    ) -> Result<()> {
        ticket.ack();
        ticket.ack();
        Ok(())
    }
}

fn main() {}
