//! Thrift's binary protocol, as a tree of values.
//!
//! Nimbus's TLS port sends no frames, so a reply ends only where its last value does. That takes
//! a decoder that can wait for more bytes, which the `thrift` crate's cannot.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, Take};

/// The most bytes in one reply.
pub(crate) const MAX_REPLY: u64 = 64 << 20;
/// The most values in one reply. Bytes alone are no bound, since one on the wire can take 32 in
/// memory.
const MAX_VALUES: u32 = 8 << 20;
const MAX_DEPTH: u32 = 32;

const VERSION: u16 = 0x8001;
const CALL: u16 = 1;
pub(crate) const REPLY: u16 = 2;
pub(crate) const EXCEPTION: u16 = 3;

/// The tags of types on the wire.
pub(crate) mod tag {
    pub(super) const STOP: u8 = 0;
    pub(super) const BOOL: u8 = 2;
    pub(super) const I8: u8 = 3;
    pub(super) const DOUBLE: u8 = 4;
    pub(super) const I16: u8 = 6;
    pub(super) const I32: u8 = 8;
    pub(super) const I64: u8 = 10;
    pub(crate) const BYTES: u8 = 11;
    pub(crate) const STRUCT: u8 = 12;
    pub(super) const MAP: u8 = 13;
    pub(super) const SET: u8 = 14;
    pub(super) const LIST: u8 = 15;
}

/// Any Thrift value. A collection keeps the tags of its items, because an empty one is sent with
/// them too.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ThriftValue {
    Bool(bool),
    I32(i32),
    I64(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Struct(Struct),
    List(u8, Vec<ThriftValue>),
    Map(u8, u8, Vec<(ThriftValue, ThriftValue)>),
}

/// A struct, union or exception: values by field id.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Struct(Vec<(i16, ThriftValue)>);

/// A call or its answer.
#[derive(Debug, PartialEq)]
pub(crate) struct ThriftMessage {
    pub(crate) kind: u16,
    pub(crate) method: String,
    pub(crate) body: Struct,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Malformed(String),
    #[error("too large")]
    TooLarge,
}

fn malformed<T>(problem: impl Into<String>) -> Result<T, DecodeError> {
    Err(DecodeError::Malformed(problem.into()))
}

impl Struct {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn with(mut self, id: i16, value: impl Into<ThriftValue>) -> Self {
        self.0.push((id, value.into()));
        self
    }

    pub(crate) fn with_some(self, id: i16, value: Option<impl Into<ThriftValue>>) -> Self {
        match value {
            Some(value) => self.with(id, value),
            None => self,
        }
    }

    pub(crate) fn optional(&self, id: i16) -> Option<&ThriftValue> {
        let (_, value) = self.0.iter().find(|(field, _)| *field == id)?;
        Some(value)
    }

    pub(crate) fn into_field(self, id: i16) -> Option<ThriftValue> {
        let (_, value) = self.0.into_iter().find(|(field, _)| *field == id)?;
        Some(value)
    }

    pub(crate) fn field(&self, id: i16) -> Result<&ThriftValue, DecodeError> {
        self.optional(id)
            .map_or_else(|| malformed(format!("field {id} is missing")), Ok)
    }

    pub(crate) fn encoded_len(&self) -> usize {
        let mut out = Vec::new();
        self.encode(&mut out);
        out.len()
    }

    fn encode(&self, out: &mut Vec<u8>) {
        for (id, value) in &self.0 {
            out.push(value.tag());
            out.extend(id.to_be_bytes());
            value.encode(out);
        }
        out.push(tag::STOP);
    }
}

impl ThriftValue {
    pub(crate) fn list(tag: u8, items: impl IntoIterator<Item: Into<ThriftValue>>) -> Self {
        Self::List(tag, items.into_iter().map(Into::into).collect())
    }

    pub(crate) fn map<K: Into<ThriftValue>, V: Into<ThriftValue>>(
        (key_tag, value_tag): (u8, u8),
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let entries = entries.into_iter().map(|(k, v)| (k.into(), v.into()));
        Self::Map(key_tag, value_tag, entries.collect())
    }

    /// A map from names to counts.
    pub(crate) fn counts<'a>(entries: impl IntoIterator<Item = (&'a str, i32)>) -> Self {
        Self::map((tag::BYTES, tag::I32), entries)
    }

    /// Reads an integer that must not be negative, as all counts, ports and ids are.
    pub(crate) fn as_count<T: TryFrom<i64>>(&self) -> Result<T, DecodeError> {
        let number = match *self {
            Self::I32(number) => number.into(),
            Self::I64(number) => number,
            _ => return malformed("expected an integer"),
        };
        T::try_from(number.max(0)).or_else(|_| malformed(format!("{number} is out of range")))
    }

    pub(crate) fn as_double(&self) -> Result<f64, DecodeError> {
        match *self {
            Self::Double(number) => Ok(number),
            _ => malformed("expected a double"),
        }
    }

    pub(crate) fn as_text(&self) -> Result<String, DecodeError> {
        match self {
            Self::Bytes(bytes) => Ok(String::from_utf8_lossy(bytes).into_owned()),
            _ => malformed("expected a string"),
        }
    }

    pub(crate) fn as_struct(&self) -> Result<&Struct, DecodeError> {
        match self {
            Self::Struct(fields) => Ok(fields),
            _ => malformed("expected a struct"),
        }
    }

    pub(crate) fn as_list(&self) -> Result<&[ThriftValue], DecodeError> {
        match self {
            Self::List(_, items) => Ok(items),
            _ => malformed("expected a list"),
        }
    }

    pub(crate) fn as_map(&self) -> Result<&[(ThriftValue, ThriftValue)], DecodeError> {
        match self {
            Self::Map(_, _, entries) => Ok(entries),
            _ => malformed("expected a map"),
        }
    }

    fn tag(&self) -> u8 {
        match self {
            Self::Bool(_) => tag::BOOL,
            Self::I32(_) => tag::I32,
            Self::I64(_) => tag::I64,
            Self::Double(_) => tag::DOUBLE,
            Self::Bytes(_) => tag::BYTES,
            Self::Struct(_) => tag::STRUCT,
            Self::List(..) => tag::LIST,
            Self::Map(..) => tag::MAP,
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Bool(flag) => out.push(u8::from(*flag)),
            Self::I32(number) => out.extend(number.to_be_bytes()),
            Self::I64(number) => out.extend(number.to_be_bytes()),
            Self::Double(number) => out.extend(number.to_be_bytes()),
            Self::Bytes(bytes) => encode_bytes(bytes, out),
            Self::Struct(fields) => fields.encode(out),
            Self::List(tag, items) => {
                out.push(*tag);
                encode_length(items.len(), out);
                items.iter().for_each(|item| item.encode(out));
            }
            Self::Map(key_tag, value_tag, entries) => {
                out.extend([key_tag, value_tag]);
                encode_length(entries.len(), out);
                for (key, value) in entries {
                    key.encode(out);
                    value.encode(out);
                }
            }
        }
    }
}

/// Appends a length. It cannot overflow on the wire, since so long a request is refused before it
/// is sent.
pub(crate) fn encode_length(length: usize, out: &mut Vec<u8>) {
    out.extend((length as u32).to_be_bytes());
}

fn encode_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    encode_length(bytes.len(), out);
    out.extend_from_slice(bytes);
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for ThriftValue {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Bool, i32 => I32, i64 => I64, Struct => Struct);
value_from!(&str => Bytes, &[u8] => Bytes);

impl ThriftMessage {
    pub(crate) fn call(method: &str, arguments: Struct) -> Self {
        Self {
            kind: CALL,
            method: method.to_owned(),
            body: arguments,
        }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = [VERSION.to_be_bytes(), self.kind.to_be_bytes()].concat();
        encode_bytes(self.method.as_bytes(), &mut out);
        // A connection has one call in flight, so sequence numbers have no use.
        out.extend([0; 4]);
        self.body.encode(&mut out);
        out
    }

    /// Reads one message. Memory grows with the bytes that arrive, never with a claimed length.
    pub(crate) async fn decode(input: impl AsyncRead + Unpin + Send) -> Result<Self, DecodeError> {
        let mut decoder = ThriftDecoder {
            input: input.take(MAX_REPLY),
            values: 0,
        };
        match decoder.message().await {
            Err(DecodeError::Io(_)) if decoder.input.limit() == 0 => Err(DecodeError::TooLarge),
            result => result,
        }
    }
}

struct ThriftDecoder<R> {
    input: Take<R>,
    values: u32,
}

impl<R: AsyncRead + Unpin + Send> ThriftDecoder<R> {
    async fn message(&mut self) -> Result<ThriftMessage, DecodeError> {
        if self.input.read_u16().await? != VERSION {
            return malformed("it is not Thrift's binary protocol");
        }
        let kind = self.input.read_u16().await?;
        let method = String::from_utf8_lossy(&self.bytes().await?).into_owned();
        let _sequence = self.input.read_i32().await?;
        let body = self.fields(0).await?;
        Ok(ThriftMessage { kind, method, body })
    }

    /// Reads a count of items. Each takes a byte at least, so a count past the reply's limit is
    /// refused.
    async fn length(&mut self) -> Result<u64, DecodeError> {
        match u64::try_from(self.input.read_i32().await?) {
            Ok(length) if length <= self.input.limit() => Ok(length),
            Ok(_) => Err(DecodeError::TooLarge),
            Err(_) => malformed("a length is negative"),
        }
    }

    async fn bytes(&mut self) -> Result<Vec<u8>, DecodeError> {
        let length = self.length().await?;
        let mut bytes = Vec::new();
        let mut content = (&mut self.input).take(length);
        content.read_to_end(&mut bytes).await?;
        match content.limit() {
            0 => Ok(bytes),
            _ => Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
        }
    }

    async fn fields(&mut self, depth: u32) -> Result<Struct, DecodeError> {
        let mut fields = Struct::new();
        loop {
            let tag = self.input.read_u8().await?;
            if tag == tag::STOP {
                return Ok(fields);
            }
            let id = self.input.read_i16().await?;
            fields = fields.with(id, Box::pin(self.value(tag, depth + 1)).await?);
        }
    }

    async fn value(&mut self, tag: u8, depth: u32) -> Result<ThriftValue, DecodeError> {
        if depth > MAX_DEPTH {
            return malformed(format!("it nests deeper than {MAX_DEPTH} levels"));
        }
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(DecodeError::TooLarge);
        }
        Ok(match tag {
            tag::BOOL => ThriftValue::Bool(self.input.read_u8().await? != 0),
            tag::I8 => ThriftValue::I32(self.input.read_i8().await?.into()),
            tag::I16 => ThriftValue::I32(self.input.read_i16().await?.into()),
            tag::I32 => ThriftValue::I32(self.input.read_i32().await?),
            tag::I64 => ThriftValue::I64(self.input.read_i64().await?),
            tag::DOUBLE => ThriftValue::Double(self.input.read_f64().await?),
            tag::BYTES => ThriftValue::Bytes(self.bytes().await?),
            tag::STRUCT => ThriftValue::Struct(self.fields(depth).await?),
            tag::LIST | tag::SET => {
                let tag = self.input.read_u8().await?;
                let mut items = Vec::new();
                for _ in 0..self.length().await? {
                    items.push(Box::pin(self.value(tag, depth + 1)).await?);
                }
                ThriftValue::List(tag, items)
            }
            tag::MAP => {
                let [key_tag, value_tag] = self.input.read_u16().await?.to_be_bytes();
                let mut entries = Vec::new();
                for _ in 0..self.length().await? {
                    let key = Box::pin(self.value(key_tag, depth + 1)).await?;
                    entries.push((key, Box::pin(self.value(value_tag, depth + 1)).await?));
                }
                ThriftValue::Map(key_tag, value_tag, entries)
            }
            _ => return malformed(format!("{tag} is not a Thrift type")),
        })
    }
}

#[cfg(test)]
mod tests;
