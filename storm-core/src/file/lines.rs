//! The lines of one open file, each with its place. All of it blocks.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// The longest line that is read whole, in bytes.
pub(super) const LONGEST_LINE: usize = 16 << 20;
/// So much of a file's first line helps to recognize it.
const HEAD_BYTES: usize = 256;

/// The last line that was read, by which its file is recognized too. It is stored, so its names must stay.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    pub(super) number: u64,
    /// Where it starts in the file.
    start: u64,
    line: Digest,
    /// That of the start of the first line.
    head: Digest,
}

impl Position {
    /// Differs between any two lines of a spout, of which this is in the file at `index`.
    pub(super) fn hash_in(self, index: usize) -> u64 {
        xxh3_64(
            [index as u64, self.number, self.head.hash, self.line.hash]
                .map(u64::to_le_bytes)
                .as_flattened(),
        )
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Digest {
    length: usize,
    hash: u64,
}

impl Digest {
    fn of(bytes: &[u8]) -> Self {
        Self {
            length: bytes.len(),
            hash: xxh3_64(bytes),
        }
    }

    fn starts(self, line: &[u8]) -> bool {
        line.get(..self.length)
            .is_some_and(|start| Self::of(start) == self)
    }
}

/// A line without its ending.
pub(super) struct RawLine {
    pub(super) bytes: Vec<u8>,
    pub(super) is_cut_short: bool,
    pub(super) position: Position,
}

pub(super) struct Lines {
    pub(super) file: File,
    encoding: &'static Encoding,
    text: BufReader<Box<dyn Read + Send>>,
    /// Where the next line starts, and how many lines are before it.
    start: u64,
    number: u64,
    head: Digest,
    /// Whether a last line without an ending counts, as the file will not grow.
    pub(super) is_final: bool,
}

impl Lines {
    /// From the start. This does not seek, so `file` may be a pipe.
    pub(super) fn new(file: File, is_final: bool) -> io::Result<Self> {
        let mut first = Vec::new();
        (&file).take(3).read_to_end(&mut first)?;
        let (encoding, mark) = Encoding::for_bom(&first).unwrap_or((UTF_8, 0));
        let rest = Cursor::new(first.split_off(mark)).chain(file.try_clone()?);
        Ok(Self {
            text: decoded(rest, encoding),
            file,
            encoding,
            start: mark as u64,
            number: 0,
            head: Digest::default(),
            is_final,
        })
    }

    /// From after `position`, or `None` if the file does not have that line there.
    pub(super) fn resume(
        mut file: File,
        position: Position,
        is_final: bool,
    ) -> io::Result<Option<Self>> {
        file.rewind()?;
        let mut lines = Self::new(file, true)?;
        if !lines
            .next_line()?
            .is_some_and(|first| position.head.starts(&first.bytes))
        {
            return Ok(None);
        }
        lines.go_to(position)?;
        let Some(last) = lines
            .next_line()?
            .filter(|last| position.line.starts(&last.bytes))
        else {
            return Ok(None);
        };
        // It was taken for whole at the end of the file, and has been completed since.
        if last.bytes.len() > position.line.length {
            lines.go_to(position)?;
        }
        Ok(Some(Self { is_final, ..lines }))
    }

    fn go_to(&mut self, position: Position) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(position.start))?;
        self.text = decoded(self.file.try_clone()?, self.encoding);
        (self.start, self.number, self.head) = (
            position.start,
            position.number.saturating_sub(1),
            position.head,
        );
        Ok(())
    }

    /// Whether the next line can begin without a wait for the file.
    pub(super) fn has_buffered_line(&self) -> bool {
        self.text.buffer().contains(&b'\n')
    }

    /// After `None`, only [`resume`](Self::resume) can go on.
    pub(super) fn next_line(&mut self) -> io::Result<Option<RawLine>> {
        let (mut bytes, mut size, mut length) = (Vec::new(), 0, 0);
        let is_whole = loop {
            let buffer = self.text.fill_buf()?;
            let end = buffer.iter().position(|&byte| byte == b'\n');
            let part = &buffer[..end.map_or(buffer.len(), |end| end + 1)];
            bytes.extend(&part[..part.len().min((LONGEST_LINE + 2).saturating_sub(length))]);
            size += size_in_file(part, self.encoding);
            length += part.len();
            let (taken, is_over) = (part.len(), part.is_empty());
            self.text.consume(taken);
            if end.is_some() || is_over {
                break end.is_some();
            }
        };
        if length == 0 || !(is_whole || self.is_final) {
            return Ok(None);
        }
        bytes.pop_if(|end| *end == b'\n');
        bytes.pop_if(|end| *end == b'\r');
        let is_cut_short = bytes.len() > LONGEST_LINE;
        bytes.truncate(LONGEST_LINE);
        self.number += 1;
        if self.number == 1 {
            self.head = Digest::of(&bytes[..bytes.len().min(HEAD_BYTES)]);
        }
        let position = Position {
            number: self.number,
            start: self.start,
            line: Digest::of(&bytes),
            head: self.head,
        };
        self.start += size;
        Ok(Some(RawLine {
            bytes,
            is_cut_short,
            position,
        }))
    }
}

fn decoded(
    bytes: impl Read + Send + 'static,
    encoding: &'static Encoding,
) -> BufReader<Box<dyn Read + Send>> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder
        .encoding((encoding != UTF_8).then_some(encoding))
        .bom_sniffing(false);
    BufReader::with_capacity(128 << 10, Box::new(decoder.build(bytes)))
}

/// The bytes that a part of the decoded text has in a file.
fn size_in_file(text: &[u8], encoding: &'static Encoding) -> u64 {
    if encoding == UTF_8 {
        return text.len() as u64;
    }
    // In UTF-16, a character of four bytes has four too, and any other two.
    let size = |byte: &u8| match byte {
        0x80..0xc0 => 0,
        0xf0.. => 4,
        _ => 2,
    };
    text.iter().map(size).sum()
}
