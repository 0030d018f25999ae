use std::collections::BTreeSet;

use bytes::BufMut;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use storm_core::internal::Stamp;
use storm_core::{Failure, FailureKind, Value};

use super::frame::{self, Inbound, MAX_BYTES, Received};
use super::notice::Notice;
use super::origins::{NUMBER_BITS, OriginRun, OriginSetBuilder, Origins, RunWriter};
use super::pack::{PackHeader, PackSharing};
use super::stamps::{self, StampWriter};
use super::{WireError, put_bytes, values};
use crate::fuzzing::{self, any_damage};
use crate::process::Tuning;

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

fn any_origin() -> impl Strategy<Value = u64> {
    (1..3_u64, 0..12_u64).prop_map(|(task, number)| task << NUMBER_BITS | number)
}

fn builder_of(origins: &[u64]) -> OriginSetBuilder {
    let mut set = OriginSetBuilder::default();
    origins
        .iter()
        .for_each(|&origin| _ = set.add(&Origins::One(origin)));
    set
}

fn any_origins() -> impl Strategy<Value = Origins> {
    let many = prop::collection::vec(any_origin(), 0..5);
    prop_oneof![
        1 => Just(Origins::Untracked),
        1 => Just(Origins::Unknown),
        8 => any_origin().prop_map(Origins::One),
        1 => many.prop_map(|origins| Origins::Many(builder_of(&origins).finish().into())),
    ]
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
        if let Ok(PackHeader::Records { count, .. }) = PackHeader::take(&mut &*noise) {
            prop_assert!(count <= Tuning::MAX_PACK_RECORDS);
        }
        prop_assert!(OriginRun::all(&noise).map_while(Result::ok).count() <= noise.len());
        if let Ok(notices) = Notice::take_all(&noise) {
            prop_assert!(notices.len() <= noise.len());
        }
    }

    #[test]
    fn each_record_gets_its_origins_back(runs in prop::collection::vec((any_origins(), 1..3_u32), 0..40)) {
        let mut writer = RunWriter::default();
        runs.iter().for_each(|(origins, records)| writer.push(origins, *records));
        let read = OriginRun::all(writer.finish()).flat_map(|run| match run.unwrap() {
            OriginRun::Same(origins, records) => vec![origins; records],
            OriginRun::Consecutive(origins) => origins.map(Origins::One).collect(),
        });
        let written = runs.into_iter().flat_map(|(origins, records)| vec![origins; records as usize]);
        prop_assert_eq!(Vec::from_iter(read), Vec::from_iter(written));
    }

    #[test]
    fn a_set_has_each_origin_once_under_its_task(origins in prop::collection::vec(any_origin(), 0..40)) {
        let mut twice = builder_of(&origins);
        twice.add(&Origins::Many(builder_of(&origins).finish().into()));
        let mut found = Vec::new();
        for (task, set) in twice.finish_by_task() {
            found.extend(set.ranges().flatten().map(|origin| (u64::from(task), origin)));
        }
        let distinct = BTreeSet::from_iter(origins.iter().map(|&origin| (origin >> NUMBER_BITS, origin)));
        prop_assert_eq!(found, Vec::from_iter(distinct));
    }
}

fn relayed(frames: &[u8]) -> Vec<u8> {
    framed(&[&[frame::RELAYED][..], &framed(frames)].concat())
}

/// A pack up to its records, which the codec of their stream reads.
fn pack_of(origins: &[Origins]) -> Vec<u8> {
    let (mut runs, mut times) = (RunWriter::default(), StampWriter::default());
    origins.iter().for_each(|origins| runs.push(origins, 1));
    times.extend(&vec![Stamp::from_bits(1 << 40); origins.len()]);
    let header = PackHeader::Records {
        attempt: 1,
        input: 0,
        sharing: PackSharing::Shared,
        count: origins.len(),
        origin_bytes: runs.finish().len(),
        stamp_bytes: times.encoded.len(),
        sent_at: None,
        has_replays: false,
    };
    [&header.to_bytes(), runs.finish(), &times.encoded].concat()
}

fn can_read_pack(mut pack: &[u8]) -> bool {
    let Ok(PackHeader::Records {
        count,
        origin_bytes,
        stamp_bytes,
        ..
    }) = PackHeader::take(&mut pack)
    else {
        return false;
    };
    let (origins, rest) = pack.split_at(origin_bytes);
    OriginRun::all(origins).all(|run| run.is_ok())
        && stamps::take_all(&rest[..stamp_bytes], count).is_ok()
}

proptest! {
    #![proptest_config(fuzzing::config())]

    #[test]
    fn damaged_frames_and_packs_are_decoded_within_the_caps(
        damage in any_damage(),
        value in any_value(),
        origins in prop::collection::vec(any_origins(), 1..9),
    ) {
        let pack = pack_of(&origins);
        damage.check(&pack, can_read_pack);
        damage.check(&relayed(&framed(&pack_body(1, 2, &pack)).repeat(2)), |frame| Inbound::parse(frame).is_ok());
        damage.check(&encoded(&[value]), |bytes| values::take_all(bytes).is_ok());
        let mut notices = Vec::new();
        Notice::Failed(Failure::new(FailureKind::Failed).with_message("no"), builder_of(&[1, 5]).finish()).put(&mut notices);
        Notice::Answered(vec![7], builder_of(&[2]).finish()).put(&mut notices);
        damage.check(&notices, |bytes| Notice::take_all(bytes).is_ok());
    }
}

#[test]
fn relayed_frames_do_not_nest() {
    let nested = (0..10_000).fold(Vec::new(), |inner, _| relayed(&inner));
    assert!(matches!(
        Inbound::parse(&nested),
        Err(WireError::Invalid(_))
    ));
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
    for (count, origin_bytes) in [(u32::MAX as usize, 0), (1, 1)] {
        let header = PackHeader::Records {
            attempt: 0,
            input: 0,
            sharing: PackSharing::Shared,
            count,
            origin_bytes,
            stamp_bytes: 0,
            sent_at: None,
            has_replays: false,
        };
        assert!(PackHeader::take(&mut &*header.to_bytes()).is_err());
    }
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
