//! Tuples, values and keys.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::net::IpAddr;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use storm_core::{DynTuple, Fields, Key, NoOutput, Text, Tuple, Value, ValueError};

#[derive(Clone, Debug, PartialEq, Tuple)]
struct One<T> {
    value: T,
}

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Word {
    text: Text,
    #[tuple(rename = "wordCount")]
    count: i64,
}

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Mixed {
    name: String,
    id: u64,
    ratio: f32,
    bytes: Vec<u8>,
    maybe: Option<Vec<u8>>,
    pairs: BTreeMap<i16, (bool, char)>,
    shape: Shape,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Dot,
    Circle(u8),
    Line(i32, i32),
    Label { text: String, blob: Vec<u8> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Id(u16);

fn one<T>(value: T) -> One<T> {
    One { value }
}

fn dynamic(value: impl Into<Value>) -> DynTuple {
    DynTuple::new(&Fields::new(["value"]), [value]).unwrap()
}

fn encoded(tuple: &impl Tuple) -> Vec<u8> {
    let mut bytes = Vec::new();
    tuple.encode(&mut bytes).unwrap();
    bytes
}

fn decode<T: Tuple>(mut bytes: &[u8]) -> Result<T, ValueError> {
    T::decode(
        &mut bytes,
        &T::fields().unwrap_or_else(|| Fields::new(["value"])),
    )
}

fn message<T: Debug>(result: Result<T, ValueError>) -> String {
    result.unwrap_err().to_string()
}

/// Checks both ways to travel, and that an encoding ends by itself but not earlier.
#[track_caller]
fn assert_survives<T: Tuple + PartialEq + Debug>(tuple: &T) {
    let fields = DynTuple::from_tuple(tuple).unwrap().fields().clone();
    let bytes = encoded(tuple);
    let followed = [&bytes[..], b"next"].concat();
    let mut input = &followed[..];
    assert_eq!(T::decode(&mut input, &fields).as_ref(), Ok(tuple));
    assert_eq!(input, b"next");
    assert!(T::decode(&mut &bytes[..bytes.len() - 1], &fields).is_err());
    assert_eq!(
        T::from_values(tuple.to_values().unwrap(), &fields).as_ref(),
        Ok(tuple)
    );
}

fn identity<T>(key: impl Key<T>, tuple: &T) -> (u64, Vec<u8>) {
    let mut bytes = Vec::new();
    key.write_bytes(tuple, &mut bytes).unwrap();
    (key.hash(tuple).unwrap(), bytes)
}

fn key<V: Serialize + DeserializeOwned + Clone + 'static>(value: V) -> (u64, Vec<u8>) {
    identity(One::VALUE, &one(value))
}

fn nested(levels: usize) -> Value {
    (0..levels).fold(Value::Null, |inner, _| Value::List(vec![inner]))
}

#[test]
fn the_derive_gives_names_values_and_field_constants() {
    let word = Word {
        text: "storm".into(),
        count: -2,
    };
    assert_eq!(Word::fields(), Some(Fields::new(["text", "wordCount"])));
    assert_eq!(word.to_values(), Ok(vec!["storm".into(), Value::Int(-2)]));
    assert_eq!((Word::COUNT, Word::TEXT).names(), ["wordCount", "text"]);
    assert_eq!(
        (Word::COUNT, Word::TEXT).value(&word),
        Ok((-2, "storm".into()))
    );
    assert_eq!(NoOutput::fields().map(|fields| fields.len()), Some(0));
}

#[test]
fn a_field_that_may_borrow_has_its_constant() {
    #[derive(Clone, Tuple)]
    #[tuple(local)]
    struct Borrowing<'a, T: Clone + PartialEq + Serialize + Send> {
        text: &'a str,
        value: T,
    }
    let key = (Borrowing::TEXT, Borrowing::VALUE);
    let tuple = Borrowing {
        text: "a",
        value: 7,
    };
    assert_eq!(identity(key, &tuple), self::key(("a".to_owned(), 7)));
}

#[test]
fn the_encoding_is_pinned() {
    assert_eq!(
        encoded(&Word {
            text: "hi".into(),
            count: -2
        }),
        b"\x02hi\x03"
    );
    assert_eq!(encoded(&one(vec![200_u8, 1])), [2, 200, 1]);
    assert_eq!(
        encoded(&one(Shape::Line(1, -1))),
        b"\x07\x01\x04\x04Line\x06\x02\x02\x02\x02\x01"
    );
}

#[test]
fn types_that_need_a_self_describing_format_survive() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(u64),
        Bytes(Vec<u8>),
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Tagged {
        Shape { shape: Shape },
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Sparse {
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        #[serde(flatten)]
        rest: BTreeMap<String, i32>,
    }
    #[derive(Clone, Debug, PartialEq, Tuple)]
    struct Awkward {
        json: serde_json::Value,
        untagged: Vec<Untagged>,
        tagged: Tagged,
        sparse: Option<Sparse>,
        address: IpAddr,
        wide: (i128, u128, [u8; 2], ()),
    }
    assert_survives(&Awkward {
        json: json!({"a": [1, -1, 1.5, null, u64::MAX], "b": {}}),
        untagged: vec![Untagged::Number(1), Untagged::Bytes(vec![2])],
        tagged: Tagged::Shape {
            shape: Shape::Line(1, 2),
        },
        sparse: Some(Sparse {
            note: None,
            rest: [("x".to_owned(), 1)].into(),
        }),
        address: IpAddr::from([192, 0, 2, 1]),
        wide: (i128::MIN, 1 << 100, [1, 2], ()),
    });
}

#[test]
fn byte_vectors_are_bytes() {
    assert_eq!(
        one(Vec::<u8>::new()).to_values(),
        Ok(vec![Value::Bytes(vec![])])
    );
    assert_eq!(
        one(Some(vec![1_u8])).to_values(),
        Ok(vec![Value::Bytes(vec![1])])
    );
}

#[test]
fn a_value_that_would_not_come_back_is_refused() {
    assert_survives(&one(nested(128)));
    let too_deep = "field `value`: the value nests deeper than 128 levels";
    let mut out = vec![9];
    assert_eq!(message(one(nested(129)).encode(&mut out)), too_deep);
    assert_eq!(message(dynamic(nested(129)).encode(&mut out)), too_deep);
    assert_eq!(
        message(One::VALUE.write_bytes(&one(nested(129)), &mut out)),
        too_deep
    );
    assert_eq!(out, [9], "a refused tuple leaves nothing behind");
}

#[test]
fn forged_lengths_and_depths_are_refused() {
    #[derive(Clone, Debug, Serialize, Deserialize)]
    struct Endless(Option<Box<Endless>>);

    let huge = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    for tag in 4..=7 {
        assert!(message(decode::<DynTuple>(&[&[tag], &huge[..]].concat())).contains("malformed"));
    }
    assert!(message(decode::<One<Vec<u8>>>(&huge)).contains("malformed"));
    assert!(message(decode::<DynTuple>(&[6, 1].repeat(100_000))).contains("128 levels"));
    assert!(message(Value::Int(1).into_serde::<Endless>()).contains("128 levels"));
}

#[test]
fn wrong_values_are_errors_that_name_the_field() {
    let from = |values: Vec<Value>| message(Word::from_values(values, &Word::fields().unwrap()));
    assert_eq!(
        from(vec!["a".into(), "b".into()]),
        "field `wordCount`: invalid type: string \"b\", expected i64"
    );
    assert!(
        from(vec!["a".into(), u64::MAX.into()]).starts_with("field `wordCount`: invalid value")
    );
    assert_eq!(
        from(vec![Value::Null]),
        "expected one value for each of the fields [\"text\", \"wordCount\"], but found 1"
    );
}

#[test]
fn a_local_tuple_has_keys_but_no_encoding() {
    #[derive(Clone, Debug, Tuple)]
    #[tuple(local)]
    struct Request {
        user: u8,
        reply: std::sync::mpsc::Sender<()>,
    }
    let request = Request {
        user: 7,
        reply: std::sync::mpsc::channel().0,
    };
    assert_eq!((Request::LOCAL, Word::LOCAL), (true, false));
    assert_eq!(identity(Request::USER, &request), key(7));
    assert!(message(request.encode(&mut Vec::new())).contains("Request` is `#[tuple(local)]`"));
    assert!(request.to_values().is_err());
}

#[test]
fn a_dynamic_tuple_is_read_by_name_or_position() {
    let fields = Fields::new(["wordCount", "extra", "text"]);
    let tuple = DynTuple::new(&fields, [3.into(), Value::Null, "a".into()]).unwrap();
    assert_eq!(tuple.get("wordCount"), Ok(3_u8));
    assert_eq!(tuple.get(1), Ok(None::<String>));
    assert_eq!(tuple.value(2), Some(&"a".into()));
    assert_eq!(tuple.value(3), None);
    assert_eq!(
        tuple.to_tuple(),
        Ok(Word {
            text: "a".into(),
            count: 3
        })
    );
    assert!(message(tuple.get::<bool>(2)).starts_with("field `text`: invalid type"));

    let missing = "no field `value` among [\"wordCount\", \"extra\", \"text\"]";
    assert_eq!(message(tuple.to_tuple::<One<u8>>()), missing);
    assert_eq!(message(DynTuple::field("value").hash(&tuple)), missing);
    assert!(message(DynTuple::new(&fields, [1, 2])).ends_with("but found 2"));
}

#[test]
fn values_display_and_convert_like_json() {
    let value: Value = serde_json::from_str(r#"{"a": [1, 2.0, "x", null, true]}"#).unwrap();
    assert_eq!(value.to_string(), r#"{"a": [1, 2.0, "x", null, true]}"#);
    assert_eq!(
        serde_json::to_value(&value).unwrap(),
        json!({"a": [1, 2.0, "x", null, true]})
    );
    assert_eq!(Value::from("x").to_string(), "x");
    assert_eq!(
        (
            Value::from(u64::MAX).as_u64(),
            Value::from(u64::MAX).as_i64()
        ),
        (Some(u64::MAX), None)
    );
}

#[test]
fn equal_keys_of_different_types_meet() {
    for seven in [
        key(7_i32),
        key(7_u64),
        key(7_u128),
        key(Some(7_i8)),
        key(Id(7)),
        key(json!(7)),
    ] {
        assert_eq!(seven, key(7_u8));
    }
    for text in [key(Text::from("x")), key('x'), key(Value::from("x"))] {
        assert_eq!(text, key("x".to_owned()));
    }
    assert_eq!(key(-0.0_f32), key(0.0_f64));
    assert_eq!(key(f64::NAN), key(-f64::NAN));
    assert_eq!(key(vec![1_u8, 2]), key(Value::Bytes(vec![1, 2])));

    let entries = || (0..20).map(|n| (n, n * 2));
    assert_eq!(
        key(entries().collect::<HashMap<_, _>>()),
        key(entries().collect::<BTreeMap<_, _>>())
    );

    let word = Word {
        text: "a".into(),
        count: 1,
    };
    assert_eq!(
        identity((Word::TEXT, Word::COUNT), &word),
        key(json!(["a", 1]))
    );
}

#[test]
fn different_keys_part() {
    let mut keys = vec![
        key(()),
        key(false),
        key(true),
        key(0.0),
        key(1.0),
        key(u128::MAX),
        key(i128::MIN),
        key(json!("")),
        key(json!("0")),
        key(json!([])),
        key(json!({})),
        key(json!([null])),
        key(json!(["ab", "c"])),
        key(json!(["a", "bc"])),
        key(json!([[1], 2])),
        key(json!([[1, 2]])),
        key(json!({"a": 1, "b": 2})),
        key(json!({"a": 2, "b": 1})),
    ];
    keys.extend((-1000..1000).map(key));
    let count = keys.len();
    let (hashes, bytes): (std::collections::HashSet<_>, std::collections::HashSet<_>) =
        keys.into_iter().unzip();
    assert_eq!((hashes.len(), bytes.len()), (count, count));
}

/// Stored state and routing between machines depend on these.
#[test]
fn key_bytes_and_hashes_are_pinned() {
    let pinned: [(_, u64, &[u8]); 9] = [
        (key(()), 0x602b_0e2c_d666_2c8b, b"\x01"),
        (key(true), 0x71ae_583d_bb2c_6e11, b"\x03"),
        (key(300), 0x1d47_9284_fd6d_cd36, b"\x05\xac\x02"),
        (key(-1), 0x38fe_5c1d_649d_e633, b"\x06\x00"),
        (
            key(1_u128 << 64),
            0xf60e_f503_8e87_07d8,
            b"\x07\x01\x05\x00",
        ),
        (
            key(2.0),
            0x837c_93ae_9b62_3f5d,
            b"\x08\x80\x80\x80\x80\x80\x80\x80\x80\x40",
        ),
        (key(json!("storm")), 0x941c_1828_e507_7a43, b"\x09\x05storm"),
        (
            key(json!(["a", 1])),
            0x0e4e_2b8b_69bf_bb07,
            b"\x04\x09\x01a\x05\x01\x00",
        ),
        (
            key(json!({"b": 1, "a": false})),
            0xc121_9791_11bc_9e4d,
            b"\x0a\x02\x09\x01a\x02\x09\x01b\x05\x01",
        ),
    ];
    for (key, hash, bytes) in pinned {
        assert_eq!(key, (hash, bytes.to_vec()));
    }
}

fn values() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<i128>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        any::<String>().prop_map(Value::from),
        any::<Vec<u8>>().prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::List),
            vec((inner.clone(), inner), 0..4).prop_map(Value::Map),
        ]
    })
}

fn shapes() -> impl Strategy<Value = Shape> {
    prop_oneof![
        Just(Shape::Dot),
        any::<u8>().prop_map(Shape::Circle),
        any::<(i32, i32)>().prop_map(|(x, y)| Shape::Line(x, y)),
        any::<(String, Vec<u8>)>().prop_map(|(text, blob)| Shape::Label { text, blob }),
    ]
}

fn mixed() -> impl Strategy<Value = Mixed> {
    (
        any::<(String, u64, f32, Vec<u8>, Option<Vec<u8>>)>(),
        btree_map(any::<i16>(), any::<(bool, char)>(), 0..3),
        shapes(),
    )
        .prop_map(|((name, id, ratio, bytes, maybe), pairs, shape)| Mixed {
            name,
            id,
            ratio,
            bytes,
            maybe,
            pairs,
            shape,
        })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_typed_tuple_survives(tuple in mixed()) {
        assert_survives(&tuple);
    }

    #[test]
    fn any_value_survives(value in values()) {
        assert_survives(&dynamic(value.clone()));
        assert_survives(&one(value));
    }

    #[test]
    fn a_typed_key_equals_its_dynamic_one(tuple in mixed()) {
        let typed = (Mixed::NAME, Mixed::RATIO, Mixed::BYTES, Mixed::MAYBE, Mixed::PAIRS, Mixed::SHAPE);
        let field = DynTuple::field;
        let named = (field("name"), field("ratio"), field("bytes"), field("maybe"), field("pairs"), field("shape"));
        let expected = identity(typed, &tuple);
        assert_eq!(identity(named, &DynTuple::from_tuple(&tuple).unwrap()), expected);
        assert_eq!(key(typed.value(&tuple).unwrap()), expected);
    }

    #[test]
    fn damaged_bytes_give_an_error_or_a_whole_tuple(tuple in mixed(), at: prop::sample::Index, byte: u8) {
        let mut bytes = encoded(&tuple);
        *at.get_mut(&mut bytes) = byte;
        match decode::<Mixed>(&bytes) {
            Ok(tuple) => assert!(decode::<Mixed>(&encoded(&tuple)).is_ok()),
            Err(error) => assert!(error.to_string().starts_with("field `")),
        }
    }
}
