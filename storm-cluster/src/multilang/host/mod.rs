//! Storm's end of the protocol, played by a task of ours: a child process as a spout or bolt.

mod bolt;
mod child;
mod command;
mod emit;
mod handshake;
mod spout;

pub(crate) use self::bolt::BoltHost;
pub(crate) use self::command::ShellCommand;
pub(crate) use self::emit::Ports;
pub(crate) use self::spout::{MessageId, SpoutHost};
