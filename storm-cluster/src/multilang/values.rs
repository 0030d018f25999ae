//! A tuple's values as JSON, as Storm's parser needs them and as it writes them.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::Formatter;
use serde_json::value::RawValue;
use storm_core::{Fields, Value};

/// Starts the text that stands for a bare `NaN` or `Infinity` while JSON is parsed.
const NON_FINITE: &str = "\0non-finite:";
const NON_FINITE_ESCAPED: &[u8] = br"\u0000non-finite:";

/// Appends the values as an array. On an error, which names the field, `out` holds a part of them.
pub(super) fn put(out: &mut Vec<u8>, values: &[Value], fields: &Fields) -> Result<(), String> {
    out.push(b'[');
    for (index, (value, name)) in values.iter().zip(fields.iter()).enumerate() {
        if any(
            value,
            &|it| matches!(it, Value::Float(float) if !float.is_finite()),
        ) {
            return Err(format!("field `{name}`: JSON has no NaN and no infinity"));
        }
        if any(value, &|it| {
            matches!(it, Value::SomeNull(_) | Value::BigInt(_))
        }) {
            return Err(format!(
                "field `{name}`: {value} would not come back from JSON as it is"
            ));
        }
        if index > 0 {
            out.push(b',');
        }
        let mut writer = serde_json::Serializer::with_formatter(&mut *out, ForStorm);
        (value.serialize(&mut writer)).map_err(|error| format!("field `{name}`: {error}"))?;
    }
    out.push(b']');
    Ok(())
}

/// Whether `test` holds for the value or for one inside it.
pub(super) fn any(value: &Value, test: &impl Fn(&Value) -> bool) -> bool {
    test(value)
        || match value {
            Value::List(items) => items.iter().any(|item| any(item, test)),
            Value::Map(entries) => entries.iter().any(|(_, item)| any(item, test)),
            _ => false,
        }
}

/// A JSON formatter that escapes DEL, since Storm's parser drops a raw one from any string that has
/// an escape.
struct ForStorm;

impl Formatter for ForStorm {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        match text.as_bytes().contains(&0x7f) {
            true => out.write_all(text.replace('\x7f', r"\u007f").as_bytes()),
            false => out.write_all(text.as_bytes()),
        }
    }
}

/// Reads an array of values from a message that has been through [`quote_non_finite`].
pub(super) fn take(array: &RawValue) -> Result<Vec<Value>, String> {
    let text = array.get();
    let mut values: Vec<Value> = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if text.contains(r"\u0000") {
        values.iter_mut().for_each(unquote_non_finite);
    }
    Ok(values)
}

fn unquote_non_finite(value: &mut Value) {
    match value {
        Value::Text(text) => {
            if let Some(Ok(float)) = text.strip_prefix(NON_FINITE).map(str::parse) {
                *value = Value::Float(float);
            }
        }
        Value::List(items) => items.iter_mut().for_each(unquote_non_finite),
        Value::Map(entries) => (entries.iter_mut()).for_each(|(_, it)| unquote_non_finite(it)),
        _ => {}
    }
}

/// Java and Python write `NaN` and `Infinity` bare, which is not JSON. This makes strings of them.
pub(super) fn quote_non_finite(message: &[u8]) -> Cow<'_, [u8]> {
    const WORDS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];
    if memchr::memchr2(b'N', b'I', message).is_none() {
        return message.into();
    }
    let (mut quoted, mut copied) = (Vec::new(), 0);
    let (mut at, mut in_string) = (0, false);
    while let Some(&byte) = message.get(at) {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => at += 1,
            b'N' | b'I' | b'-' if !in_string => {
                if let Some(word) = WORDS.iter().find(|word| message[at..].starts_with(word)) {
                    let parts = [&message[copied..at], b"\"", NON_FINITE_ESCAPED, word, b"\""];
                    quoted.extend(parts.concat());
                    copied = at + word.len();
                    at = copied - 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    if copied == 0 {
        return message.into();
    }
    quoted.extend_from_slice(&message[copied..]);
    quoted.into()
}
