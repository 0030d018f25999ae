//! The King James Bible, from Debian's `bible-kjv`.

use std::process::Command;

use storm_core::{Error, Result};

/// The words in one copy.
pub const WORDS: u64 = 820_736;

/// The text, one verse to a line. It lives as long as the process.
pub fn text() -> Result<&'static str> {
    let output = Command::new("bible")
        .args(["-f", "gen1:1-rev22:21"])
        .output();
    let output = output.map_err(|error| Error::from(error).context("running `bible`"))?;
    let text = String::from_utf8(output.stdout)?;
    match text.split_whitespace().count() as u64 {
        WORDS => Ok(text.leak()),
        other => Err(format!("`bible` gave {other} words, not {WORDS}").into()),
    }
}

/// The lines of one copy.
pub fn lines() -> Result<&'static [&'static str]> {
    Ok(text()?.lines().collect::<Vec<_>>().leak())
}
