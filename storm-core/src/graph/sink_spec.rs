//! How a sink gathers its rows.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct SinkSpec {
    pub(crate) most_rows: usize,
    pub(crate) most_bytes: usize,
    /// How long the first row of a batch waits for others.
    pub(crate) linger: Duration,
    /// The index of the stream of refused rows.
    pub(crate) refused: Option<usize>,
    /// Whether its rows are `#[tuple(local)]`.
    pub(crate) is_local: bool,
    /// What it is, with its article, if it cannot run on Storm.
    pub(crate) embedded_only: Option<&'static str>,
}

impl Default for SinkSpec {
    fn default() -> Self {
        Self {
            most_rows: 4096,
            most_bytes: 4 << 20,
            linger: Duration::from_millis(10),
            refused: None,
            is_local: false,
            embedded_only: None,
        }
    }
}
