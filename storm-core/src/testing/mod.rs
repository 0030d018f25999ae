//! Drives one spout or bolt in a `#[tokio::test]`, with no topology around it.
//!
//! The component runs under the same executor as in production. Pause tokio's clock, and ticks,
//! sleeps and timeouts take no time.
//!
//! ```
//! use storm_core::prelude::*;
//! use storm_core::testing::BoltTest;
//!
//! #[derive(Clone, Debug, PartialEq, Tuple)]
//! struct Number {
//!     value: u64,
//! }
//!
//! #[bolt]
//! async fn square(n: Number, out: &mut Output<Number>) {
//!     out.emit(Number { value: n.value * n.value }).await;
//! }
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<()> {
//! let mut test = BoltTest::start(square()).await?;
//! let three = test.feed(Number { value: 3 }).await;
//! assert!(three.is_acked());
//! assert_eq!(test.out.take(), [Number { value: 9 }]);
//! # Ok(())
//! # }
//! ```
//!
//! A component with the option `blocking` runs on the test's runtime like any other, since a
//! paused clock would not wait for its thread.

mod batches;
mod bolt;
mod driver;
mod emits;
mod fed;
mod harness;
mod recorder;
mod spout;
mod stand_in;
mod time;

pub use bolt::BoltTest;
pub use emits::{Emit, Emits, Outputs};
pub use fed::Fed;
pub use spout::SpoutTest;
pub use stand_in::{StandIn, stand_in};

pub use crate::store::conformance::check_store;
