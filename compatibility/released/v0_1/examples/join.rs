//! A left join of orders with their payments, in event time.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use storm_core::prelude::*;

const MINUTE_MILLIS: i64 = 60_000;
const TIME_TO_PAY: Duration = Duration::from_secs(10 * 60);
/// No payment is further behind an earlier order's than this.
const DISORDER: Duration = Duration::from_secs(15 * 60);

/// Prints whether each of some made-up orders was paid within ten minutes.
#[derive(clap::Args, Serialize, Deserialize)]
struct Args {
    /// How many orders to make up, one for each minute.
    #[arg(long, value_name = "N", default_value_t = 20)]
    orders: u32,
}

#[derive(Clone, Tuple)]
struct Order {
    id: u32,
    millis: i64,
}

#[derive(Clone, Tuple)]
struct Payment {
    order: u32,
    millis: i64,
}

#[derive(Clone, Tuple)]
struct Status {
    order: u32,
    minutes_to_pay: Option<i64>,
}

fn order(id: u32) -> Order {
    let millis = i64::from(id) * MINUTE_MILLIS;
    Order { id, millis }
}

/// Every fifth order is never paid, and every seventh too late.
fn payment(order: Order) -> Option<Payment> {
    let minutes = match (order.id % 5, order.id % 7) {
        (0, _) => return None,
        (_, 0) => 15,
        (_, minutes) => minutes,
    };
    Some(Payment {
        order: order.id,
        millis: order.millis + i64::from(minutes) * MINUTE_MILLIS,
    })
}

#[bolt]
async fn print(status: Status) -> Result<()> {
    let verdict = match status.minutes_to_pay {
        Some(minutes) => format!("paid after {minutes} min"),
        None => "unpaid".to_owned(),
    };
    writeln!(std::io::stdout(), "order {}\t{verdict}", status.order)
        .map_err(|error| Error::from(error).fatal())
}

fn topology(args: Args) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    // Keeps either stream from running far ahead, where the join would have to hold all of it.
    t.config_mut().set_max_spout_pending(1_000);
    let orders = (1..=args.orders).map(order);
    let payments = t
        .spout_iter("payments", orders.clone().filter_map(payment))
        .output();
    let orders = t.spout_iter("orders", orders).output();
    // A session starts with its order, so no fixed bound can part the order from its payment.
    let statuses = t
        .join("status", &orders, Order::ID)
        .left(&payments, Payment::ORDER)
        .select(|order, payment| Status {
            order: order.id,
            minutes_to_pay: payment.map(|paid| (paid.millis - order.millis) / MINUTE_MILLIS),
        })
        .session_window(TIME_TO_PAY)
        .event_times(|order| order.millis, |payment| payment.millis)
        .lag(DISORDER)
        .parallelism(2)
        .output();
    t.bolt("print", print()).global(&statuses);
    Ok(t.build()?)
}

pub fn main() -> ExitCode {
    storm_cluster::main(topology)
}
