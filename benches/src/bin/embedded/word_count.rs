//! The peers of our word count: two splitters, two counters, and every word sent to its counter.

use storm_benches::harness::Workload;
use storm_benches::word_count::{self, Answer, Book, Counts, all_lines, timed};
use storm_benches::{book, on_tokio};
use storm_core::{Result, Text};
use tokio::sync::mpsc;
use xxhash_rust::xxh3::xxh3_64;

use crate::chain::CHANNEL;

const TASKS: usize = 2;

pub fn workload() -> Result<Workload> {
    let book = book::lines()?;
    Ok(Workload::new("words per second")
        .contender("ours", move || word_count::ours(book, TASKS))
        .contender("mpsc", move || timed(|| on_tokio(with_mpsc(book))))
        .contender("loop", move || timed(|| Ok(with_a_loop(book)))))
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
