//! The word count of the book, combined and not. All in Rust count `Text`s with `foldhash`, as our operators do.

use std::cell::RefCell;
use std::rc::Rc;

use storm_benches::harness::{Run, Workload};
use storm_benches::timely_peer::on_timely;
use storm_benches::word_count::{Book, run_acked};
use storm_benches::{book, on_tokio, threads};
use storm_core::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::flink::Flink;
use crate::{digest, digest_of};

/// With far fewer, the start and the end of a job would be a large part of its time.
const COPIES: usize = 200;
const WORDS: u64 = book::WORDS * COPIES as u64;

type Counts = foldhash::HashMap<Text, u64>;

pub fn workload() -> Result<Workload> {
    let book = book::lines()?;
    let flink = Flink::new(|out| out.write_all(book.join("\n").as_bytes()));
    let timed = |count: fn(Book) -> Result<u64>| move || Run::timed(WORDS, || count(book));
    Ok(Workload::new("words per second")
        .contender("ours", timed(ours))
        .contender("limit", timed(limit))
        .contender("timely", timed(timely_exchanged))
        .contender("timely-combined", timed(timely_combined))
        .contender("renoir-combined", timed(renoir_combined))
        .contender("flink", move || {
            let (time, checksum) = flink.run("count")?;
            Ok(Run::new(WORDS as f64 / time.as_secs_f64(), checksum))
        }))
}

fn checksum<'a>(counts: impl IntoIterator<Item = (&'a Text, &'a u64)>) -> u64 {
    let digests = counts
        .into_iter()
        .map(|(word, count)| digest(digest_of(word), *count, 0));
    digests.fold(0, u64::wrapping_add)
}

fn share(book: Book, index: usize, peers: usize) -> impl Iterator<Item = &'static str> {
    (index..book.len() * COPIES)
        .step_by(peers)
        .map(move |line| book[line % book.len()])
}

fn split(line: &'static str) -> impl Iterator<Item = Text> {
    line.split_ascii_whitespace().map(Text::from)
}

fn add(counts: &mut Counts, word: Text) {
    *counts.entry(word).or_default() += 1;
}

fn merge(counts: &mut Counts, more: impl IntoIterator<Item = (Text, u64)>) {
    more.into_iter()
        .for_each(|(word, count)| *counts.entry(word).or_default() += count);
}

fn ours(book: Book) -> Result<u64> {
    let (mut t, store) = (TopologyBuilder::new(), Store::memory());
    t.store(store.clone());
    (t.stream("lines", 0..book.len() * COPIES)
        .parallelism(threads()))
    .flat_map(move |line| split(book[line % book.len()]))
    .map(|word| (word, ()))
    .keyed()
    .count()
    .named("count")
    .discard();
    run_acked(t, "lines")?;
    on_tokio(async { Ok(checksum(&store.read::<Text, u64>("count").await?)) })
}

fn limit(book: Book) -> Result<u64> {
    let count = move |index| {
        let mut counts = Counts::default();
        share(book, index, threads())
            .flat_map(split)
            .for_each(|word| add(&mut counts, word));
        counts
    };
    let mut all = Counts::default();
    for part in Vec::from_iter((0..threads()).map(|index| std::thread::spawn(move || count(index))))
    {
        merge(&mut all, part.join().map_err(|_| "a loop has panicked")?);
    }
    Ok(checksum(&all))
}

fn timely_exchanged(book: Book) -> Result<u64> {
    use timely::dataflow::channels::pact::Exchange;
    use timely::dataflow::operators::Operator;
    use timely::dataflow::operators::vec::Map;

    let parts = on_timely(
        move |index, peers| share(book, index, peers),
        |lines, counts: Rc<RefCell<Counts>>| {
            let by_word = Exchange::new(|word: &Text| xxh3_64(word.as_bytes()));
            lines
                .flat_map(split)
                .sink(by_word, "count", move |(input, _)| {
                    let counts = &mut *counts.borrow_mut();
                    input.for_each(|_, words| words.drain(..).for_each(|word| add(counts, word)));
                });
        },
    )?;
    Ok(checksum(parts.iter().flatten()))
}

/// Each worker counts its own words, and sends the counts on when its input has ended.
fn timely_combined(book: Book) -> Result<u64> {
    use timely::dataflow::channels::pact::{Exchange, Pipeline};
    use timely::dataflow::operators::Operator;

    let parts = on_timely(
        move |index, peers| share(book, index, peers),
        |lines, counts: Rc<RefCell<Counts>>| {
            let combined = lines.unary_frontier::<timely::container::CapacityContainerBuilder<Vec<(Text, u64)>>, _, _, _>(Pipeline, "combine", |capability, _| {
            let (mut capability, mut own) = (Some(capability), Counts::default());
            move |(input, frontier), output| {
                input.for_each(|_, lines| lines.drain(..).flat_map(split).for_each(|word| add(&mut own, word)));
                if let Some(capability) = capability.take_if(|_| frontier.is_empty()) {
                    output.session(&capability).give_iterator(own.drain());
                }
            }
        });
            let by_word = Exchange::new(|(word, _): &(Text, u64)| xxh3_64(word.as_bytes()));
            combined.sink(by_word, "count", move |(input, _)| {
                input.for_each(|_, parts| merge(&mut counts.borrow_mut(), parts.drain(..)));
            });
        },
    )?;
    Ok(checksum(parts.iter().flatten()))
}

fn renoir_combined(book: Book) -> Result<u64> {
    use renoir::prelude::*;

    let context = StreamContext::new(RuntimeConfig::local(threads() as u64)?);
    let lines =
        context.stream_par_iter(move |index, peers| share(book, index as usize, peers as usize));
    let counts = lines
        .flat_map(split)
        .fold_assoc(Counts::default(), add, merge)
        .collect_vec();
    context.execute_blocking();
    Ok(checksum(counts.get().iter().flatten().flatten()))
}
