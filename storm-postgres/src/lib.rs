//! Postgres for [`storm_core`] topologies: a sink, a cached lookup and a state store.
//!
//! ```
//! use std::time::Duration;
//! use storm_core::prelude::*;
//! use storm_postgres::{Database, PostgresSink};
//!
//! #[derive(Clone, Tuple)]
//! struct Stock {
//!     item: String,
//!     left: i64,
//! }
//!
//! let shop = Database::new("postgres://shop@localhost/shop")?;
//! let mut t = TopologyBuilder::new();
//! t.store(shop.store("stock"));
//! t.checkpoints(Duration::from_secs(1));
//! let stock = t.spout_iter("stock", [Stock { item: "rope".into(), left: 7 }]).output();
//! t.bolt("save", PostgresSink::upsert(&shop, "stock", Stock::ITEM)).fields(&stock, Stock::ITEM);
//! # t.build()?;
//! # Ok::<(), Error>(())
//! ```

mod database;
mod lookup;
mod sink;
mod store;
mod table;
#[cfg(feature = "tls")]
mod tls;

pub use database::Database;
pub use lookup::Lookup;
pub use sink::PostgresSink;

#[cfg(doctest)]
#[doc = include_str!("../../docs/postgres.md")]
struct Manual;
