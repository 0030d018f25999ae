//! The command line.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use storm_core::prelude::*;

use crate::places::{self, Place};

/// Sums payments by merchant and minute, and finds cards that are tried with a small payment before a large
/// one. However often it is killed, each result is written once.
///
/// A payment is {"id", "card", "merchant", "cents", "ts"}, with `ts` in epoch milliseconds and up to 10 s out
/// of order. An id that comes again within ten minutes counts once. At the end of a file it finishes its
/// windows and exits, and run again it adds nothing.
///
/// A topic is written kafka://HOST:PORT/TOPIC, and a table postgres://USER@HOST/DATABASE#TABLE.
#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Args {
    /// A file of JSON lines, or a topic.
    pub(crate) input: Place,
    /// A file, or a redis:// or postgres:// URL, for the checkpoints.
    #[arg(long, value_name = "STORE")]
    pub(crate) state: String,
    /// A file, topic or table for {"merchant", "minute", "cents", "payments"}.
    #[arg(long, value_name = "TARGET")]
    pub(crate) totals: Place,
    /// A file, topic or table for {"card", "small", "large"}: the ids of a payment under 100 cents, and of one
    /// over 50,000 at most 60 s later.
    #[arg(long, value_name = "TARGET")]
    pub(crate) alerts: Place,
    /// The most records per second.
    #[arg(long, value_name = "N")]
    pub(crate) rate: Option<NonZeroU32>,
    /// The tasks of each bolt. It may change between runs.
    #[arg(long, value_name = "N", default_value = "2")]
    pub(crate) tasks: NonZeroUsize,
    /// The time between checkpoints.
    #[arg(long, value_name = "MILLISECONDS", default_value = "250")]
    pub(crate) interval: NonZeroU32,
}

impl Args {
    /// A builder with the store and the checkpoints that they ask for.
    pub(crate) fn builder(&self) -> Result<TopologyBuilder> {
        if [&self.totals, &self.alerts].contains(&&self.input) {
            return Err("the input is also a target".into());
        }
        let mut t = TopologyBuilder::new();
        t.store(places::store(&self.state)?);
        t.checkpoints(Duration::from_millis(self.interval.get().into()));
        Ok(t)
    }

    pub(crate) fn check_for_storm(&mut self) -> Result<()> {
        match &self.input {
            Place::File(file) if file.is_relative() => {
                Err(format!("{file:?} must be an absolute path on the workers' host").into())
            }
            _ => Ok(()),
        }
    }
}
