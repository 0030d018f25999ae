//! What a bolt's task makes of Storm tuples.

use std::collections::BTreeMap;

use storm_core::Value;

use super::fake_bridge::{FakeBridge, UNTRACKED};
use super::*;
use crate::worker::wire::pack::SentAt;

async fn start(configure: impl FnOnce(&mut Config)) -> (FakeBridge, Arc<Controls>) {
    let (topology, controls) = chain(configure);
    (FakeBridge::start(&topology, "bolt").await, controls)
}

/// Those of records, each by its Storm tuple and its index there.
fn origins(bridge: &FakeBridge, records: &[(u64, usize)]) -> OriginSet {
    let origin = |&(id, index)| Origins::One(bridge.origin("source", id, index));
    set_of(&Vec::from_iter(records.iter().map(origin)))
}

/// Reads on until the tuple `id` has moved to a new tree, and gives the origins in that.
async fn moved(bridge: &mut FakeBridge, id: u64) -> OriginSet {
    let notices = notices_in(&bridge.until(&Frame::Ack(id)).await);
    let [Notice::Moved { tree, origins }] = &*notices else {
        panic!("{notices:?}");
    };
    assert_eq!(bridge.next().await, Frame::Open(id, vec![*tree]));
    origins.clone()
}

fn short_timeout(config: &mut Config) {
    config.set_message_timeout(Duration::from_secs(1));
}

/// Keeps tickets until "join" comes, and then emits one word that is anchored to them all.
#[bolt(output = Word)]
struct Joiner {
    #[transient]
    tickets: Vec<Ticket>,
}

impl RichBolt for Joiner {
    type Input = Word;

    async fn execute(
        &mut self,
        input: Word,
        ticket: Ticket,
        out: &mut RichCollector<Self>,
    ) -> Result<()> {
        self.tickets.push(ticket);
        match &*input.text {
            "join" => {
                out.emit(self.tickets.iter(), word("joined")).await;
                self.tickets.drain(..).for_each(Ticket::ack);
            }
            "reset" => {
                tokio::time::sleep(Duration::from_millis(50)).await;
                self.tickets[0].reset_timeout();
            }
            "fail-first" => self.tickets.remove(0).fail(),
            _ => {}
        }
        Ok(())
    }
}

#[bolt]
async fn pass(word: Word, out: &mut Output<Word>) {
    out.emit(word).await;
}

async fn start_joiner() -> FakeBridge {
    let mut t = TopologyBuilder::new();
    t.config_mut().set_message_timeout(Duration::from_secs(2));
    let source = t.spout_iter("source", Vec::<Word>::new()).output();
    let joiner = Joiner {
        tickets: Vec::new(),
    };
    let joined = t.bolt("bolt", joiner).shuffle(&source).output::<Word>();
    t.bolt("sink", Discard).shuffle(&joined);
    FakeBridge::start(&t.build().unwrap(), "bolt").await
}

#[tokio::test]
async fn a_pack_is_acked_after_its_anchored_children() {
    let (mut bridge, _) = start(|_| {}).await;
    bridge.send_records(7, "source", &words("a drop b")).await;
    let packs = packs_in(&bridge.until(&Frame::Ack(7)).await);
    assert_eq!(words_in(&packs), words("a b"));
    let origins = Vec::from_iter(packs.iter().flat_map(Emitted::origins));
    assert_eq!(
        origins,
        [0, 2].map(|index| Origins::One(bridge.origin("source", 7, index)))
    );
    for pack in packs {
        assert_eq!(pack.task, Some(bridge.tasks("sink")[0]));
        assert_eq!((&*pack.stream, &*pack.ids), ("default#packs", &[7][..]));
        assert_eq!(pack.sharing(), PackSharing::Shared);
    }
    bridge.assert_quiet().await;
}

#[tokio::test]
async fn a_pack_stays_open_until_its_last_record_is_done() {
    let (mut bridge, controls) = start(|_| {}).await;
    bridge.send_records(1, "source", &words("a wait")).await;
    assert_eq!(bridge.next_pack().await.records::<Word>(), words("a"));
    bridge.assert_quiet().await;
    controls.permits.add_permits(1);
    assert_eq!(bridge.next().await, Frame::Ack(1));
}

#[tokio::test]
async fn an_untracked_pack_has_no_answer_and_is_no_anchor() {
    let (mut bridge, _) = start(|_| {}).await;
    bridge.send_records(UNTRACKED, "source", &words("a")).await;
    let pack = bridge.next_pack().await;
    assert_eq!((pack.records(), pack.ids), (words("a"), vec![]));
    bridge.assert_quiet().await;
}

#[tokio::test]
async fn an_error_or_a_panic_fails_only_its_own_record() {
    for (bad, kind, cause) in [
        ("error", FailureKind::Failed, "told to fail"),
        ("panic", FailureKind::Panicked, "told to panic"),
    ] {
        let (mut bridge, _) = start(|_| {}).await;
        let records = words(&format!("drop {bad} drop"));
        bridge.send_records(1, "source", &records).await;
        let frames = bridge.until(&Frame::AckFailed(1)).await;
        assert_error(&frames, cause);
        let [Frame::Error(_), Frame::Notices(notices)] = &*frames else {
            panic!("{frames:?}");
        };
        assert_eq!(
            (notices.task, &*notices.ids),
            (Some(bridge.tasks("source")[0]), &[1][..])
        );
        let failure = Failure::new(kind)
            .with_component("bolt")
            .with_message(cause);
        assert_eq!(
            notices.body,
            [Notice::Failed(failure, origins(&bridge, &[(1, 1)]))]
        );
    }
}

#[tokio::test]
async fn storm_gets_only_five_errors_of_a_burst() {
    let (mut bridge, _) = start(|_| {}).await;
    for id in 1..=8 {
        bridge.send_pack(id, "source", &[]).await;
    }
    let frames = bridge.until(&Frame::Fail(8)).await;
    let errors = frames.iter().filter(|it| matches!(it, Frame::Error(_)));
    assert_eq!(errors.count(), 5);
}

#[tokio::test]
async fn children_of_packs_that_are_alone_stay_apart() {
    let (mut bridge, _) = start(|_| {}).await;
    for id in 1..=3 {
        let pack = bridge.pack_of(id, "source", &[word(id.to_string())], PackSharing::Alone);
        bridge.send_pack(id, "source", &pack).await;
    }
    let packs = packs_in(&bridge.until(&Frame::Ack(3)).await);
    assert_eq!(packs.len(), 3);
    for (pack, id) in packs.iter().zip(1..) {
        assert_eq!(
            (pack.records(), &*pack.ids),
            (vec![word(id.to_string())], &[id][..])
        );
        assert_eq!(pack.sharing(), PackSharing::Alone);
    }
}

#[tokio::test]
async fn an_emit_names_each_open_anchor_and_origin_once() {
    let mut bridge = start_joiner().await;
    bridge.send_records(1, "source", &words("a")).await;
    bridge
        .send_records(2, "source", &words("b c fail-first"))
        .await;
    bridge.until(&Frame::AckFailed(1)).await;
    bridge.send_records(3, "source", &words("join")).await;
    let joined = bridge.find(|frame| packs_in(&[frame]).pop()).await;
    assert_eq!(joined.ids, [2, 3]);
    let parents = origins(&bridge, &[(2, 0), (2, 1), (2, 2), (3, 0)]);
    assert_eq!(joined.origins(), [Origins::Many(parents.into())]);
    let acks = [bridge.next().await, bridge.next().await];
    assert!(
        acks.contains(&Frame::Ack(2)) && acks.contains(&Frame::Ack(3)),
        "{acks:?}"
    );
}

#[tokio::test]
async fn held_records_move_to_a_tree_of_their_own() {
    let mut bridge = start_joiner().await;
    bridge.send_records(1, "source", &words("a join b c")).await;
    assert_eq!(
        moved(&mut bridge, 1).await,
        origins(&bridge, &[(1, 2), (1, 3)])
    );
    bridge.assert_quiet().await;
    bridge.send_records(2, "source", &words("join")).await;
    assert_eq!(bridge.next_pack().await.ids, [1, 2]);
}

#[tokio::test]
async fn a_rich_bolt_that_waits_for_input_is_told_of_its_missing_mark() {
    let mut bridge = start_joiner().await;
    bridge.send_records(1, "source", &words("a b")).await;
    moved(&mut bridge, 1).await;
    let error = [bridge.next().await];
    assert_error(&error, "`bolt` (task");
    assert_error(&error, "`holds_inputs`");
}

#[tokio::test]
async fn a_ticket_resets_the_timeout_of_its_pack() {
    let mut bridge = start_joiner().await;
    let pack = bridge.pack_of(1, "source", &words("a"), PackSharing::Alone);
    bridge.send_pack(1, "source", &pack).await;
    bridge
        .send_records(UNTRACKED, "source", &words("reset"))
        .await;
    assert_eq!(bridge.next().await, Frame::Reset(1));
}

#[tokio::test]
async fn the_first_records_of_a_slow_pack_do_not_wait_for_the_last() {
    let (mut bridge, controls) =
        start(|config| _ = config.set_message_timeout(Duration::from_secs(4))).await;
    bridge
        .send_records(1, "source", &words("drop wait wait"))
        .await;
    assert_eq!(
        moved(&mut bridge, 1).await,
        origins(&bridge, &[(1, 1), (1, 2)])
    );
    controls.permits.add_permits(1);
    assert_eq!(moved(&mut bridge, 1).await, origins(&bridge, &[(1, 2)]));
    controls.permits.add_permits(1);
    assert_eq!(bridge.next().await, Frame::Ack(1));
}

#[tokio::test]
async fn the_plain_children_of_each_record_get_a_tree() {
    let mut t = TopologyBuilder::new();
    let source = t.spout_iter("source", Vec::<Word>::new()).output();
    let passed = t.bolt("bolt", pass()).shuffle(&source).output();
    t.bolt("sink", Discard)
        .config("rust.plain.inputs", true)
        .shuffle(&passed);
    let mut bridge = FakeBridge::start(&t.build().unwrap(), "bolt").await;
    bridge.send_records(1, "source", &words("a b")).await;
    let mut frames = bridge.until(&Frame::Ack(1)).await;
    let notices = notices_in(&frames);
    frames.retain(|frame| !matches!(frame, Frame::Notices(_)));
    assert_eq!((frames.len(), notices.len()), (6, 2), "{frames:?}");
    for (index, frames) in frames.chunks(3).enumerate() {
        let [Frame::Open(id, trees), Frame::Plain(child), ack] = frames else {
            panic!("{frames:?}");
        };
        assert_eq!((&*child.ids, ack), (&[*id][..], &Frame::Ack(*id)));
        let (tree, origins) = (trees[0], origins(&bridge, &[(1, index)]));
        assert_eq!(notices[index], Notice::Branched { tree, origins });
    }
}

#[tokio::test]
async fn a_blocked_task_sends_heartbeats_and_is_reported_as_stuck() {
    let (mut bridge, controls) = start(short_timeout).await;
    bridge.send_records(1, "source", &words("block")).await;
    let mut heartbeats = 0;
    let error = bridge.find(|frame| {
        heartbeats += usize::from(frame == Frame::Heartbeat);
        matches!(frame, Frame::Error(_)).then_some(frame)
    });
    assert_error(
        &[error.await],
        "neither finished an input nor reset its timeout in 2 s",
    );
    assert!(heartbeats >= 4, "{heartbeats}");
    controls.permits.add_permits(1);
    assert_eq!(bridge.next().await, Frame::Ack(1));
}

#[tokio::test]
async fn an_overdue_pack_is_skipped_if_it_will_be_replayed() {
    let (mut bridge, _) = start(|_| {}).await;
    for (id, millis, is_run) in [
        (1, Some(100_000), true),
        (2, Some(0), false),
        (3, None, true),
    ] {
        let pack = bridge.pack_of(id, "source", &words("a b"), PackSharing::Shared);
        let mut body = &*pack;
        let mut header = PackHeader::take(&mut body).unwrap();
        if let PackHeader::Records { sent_at, .. } = &mut header {
            *sent_at = millis.map(|millis| SentAt { clock: 1, millis });
        }
        bridge
            .send_pack(id, "source", &[&header.to_bytes(), body].concat())
            .await;
        let answer = if is_run {
            Frame::Ack(id)
        } else {
            Frame::Fail(id)
        };
        let packs = packs_in(&bridge.until(&answer).await);
        assert_eq!(words_in(&packs).len(), if is_run { 2 } else { 0 });
        assert!(
            packs
                .iter()
                .all(|pack| pack.is_replayed() == millis.is_some())
        );
    }
}

#[tokio::test]
async fn packs_keep_to_their_most_records() {
    let (mut bridge, _) = start(|config| _ = config.set("rust.pack.max.records", 2)).await;
    bridge.send_records(1, "source", &words("a b c d e")).await;
    let packs = packs_in(&bridge.until(&Frame::Ack(1)).await);
    assert_eq!(words_in(&packs), words("a b c d e"));
    assert!(packs.iter().all(|pack| pack.records::<Word>().len() <= 2));
}

#[tokio::test]
async fn a_full_pipe_holds_emits_back_and_loses_none() {
    let (mut bridge, controls) = start(|config| _ = config.set_queue_size(64)).await;
    bridge.send_records(1, "source", &words("flood")).await;
    let emitted = controls.flooded_at_rest().await;
    assert!(emitted < FLOOD_RECORDS / 2, "{emitted}");
    let flood = words_in(&packs_in(&bridge.until(&Frame::Ack(1)).await));
    let numbers = flood
        .iter()
        .map(|it| it.text.trim().parse::<usize>().unwrap());
    assert!(numbers.eq(0..FLOOD_RECORDS));
}

#[tokio::test]
async fn a_busy_bolt_stops_reading() {
    let (mut bridge, controls) = start(|_| {}).await;
    bridge.send_records(1, "source", &words("wait")).await;
    let pack = vec![word("drop"); 8_000];
    {
        let mut sending = std::pin::pin!(async {
            for id in 2..=12 {
                bridge.send_records(id, "source", &pack).await;
            }
        });
        let early = tokio::time::timeout(Duration::from_millis(500), &mut sending).await;
        assert!(early.is_err(), "the task has taken all that it was sent");
        controls.permits.add_permits(1);
        sending.await;
    }
    let earlier = bridge.until(&Frame::Ack(12)).await;
    assert_eq!(earlier, Vec::from_iter((1..12).map(Frame::Ack)));
}

#[tokio::test]
async fn an_oversized_record_fails_alone_and_the_task_goes_on() {
    let (mut bridge, _) = start(|config| _ = config.set("rust.record.max.bytes", 100)).await;
    let records = [word("x".repeat(200)), word("small")];
    bridge.send_records(1, "source", &records).await;
    let frames = bridge.until(&Frame::AckFailed(1)).await;
    assert_error(&frames, "`rust.record.max.bytes` is 100");
    let notices = notices_in(&frames);
    let first = origins(&bridge, &[(1, 0)]);
    assert!(
        matches!(&*notices, [Notice::Failed(_, origins)] if *origins == first),
        "{notices:?}"
    );
    assert_eq!(words_in(&packs_in(&frames)), words("small"));
}

#[tokio::test]
async fn a_huge_record_takes_one_storm_tuple_for_each_64_kib() {
    let (mut bridge, _) = start(|_| {}).await;
    let huge = [word("x".repeat(4 << 16))];
    bridge.send_records(1, "source", &huge).await;
    assert_eq!(bridge.next_pack().await.records::<Word>(), huge);
    for _ in 0..3 {
        let pack = bridge.next_pack().await;
        assert_eq!((pack.header(), &*pack.ids), (PackHeader::Filler, &[][..]));
    }
    assert_eq!(bridge.next().await, Frame::Ack(1));
    bridge
        .send_pack(UNTRACKED, "source", &PackHeader::Filler.to_bytes())
        .await;
    bridge.assert_quiet().await;
}

#[tokio::test]
async fn an_undecodable_pack_fails_whole_and_the_task_goes_on() {
    let (mut bridge, _) = start(|_| {}).await;
    let good = bridge.pack_of(5, "source", &words("a b"), PackSharing::Shared);
    let header = |input| PackHeader::Records {
        attempt: 0,
        input,
        sharing: PackSharing::Shared,
        count: 1,
        origin_bytes: 0,
        stamp_bytes: 0,
        sent_at: None,
        has_replays: false,
    };
    let cases = [
        (
            good[..good.len() - 1].to_vec(),
            "stream `default` from `source` cannot be read",
        ),
        ([&good[..], &[0]].concat(), "1 bytes belong to no record"),
        (header(9).to_bytes(), "an unknown input"),
        (header(0).to_bytes(), "more records than origins"),
    ];
    for ((pack, cause), id) in cases.iter().zip(1..) {
        bridge.send_pack(id, "source", pack).await;
        let frames = bridge.until(&Frame::Fail(id)).await;
        assert_error(&frames, cause);
        assert_eq!(frames.len(), 1);
    }
    bridge.send_pack(5, "source", &good).await;
    let packs = packs_in(&bridge.until(&Frame::Ack(5)).await);
    assert_eq!(words_in(&packs), words("a b"));
}

#[tokio::test]
async fn plain_tuples_come_and_go_one_by_one() {
    let (mut bridge, _) = start(|config| _ = config.set("rust.plain.inputs", true)).await;
    bridge
        .send_plain(1, "source", "default", &["a".into()])
        .await;
    let child = Frame::Plain(Emitted {
        task: None,
        stream: "default".into(),
        ids: vec![1],
        body: vec!["a".into()],
    });
    assert_eq!(bridge.until(&Frame::Ack(1)).await, [child]);

    bridge
        .send_plain(4, "source", "default", &["error".into()])
        .await;
    assert_eq!(notices_in(&bridge.until(&Frame::Fail(4)).await), []);
    bridge
        .send_plain(2, "source", "default", &[Value::from(5_i64)])
        .await;
    assert_error(&bridge.until(&Frame::Fail(2)).await, "`text`");
    bridge.send_plain(3, "source", "other", &["a".into()]).await;
    assert_error(
        &bridge.until(&Frame::Fail(3)).await,
        "unknown stream `other`",
    );
}

#[tokio::test]
async fn storm_is_told_the_counts_of_records() {
    let (mut bridge, _) = start(|_| {}).await;
    bridge
        .send_records(1, "source", &words("a b drop error"))
        .await;
    let expected = [
        ("acked", 3),
        ("emitted-default", 2),
        ("executed", 4),
        ("failed", 1),
    ];
    let expected = BTreeMap::from(expected.map(|(name, sum)| (format!("records-{name}"), sum)));
    let mut sums = BTreeMap::new();
    let complete = bridge.find(|frame| {
        if let Frame::Count(name, added) = frame {
            *sums.entry(name).or_default() += added;
        }
        (sums == expected).then_some(())
    });
    complete.await;
}

#[tokio::test]
async fn a_probe_follows_the_emits_of_what_came_before_it() {
    let (mut bridge, _controls) = start(|_| {}).await;
    bridge.send_records(1, "source", &words("a")).await;
    bridge.send_probe(2, "source").await;
    let frames = bridge.until(&Frame::Ack(2)).await.into_iter();
    let packs = frames.filter_map(|frame| match frame {
        Frame::Pack(pack) => Some((pack.is_probe(), pack.ids)),
        _ => None,
    });
    assert_eq!(Vec::from_iter(packs), [(false, vec![1]), (true, vec![2])]);
}
