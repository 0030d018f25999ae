//! Eight queries of Nexmark. A contender's figure is the geometric mean of its rates.

use std::time::{Duration, Instant};

use storm_benches::harness::{Run, Workload};
use storm_core::Result;

use crate::events::{self, Events};
use crate::flink::Flink;
use crate::{ours, renoir_peer};

const QUERIES: [&str; 8] = ["q0", "q1", "q2", "q3", "q5", "q7", "q8", "q11"];
/// Lists the queries to run, to look into one.
const QUERIES_VARIABLE: &str = "STORM_BENCH_QUERIES";

pub const WINDOW: Duration = Duration::from_secs(10);
pub const SLIDE: Duration = Duration::from_secs(2);

pub fn workload() -> Workload {
    let events = events::generate();
    let flink = Flink::new(move |out| events::write(events, out));
    let timed = move |run: fn(&str, Events) -> Result<u64>| {
        move |query: &str| {
            let start = Instant::now();
            run(query, events).map(|checksum| (start.elapsed(), checksum))
        }
    };
    Workload::new("events per second")
        .rounds(3)
        .contender("ours", move || all(events, timed(ours::run)))
        .contender("flink", move || all(events, |query| flink.run(query)))
        .contender("renoir", move || all(events, timed(renoir_peer::run)))
}

fn all(events: Events, run: impl Fn(&str) -> Result<(Duration, u64)>) -> Result<Run> {
    let chosen = std::env::var(QUERIES_VARIABLE).unwrap_or_else(|_| QUERIES.join(" "));
    let (mut rates, mut checksums) = (Vec::new(), Vec::new());
    for query in QUERIES
        .into_iter()
        .filter(|query| chosen.split(' ').any(|it| it == *query))
    {
        let (time, checksum) = run(query)?;
        rates.push((query, events.len() as f64 / time.as_secs_f64()));
        checksums.push((query, checksum));
    }
    let mean = rates.iter().map(|(_, rate)| rate.ln()).sum::<f64>() / rates.len() as f64;
    Ok(Run {
        notes: rates,
        ..Run::new(mean.exp(), checksums)
    })
}
