//! Totals and alerts from a stream of payments, exactly once.

mod bolts;
mod places;

use std::num::{NonZeroU32, NonZeroUsize};
use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use storm_cluster::CommandLine;
use storm_core::prelude::*;

use crate::bolts::{Deduplicate, FindTests, Pace, Payment, REPEAT_SPAN, SumMinute, TEST_SPAN};
use crate::places::{LAG, Place};

const MINUTE: Duration = Duration::from_secs(60);

/// Sums payments by merchant and minute, and finds cards that are tried with a small payment before a large
/// one. However often it is killed, each result is written once.
///
/// A payment is {"id", "card", "merchant", "cents", "ts"}, with `ts` in epoch milliseconds and up to 10 s out
/// of order. An id that comes again within ten minutes counts once. At the end of a file it finishes its
/// windows and exits, and run again it adds nothing.
///
/// A topic is written kafka://HOST:PORT/TOPIC, and a table postgres://USER@HOST/DATABASE#TABLE.
#[derive(clap::Args, Serialize, Deserialize)]
struct Args {
    /// A file of JSON lines, or a topic.
    input: Place,
    /// A file, or a redis:// or postgres:// URL, for the checkpoints.
    #[arg(long, value_name = "STORE")]
    state: String,
    /// A file, topic or table for {"merchant", "minute", "cents", "payments"}.
    #[arg(long, value_name = "TARGET")]
    totals: Place,
    /// A file, topic or table for {"card", "small", "large"}: the ids of a payment under 100 cents, and of one
    /// over 50,000 at most 60 s later.
    #[arg(long, value_name = "TARGET")]
    alerts: Place,
    /// The most records per second.
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU32>,
    /// The tasks of each bolt. It may change between runs.
    #[arg(long, value_name = "N", default_value = "2")]
    tasks: NonZeroUsize,
    /// The time between checkpoints.
    #[arg(long, value_name = "MILLISECONDS", default_value = "250")]
    interval: NonZeroU32,
}

fn topology(args: Args) -> Result<Topology> {
    if [&args.totals, &args.alerts].contains(&&args.input) {
        return Err("the input is also a target".into());
    }
    let (mut t, tasks) = (TopologyBuilder::new(), args.tasks.get());
    t.store(places::store(&args.state)?);
    t.checkpoints(Duration::from_millis(args.interval.get().into()));

    let payments = args.input.read(&mut t, Pace::new(args.rate), tasks)?;
    let payments = t
        .bolt("deduplicate", Deduplicate)
        .parallelism(tasks)
        .expire_after_event_time(REPEAT_SPAN + LAG)
        .fields(&payments, Payment::ID)
        .output();
    let totals = t
        .bolt("sum", SumMinute)
        .parallelism(tasks)
        .tumbling_window(MINUTE)
        .fields(&payments, Payment::MERCHANT)
        .output();
    let alerts = t
        .bolt("find", FindTests)
        .parallelism(tasks)
        .expire_after_event_time(TEST_SPAN + LAG)
        .fields(&payments, Payment::CARD)
        .output();
    args.totals.write(&mut t, "totals", &totals, tasks)?;
    args.alerts.write(&mut t, "alerts", &alerts, tasks)?;
    Ok(t.build()?)
}

fn main() -> ExitCode {
    CommandLine::new(topology)
        .before_submit(|args: &mut Args| match &args.input {
            Place::File(file) if file.is_relative() => {
                Err(format!("{file:?} must be an absolute path on the workers' host").into())
            }
            _ => Ok(()),
        })
        .main()
}
