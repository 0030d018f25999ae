//! One socket to one Nimbus, and the search for the leader.

use std::io;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::NimbusError;
use super::settings::ConnectionSettings;
use crate::rpc::thrift::{Struct, ThriftValue};
use crate::rpc::{Address, Connection, Fault, exception_text};

/// An exception that a call declares. Its place in the call's list is its field id, less one.
#[derive(Clone, Copy)]
pub(super) enum Throws<'a> {
    AlreadyAlive(&'a str),
    NotAlive(&'a str),
    InvalidTopology,
    Authorization,
}

impl Throws<'_> {
    fn error(self, reason: String, rpc: &Connection) -> NimbusError {
        match self {
            Self::AlreadyAlive(name) => NimbusError::NameInUse { name: name.into() },
            Self::NotAlive(name) => NimbusError::NotAlive { name: name.into() },
            Self::InvalidTopology => NimbusError::InvalidTopology { reason },
            Self::Authorization => NimbusError::Refused {
                reason: rpc.name_principal(reason),
            },
        }
    }
}

pub(super) struct NimbusConnection {
    pub(super) rpc: Connection,
    /// The leader's Storm version.
    pub(super) version: String,
}

impl NimbusConnection {
    /// Asks all seeds at once, so that a dead one costs no time.
    pub(super) async fn to_leader(settings: &Arc<ConnectionSettings>) -> Result<Self, NimbusError> {
        let mut attempts: FuturesUnordered<_> = (settings.seeds.iter())
            .map(|seed| Self::through_seed(seed, settings))
            .collect();
        let mut failures = Vec::new();
        while let Some(attempt) = attempts.next().await {
            match attempt {
                Ok(Some(leader)) => return Ok(leader),
                Ok(None) => {}
                Err(error) if settings.seeds.len() == 1 => return Err(error),
                Err(error) => failures.push(error),
            }
        }
        Err(NimbusError::NoLeader { failures })
    }

    async fn through_seed(
        seed: &Address,
        settings: &Arc<ConnectionSettings>,
    ) -> Result<Option<Self>, NimbusError> {
        let mut connection = Self::open(seed, settings).await?;
        let port_field = if settings.tls.is_some() { 6 } else { 2 };
        let leader = connection.call("getLeader", Struct::new(), &[Throws::Authorization]);
        let leader = match leader.await {
            Ok(Some(leader)) => leader,
            Ok(None) => return Ok(None),
            Err(error) => return Err(Self::explain_greeting(seed, settings, error).await),
        };
        let (address, version) = connection.rpc.decode(Some(leader), |leader| {
            let leader = leader.as_struct()?;
            let host = leader.field(1)?.as_text()?;
            let port = leader.field(port_field)?.as_count()?;
            Ok((Address { host, port }, leader.field(5)?.as_text()?))
        })?;
        if address != *seed {
            let opened = Self::open(&address, settings).await;
            connection = opened.map_err(|error| match error {
                NimbusError::Unreachable { address, cause } => {
                    let hint = format!("{cause}; {seed} names it as the leader");
                    let cause = io::Error::new(cause.kind(), hint);
                    NimbusError::Unreachable { address, cause }
                }
                other => other,
            })?;
        }
        connection.version = version;
        connection.rpc.timeout = settings.timeout;
        Ok(Some(connection))
    }

    /// Finds out why a server that took the connection did not name the leader.
    async fn explain_greeting(
        seed: &Address,
        settings: &Arc<ConnectionSettings>,
        error: NimbusError,
    ) -> NimbusError {
        let problem = match error {
            NimbusError::Internal { message, .. } if message.starts_with("Invalid method") => {
                "it is another Thrift service"
            }
            NimbusError::Unreachable { .. } if settings.tls.is_some() => {
                let problem = "it hung up after the handshake; it may want a client certificate, \
                               or be older than Storm 2.8.7, whose TLS fails on Java 17";
                let (address, problem) = (seed.to_string(), problem.to_owned());
                return NimbusError::Tls { address, problem };
            }
            NimbusError::Unreachable { .. } if seed.speaks_sasl().await => {
                let evidence = format!("{seed} speaks SASL");
                return NimbusError::Sasl { evidence };
            }
            NimbusError::Unreachable { .. } => "it closed the connection without an answer",
            other => return other,
        };
        seed.blame(Fault::Malformed(problem.to_owned())).into()
    }

    async fn open(address: &Address, settings: &ConnectionSettings) -> Result<Self, NimbusError> {
        let (timeout, max_request) = (settings.greeting_timeout(), settings.max_request);
        let rpc = match &settings.tls {
            Some(tls) => {
                let secured = tls.secure(address.connect(timeout).await?, address);
                let mut rpc = Connection::new(
                    address.within(timeout, secured).await??,
                    address,
                    timeout,
                    max_request,
                );
                rpc.is_framed = false;
                rpc
            }
            None => {
                Connection::open(address, settings.kerberos.as_ref(), timeout, max_request).await?
            }
        };
        Ok(Self {
            rpc,
            version: String::new(),
        })
    }

    /// Gives the call's return value, if it has one.
    pub(super) async fn call(
        &mut self,
        method: &str,
        arguments: Struct,
        throws: &[Throws<'_>],
    ) -> Result<Option<ThriftValue>, NimbusError> {
        let reply = self.rpc.call(method, arguments).await?;
        for (id, kind) in (1..).zip(throws) {
            if let Some(ThriftValue::Struct(exception)) = reply.optional(id) {
                return Err(kind.error(exception_text(exception, method), &self.rpc));
            }
        }
        Ok(reply.into_field(0))
    }
}
