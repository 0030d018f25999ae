//! The peers of our word count: two splitters, two counters, and every word sent to its counter.

use std::cell::RefCell;
use std::rc::Rc;

use storm_benches::harness::Workload;
use storm_benches::timely_peer::on_timely;
use storm_benches::word_count::{self, Answer, Book, Counts, all_lines, timed};
use storm_benches::{book, on_tokio, threads};
use storm_core::{Result, Text};
use tokio::sync::mpsc;
use xxhash_rust::xxh3::xxh3_64;

use crate::mpsc_chain::CHANNEL;

const TASKS: usize = 2;

pub fn workload() -> Result<Workload> {
    let book = book::lines()?;
    Ok(Workload::new("words per second")
        .contender("ours", move || word_count::ours(book, TASKS))
        .contender("mpsc", move || timed(|| on_tokio(with_mpsc(book))))
        .contender("timely", move || timed(|| with_timely(book)))
        .contender("renoir", move || timed(|| with_renoir(book)))
        .contender("loop", move || timed(|| Ok(with_a_loop(book)))))
}

pub fn many_tasks() -> Result<Workload> {
    let book = book::lines()?;
    Ok(Workload::new("words per second")
        .contender("64-tasks", move || word_count::ours(book, 64))
        .contender("2-tasks", move || word_count::ours(book, TASKS)))
}

fn split(line: &'static str) -> impl Iterator<Item = Text> {
    line.split_ascii_whitespace().map(Text::from)
}

fn with_timely(book: Book) -> Result<Answer> {
    use timely::dataflow::channels::pact::Exchange;
    use timely::dataflow::operators::Operator;
    use timely::dataflow::operators::vec::Map;

    let counts = on_timely(
        move |index, peers| all_lines(book).skip(index).step_by(peers),
        |lines, counts: Rc<RefCell<Counts>>| {
            let by_word = Exchange::new(|word: &Text| xxh3_64(word.as_bytes()));
            lines
                .flat_map(split)
                .sink(by_word, "count", move |(input, _)| {
                    let counts = &mut *counts.borrow_mut();
                    input.for_each(|_, words| {
                        words
                            .drain(..)
                            .for_each(|word| *counts.entry(word).or_default() += 1)
                    });
                });
        },
    )?;
    Ok(counts.iter().map(Answer::of).sum())
}

fn with_renoir(book: Book) -> Result<Answer> {
    use renoir::prelude::*;

    let context = StreamContext::new(RuntimeConfig::local(threads() as u64)?);
    let share = move |index, peers| all_lines(book).skip(index as usize).step_by(peers as usize);
    let words = context
        .stream_par_iter(share)
        .batch_mode(BatchMode::fixed(1024))
        .flat_map(split);
    let counts = words
        .repartition_by(Replication::Unlimited, |word| xxh3_64(word.as_bytes()))
        .fold_assoc(
            Counts::new(),
            |counts, word| *counts.entry(word).or_default() += 1,
            Counts::extend,
        )
        .collect_vec();
    context.execute_blocking();
    Ok(counts.get().iter().flatten().map(Answer::of).sum())
}

fn with_a_loop(book: Book) -> Answer {
    let mut counts = Counts::new();
    for word in all_lines(book).flat_map(str::split_ascii_whitespace) {
        *counts.entry(word.into()).or_default() += 1;
    }
    Answer::of(&counts)
}

async fn with_mpsc(book: Book) -> Result<Answer> {
    let (to_counters, words): (Vec<_>, Vec<_>) =
        (0..TASKS).map(|_| mpsc::channel::<Text>(CHANNEL)).unzip();
    let (to_splitters, lines): (Vec<_>, Vec<_>) =
        (0..TASKS).map(|_| mpsc::channel::<&str>(CHANNEL)).unzip();
    let count = async |mut words: mpsc::Receiver<Text>| {
        let mut counts = Counts::new();
        while let Some(word) = words.recv().await {
            *counts.entry(word).or_default() += 1;
        }
        Answer::of(&counts)
    };
    let counters: Vec<_> = words
        .into_iter()
        .map(|words| tokio::spawn(async move { count(words).await }))
        .collect();
    for mut lines in lines {
        let counters = to_counters.clone();
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await {
                for word in line.split_ascii_whitespace() {
                    let _ = counters[xxh3_64(word.as_bytes()) as usize % TASKS]
                        .send(word.into())
                        .await;
                }
            }
        });
    }
    drop(to_counters);
    tokio::spawn(async move {
        for (line, splitter) in all_lines(book).zip(to_splitters.iter().cycle()) {
            let _ = splitter.send(line).await;
        }
    });
    let mut parts = Vec::new();
    for counter in counters {
        parts.push(counter.await?);
    }
    Ok(parts.into_iter().sum())
}
