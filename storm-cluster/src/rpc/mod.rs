//! Thrift calls to Storm's servers, plain or authenticated by Kerberos.

mod connection;
#[cfg(feature = "kerberos")]
mod jaas;
#[cfg_attr(not(feature = "kerberos"), path = "no_kerberos.rs")]
mod kerberos;
#[cfg(any(feature = "kerberos", test))]
mod sasl;
pub(crate) mod settings;
pub(crate) mod thrift;

pub(crate) use self::connection::{Address, Connection, Fault, RpcError, exception_text};
pub(crate) use self::kerberos::Kerberos;
