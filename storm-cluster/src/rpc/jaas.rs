//! The options of one section of a JAAS file, which is where Storm's clients have their Kerberos settings.

use std::collections::HashMap;

/// `None` if the file lacks the section.
pub(super) fn options(file: &str, section: &str) -> Option<HashMap<String, String>> {
    let words = words(file);
    let start = words.windows(2).position(|pair| pair == [section, "{"])?;
    let own = words[start..].split(|word| word == "}").next()?;
    let pairs = own.windows(3).filter(|words| words[1] == "=");
    Some(
        pairs
            .map(|words| (words[0].clone(), words[2].clone()))
            .collect(),
    )
}

/// Words, texts without their quotes, and punctuation. Comments are left out.
fn words(file: &str) -> Vec<String> {
    let (mut words, mut rest) = (Vec::new(), file);
    let is_blank = |c: char| c.is_whitespace() || c == '\u{feff}';
    loop {
        rest = rest.trim_start_matches(is_blank);
        let until = |start: usize, end| {
            rest[start..]
                .split_once(end)
                .unwrap_or((&rest[start..], ""))
        };
        let word;
        (word, rest) = match rest.as_bytes() {
            [] => return words,
            [b'/', b'/', ..] => (None, until(2, "\n").1),
            [b'/', b'*', ..] => (None, until(2, "*/").1),
            [b'"', ..] => (Some(until(1, "\"").0), until(1, "\"").1),
            [b'{' | b'}' | b'=' | b';', ..] => (Some(&rest[..1]), &rest[1..]),
            _ => {
                let end = rest.find(|c| is_blank(c) || "{}=;\"".contains(c));
                let (word, rest) = rest.split_at(end.unwrap_or(rest.len()));
                (Some(word), rest)
            }
        };
        words.extend(word.map(String::from));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_is_found_among_others_and_comments() {
        let file = "\u{feff}StormServer { Module required principal=\"no\"; };\r\n// StormClient { a=b }\r\n\
                    StormClient{ Module required /* keyTab=\"old\" */\r\n useKeyTab = true keyTab=\"/a b//c\";};";
        let expected = [("useKeyTab", "true"), ("keyTab", "/a b//c")]
            .map(|(key, value)| (key.into(), value.into()));
        assert_eq!(options(file, "StormClient"), Some(expected.into()));
        assert_eq!(options(file, "Client"), None);
        assert_eq!(
            options("StormClient { a=\"b", "StormClient").unwrap()["a"],
            "b"
        );
    }
}
