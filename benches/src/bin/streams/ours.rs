//! Nexmark on our operators, with a checkpoint in a redb file each second.

use std::num::Wrapping;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use storm_benches::{folder, on_tokio, threads};
use storm_core::Positions;
use storm_core::prelude::*;
use storm_core::stream::{DataStream, Operators, ProcessOutput, Side};

use crate::events::{Event, Events, Kind, Person};
use crate::nexmark::{SLIDE, WINDOW};
use crate::{digest, digest_of};

const EVENTS_PER_WATERMARK: usize = 4096;

#[derive(Clone, Tuple)]
#[tuple(local)]
struct Read {
    event: &'static Event,
}

/// Each task emits every n-th event.
#[spout(output = Read)]
struct Reader {
    #[shared]
    events: Events,
    #[transient]
    task: usize,
    #[transient]
    read: usize,
}

impl Spout for Reader {
    type Item = &'static Event;
    type Id = ();
    const RESUMES: bool = true;

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = Self::Item> + 'static> {
        self.task = cx.task_index();
        self.read = cx.positions().get(&self.task.to_string())?.unwrap_or(0);
        let own = self.events[self.task..].iter().step_by(cx.task_count());
        Ok(source::iter(own.skip(self.read)))
    }

    #[inline]
    async fn next(&mut self, event: &'static Event, out: &mut SpoutCollector<Self>) -> Result<()> {
        self.read += 1;
        if self.read.is_multiple_of(EVENTS_PER_WATERMARK) {
            out.emit_watermark(event.time);
        }
        out.emit_tracked(Read { event }, ()).await;
        Ok(())
    }

    fn save_positions(&mut self, positions: &mut Positions) -> Result<()> {
        positions.set(self.task.to_string(), &self.read)
    }
}

pub fn run(query: &str, events: Events) -> Result<u64> {
    let (mut t, folder) = (TopologyBuilder::new(), folder()?);
    let store = Store::redb(folder.path().join("state.redb"));
    t.store(store.clone());
    t.checkpoints(Duration::from_secs(1));
    let reads = t
        .spout(
            "events",
            Reader {
                events,
                task: 0,
                read: 0,
            },
        )
        .parallelism(threads())
        .output();
    if !["q0", "q1", "q2", "q3"].contains(&query) {
        t.event_time(&reads, |read| read.event.time)
            .manual_watermarks();
    }
    declare(query, t.stream_of(&reads).map(|read| read.event))?;
    on_tokio(async {
        t.build()?.run().await?;
        Ok(store
            .get::<(), Wrapping<u64>>("checksum", &())
            .await?
            .ok_or("there is no row")?
            .0)
    })
}

fn add_up(digests: DataStream<u64, impl Operators<u64>>) {
    digests
        .key_by(|_| ())
        .sum(|digest| Wrapping(*digest))
        .named("checksum")
        .discard();
}

fn declare(
    query: &str,
    all: DataStream<&'static Event, impl Operators<&'static Event>>,
) -> Result<()> {
    let bids = |all: DataStream<&'static Event, _>| all.filter(|event| event.is_bid());
    match query {
        "q0" => {
            add_up(bids(all).map(|bid| digest(bid.id, bid.person, bid.amount + bid.time as u64)))
        }
        "q1" => add_up(bids(all).map(|bid| digest(bid.id, bid.person, bid.amount * 908 / 1_000))),
        "q2" => add_up(
            bids(all)
                .filter(|bid| bid.id % 123 == 0)
                .map(|bid| digest(bid.id, bid.amount, 0)),
        ),
        "q3" => {
            let sides = all
                .filter(|event| event.is_local_seller_or_item())
                .map(|event| {
                    (
                        event.person,
                        event
                            .details
                            .clone()
                            .map_or(Side::Right(event.id), Side::Left),
                    )
                });
            add_up(sides.keyed().process(join_seller).named("sellers"));
        }
        "q5" => {
            let counts = bids(all)
                .key_by(|bid| bid.id)
                .sliding(WINDOW, SLIDE)
                .count();
            add_up(
                counts
                    .top(1)
                    .named("hot")
                    .map(|it| digest(it.end as u64, it.value[0].0, it.value[0].1)),
            );
        }
        "q7" => {
            let highest = bids(all)
                .key_by(|_| ())
                .tumbling(WINDOW)
                .max(|bid| (bid.amount, bid.id, bid.person));
            add_up(
                highest
                    .named("highest")
                    .map(|it| digest(it.value.0, it.value.1, it.value.2)),
            );
        }
        "q8" => {
            let sides = all.filter(|event| event.kind != Kind::Bid).map(|event| {
                (
                    event.person,
                    event
                        .details
                        .as_ref()
                        .map_or(Side::Right(()), |it| Side::Left(it.name.clone())),
                )
            });
            let groups = sides.keyed().tumbling(WINDOW).co_group().named("sellers");
            let sellers = groups.filter(|it| !it.value.1.is_empty());
            add_up(
                sellers.filter_map(|it| Some(digest(it.key, digest_of(it.value.0.first()?), 0))),
            );
        }
        "q11" => {
            let sessions = bids(all).key_by(|bid| bid.person).session(WINDOW).count();
            add_up(
                sessions
                    .named("sessions")
                    .map(|it| digest(it.key, it.value, it.start as u64)),
            );
        }
        _ => return Err(format!("no query is called `{query}`").into()),
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
enum Seller {
    Known(Box<Person>),
    /// With the auctions that have come before the person.
    Awaited(Vec<u64>),
}

fn join_seller(
    side: Side<Box<Person>, u64>,
    seller: &mut Entry<'_, u64, Seller>,
    out: &mut ProcessOutput<u64>,
) -> Result<()> {
    match (side, seller.get()) {
        (Side::Right(auction), Some(Seller::Known(person))) => {
            out.emit(person.digest_with(auction))
        }
        (Side::Right(auction), _) => {
            if let Seller::Awaited(auctions) = seller.or_insert_with(|| Seller::Awaited(Vec::new()))
            {
                auctions.push(auction);
            }
        }
        (Side::Left(person), earlier) => {
            if let Some(Seller::Awaited(auctions)) = earlier {
                auctions
                    .iter()
                    .for_each(|auction| out.emit(person.digest_with(*auction)));
            }
            seller.insert(Seller::Known(person));
        }
    }
    Ok(())
}
