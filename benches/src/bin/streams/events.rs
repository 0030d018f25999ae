//! The events of Nexmark, with the fields that the queries read.

use std::io::{self, Write};

use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use serde::{Deserialize, Serialize};
use storm_core::Text;

use crate::{digest, digest_of};

const COUNT: usize = 10_000_000;
/// For each second of event time.
const RATE: usize = 100_000;

pub type Events = &'static [Event];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Person,
    Auction,
    Bid,
}

pub struct Event {
    pub kind: Kind,
    /// That of the auction.
    pub id: u64,
    /// The new person, the seller or the bidder.
    pub person: u64,
    /// An auction's category, or a bid's price.
    pub amount: u64,
    pub time: i64,
    pub details: Option<Box<Person>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Person {
    pub name: Text,
    city: Text,
    state: Text,
}

impl Event {
    pub fn is_bid(&self) -> bool {
        self.kind == Kind::Bid
    }

    /// Whether q3 joins it.
    pub fn is_local_seller_or_item(&self) -> bool {
        match &self.details {
            Some(person) => ["or", "id", "ca"].contains(&&*person.state),
            None => self.kind == Kind::Auction && self.amount == 10,
        }
    }
}

impl Person {
    /// That of a row of q3.
    pub fn digest_with(&self, auction: u64) -> u64 {
        digest(
            digest_of(&self.name),
            digest_of(&self.city) + digest_of(&self.state),
            auction,
        )
    }
}

pub fn generate() -> Events {
    // The generator pads each event with random text, which no query reads.
    let config = NexmarkConfig {
        base_time: 1_700_000_000_000,
        first_rate: RATE,
        next_rate: RATE,
        avg_person_byte_size: 0,
        avg_auction_byte_size: 0,
        avg_bid_byte_size: 0,
        ..NexmarkConfig::default()
    };
    let events = EventGenerator::new(config).take(COUNT).map(|event| {
        let time = event.timestamp() as i64;
        let (kind, [id, person, amount], details) = match event {
            nexmark::event::Event::Person(it) => {
                let details = Person {
                    name: it.name.into(),
                    city: it.city.into(),
                    state: it.state.into(),
                };
                (Kind::Person, [0, it.id, 0], Some(Box::new(details)))
            }
            nexmark::event::Event::Auction(it) => {
                (Kind::Auction, [it.id, it.seller, it.category], None)
            }
            nexmark::event::Event::Bid(it) => (Kind::Bid, [it.auction, it.bidder, it.price], None),
        };
        Event {
            kind,
            id: id as u64,
            person: person as u64,
            amount: amount as u64,
            time,
            details,
        }
    });
    Vec::from_iter(events).leak()
}

/// In the forms of Java's `DataInput`.
pub fn write(events: Events, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&(events.len() as u32).to_be_bytes())?;
    for event in events {
        out.write_all(&[event.kind as u8])?;
        out.write_all(
            [event.id, event.person, event.amount, event.time as u64]
                .map(u64::to_be_bytes)
                .as_flattened(),
        )?;
        for text in event
            .details
            .iter()
            .flat_map(|it| [&it.name, &it.city, &it.state])
        {
            out.write_all(&(text.len() as u16).to_be_bytes())?;
            out.write_all(text.as_bytes())?;
        }
    }
    Ok(())
}
