//! Ways in and out of a topology that runs inside a service: [`Inlet`], [`Outlet`] and
//! [`Requester`].
//!
//! Each is made first and then given to the builder. It serves one run in this process, so a
//! topology that has one cannot be submitted to Storm. The exception is the requester of
//! a `DrpcFunction`, in `storm-cluster`.
//!
//! ```
//! use storm_core::prelude::*;
//! use storm_core::service::{Inlet, Outlet};
//!
//! #[derive(Clone, Tuple)]
//! struct Number {
//!     value: u64,
//! }
//!
//! #[bolt]
//! async fn square(n: Number, out: &mut Output<Number>) {
//!     out.emit(Number { value: n.value * n.value }).await;
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<()> {
//! let (inlet, mut outlet) = (Inlet::new(100), Outlet::<Number>::new(100));
//! let mut t = TopologyBuilder::new();
//! let numbers = t.inlet("numbers", &inlet).output();
//! let squares = t.bolt("square", square()).shuffle(&numbers).output();
//! t.outlet("squares", &outlet).shuffle(&squares);
//! let handle = t.build()?.start().await?;
//!
//! let receipt = inlet.send(Number { value: 7 }).await?;
//! assert_eq!(outlet.recv().await.map(|n| n.value), Some(49));
//! receipt.await?;
//! # Ok(())
//! # }
//! ```

pub(crate) mod answers;
mod error;
mod inlet;
mod outlet;
mod queue;
mod remote;
mod request;

pub use error::{RequestError, SendError, TrySendError};
pub use inlet::{Inlet, InletSpout, Receipt};
pub use outlet::{Outlet, OutletBolt, TicketOutlet};
pub use request::{ReplyBolt, RequestSpout, Requester};
