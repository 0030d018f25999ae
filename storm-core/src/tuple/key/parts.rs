//! The canonical form of a key: a run of tagged parts, written as bytes or hashed.
//!
//! Key bytes are stored and hashes route between machines, so neither may ever change.
//! In bytes, a part is its tag, then nothing, a varint, or a varint length and that many
//! bytes. In the hash, a part is one xxh3 call, seeded with the hash so far plus its tag.
//! A map's entries are sorted as bytes and summed as hashes, so their order does not count.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::tuple::value::deeper;
use crate::tuple::{ValueError, wire};

type Result<T = ()> = std::result::Result<T, ValueError>;

/// The tags of parts without content.
#[derive(Clone, Copy, Debug)]
pub enum Marker {
    End = 0,
    Null = 1,
    False = 2,
    True = 3,
    List = 4,
}

/// The tags of parts that hold 64 bits.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Natural = 5,
    /// Holds `-1 - n`.
    Negative = 6,
    /// The upper half of an integer that needs one, before its lower half.
    High = 7,
    Float = 8,
}

const TEXT: u8 = 9;
const MAP: u8 = 10;

/// Takes a key's parts in order.
pub trait Sink: Default {
    /// The entries of a map, each of which was fed to a sink of its own.
    type Entries: Default;

    fn mark(&mut self, mark: Marker) -> Result;
    fn number(&mut self, kind: Number, bits: u64) -> Result;
    fn text(&mut self, text: &[u8]) -> Result;
    fn add_entry(entries: &mut Self::Entries, entry: Self);
    fn map(&mut self, entries: Self::Entries) -> Result;

    /// The list that has just begun is a hash set.
    fn note_set(&mut self) {}
}

/// Finds out whether a key has a hash set in it.
#[derive(Default)]
pub(super) struct HasSet(pub(super) bool);

impl Sink for HasSet {
    type Entries = bool;

    fn mark(&mut self, _: Marker) -> Result {
        Ok(())
    }

    fn number(&mut self, _: Number, _: u64) -> Result {
        Ok(())
    }

    fn text(&mut self, _: &[u8]) -> Result {
        Ok(())
    }

    fn add_entry(has_set: &mut bool, entry: Self) {
        *has_set |= entry.0;
    }

    fn map(&mut self, has_set: bool) -> Result {
        self.0 |= has_set;
        Ok(())
    }

    fn note_set(&mut self) {
        self.0 = true;
    }
}

impl Sink for Vec<u8> {
    type Entries = Vec<Self>;

    #[inline]
    fn mark(&mut self, mark: Marker) -> Result {
        self.push(mark as u8);
        Ok(())
    }

    #[inline]
    fn number(&mut self, kind: Number, bits: u64) -> Result {
        wire::put(&(kind as u8, bits), self)
    }

    #[inline]
    fn text(&mut self, text: &[u8]) -> Result {
        self.push(TEXT);
        wire::put_bytes(text, self)
    }

    fn add_entry(entries: &mut Vec<Self>, entry: Self) {
        entries.push(entry);
    }

    fn map(&mut self, mut entries: Vec<Self>) -> Result {
        entries.sort_unstable();
        wire::put(&(MAP, entries.len()), self)?;
        self.extend(entries.into_iter().flatten());
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Hasher(u64);

impl Hasher {
    #[inline(always)]
    fn part(&mut self, tag: u8, content: &[u8]) -> Result {
        // Spread out, since xxh3 merely xors a seed into a short input: with small
        // seeds, near integers of different tags would collide.
        let tag = u64::from(tag).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        self.0 = xxh3_64_with_seed(content, self.0.wrapping_add(tag));
        Ok(())
    }

    #[inline]
    pub(super) fn finish(self) -> u64 {
        self.0
    }
}

impl Sink for Hasher {
    type Entries = u64;

    #[inline]
    fn mark(&mut self, mark: Marker) -> Result {
        self.part(mark as u8, &[])
    }

    #[inline]
    fn number(&mut self, kind: Number, bits: u64) -> Result {
        self.part(kind as u8, &bits.to_le_bytes())
    }

    #[inline(always)]
    fn text(&mut self, text: &[u8]) -> Result {
        self.part(TEXT, text)
    }

    #[inline]
    fn add_entry(sum: &mut u64, entry: Self) {
        *sum = sum.wrapping_add(entry.0);
    }

    #[inline]
    fn map(&mut self, sum: u64) -> Result {
        self.part(MAP, &sum.to_le_bytes())
    }
}

/// The hash of the key with these canonical bytes.
pub(crate) fn hash_of_bytes(mut bytes: &[u8]) -> Result<u64> {
    let mut hasher = Hasher::default();
    replay(&mut bytes, &mut hasher, 0)?;
    if bytes.is_empty() {
        Ok(hasher.finish())
    } else {
        Err(wire::malformed("bytes follow the key"))
    }
}

/// Hashes the parts of the next value in `input`.
fn replay(input: &mut &[u8], hasher: &mut Hasher, depth: usize) -> Result {
    const END: u8 = Marker::End as u8;
    const NULL: u8 = Marker::Null as u8;
    const TRUE: u8 = Marker::True as u8;
    const LIST: u8 = Marker::List as u8;
    const NATURAL: u8 = Number::Natural as u8;
    const NEGATIVE: u8 = Number::Negative as u8;
    const HIGH: u8 = Number::High as u8;
    const FLOAT: u8 = Number::Float as u8;

    let mut tag = wire::take(input)?;
    if tag == HIGH {
        hasher.number(Number::High, wire::take(input)?)?;
        tag = wire::take(input)?;
    }
    match tag {
        NULL..=TRUE => hasher.part(tag, &[]),
        NATURAL | NEGATIVE | FLOAT => hasher.part(tag, &wire::take::<u64>(input)?.to_le_bytes()),
        TEXT => hasher.text(wire::take(input)?),
        LIST => {
            let depth = deeper(depth)?;
            hasher.mark(Marker::List)?;
            while input.first() != Some(&END) {
                replay(input, hasher, depth)?;
            }
            *input = &input[1..];
            hasher.mark(Marker::End)
        }
        MAP => {
            let depth = deeper(depth)?;
            let mut sum = 0;
            for _ in 0..wire::take::<usize>(input)? {
                let mut entry = Hasher::default();
                replay(input, &mut entry, depth)?;
                replay(input, &mut entry, depth)?;
                Hasher::add_entry(&mut sum, entry);
            }
            hasher.map(sum)
        }
        _ => Err(wire::malformed(format_args!("unknown part of a key {tag}"))),
    }
}
