//! Writing `count<TAB>word` lines, most frequent first.

use std::cmp::Reverse;
use std::io::{self, BufWriter, ErrorKind, Write};

use storm_core::{Result, Text};

/// Writes all counts, or the `top` ones.
///
/// # Errors
/// Those of `to`.
pub fn write<'a>(
    to: impl Write,
    counts: impl Iterator<Item = (&'a Text, u64)>,
    top: Option<usize>,
) -> io::Result<()> {
    let mut counts = Vec::from_iter(counts);
    counts.sort_unstable_by_key(|&(word, count)| (Reverse(count), word));
    let mut to = BufWriter::new(to);
    for (word, count) in counts.iter().take(top.unwrap_or(usize::MAX)) {
        writeln!(to, "{count}\t{word}")?;
    }
    to.flush()
}

/// Writes to standard output, whose reader may stop early.
///
/// # Errors
/// If it cannot be written for another reason.
pub fn print<'a>(counts: impl Iterator<Item = (&'a Text, u64)>, top: Option<usize>) -> Result<()> {
    match write(io::stdout().lock(), counts, top) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
