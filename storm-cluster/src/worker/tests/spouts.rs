//! What a spout's task sends, and what its spout hears of Storm's answers.

use std::collections::BTreeMap;

use storm_core::internal::Signal;
use tokio::sync::mpsc;

use super::fake_bridge::FakeBridge;
use super::*;

#[derive(Debug, PartialEq)]
enum Heard {
    Acked(String),
    Failed(String, FailureKind),
    Active(bool),
}

/// Emits the words of each line that it is given in one call, each tracked by its own text.
#[spout(output = Word)]
struct Lines {
    #[shared]
    lines: Arc<parking_lot::Mutex<Option<mpsc::Receiver<String>>>>,
    #[shared]
    heard: mpsc::UnboundedSender<Heard>,
}

impl Spout for Lines {
    type Item = String;
    type Id = String;

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = String> + 'static> {
        Ok(source::channel(
            self.lines.lock().take().ok_or("opened twice")?,
        ))
    }

    async fn next(&mut self, line: String, out: &mut SpoutCollector<Self>) -> Result<()> {
        for word in words(&line) {
            out.emit_tracked(word.clone(), word.text).await;
        }
        Ok(())
    }

    async fn ack(&mut self, id: String, _: &mut SpoutCollector<Self>) -> Result<()> {
        Ok(self.heard.send(Heard::Acked(id))?)
    }

    async fn fail(
        &mut self,
        id: String,
        failure: Failure,
        _: &mut SpoutCollector<Self>,
    ) -> Result<()> {
        Ok(self.heard.send(Heard::Failed(id, failure.kind()))?)
    }

    async fn activate(&mut self, _: &mut SpoutCollector<Self>) -> Result<()> {
        Ok(self.heard.send(Heard::Active(true))?)
    }

    async fn deactivate(&mut self, _: &mut SpoutCollector<Self>) -> Result<()> {
        Ok(self.heard.send(Heard::Active(false))?)
    }
}

/// An active [`Lines`] spout, with one bolt after it.
struct SpoutFixture {
    bridge: FakeBridge,
    lines: mpsc::Sender<String>,
    heard: mpsc::UnboundedReceiver<Heard>,
}

impl SpoutFixture {
    async fn start(configure: impl FnOnce(&mut Config)) -> Self {
        Self::start_with(|t, _| configure(t.config_mut())).await
    }

    async fn start_with(wire: impl FnOnce(&mut TopologyBuilder, &StreamRef<Word>)) -> Self {
        let (lines, receiver) = mpsc::channel(8);
        let (tell, heard) = mpsc::unbounded_channel();
        let spout = Lines {
            lines: Arc::new(Some(receiver).into()),
            heard: tell,
        };
        let mut t = TopologyBuilder::new();
        let source = t.spout("source", spout).output();
        // With a limit of its own the spout sends no probes, and its first packs are whole.
        t.config_mut().set_max_spout_pending(1 << 20);
        wire(&mut t, &source);
        t.bolt("sink", Discard).shuffle(&source);
        let mut bridge = FakeBridge::start(&t.build().unwrap(), "source").await;
        bridge.set_active(true).await;
        let mut fixture = Self {
            bridge,
            lines,
            heard,
        };
        assert_eq!(fixture.heard().await, Heard::Active(true));
        fixture
    }

    async fn feed(&self, line: &str) {
        self.lines.send(line.into()).await.unwrap();
    }

    async fn emit(&mut self, line: &str) -> Vec<Emitted<Vec<u8>>> {
        self.feed(line).await;
        let packs = self.bridge.next_packs::<Word>(words(line).len()).await;
        assert_eq!(words_in(&packs), words(line));
        packs
    }

    async fn heard(&mut self) -> Heard {
        let heard = tokio::time::timeout(Duration::from_secs(30), self.heard.recv()).await;
        heard.unwrap().unwrap()
    }
}

#[tokio::test]
async fn the_ack_of_a_pack_acks_each_record() {
    let mut spout = SpoutFixture::start(|_| {}).await;
    let [pack] = &*spout.emit("a b c").await else {
        panic!("the records of one call share a pack");
    };
    assert_eq!(
        (pack.task, &*pack.stream),
        (Some(spout.bridge.tasks("sink")[0]), "default#packs")
    );
    spout.bridge.assert_quiet().await;
    assert!(spout.heard.is_empty());
    spout.bridge.ack(pack.ids[0]).await;
    for text in ["a", "b", "c"] {
        assert_eq!(spout.heard().await, Heard::Acked(text.into()));
    }
}

#[tokio::test]
async fn a_notice_fails_only_its_own_record() {
    let mut spout = SpoutFixture::start(|_| {}).await;
    let pack = spout.emit("a b c").await.remove(0);
    let failure = Failure::new(FailureKind::Dropped);
    let notice = Notice::Failed(failure, set_of([&pack.origins()[1]]));
    spout.bridge.send_notice(&notice).await;
    assert_eq!(
        spout.heard().await,
        Heard::Failed("b".into(), FailureKind::Dropped)
    );
    spout.bridge.ack(pack.ids[0]).await;
    for text in ["a", "c"] {
        assert_eq!(spout.heard().await, Heard::Acked(text.into()));
    }
    assert_eq!(spout.emit("b d").await.len(), 1, "nothing goes alone");
}

#[tokio::test]
async fn a_record_that_has_moved_waits_for_both_trees() {
    let mut spout = SpoutFixture::start(|_| {}).await;
    let pack = spout.emit("a b c").await.remove(0);
    let origins = pack.origins();
    let moved = Notice::Moved {
        tree: 1,
        origins: set_of(&origins[1..]),
    };
    let branched = Notice::Branched {
        tree: 2,
        origins: set_of(&origins[2..]),
    };
    for (notice, tree) in [(moved, 1), (branched, 2)] {
        spout.bridge.send_notice(&notice).await;
        assert_eq!(spout.bridge.next().await, Frame::Adopt(tree));
    }
    spout.bridge.ack(pack.ids[0]).await;
    assert_eq!(spout.heard().await, Heard::Acked("a".into()));
    spout.bridge.assert_quiet().await;
    assert!(spout.heard.is_empty());
    spout.bridge.ack(1).await;
    assert_eq!(spout.heard().await, Heard::Acked("b".into()));
    spout.bridge.fail(2).await;
    assert_eq!(
        spout.heard().await,
        Heard::Failed("c".into(), FailureKind::Unknown)
    );
}

#[tokio::test]
async fn replays_of_a_lost_pack_are_halved_until_they_are_alone() {
    let mut spout = SpoutFixture::start(|_| {}).await;
    let mut packs = spout.emit("a b c d").await;
    for (lost, sizes, sharing) in [
        ("a b c d", [2, 2], PackSharing::Apart),
        ("a b", [1, 1], PackSharing::Alone),
    ] {
        spout.bridge.fail(packs[0].ids[0]).await;
        for text in lost.split(' ') {
            assert_eq!(
                spout.heard().await,
                Heard::Failed(text.into(), FailureKind::PackFailed)
            );
        }
        assert_eq!(
            spout.emit("w x y z").await.len(),
            1,
            "other records are packed as ever"
        );
        packs = spout.emit(lost).await;
        let shape = packs
            .iter()
            .map(|pack| (pack.records::<Word>().len(), pack.sharing()));
        assert_eq!(Vec::from_iter(shape), sizes.map(|size| (size, sharing)));
    }
    for _ in 0..2 {
        spout.bridge.fail(packs[0].ids[0]).await;
        assert_eq!(
            spout.heard().await,
            Heard::Failed("a".into(), FailureKind::Unknown)
        );
        packs = spout.emit("a y z").await;
        assert_eq!(
            Vec::from_iter(packs.iter().map(Emitted::sharing)),
            [PackSharing::Alone, PackSharing::Shared]
        );
    }
}

#[tokio::test]
async fn a_tree_times_out_unless_its_timeout_is_reset() {
    let timeout = Duration::from_secs(3);
    let mut spout = SpoutFixture::start(|config| _ = config.set_message_timeout(timeout)).await;
    let kept = spout.emit("kept").await[0].ids[0];
    spout.emit("late").await;
    while spout.heard.is_empty() {
        spout.bridge.reset(kept).await;
        tokio::time::sleep(timeout / 10).await;
    }
    spout.bridge.ack(kept).await;
    assert_eq!(
        spout.heard().await,
        Heard::Failed("late".into(), FailureKind::TimedOut)
    );
    assert_eq!(spout.heard().await, Heard::Acked("kept".into()));
}

#[tokio::test]
async fn max_pending_counts_records() {
    let mut spout = SpoutFixture::start(|config| _ = config.set_max_spout_pending(2)).await;
    let first = spout.emit("a").await;
    spout.emit("b").await;
    spout.feed("c").await;
    spout.bridge.assert_quiet().await;
    spout.bridge.ack(first[0].ids[0]).await;
    assert_eq!(spout.bridge.next_pack().await.records::<Word>(), words("c"));
}

#[tokio::test]
async fn an_oversized_record_fails_alone() {
    let mut spout = SpoutFixture::start(|config| _ = config.set("rust.record.max.bytes", 8)).await;
    spout.feed("far-too-long a").await;
    let frames = [spout.bridge.next().await, spout.bridge.next().await];
    assert_error(&frames, "`rust.record.max.bytes` is 8");
    assert_eq!(words_in(&packs_in(&frames)), words("a"));
    assert_eq!(
        spout.heard().await,
        Heard::Failed("far-too-long".into(), FailureKind::Failed)
    );
}

#[bolt]
async fn bury(_: DeadLetter<Word>) {}

#[tokio::test]
async fn neither_an_oversized_record_nor_its_dead_letter_is_replayed() {
    let mut spout = SpoutFixture::start_with(|t, source| {
        t.config_mut().set("rust.record.max.bytes", 8);
        let letters = t.retry(source, Retry::times(1_000));
        t.bolt("bury", bury()).shuffle(&letters);
    })
    .await;
    spout.feed("far-too-long").await;
    assert_eq!(
        spout.heard().await,
        Heard::Failed("far-too-long".into(), FailureKind::Failed)
    );
}

#[tokio::test]
async fn a_plain_tuple_has_a_message_id_of_its_own() {
    let mut spout = SpoutFixture::start(|config| _ = config.set("rust.plain.inputs", true)).await;
    spout.feed("a b").await;
    let frames = [spout.bridge.next().await, spout.bridge.next().await];
    let [Frame::Plain(first), Frame::Plain(second)] = frames else {
        panic!("{frames:?}");
    };
    assert_eq!(
        (first.task, &*first.stream, first.body),
        (None, "default", vec!["a".into()])
    );
    spout.bridge.ack(second.ids[0]).await;
    assert_eq!(spout.heard().await, Heard::Acked("b".into()));
}

#[tokio::test]
async fn an_inactive_spout_emits_nothing_but_hears_outcomes() {
    let mut spout = SpoutFixture::start(|_| {}).await;
    let packs = spout.emit("a").await;
    spout.bridge.set_active(false).await;
    assert_eq!(spout.heard().await, Heard::Active(false));
    spout.feed("b").await;
    spout.bridge.ack(packs[0].ids[0]).await;
    assert_eq!(spout.heard().await, Heard::Acked("a".into()));
    spout.bridge.assert_quiet().await;
    spout.bridge.set_active(true).await;
    assert_eq!(spout.bridge.next_pack().await.records::<Word>(), words("b"));
}

#[tokio::test]
async fn a_spout_finishes_only_when_its_trees_have_ended() {
    let mut spout = SpoutFixture::start(|_| {}).await;
    let packs = spout.emit("a").await;
    let SpoutFixture {
        mut bridge,
        lines,
        heard: _heard,
    } = spout;
    drop(lines);
    assert_eq!(bridge.next().await.signal(), Some(Signal::Exhausted));
    assert_eq!(
        bridge.next().await.signal(),
        Some(Signal::Exhausted),
        "it is repeated"
    );
    bridge.ack(packs[0].ids[0]).await;
    bridge
        .find(|frame| frame.signal().filter(|it| *it == Signal::Finished))
        .await;
}

#[tokio::test]
async fn equal_keys_go_to_one_task() {
    let mut t = TopologyBuilder::new();
    t.config_mut().set_max_spout_pending(1 << 20);
    let source = t
        .spout_iter(
            "source",
            words("a b c d e f g h").into_iter().cycle().take(24),
        )
        .output();
    t.bolt("sink", Discard)
        .parallelism(3)
        .fields(&source, Word::TEXT);
    let mut bridge = FakeBridge::start(&t.build().unwrap(), "source").await;
    bridge.set_active(true).await;
    let mut tasks = BTreeMap::new();
    for pack in bridge.next_packs::<Word>(24).await {
        assert!(bridge.tasks("sink").contains(&pack.task.unwrap()));
        for Word { text } in pack.records() {
            assert_eq!(*tasks.entry(text).or_insert(pack.task), pack.task);
        }
    }
    assert!(tasks.values().min() < tasks.values().max());
}

#[tokio::test]
async fn only_packs_that_a_retry_is_sure_to_replay_may_be_skipped() {
    for (line, is_retried, is_replayed) in [
        ("a b", true, true),
        ("a", true, false),
        ("a b", false, false),
    ] {
        let mut spout = SpoutFixture::start_with(|t, source| {
            if is_retried {
                t.retry(source, Retry::times(1));
            }
        })
        .await;
        assert_eq!(spout.emit(line).await[0].is_replayed(), is_replayed);
    }
}

#[tokio::test]
async fn a_spout_without_max_pending_sends_more_as_its_probes_come_back() {
    let mut spout =
        SpoutFixture::start(|config| _ = config.remove(Config::MAX_SPOUT_PENDING)).await;
    spout.feed(&"a ".repeat(100)).await;
    let (mut sent, mut probes) = (0, Vec::new());
    while sent < 4 || probes.is_empty() {
        let pack = spout.bridge.next_pack().await;
        sent += pack.records::<Word>().len();
        probes.extend(pack.is_probe().then(|| pack.ids[0]));
    }
    assert_eq!(sent, 4);
    while let Some(pack) = spout.bridge.next_unless_quiet().await {
        let Frame::Pack(pack) = pack else {
            panic!("{pack:?}")
        };
        assert!(pack.is_probe(), "the limit has been passed");
        probes.push(pack.ids[0]);
    }
    // No record is ever acked, as if a window held them all.
    while sent < 100 {
        for probe in probes.drain(..) {
            spout.bridge.ack(probe).await;
        }
        let pack = spout.bridge.next_pack().await;
        sent += pack.records::<Word>().len();
        probes.extend(pack.is_probe().then(|| pack.ids[0]));
    }
    assert!(spout.heard.is_empty());
}
