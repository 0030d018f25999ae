//! The spouts and the bolt against brokers: librdkafka's mock, and that of `scripts/with-kafka`.

mod batches;
mod broker;
mod delivery;
mod event_time;
mod exit;
mod groups;
mod memory;
mod mock;
mod operator;
mod records;
mod settings;
mod streams;
mod support;
mod writing;
