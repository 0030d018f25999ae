//! A value that works embedded works where it is encoded too, or is refused before anything is acked.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::Ipv4Addr;
use std::sync::Arc;

use proptest::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use storm_core::prelude::*;
use storm_core::state::StateValue;
use storm_core::{Fields, Value};

use crate::fuzzing::{self, any_damage};
use crate::support::{Heard, Log, N, numbers};

#[derive(Clone, Debug, PartialEq, Tuple)]
struct One<T> {
    value: T,
}

fn encoded(tuple: &impl Tuple) -> Vec<u8> {
    let mut bytes = Vec::new();
    tuple.encode(&mut bytes).unwrap();
    bytes
}

fn sent<T: Tuple>(tuple: &T) -> T {
    T::decode(&mut &*encoded(tuple), &Fields::default()).unwrap()
}

/// Stores the value at the index of its input.
#[bolt]
struct Keep<V> {
    #[shared]
    values: Arc<Vec<V>>,
}

impl<V: StateValue + Clone> StatefulBolt for Keep<V> {
    type Input = N;
    type Key = u64;
    type Value = V;

    async fn execute(
        &mut self,
        input: N,
        entry: &mut Entry<'_, u64, V>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        entry.insert(self.values[input.n as usize].clone());
        Ok(())
    }
}

async fn stored<V: StateValue + Clone>(values: Vec<V>) -> (Result<Vec<V>>, Log<Heard>) {
    let ((t, stream, heard), store) = (numbers(values.len() as u64), Store::memory());
    let mut t = t.with_store(store.clone());
    t.bolt(
        "keep",
        Keep {
            values: Arc::new(values),
        },
    )
    .fields(&stream, N::N);
    let read = async {
        t.build()?.run().await?;
        Ok(BTreeMap::from_iter(store.read::<u64, V>("keep").await?)
            .into_values()
            .collect())
    };
    (read.await, heard)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Awkward {
    patch: Option<Option<Option<u8>>>,
    json: Option<serde_json::Value>,
    flag: Option<()>,
    id: u128,
}

fn awkward() -> Vec<Awkward> {
    let patches = [None, Some(None), Some(Some(None)), Some(Some(Some(1)))];
    let each = patches.into_iter().map(|patch| Awkward {
        patch,
        json: patch.map(|_| serde_json::Value::Null),
        flag: patch.map(drop),
        id: u128::MAX >> patch.iter().count(),
    });
    each.collect()
}

#[tokio::test(start_paused = true)]
async fn nested_options_and_huge_integers_are_sent_and_stored() {
    let tuple = One { value: awkward() };
    assert_eq!(sent(&tuple), tuple);
    assert_eq!(DynTuple::from_tuple(&tuple).unwrap().to_tuple(), Ok(tuple));
    assert_eq!(stored(awkward()).await.0.unwrap(), awkward());
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Cart {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    items: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Order {
    Open,
    Paid(#[serde(serialize_with = "as_text::serialize")] u8),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Session {
    #[serde(flatten)]
    cart: Cart,
}

#[tokio::test(start_paused = true)]
async fn a_value_that_could_not_be_read_again_is_never_acked() {
    async fn check<V: StateValue + Clone + Debug>(readable: V, unreadable: V) {
        stored(vec![readable]).await.0.unwrap();
        let (result, heard) = stored(vec![unreadable.clone()]).await;
        let error = result.unwrap_err().to_string();
        assert!(error.contains("cannot read what it has written"), "{error}");
        assert_eq!(heard.acked(), [0; 0]);
        assert!(One { value: unreadable }.encode(&mut Vec::new()).is_err());
    }
    let cart = || Cart { items: vec![1] };
    check(cart(), Cart::default()).await;
    check(vec![cart()], vec![cart(), Cart::default()]).await;
    check(Order::Open, Order::Paid(1)).await;
    check(
        Session { cart: cart() },
        Session {
            cart: Cart::default(),
        },
    )
    .await;
}

mod as_text {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(super) fn serialize<S: Serializer>(value: &impl Display, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(value)
    }

    pub(super) fn deserialize<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
        from: D,
    ) -> Result<T, D::Error> {
        String::deserialize(from)?
            .parse()
            .map_err(de::Error::custom)
    }
}

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Visit<T: Clone + std::fmt::Display + std::str::FromStr<Err: std::fmt::Display>> {
    #[tuple(skip)]
    seen: Option<std::time::Instant>,
    #[tuple(with = "as_text", rename = "logLevel")]
    level: T,
    address: Ipv4Addr,
}

#[test]
fn a_field_can_be_skipped_or_have_its_own_serialization() {
    let visit = Visit {
        seen: Some(std::time::Instant::now()),
        level: tracing::Level::WARN,
        address: Ipv4Addr::LOCALHOST,
    };
    let plain = DynTuple::from_tuple(&visit).unwrap();
    assert_eq!(plain.fields(), &Fields::new(["logLevel", "address"]));
    assert_eq!(plain.values(), [Value::from("WARN"), "127.0.0.1".into()]);
    let expected = Visit {
        seen: None,
        ..visit.clone()
    };
    assert_eq!(
        (sent(&visit), plain.to_tuple().unwrap()),
        (expected.clone(), expected)
    );
}

#[test]
fn serde_attributes_of_a_tuple_that_has_serde_are_its_own() {
    #[derive(Clone, Tuple, Deserialize)]
    struct Reading {
        #[serde(with = "as_text")]
        degrees: u8,
    }
    let reading: Reading = serde_json::from_str(r#"{"degrees": "7"}"#).unwrap();
    assert_eq!(reading.to_values(), Ok(vec![Value::Int(7)]));
}

fn can_decode<T: Serialize + DeserializeOwned + Clone + Send + 'static>(mut bytes: &[u8]) -> bool {
    One::<T>::decode(&mut bytes, &Fields::default()).is_ok()
}

#[derive(Clone, Tuple)]
struct Exact {
    texts: Vec<Text>,
    counts: std::collections::HashMap<String, Vec<Option<u64>>>,
    bytes: Vec<u8>,
}

proptest! {
    #![proptest_config(fuzzing::config())]

    #[test]
    fn damaged_tuples_are_decoded_within_the_caps(damage in any_damage()) {
        damage.check(&encoded(&One { value: awkward() }), can_decode::<Vec<Awkward>>);
        let json = serde_json::json!({"a": [1, -2.5, null, {"b": [[true]]}], "c": "text"});
        damage.check(&encoded(&One { value: json }), can_decode::<serde_json::Value>);
        let exact = Exact { texts: vec!["calm".into()], counts: [("a".into(), vec![Some(1), None])].into(), bytes: vec![7; 3] };
        damage.check(&encoded(&exact), |mut bytes| Exact::decode(&mut bytes, &Fields::default()).is_ok());
    }
}
