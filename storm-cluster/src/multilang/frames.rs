//! Messages on a pipe: each is one JSON value, and then a line that says `end`.

use serde::Serialize;

pub(super) const END: &[u8] = b"\nend\n";
pub(super) const MAX_BYTES: usize = 16 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("a message is longer than {} MiB", MAX_BYTES >> 20)]
pub(super) struct Oversized;

/// Cuts bytes into messages.
#[derive(Debug, Default)]
pub(super) struct FrameSplitter {
    buffer: Vec<u8>,
    /// Offsets in `buffer`: of the next message, of its last line so far, and of the first byte
    /// that has not been searched for a newline.
    message: usize,
    line: usize,
    scanned: usize,
}

impl FrameSplitter {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let taken = std::mem::take(&mut self.message);
        self.buffer.drain(..taken);
        self.line -= taken;
        self.scanned -= taken;
        self.buffer.extend_from_slice(bytes);
    }

    /// Whether [`next`](Self::next) would give a message or an error.
    pub(super) fn is_ready(&mut self) -> bool {
        while let Some(length) = memchr::memchr(b'\n', &self.buffer[self.scanned..]) {
            self.scanned += length;
            if self.buffer[self.line..self.scanned].trim_ascii_end() == b"end" {
                return true;
            }
            self.scanned += 1;
            self.line = self.scanned;
        }
        self.scanned = self.buffer.len();
        self.scanned - self.message > MAX_BYTES
    }

    /// The next whole message.
    pub(super) fn next(&mut self) -> Result<Option<&[u8]>, Oversized> {
        if !self.is_ready() {
            return Ok(None);
        }
        if self.scanned - self.message > MAX_BYTES {
            return Err(Oversized);
        }
        let message = &self.buffer[self.message..self.line];
        self.scanned += 1;
        (self.message, self.line) = (self.scanned, self.scanned);
        Ok(Some(
            message.strip_prefix(b"\xef\xbb\xbf").unwrap_or(message),
        ))
    }

    /// The bytes of the next message that have arrived so far.
    pub(super) fn rest(&self) -> &[u8] {
        &self.buffer[self.message..]
    }
}

/// Appends a message that holds no values of a tuple.
pub(super) fn put(out: &mut Vec<u8>, message: &impl Serialize) {
    put_json(out, message);
    out.extend_from_slice(END);
}

pub(super) fn put_json(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("the protocol's own parts are plain JSON");
}

/// The start of some text, for an error to quote.
pub(super) fn excerpt(bytes: &[u8]) -> String {
    let bytes = bytes.trim_ascii();
    let start = &bytes[..bytes.len().min(200)];
    let more = if start.len() < bytes.len() { "…" } else { "" };
    format!("{:?}{more}", String::from_utf8_lossy(start))
}
