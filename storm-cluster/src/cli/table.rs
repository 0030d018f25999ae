//! Text tables.

use std::time::Duration;

use console::{Alignment, measure_text_width, pad_str};

/// Lines up `rows` under `header`. A title that starts with `>` has its column on the right.
pub(super) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Vec<String> {
    let titles = header.map(|title| title.trim_start_matches('>').to_owned());
    let rows = rows.into_iter().map(|row| row.map(|cell| printable(&cell)));
    let rows: Vec<_> = [titles].into_iter().chain(rows).collect();
    let columns: [_; N] = std::array::from_fn(|column| {
        let widths = rows.iter().map(|row| measure_text_width(&row[column]));
        let alignment = match header[column].starts_with('>') {
            true => Alignment::Right,
            false => Alignment::Left,
        };
        (widths.max().unwrap_or(0), alignment)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(columns);
        let cells = cells.map(|(cell, (width, alignment))| pad_str(cell, width, alignment, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// Spells out control characters, which a terminal would obey.
pub(super) fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character.is_control() {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// A long span in its two largest units, such as `3h 7m`.
pub(super) fn age(seconds: u64) -> String {
    let (minutes, hours, days) = (seconds / 60, seconds / 3_600, seconds / 86_400);
    match (days, hours, minutes) {
        (0, 0, 0) => format!("{seconds}s"),
        (0, 0, _) => format!("{minutes}m {}s", seconds % 60),
        (0, ..) => format!("{hours}h {}m", minutes % 60),
        _ => format!("{days}d {}h", hours % 24),
    }
}

/// A short span, such as `1.5ms`.
pub(super) fn latency(span: Option<Duration>) -> String {
    span.map_or_else(|| "-".to_owned(), |span| format!("{span:.1?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_whatever_the_cells_hold() {
        let rows = [["語", "1"], ["a\n\x1b[2J", "200"]].map(|row| row.map(String::from));
        let expected = [
            "NAME            N",
            "語              1",
            r"a\n\u{1b}[2J  200",
        ];
        assert_eq!(table(["NAME", ">N"], rows), expected);
    }

    #[test]
    fn ages_have_two_units() {
        let ages = [59, 61, 3_720, 90_000].map(age);
        assert_eq!(ages, ["59s", "1m 1s", "1h 2m", "1d 1h"]);
    }
}
