use futures_util::FutureExt;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::fuzzing::{self, any_damage};
use crate::nimbus::{ClusterInfo, TopologyInfo};

fn decode(bytes: &[u8]) -> Result<ThriftMessage, DecodeError> {
    let decoded = ThriftMessage::decode(bytes).now_or_never();
    decoded.expect("a slice is always ready")
}

/// The start of a message whose first field has this type.
fn up_to_field(tag: u8) -> Vec<u8> {
    let mut bytes = ThriftMessage::call("m", Struct::new()).encode();
    bytes.pop();
    bytes.extend([tag, 0, 1]);
    bytes
}

fn any_struct() -> impl Strategy<Value = Struct> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(ThriftValue::Bool),
        any::<i32>().prop_map(ThriftValue::I32),
        any::<i64>().prop_map(ThriftValue::I64),
        (-1e300..1e300).prop_map(ThriftValue::Double),
        vec(any::<u8>(), 0..20).prop_map(ThriftValue::Bytes),
    ];
    let value = leaf.prop_recursive(4, 40, 5, |inner| {
        prop_oneof![
            vec((0..8i16, inner.clone()), 0..5).prop_map(|fields| Struct(fields).into()),
            (inner.clone(), 0..3usize)
                .prop_map(|(item, n)| ThriftValue::List(item.tag(), vec![item; n])),
            (inner.clone(), inner).prop_map(|(k, v)| ThriftValue::Map(
                k.tag(),
                v.tag(),
                vec![(k, v)]
            )),
        ]
    });
    vec((0..8i16, value), 0..8).prop_map(Struct)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_message_survives_the_trip(body in any_struct()) {
        let message = ThriftMessage::call("m", body);
        prop_assert_eq!(decode(&message.encode())?, message);
    }

    #[test]
    fn a_truncated_message_is_an_error(body in any_struct(), cut: prop::sample::Index) {
        let bytes = ThriftMessage::call("m", body).encode();
        let result = decode(&bytes[..cut.index(bytes.len())]);
        prop_assert!(matches!(result, Err(DecodeError::Io(_))), "{result:?}");
    }

    #[test]
    fn a_damaged_message_yields_no_more_than_it_holds(
        body in any_struct(),
        damage in vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let mut bytes = ThriftMessage::call("m", body).encode();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Ok(message) = decode(&bytes) {
            // Narrow integers are widened, and stray bytes in the name replaced.
            prop_assert!(message.encode().len() <= 4 * bytes.len());
        }
    }

    #[test]
    fn a_reply_of_another_shape_is_an_error(body in any_struct()) {
        let body = ThriftValue::Struct(Struct::new().with(1, true).with(3, body));
        prop_assert!(TopologyInfo::decode(&body).is_err());
        prop_assert!(ClusterInfo::decode(&body).is_err());
    }

    #[test]
    fn a_claimed_length_is_not_believed(
        length in 1 << 26..=i32::MAX,
        (tag, item_tags) in prop::sample::select(vec![
            (tag::BYTES, vec![]),
            (tag::LIST, vec![tag::I64]),
            (tag::SET, vec![tag::STRUCT]),
            (tag::MAP, vec![tag::BOOL, tag::BOOL]),
        ]),
    ) {
        let claim = |length: i32| {
            decode(&[&up_to_field(tag)[..], &item_tags, &length.to_be_bytes()].concat())
        };
        prop_assert!(matches!(claim(length), Err(DecodeError::TooLarge)));
        prop_assert!(matches!(claim(length / 64), Err(DecodeError::Io(_))));
        prop_assert!(matches!(claim(-length), Err(DecodeError::Malformed(_))));
    }
}

proptest! {
    #![proptest_config(fuzzing::config())]

    #[test]
    fn a_damaged_message_is_decoded_within_the_caps(body in any_struct(), damage in any_damage()) {
        damage.check(&ThriftMessage::call("m", body).encode(), |bytes| decode(bytes).is_ok());
    }
}

#[test]
fn deep_nesting_is_an_error() {
    for (tag, level) in [
        (tag::STRUCT, &[tag::STRUCT, 0, 1][..]),
        (tag::LIST, &[tag::LIST, 0, 0, 0, 1]),
        (tag::MAP, &[tag::MAP, tag::MAP, 0, 0, 0, 1]),
    ] {
        let bytes = [up_to_field(tag), level.repeat(100_000)].concat();
        let error = decode(&bytes).unwrap_err();
        assert_eq!(error.to_string(), "it nests deeper than 32 levels");
    }
}
