//! Runs the example programs as a user would.

mod command_line;
#[path = "../../word-count/tests/it/counts.rs"]
mod counts;
mod endless;
mod hosting;
mod on_storm;
#[cfg(feature = "kerberos")]
mod secured_storm;
mod top_errors;
mod transactional_count;
mod web_service;
mod windows;
