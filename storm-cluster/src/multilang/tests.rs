use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use storm_core::{Fields, Value};

use super::frames::{END, FrameSplitter, MAX_BYTES, Oversized};
use super::message::{self, FromChild};
use super::values;

/// The messages in `chunks`, and what is left over.
fn cut<'a>(
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> Result<(Vec<Vec<u8>>, Vec<u8>), Oversized> {
    let (mut frames, mut messages) = (FrameSplitter::default(), Vec::new());
    for chunk in chunks {
        frames.push(chunk);
        while let Some(message) = frames.next()? {
            messages.push(message.to_vec());
        }
    }
    Ok((messages, frames.rest().to_vec()))
}

fn emit_of(tuple: &[Value]) -> Vec<u8> {
    let fields = Fields::new((0..tuple.len()).map(|index| format!("f{index}")));
    let mut bytes = br#"{"command":"emit","tuple":"#.to_vec();
    values::put(&mut bytes, tuple, &fields).unwrap();
    [&bytes, &b"}"[..], END].concat()
}

fn tuple_in(frame: &[u8]) -> Result<Vec<Value>, String> {
    let message: FromChild = message::parse(&values::quote_non_finite(frame))?;
    values::take(&message.tuple.ok_or("no tuple")?)
}

fn any_tuple() -> impl Strategy<Value = Vec<Value>> {
    let text = || "(\nend\n|NaN|-Infinity|\"|\\\\|\x7f|\0|.){0,6}".prop_map(Value::from);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text(),
    ];
    let value = leaf.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::List),
            vec((text(), inner), 0..3).prop_map(Value::Map),
        ]
    });
    vec(value, 0..3)
}

fn any_noise() -> impl Strategy<Value = Vec<u8>> {
    let words = [
        "\n",
        "\r\n",
        "end",
        "\nend\n",
        "\"",
        "\\",
        "[",
        "]",
        "}",
        ",",
        "NaN",
        "-Infinity",
        "1e999",
        "\u{feff}",
        r#"{"command":"emit","tuple":["#,
    ];
    let word = proptest::sample::select(words.to_vec()).prop_map(Vec::from);
    vec(prop_oneof![4 => word, 1 => vec(any::<u8>(), 0..3)], 0..40).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn tuples_survive_reads_of_any_size(tuples in vec(any_tuple(), 0..4), size in 1..80_usize) {
        let bytes = Vec::from_iter(tuples.iter().flat_map(|tuple| emit_of(tuple)));
        prop_assert!(!bytes.contains(&0x7f));
        let (messages, rest) = cut(bytes.chunks(size))?;
        prop_assert!(rest.is_empty());
        let read: Result<Vec<_>, _> = messages.iter().map(|frame| tuple_in(frame)).collect();
        prop_assert_eq!(read, Ok(tuples));
    }

    #[test]
    fn a_truncated_message_is_no_message(tuple in any_tuple(), at: Index) {
        let bytes = emit_of(&tuple);
        let start = &bytes[..at.index(bytes.len())];
        prop_assert_eq!(cut([start])?, (Vec::new(), start.to_vec()));
        let json = &bytes[..at.index(bytes.len() - END.len())];
        prop_assert!(tuple_in(json).is_err());
    }

    #[test]
    fn noise_is_cut_alike_however_it_is_read(bytes in any_noise(), size in 1..20_usize) {
        let whole = cut([&bytes[..]])?;
        prop_assert_eq!(&cut(bytes.chunks(size))?, &whole);
        for frame in &whole.0 {
            prop_assert!(tuple_in(frame).err().is_none_or(|error| error.len() < 2_000));
        }
    }

    #[test]
    fn deep_nesting_is_an_error(depth in 129..3_000_usize, is_closed: bool) {
        let tuple = "[".repeat(depth) + &"]".repeat(depth * usize::from(is_closed));
        let message = format!(r#"{{"command":"emit","tuple":{tuple}}}"#);
        prop_assert!(tuple_in(message.as_bytes()).is_err());
    }
}

#[test]
fn an_oversized_message_is_refused_at_the_limit() {
    for line in [vec![b'x'; 1 << 20], [&[b'x'; 1023][..], b"\n"].concat()] {
        let mut taken = 0;
        let endless = std::iter::repeat(&line[..]).inspect(|chunk| taken += chunk.len());
        assert_eq!(cut(endless), Err(Oversized));
        assert_eq!(taken, MAX_BYTES + line.len());
    }
    let whole = [&vec![b'x'; MAX_BYTES][..], END].concat();
    assert_eq!(cut([&whole[..]]), Err(Oversized));
}

#[test]
fn a_child_may_write_a_bom_crlf_and_blank_lines() {
    let text = "\u{feff}{\"command\": \"emit\",\r\n\r\n \"tuple\": [1]}\r\nend\r\n\r\n";
    let (messages, _) = cut([text.as_bytes()]).unwrap();
    assert_eq!(tuple_in(&messages[0]), Ok(vec![Value::Int(1)]));
}

#[test]
fn bare_nan_and_infinity_are_floats() {
    let tuple = tuple_in(br#"{"command":"emit","tuple":[NaN,[-Infinity],"\"NaN"]}"#).unwrap();
    assert!(matches!(tuple[0], Value::Float(float) if float.is_nan()));
    let infinite = Value::List(vec![f64::NEG_INFINITY.into()]);
    assert_eq!(tuple[1..], [infinite, "\"NaN".into()]);
}
