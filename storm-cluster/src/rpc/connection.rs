//! One socket to one Thrift server, with a limit on the time and size of each reply.

use std::time::Duration;
use std::{fmt, io};

use futures_util::FutureExt;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::Kerberos;
use super::thrift::{self, DecodeError, Struct, ThriftMessage, ThriftValue};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

/// Each client words it for its own kind of server.
#[derive(Debug)]
pub(crate) struct RpcError {
    pub(crate) address: String,
    pub(crate) fault: Fault,
}

#[derive(Debug)]
pub(crate) enum Fault {
    Io(io::Error),
    TimedOut(Duration),
    Malformed(String),
    SpeaksTls,
    ReplyTooLarge,
    RequestTooLarge {
        size: usize,
        limit: usize,
    },
    /// An exception that the call does not declare.
    Internal(String),
    #[cfg_attr(not(any(feature = "kerberos", test)), expect(dead_code))]
    Authentication(String),
}

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        Self::Io(match cause.kind() {
            kind @ io::ErrorKind::UnexpectedEof => io::Error::new(kind, "it closed the connection"),
            _ => cause,
        })
    }
}

impl From<DecodeError> for Fault {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::Io(cause) => cause.into(),
            DecodeError::Malformed(problem) => Self::Malformed(problem),
            DecodeError::TooLarge => Self::ReplyTooLarge,
        }
    }
}

impl Address {
    pub(crate) fn blame(&self, fault: impl Into<Fault>) -> RpcError {
        RpcError {
            address: self.to_string(),
            fault: fault.into(),
        }
    }

    pub(crate) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> Result<T, RpcError> {
        (tokio::time::timeout(limit, work).await).map_err(|_| self.blame(Fault::TimedOut(limit)))
    }

    pub(crate) async fn connect(&self, limit: Duration) -> Result<TcpStream, RpcError> {
        let socket = self
            .within(limit, TcpStream::connect((&*self.host, self.port)))
            .await?;
        (socket.and_then(|socket| socket.set_nodelay(true).map(|()| socket)))
            .map_err(|error| self.blame(error))
    }

    /// Whether the server wants SASL. Such a server hangs up on a plain call without a reason, so
    /// this offers an unknown mechanism, which it refuses with a message.
    pub(crate) async fn speaks_sasl(&self) -> bool {
        const START: &[u8] = b"\x01\0\0\0\x04NONE";
        const BAD: u32 = 0x0300_0000;
        const LIMIT: Duration = Duration::from_secs(3);
        let answer = async {
            let mut socket = self.connect(LIMIT).await.ok()?;
            socket.write_all(START).await.ok()?;
            socket.read_u32().await.ok()
        };
        tokio::time::timeout(LIMIT, answer).await == Ok(Some(BAD))
    }
}

pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for T {}

/// It is of no use after an error, or after a call that was cancelled.
pub(crate) struct Connection {
    socket: BufReader<Box<dyn Socket>>,
    pub(crate) address: Address,
    /// The time allowed for each call.
    pub(crate) timeout: Duration,
    max_request: usize,
    /// Whether a length comes before each message. It does not on a TLS port.
    pub(crate) is_framed: bool,
    /// Whom the server takes us for.
    principal: Option<String>,
}

impl Connection {
    pub(crate) fn new(
        socket: impl Socket + 'static,
        address: &Address,
        timeout: Duration,
        max_request: usize,
    ) -> Self {
        Self {
            socket: BufReader::new(Box::new(socket)),
            address: address.clone(),
            timeout,
            max_request,
            is_framed: true,
            principal: None,
        }
    }

    /// Opens a plain port. `timeout` is also the time for connecting, and for authenticating.
    pub(crate) async fn open(
        address: &Address,
        kerberos: Option<&Kerberos>,
        timeout: Duration,
        max_request: usize,
    ) -> Result<Self, RpcError> {
        let mut own = Self::new(
            address.connect(timeout).await?,
            address,
            timeout,
            max_request,
        );
        if let Some(kerberos) = kerberos {
            let principal = address.within(
                timeout,
                kerberos.authenticate(&mut own.socket, &address.host),
            );
            own.principal = Some(principal.await?.map_err(|fault| address.blame(fault))?);
        }
        Ok(own)
    }

    /// Whether the server is known to have hung up since the last call.
    pub(crate) fn is_closed(&mut self) -> bool {
        self.socket.fill_buf().now_or_never().is_some()
    }

    /// Adds to a server's refusal whom it has refused, which Storm leaves out.
    pub(crate) fn name_principal(&self, refusal: String) -> String {
        match &self.principal {
            Some(principal) => format!("{refusal} (for `{principal}`)"),
            None => refusal,
        }
    }

    /// Gives the reply: the return value as field 0, or a declared exception as another.
    pub(crate) async fn call(
        &mut self,
        method: &str,
        arguments: Struct,
    ) -> Result<Struct, RpcError> {
        let request = ThriftMessage::call(method, arguments).encode();
        let (size, limit) = (request.len(), self.max_request);
        let reply = match size > limit {
            true => Err(Fault::RequestTooLarge { size, limit }),
            false => (tokio::time::timeout(self.timeout, self.exchange(request)).await)
                .unwrap_or(Err(Fault::TimedOut(self.timeout))),
        };
        let body = reply.and_then(|reply| match reply.kind {
            thrift::EXCEPTION => Err(Fault::Internal(exception_text(&reply.body, method))),
            thrift::REPLY if reply.method == method => Ok(reply.body),
            _ => Err(Fault::Malformed(format!(
                "its message is no reply to {method}"
            ))),
        });
        body.map_err(|fault| self.address.blame(fault))
    }

    /// Interprets a return value.
    pub(crate) fn decode<T>(
        &self,
        returned: Option<ThriftValue>,
        decode: impl FnOnce(&ThriftValue) -> Result<T, DecodeError>,
    ) -> Result<T, RpcError> {
        returned
            .ok_or_else(|| DecodeError::Malformed("the reply is empty".to_owned()))
            .and_then(|value| decode(&value))
            .map_err(|error| self.address.blame(error))
    }

    async fn exchange(&mut self, request: Vec<u8>) -> Result<ThriftMessage, Fault> {
        let mut bytes = Vec::new();
        if self.is_framed {
            thrift::encode_length(request.len(), &mut bytes);
        }
        bytes.extend(request);
        self.socket.write_all(&bytes).await?;
        self.socket.flush().await?;
        let length = match self.is_framed {
            true => self.frame_length().await?,
            false => u64::MAX,
        };
        Ok(ThriftMessage::decode((&mut self.socket).take(length)).await?)
    }

    /// Reads a reply's length. A server of another protocol is recognised by these four bytes.
    async fn frame_length(&mut self) -> Result<u64, Fault> {
        let length = self.socket.read_u32().await?;
        match length.to_be_bytes() {
            // These bytes start a TLS alert.
            [0x15, 3, ..] => Err(Fault::SpeaksTls),
            text if text.iter().all(|byte| (b' '..=b'~').contains(byte)) => Err(Fault::Malformed(
                format!("its reply starts with `{}`", text.escape_ascii()),
            )),
            _ if u64::from(length) > thrift::MAX_REPLY => Err(Fault::ReplyTooLarge),
            _ => Ok(length.into()),
        }
    }
}

pub(crate) fn exception_text(exception: &Struct, method: &str) -> String {
    let text = exception.field(1).and_then(ThriftValue::as_text);
    text.unwrap_or_else(|_| format!("no reason given for {method}"))
}
