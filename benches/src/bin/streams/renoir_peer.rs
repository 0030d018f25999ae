//! Nexmark on renoir.
//!
//! It has neither aligned windows nor sessions in event time. So a window is part of a key here, and all
//! results come at the end of the input.

use std::collections::BTreeMap;

use renoir::Stream;
use renoir::operator::Operator;
use renoir::prelude::*;
use storm_benches::threads;
use storm_core::{Result, Text};

use crate::events::{Event, Events, Kind};
use crate::nexmark::{SLIDE, WINDOW};
use crate::{digest, digest_of};

const WINDOW_MILLIS: i64 = WINDOW.as_millis() as i64;
const SLIDE_MILLIS: i64 = SLIDE.as_millis() as i64;

fn add_up(digests: Stream<impl Operator<Out = u64> + 'static>) -> StreamOutput<Vec<u64>> {
    let add = |sum: &mut u64, digest| *sum = sum.wrapping_add(digest);
    digests.fold_assoc(0, add, add).collect_vec()
}

pub fn run(query: &str, events: Events) -> Result<u64> {
    let context = StreamContext::new(RuntimeConfig::local(threads() as u64)?);
    let share =
        move |index: u64, peers: u64| events[index as usize..].iter().step_by(peers as usize);
    let all = context
        .stream_par_iter(share)
        .batch_mode(BatchMode::fixed(4096));
    let bids = |all: Stream<_>| all.filter(|event: &&'static Event| event.is_bid());
    let checksum = match query {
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
            let chosen = all.filter(|event| event.is_local_seller_or_item());
            let mut both = chosen
                .map(|event| (event.person, event.id, event.details.clone()))
                .split(2);
            let people = both
                .remove(0)
                .filter_map(|(id, _, details)| Some((id, details?)));
            let auctions = both
                .remove(0)
                .filter(|it| it.2.is_none())
                .map(|it| (it.0, it.1));
            let rows = people.join(auctions, |it| it.0, |it| it.0).drop_key();
            add_up(rows.map(|((_, person), (_, auction))| person.digest_with(auction)))
        }
        "q5" => add_up(hot_items(bids(all))),
        "q7" => {
            let keep = |best: &mut (u64, u64, u64), other| *best = (*best).max(other);
            let add = move |best: &mut _, bid: &Event| keep(best, (bid.amount, bid.id, bid.person));
            let highest =
                bids(all).group_by_fold(|bid| bid.time / WINDOW_MILLIS, (0, 0, 0), add, keep);
            add_up(
                highest
                    .drop_key()
                    .map(|(price, auction, bidder)| digest(price, auction, bidder)),
            )
        }
        "q8" => {
            let merge = |all: &mut (Option<Text>, bool), (name, sells): (Option<Text>, bool)| {
                *all = (all.0.take().or(name), all.1 || sells)
            };
            let add = move |all: &mut _, event: &Event| {
                merge(
                    all,
                    (
                        event.details.as_ref().map(|it| it.name.clone()),
                        event.kind == Kind::Auction,
                    ),
                )
            };
            let others = all.filter(|event| !event.is_bid());
            let groups = others.group_by_fold(
                |event| (event.person, event.time / WINDOW_MILLIS),
                (None, false),
                add,
                merge,
            );
            add_up(groups.unkey().filter_map(|((id, _), (name, sells))| {
                Some(digest(id, digest_of(&name.filter(|_| sells)?), 0))
            }))
        }
        "q11" => {
            let add = |times: &mut Vec<i64>, bid: &Event| times.push(bid.time);
            let times = bids(all).group_by_fold(
                |bid| bid.person,
                Vec::new(),
                add,
                |all, more| all.extend(more),
            );
            add_up(times.unkey().map(|(bidder, mut times)| {
                times.sort();
                let sessions = times.chunk_by(|a, b| b - a < WINDOW_MILLIS);
                sessions
                    .map(|it| digest(bidder, it.len() as u64, it[0] as u64))
                    .fold(0, u64::wrapping_add)
            }))
        }
        _ => return Err(format!("no query is called `{query}`").into()),
    };
    context.execute_blocking();
    Ok(checksum
        .get()
        .and_then(|sums| sums.first().copied())
        .ok_or("there is no row")?)
}

fn hot_items(
    bids: Stream<impl Operator<Out = &'static Event> + 'static>,
) -> Stream<impl Operator<Out = u64>> {
    let ends = |pane: i64| {
        (1..=WINDOW_MILLIS / SLIDE_MILLIS).map(move |step| (pane + step) * SLIDE_MILLIS)
    };
    let add = |panes: &mut BTreeMap<i64, u64>, bid: &Event| {
        *panes.entry(bid.time / SLIDE_MILLIS).or_default() += 1
    };
    let merge = |all: &mut BTreeMap<i64, u64>, more: BTreeMap<i64, u64>| {
        more.into_iter()
            .for_each(|(pane, count)| *all.entry(pane).or_default() += count)
    };
    let counts = bids
        .group_by_fold(|bid| bid.id, BTreeMap::new(), add, merge)
        .unkey()
        .flat_map(move |(auction, panes)| {
            let mut windows = BTreeMap::<i64, u64>::new();
            for (pane, count) in panes {
                ends(pane).for_each(|end| *windows.entry(end).or_default() += count);
            }
            // The greatest pair has the least auction.
            windows
                .into_iter()
                .map(move |(end, count)| (end, (count, !auction)))
        });
    let keep = |best: &mut (u64, u64), other| *best = (*best).max(other);
    let best = counts.group_by_fold(|it| it.0, (0, 0), move |best, it| keep(best, it.1), keep);
    best.unkey()
        .map(|(end, (count, auction))| digest(end as u64, !auction, count))
}
