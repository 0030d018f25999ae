//! Reading a text file line by line, for a batch spout, which must plan ahead of what it emits.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use storm_core::{Error, Result};

/// The longest line that is read, in bytes.
const LONGEST_LINE: u64 = 16 << 20;

/// The lines of a UTF-8 or UTF-16 file, without a byte order mark or line endings. It blocks.
///
/// # Errors
/// Each one names the file. An item is an error if its line is too long or is not text.
pub(crate) fn read(path: &Path) -> Result<impl Iterator<Item = Result<String>> + Send + use<>> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| Error::from(error).context(&name))?;
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file);
    let mut reader = BufReader::with_capacity(64 << 10, text);
    Ok((1_u64..).map_while(move |number| {
        let line = next_line(&mut reader);
        line.map_err(|error| error.context(format_args!("{name}, line {number}")))
            .transpose()
    }))
}

fn next_line(reader: &mut dyn BufRead) -> Result<Option<String>> {
    let mut line = Vec::new();
    match reader.take(LONGEST_LINE + 1).read_until(b'\n', &mut line)? as u64 {
        0 => return Ok(None),
        1..=LONGEST_LINE => {}
        _ => return Err(format!("it is longer than {} MiB", LONGEST_LINE >> 20).into()),
    }
    let text = String::from_utf8(without_ending(line));
    Ok(Some(text.map_err(|_| "it is not UTF-8 text")?))
}

fn without_ending(mut line: Vec<u8>) -> Vec<u8> {
    line.pop_if(|end| *end == b'\n');
    line.pop_if(|end| *end == b'\r');
    line
}
