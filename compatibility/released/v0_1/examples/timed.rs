//! The arguments of an example whose source has no end of its own.

use std::time::Duration;

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use storm_core::{Stream, source};

/// How long a spout goes on.
#[derive(Clone, Copy, Debug, clap::Args, Serialize, Deserialize)]
pub struct Timed {
    /// Stop after this many seconds [default: 10, and no limit on Storm]
    #[arg(long, value_name = "N")]
    seconds: Option<u32>,
    /// Set by a program that is being submitted.
    #[arg(skip)]
    pub on_storm: bool,
}

impl Timed {
    /// An item every `period`, until the time is up.
    pub fn every(self, period: Duration) -> impl Stream<Item = ()> {
        source::every(period).take_until(async move {
            match self.seconds.or((!self.on_storm).then_some(10)) {
                Some(seconds) => tokio::time::sleep(Duration::from_secs(seconds.into())).await,
                None => std::future::pending().await,
            }
        })
    }
}
