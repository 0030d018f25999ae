use storm_core::{DynTuple, Key, Text, Tuple, Value};

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Generic<T> {
    word: Text,
    #[tuple(rename = "payLoad")]
    payload: T,
    bytes: Vec<u8>,
    json: serde_json::Value,
}

#[test]
fn a_generic_tuple_round_trips() {
    let tuple = Generic {
        word: "a".into(),
        payload: 5_u64,
        bytes: vec![1],
        json: serde_json::json!({"a": [1, null]}),
    };
    let mut bytes = Vec::new();
    tuple.encode(&mut bytes).unwrap();
    assert_eq!(
        Generic::decode(&mut &bytes[..], &Generic::<u64>::fields().unwrap()).as_ref(),
        Ok(&tuple)
    );
    let dynamic = DynTuple::from_tuple(&tuple).unwrap();
    assert_eq!(dynamic.value("bytes"), Some(&Value::Bytes(vec![1])));
    assert_eq!(
        DynTuple::field("payLoad").hash(&dynamic),
        Generic::PAYLOAD.hash(&tuple)
    );
    assert_eq!(dynamic.to_tuple(), Ok(tuple));
}
