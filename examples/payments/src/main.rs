//! Totals and alerts from a stream of payments, exactly once.

mod args;
mod places;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use storm_core::prelude::*;

use crate::args::Args;
use crate::places::Name;

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Tuple, Serialize, Deserialize)]
struct Payment {
    id: Name,
    card: Name,
    merchant: Name,
    cents: i64,
    ts: i64,
}

#[derive(Clone, Tuple, Serialize)]
struct Total {
    merchant: Name,
    minute: i64,
    cents: i128,
    payments: u64,
}

#[derive(Clone, Tuple, Serialize)]
struct Alert {
    card: Name,
    small: Name,
    large: Name,
}

fn topology(args: Args) -> Result<Topology> {
    let (mut t, tasks) = (args.builder()?, args.tasks.get());
    let rate = args.rate.map_or(f64::INFINITY, |rate| rate.get().into());
    let all = args.input.read(&mut t, tasks)?.rate_limit(rate);
    let new = all.key_by(|it| it.id.clone()).dedupe(10 * MINUTE);
    let new = new.named("deduplicate").parallelism(tasks).share();

    let amounts = new.clone().map(|it| (it.merchant, (it.cents.into(), 1)));
    let totals = (amounts.keyed().tumbling(MINUTE))
        .reduce(|sum: &mut (i128, u64), more| *sum = (sum.0 + more.0, sum.1 + more.1))
        .named("sum")
        .map(|it| Total {
            merchant: it.key,
            minute: it.start,
            cents: it.value.0,
            payments: it.value.1,
        });
    args.totals.write(&mut t, "totals", totals, tasks)?;

    let by_card = |is_wanted: fn(&Payment) -> bool| {
        new.clone().filter(is_wanted).key_by(|it| it.card.clone())
    };
    let alerts = (by_card(|it| it.cents < 100).connect(by_card(|it| it.cents > 50_000)))
        .interval_join(Duration::ZERO, MINUTE)
        .named("find")
        .filter(|(small, large)| small.ts < large.ts)
        .map(|(small, large)| Alert {
            card: small.card,
            small: small.id,
            large: large.id,
        });
    args.alerts.write(&mut t, "alerts", alerts, tasks)?;
    Ok(t.build()?)
}

fn main() -> std::process::ExitCode {
    let command = storm_cluster::CommandLine::new(topology);
    command.before_submit(Args::check_for_storm).main()
}
