//! One line of the common log format. The combined format only adds to its end.
//!
//! ```text
//! 192.0.2.7 - ann [31/Jan/2026:10:05:09 +0100] "GET / HTTP/1.1" 200 2326
//! ```

use chrono::DateTime;
use storm_core::prelude::*;

#[derive(Clone, Tuple)]
pub(crate) struct Request {
    /// Since the Unix epoch.
    pub(crate) millis: i64,
    pub(crate) status: u16,
}

/// The error says what the line lacks.
pub(crate) fn parse(line: &str) -> Result<Request, &'static str> {
    // Servers escape it, so this is several entries, of which only the first would count.
    if line.trim_end().contains('\r') {
        return Err("it has no line feed after a carriage return");
    }
    // A user's name may hold a bracket, so the time is found by its end.
    let (head, rest) = (line.split_once("] \"")).ok_or("it has no [time] before a \"request\"")?;
    let (_, time) = head
        .rsplit_once('[')
        .ok_or("its time has no opening bracket")?;
    let time = DateTime::parse_from_str(time, "%d/%b/%Y:%H:%M:%S %z")
        .map_err(|_| "its time is not a date like 31/Jan/2026:10:05:09 +0100")?;
    let rest = after_closing_quote(rest).ok_or("its request has no closing quote")?;
    let status = (rest.split_whitespace().next())
        .filter(|status| status.len() == 3 && status.bytes().all(|byte| byte.is_ascii_digit()))
        .and_then(|status| status.parse().ok())
        .ok_or("it has no status of three digits")?;
    Ok(Request {
        millis: time.timestamp_millis(),
        status,
    })
}

/// Servers put a backslash before each quote and backslash that a client sent.
fn after_closing_quote(text: &str) -> Option<&str> {
    let mut bytes = text.bytes().enumerate();
    loop {
        match bytes.next()? {
            (_, b'\\') => _ = bytes.next(),
            (index, b'"') => return Some(&text[index + 1..]),
            _ => {}
        }
    }
}
