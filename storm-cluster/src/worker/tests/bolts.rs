//! What a bolt's task makes of Storm tuples.

use std::collections::BTreeMap;

use storm_core::Value;

use super::fake_bridge::{FakeBridge, UNTRACKED};
use super::*;
use crate::worker::wire::pack::{self, PackContent};

async fn start(configure: impl FnOnce(&mut Config)) -> (FakeBridge, Arc<Controls>) {
    let (topology, controls) = chain(configure);
    (FakeBridge::start(&topology, "bolt").await, controls)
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
    for pack in packs {
        assert_eq!(pack.task, Some(bridge.tasks("sink")[0]));
        assert_eq!((&*pack.stream, &*pack.ids), ("default#packs", &[7][..]));
        assert!(!pack.is_alone());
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
async fn an_error_or_a_panic_fails_only_its_own_pack() {
    for (bad, cause) in [("error", "told to fail"), ("panic", "told to panic")] {
        let (mut bridge, _) = start(|_| {}).await;
        bridge
            .send_records(1, "source", &words(&format!("drop {bad} drop")))
            .await;
        bridge.send_records(2, "source", &words("drop")).await;
        let frames = bridge.until(&Frame::Ack(2)).await;
        assert_error(&frames, cause);
        let answers = frames.iter().filter(|it| !matches!(it, Frame::Error(_)));
        assert_eq!(Vec::from_iter(answers), [&Frame::Fail(1)]);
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
        let pack = bridge.pack_of("source", &[word(id.to_string())], true);
        bridge.send_pack(id, "source", &pack).await;
    }
    let packs = packs_in(&bridge.until(&Frame::Ack(3)).await);
    assert_eq!(packs.len(), 3);
    for (pack, id) in packs.iter().zip(1..) {
        assert_eq!(
            (pack.records(), &*pack.ids),
            (vec![word(id.to_string())], &[id][..])
        );
        assert!(pack.is_alone());
    }
}

#[tokio::test]
async fn an_emit_is_anchored_to_each_pack_that_is_still_open() {
    let mut bridge = start_joiner().await;
    bridge.send_records(1, "source", &words("a")).await;
    bridge
        .send_records(2, "source", &words("b c fail-first"))
        .await;
    bridge
        .find(|frame| (frame == Frame::Fail(1)).then_some(()))
        .await;
    bridge.send_records(3, "source", &words("join")).await;
    let (mut anchors, mut acked) = (Vec::new(), Vec::new());
    while acked.len() < 2 {
        match bridge.next().await {
            Frame::Pack(pack) if acked.is_empty() => anchors.push(pack.ids),
            Frame::Ack(id) => acked.push(id),
            Frame::Reset(_) => {}
            other => panic!("unexpected {other:?}"),
        }
    }
    acked.sort_unstable();
    assert_eq!((anchors, acked), (vec![vec![2, 3]], vec![2, 3]));
}

#[tokio::test]
async fn a_ticket_resets_the_timeout_of_its_pack() {
    let mut bridge = start_joiner().await;
    bridge.send_records(1, "source", &words("a")).await;
    bridge.send_records(2, "source", &words("reset")).await;
    assert_eq!(bridge.next().await, Frame::Reset(1));
}

#[tokio::test]
async fn a_pack_that_advances_has_its_timeout_reset() {
    let (mut bridge, controls) = start(short_timeout).await;
    bridge.send_records(1, "source", &words("wait wait")).await;
    bridge.assert_quiet().await;
    controls.permits.add_permits(1);
    assert_eq!(bridge.next().await, Frame::Reset(1));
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
async fn an_oversized_record_fails_its_pack_and_the_task_goes_on() {
    let (mut bridge, _) = start(|config| _ = config.set("rust.record.max.bytes", 100)).await;
    bridge
        .send_records(1, "source", &[word("x".repeat(200))])
        .await;
    bridge.send_records(2, "source", &words("small")).await;
    let frames = bridge.until(&Frame::Ack(2)).await;
    assert_error(&frames, "`rust.record.max.bytes` is 100");
    assert!(frames.contains(&Frame::Fail(1)) && !frames.contains(&Frame::Ack(1)));
    assert_eq!(words_in(&packs_in(&frames)), words("small"));
}

#[tokio::test]
async fn a_huge_record_takes_one_storm_tuple_for_each_64_kib() {
    let (mut bridge, _) = start(|_| {}).await;
    let huge = [word("x".repeat(4 << 16))];
    bridge.send_records(1, "source", &huge).await;
    assert_eq!(bridge.next_pack().await.records::<Word>(), huge);
    let mut fillers = 0;
    while fillers < 3 {
        if let Frame::Pack(pack) = bridge.next().await {
            assert_eq!((pack.content(), &*pack.ids), (PackContent::Filler, &[][..]));
            fillers += 1;
        }
    }
    bridge.send_pack(UNTRACKED, "source", &pack::filler()).await;
    bridge.assert_quiet().await;
}

#[tokio::test]
async fn an_undecodable_pack_fails_whole_and_the_task_goes_on() {
    let (mut bridge, _) = start(|_| {}).await;
    let good = bridge.pack_of("source", &words("a b"), false);
    let cases = [
        (
            good[..good.len() - 1].to_vec(),
            "stream `default` from `source` cannot be read",
        ),
        ([&good[..], &[0]].concat(), "1 bytes belong to no record"),
        (
            pack::records_header(9, 1, false).to_vec(),
            "an unknown input",
        ),
        (vec![0xff; 9], "unknown kind of pack"),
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
