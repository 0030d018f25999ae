use std::collections::HashMap;

use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Operator, ToStream};

fn main() {
    let workers = timely::execute(timely::Config::process(2), |worker| {
        let lines = (worker.index() == 0).then(|| "calm before the storm".to_owned());
        worker.dataflow::<u64, _, _>(|scope| {
            let mut counts = HashMap::<String, u64>::new();
            let by_word = Exchange::new(|word: &String| word.len() as u64);
            lines
                .to_stream(scope)
                .flat_map(|line| Vec::from_iter(line.split_whitespace().map(String::from)))
                .sink(by_word, "count", move |(input, frontier)| {
                    input.for_each(|_, words| {
                        for word in words.drain(..) {
                            *counts.entry(word).or_default() += 1;
                        }
                    });
                    if frontier.is_empty() {
                        for (word, count) in counts.drain() {
                            println!("{word} {count}");
                        }
                    }
                });
        });
    });
    workers.unwrap().join();
}
