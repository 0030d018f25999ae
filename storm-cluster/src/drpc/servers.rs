//! The way to one of the two ports of a cluster's DRPC servers.

use std::io;
use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use storm_core::Config;

use super::DrpcError;
use crate::rpc::settings::{addresses, kerberos, read};
use crate::rpc::thrift::{Struct, ThriftValue};
use crate::rpc::{Address, Connection, Fault, Kerberos, RpcError, exception_text};

/// For connecting, and for each call that waits for no topology.
const PROMPT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Servers {
    pub(super) addresses: Vec<Address>,
    kerberos: Option<Kerberos>,
    max_request: usize,
}

impl Servers {
    /// `service` starts the keys of the port.
    pub(super) fn new(
        config: &Config,
        service: &str,
        default_port: u16,
    ) -> Result<Self, DrpcError> {
        let port_key = format!("{service}.port");
        let port = read(config, &port_key)?.map_or(default_port, NonZeroU16::get);
        Ok(Self {
            addresses: addresses(config, ("drpc.servers", &[]), (&port_key, port))?,
            kerberos: kerberos(config, service)?,
            max_request: read(config, "drpc.max_buffer_size")?.map_or(1 << 20, NonZeroU32::get)
                as usize,
        })
    }

    pub(super) async fn connect(&self, address: &Address) -> Result<Connection, DrpcError> {
        let opened = Connection::open(address, self.kerberos.as_ref(), PROMPT, self.max_request);
        opened.await.map_err(|mut error| {
            if let Fault::TimedOut(_) = error.fault {
                error.fault = Fault::Io(io::ErrorKind::TimedOut.into());
            }
            error.into()
        })
    }

    /// Makes a call whose exception `refusal` is that of authorization, and gives the rest of its reply.
    pub(super) async fn call(
        &self,
        connection: &mut Connection,
        method: &str,
        arguments: Struct,
        refusal: i16,
    ) -> Result<Struct, DrpcError> {
        let reply = match connection.call(method, arguments).await {
            Err(RpcError {
                address,
                fault: Fault::Io(_),
            }) if self.kerberos.is_none() && connection.address.speaks_sasl().await => {
                let problem =
                    "it wants SASL, so set `storm.thrift.transport` as the cluster does".to_owned();
                return Err(DrpcError::Authentication { address, problem });
            }
            reply => reply?,
        };
        match reply.optional(refusal) {
            Some(ThriftValue::Struct(exception)) => Err(DrpcError::Refused {
                reason: connection.name_principal(exception_text(exception, method)),
            }),
            _ => Ok(reply),
        }
    }
}
