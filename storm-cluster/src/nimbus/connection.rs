//! One socket to one Nimbus, and the search for the leader.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::NimbusError;
use super::settings::{ConnectionSettings, USE_TLS};
use super::thrift::{self, DecodeError, Struct, ThriftMessage, ThriftValue};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct NimbusAddress {
    pub(super) host: String,
    pub(super) port: u16,
}

impl fmt::Display for NimbusAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

impl NimbusAddress {
    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, NimbusError>>,
    ) -> Result<T, NimbusError> {
        tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
            let address = self.to_string();
            Err(NimbusError::TimedOut { address, limit })
        })
    }

    fn blame(&self, error: impl Into<DecodeError>) -> NimbusError {
        let address = self.to_string();
        match error.into() {
            DecodeError::Io(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                let cause = io::Error::new(cause.kind(), "it closed the connection");
                NimbusError::Unreachable { address, cause }
            }
            DecodeError::Io(cause) => NimbusError::Unreachable { address, cause },
            DecodeError::Malformed(problem) => NimbusError::Protocol { address, problem },
            DecodeError::TooLarge => NimbusError::ReplyTooLarge { address },
        }
    }
}

/// An exception that a call declares. Its place in the call's list is its field id, less one.
#[derive(Clone, Copy)]
pub(super) enum Throws<'a> {
    AlreadyAlive(&'a str),
    NotAlive(&'a str),
    InvalidTopology,
    Authorization,
}

impl Throws<'_> {
    fn error(self, reason: String) -> NimbusError {
        match self {
            Self::AlreadyAlive(name) => NimbusError::NameInUse { name: name.into() },
            Self::NotAlive(name) => NimbusError::NotAlive { name: name.into() },
            Self::InvalidTopology => NimbusError::InvalidTopology { reason },
            Self::Authorization => NimbusError::Refused { reason },
        }
    }
}

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub(super) struct NimbusConnection {
    socket: BufReader<Box<dyn Socket>>,
    address: NimbusAddress,
    settings: Arc<ConnectionSettings>,
    timeout: Duration,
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
        seed: &NimbusAddress,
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
        let (address, version) = connection.decode(Some(leader), |leader| {
            let leader = leader.as_struct()?;
            let host = leader.field(1)?.as_text()?;
            let port = leader.field(port_field)?.as_count()?;
            Ok((NimbusAddress { host, port }, leader.field(5)?.as_text()?))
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
        connection.timeout = settings.timeout;
        Ok(Some(connection))
    }

    /// Finds out why a server that took the connection did not name the leader.
    async fn explain_greeting(
        seed: &NimbusAddress,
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
            NimbusError::Unreachable { .. } if Self::speaks_sasl(seed, settings).await => {
                let evidence = format!("{seed} speaks SASL");
                return NimbusError::Sasl { evidence };
            }
            NimbusError::Unreachable { .. } => "it closed the connection without an answer",
            other => return other,
        };
        seed.blame(DecodeError::Malformed(problem.to_owned()))
    }

    /// Whether the server wants SASL. Such a server hangs up on a plain call without a reason, so
    /// this offers an unknown mechanism, which it refuses with a message.
    async fn speaks_sasl(address: &NimbusAddress, settings: &Arc<ConnectionSettings>) -> bool {
        const START: &[u8] = b"\x01\0\0\0\x04NONE";
        const BAD: u32 = 0x0300_0000;
        let answer = async {
            let mut socket = Self::open(address, settings).await.ok()?.socket;
            socket.write_all(START).await.ok()?;
            socket.read_u32().await.ok()
        };
        tokio::time::timeout(Duration::from_secs(3), answer).await == Ok(Some(BAD))
    }

    async fn open(
        address: &NimbusAddress,
        settings: &Arc<ConnectionSettings>,
    ) -> Result<Self, NimbusError> {
        let timeout = settings.greeting_timeout();
        let connect = async {
            let socket = TcpStream::connect((&*address.host, address.port))
                .await
                .and_then(|socket| socket.set_nodelay(true).map(|()| socket))
                .map_err(|error| address.blame(error))?;
            Ok(match &settings.tls {
                Some(tls) => Box::new(tls.secure(socket, address).await?) as Box<dyn Socket>,
                None => Box::new(socket),
            })
        };
        Ok(Self {
            socket: BufReader::new(address.within(timeout, connect).await?),
            address: address.clone(),
            settings: settings.clone(),
            timeout,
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
        let request = ThriftMessage::call(method, arguments).encode();
        let (size, limit) = (request.len(), self.settings.max_request);
        if size > limit {
            return Err(NimbusError::RequestTooLarge { size, limit });
        }
        let address = self.address.clone();
        let reply = address.within(self.timeout, self.exchange(request)).await?;
        let message = |exception: &Struct| {
            let text = exception.field(1).and_then(ThriftValue::as_text);
            text.unwrap_or_else(|_| format!("no reason given for {method}"))
        };
        if reply.kind == thrift::EXCEPTION {
            return Err(NimbusError::Internal {
                address: address.to_string(),
                message: message(&reply.body),
            });
        }
        if reply.kind != thrift::REPLY || reply.method != method {
            let problem = format!("its message is no reply to {method}");
            return Err(address.blame(DecodeError::Malformed(problem)));
        }
        for (id, kind) in (1..).zip(throws) {
            if let Some(ThriftValue::Struct(exception)) = reply.body.optional(id) {
                return Err(kind.error(message(exception)));
            }
        }
        Ok(reply.body.into_field(0))
    }

    /// Interprets a return value.
    pub(super) fn decode<T>(
        &self,
        returned: Option<ThriftValue>,
        decode: impl FnOnce(&ThriftValue) -> Result<T, DecodeError>,
    ) -> Result<T, NimbusError> {
        returned
            .ok_or_else(|| DecodeError::Malformed("the reply is empty".to_owned()))
            .and_then(|value| decode(&value))
            .map_err(|error| self.address.blame(error))
    }

    /// Sends a request and reads its reply. Only the plain port puts a length before each message.
    async fn exchange(&mut self, request: Vec<u8>) -> Result<ThriftMessage, NimbusError> {
        let framed = self.settings.tls.is_none();
        let mut bytes = Vec::new();
        if framed {
            thrift::encode_length(request.len(), &mut bytes);
        }
        bytes.extend(request);
        let sent = async {
            self.socket.write_all(&bytes).await?;
            self.socket.flush().await
        };
        sent.await.map_err(|error| self.address.blame(error))?;
        let length = match framed {
            true => self.frame_length().await?,
            false => u64::MAX,
        };
        let reply = ThriftMessage::decode((&mut self.socket).take(length)).await;
        reply.map_err(|error| self.address.blame(error))
    }

    /// Reads a reply's length. A server of another protocol is recognised by these four bytes.
    async fn frame_length(&mut self) -> Result<u64, NimbusError> {
        let length = self.socket.read_u32().await;
        let length = length.map_err(|error| self.address.blame(error))?;
        let error = match length.to_be_bytes() {
            // These bytes start a TLS alert.
            [0x15, 3, ..] => DecodeError::Malformed(format!("it speaks TLS; set `{USE_TLS}`")),
            text if text.iter().all(|byte| (b' '..=b'~').contains(byte)) => {
                DecodeError::Malformed(format!("its reply starts with `{}`", text.escape_ascii()))
            }
            _ if u64::from(length) > thrift::MAX_REPLY => DecodeError::TooLarge,
            _ => return Ok(length.into()),
        };
        Err(self.address.blame(error))
    }
}
