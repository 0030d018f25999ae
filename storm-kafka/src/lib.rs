//! Kafka spouts and a Kafka bolt for [`storm_core`] topologies, on librdkafka.
//!
//! ```
//! use storm_core::prelude::*;
//! use storm_kafka::{KafkaBolt, KafkaConfig, KafkaSpout, Message, Record, decode};
//!
//! let kafka = KafkaConfig::new("localhost:9092");
//! let lines = KafkaSpout::new(&kafka, "shouters", ["lines"]).values(decode::text);
//! let shout = KafkaBolt::new(&kafka, "loud-lines", |line: Record<Vec<u8>, String>| {
//!     Ok(Message::new(line.value.unwrap_or_default().to_uppercase()))
//! });
//!
//! let mut t = TopologyBuilder::new();
//! let lines = t.spout("lines", lines).parallelism(2).outputs();
//! t.bolt("shout", shout).shuffle(&lines.records);
//! # t.build().unwrap();
//! ```

mod batch;
mod bolt;
mod budget;
mod config;
pub mod decode;
mod lag;
mod lookup;
mod message;
mod options;
mod raw;
mod record;
mod reporter;
mod send_check;
mod source;
mod spout;
mod transactions;

pub use batch::{KafkaBatchSpout, KafkaBatchSpoutStreams};
pub use bolt::KafkaBolt;
pub use config::KafkaConfig;
pub use message::Message;
pub use record::{Header, Record, Undecodable};
pub use source::{FirstOffset, Topics};
pub use spout::{Fetched, KafkaSpout, KafkaSpoutStreams, RecordReceipt};

#[cfg(doctest)]
#[doc = include_str!("../../docs/kafka.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/first-job.md")]
struct FirstJob;
