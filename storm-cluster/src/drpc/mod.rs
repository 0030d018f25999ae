//! Storm's DRPC: serving a function from its servers, and calling one.

mod client;
mod error;
mod function;
mod invocations;
mod servers;
#[cfg(test)]
mod tests;

pub use self::client::DrpcClient;
pub use self::error::DrpcError;
pub use self::function::DrpcFunction;
