use bytes::BufMut;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use storm_core::Value;
use storm_core::internal::Signal;

use super::frame::{self, Inbound, MAX_BYTES, Received};
use super::pack::{self, Pack, PackContent};
use super::{WireError, put_bytes, values};

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i128>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        any::<String>().prop_map(Value::from),
        any::<Vec<u8>>().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::List),
            prop::collection::vec((inner.clone(), inner), 0..4).prop_map(Value::Map),
        ]
    })
}

fn encoded(tuple: &[Value]) -> Vec<u8> {
    let mut bytes = Vec::new();
    values::put_all(&mut bytes, tuple).unwrap();
    bytes
}

fn framed(body: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    put_bytes(&mut frame, body);
    frame
}

fn pack_body(id: u64, sender: u32, pack: &[u8]) -> Vec<u8> {
    let mut body = vec![1];
    body.put_u64(id);
    body.put_u32(sender);
    put_bytes(&mut body, pack);
    body
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn values_come_back_exactly(tuple in prop::collection::vec(any_value(), 0..4)) {
        prop_assert_eq!(values::take_all(&encoded(&tuple)), Ok(tuple));
    }

    #[test]
    fn truncated_values_are_an_error(value in any_value(), cut: prop::sample::Index) {
        let bytes = encoded(&[value]);
        let cut = &bytes[..cut.index(bytes.len())];
        prop_assert_eq!(values::take_all(cut), Err(WireError::Truncated));
    }

    #[test]
    fn a_frame_is_taken_only_when_whole(id in 1u64.., sender: u32, pack: Vec<u8>, cut: prop::sample::Index) {
        let bytes = framed(&pack_body(id, sender, &pack));
        let part = &bytes[..cut.index(bytes.len())];
        prop_assert!(frame::size(part).unwrap().is_none_or(|size| size > part.len()));
        prop_assert_eq!(frame::size(&bytes.repeat(2)), Ok(Some(bytes.len())));
        let expected = Inbound::Pack(Received { id: Some(id), sender }, &pack);
        prop_assert_eq!(Inbound::parse(&bytes), Ok(expected));
    }

    #[test]
    fn a_truncated_body_is_an_error(pack: Vec<u8>, cut: prop::sample::Index) {
        let body = pack_body(1, 2, &pack);
        let bytes = framed(&body[..cut.index(body.len())]);
        prop_assert_eq!(Inbound::parse(&bytes), Err(WireError::Truncated));
    }

    /// Small bytes make likely tags and counts.
    #[test]
    fn noise_never_panics_or_invents_data(noise in prop::collection::vec(prop_oneof![4 => Just(0u8), 4 => 0..13u8, 1 => any::<u8>()], 0..64)) {
        if let Ok(Inbound::Pack(_, pack)) = Inbound::parse(&framed(&noise)) {
            prop_assert!(pack.len() < noise.len());
        }
        if let Ok(tuple) = values::take_all(&noise) {
            prop_assert!(encoded(&tuple).len() <= noise.len() + 3 * tuple.len());
        }
        if let Ok(Pack { content: PackContent::Records { count, .. }, .. }) = Pack::parse(&noise) {
            prop_assert!(count <= Pack::MAX_RECORDS);
        }
    }
}

#[test]
fn an_oversized_frame_is_refused_by_its_length_alone() {
    let length = (MAX_BYTES as u32 + 1).to_be_bytes();
    let refusal = Err(WireError::Oversized(MAX_BYTES + 1));
    assert_eq!(frame::size(&length), refusal);
}

#[test]
fn a_forged_count_is_refused() {
    let forged = [0, 0, 0, 1, values::LIST, 0xff, 0xff, 0xff, 0xff];
    assert_eq!(values::take_all(&forged), Err(WireError::Truncated));
    assert!(Pack::parse(&pack::records_header(0, u32::MAX as usize, false)).is_err());
}

#[test]
fn nesting_is_limited_in_both_directions() {
    let nested = |depth| (0..depth).fold(Value::Null, |inner, _| Value::List(vec![inner]));
    let deepest = [nested(values::MAX_DEPTH)];
    assert_eq!(values::take_all(&encoded(&deepest)).unwrap(), deepest);

    let too_deep = [nested(values::MAX_DEPTH + 1)];
    let refusal = values::put_all(&mut Vec::new(), &too_deep);
    assert_eq!(refusal, Err(WireError::TooDeep));
    let endless = [0, 0, 0, 1, values::LIST].repeat(100_000);
    assert_eq!(values::take_all(&endless), Err(WireError::TooDeep));
}

#[test]
fn packs_come_back() {
    let bytes = [&pack::records_header(3, 2, true)[..], b"ab"].concat();
    let content = PackContent::Records {
        alone: true,
        count: 2,
        encoded: b"ab",
    };
    assert_eq!(Pack::parse(&bytes), Ok(Pack { input: 3, content }));

    let bytes = pack::of_signal(1, &Signal::Finished);
    let content = PackContent::Signal(Signal::Finished);
    assert_eq!(Pack::parse(&bytes), Ok(Pack { input: 1, content }));
}
