//! Runs the example programs as a user would.

mod command_line;
mod endless;
mod hosting;
mod on_storm;
#[cfg(feature = "kerberos")]
mod secured_storm;
mod top_errors;
mod transactional_count;
mod web_service;
mod windows;
mod word_count;
