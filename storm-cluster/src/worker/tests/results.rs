//! A bolt with windows, whose results start trees of their own.

use storm_core::internal::Signal;

use super::fake_bridge::FakeBridge;
use super::*;

#[bolt(output = Word)]
struct Concatenate;

impl FoldBolt for Concatenate {
    type Input = Word;
    type Key = ();
    type Accumulator = String;

    fn fold(&mut self, text: &mut String, word: &Word) -> Result<()> {
        text.push_str(&word.text);
        Ok(())
    }

    fn merge(&mut self, text: &mut String, later: &String) {
        text.push_str(later);
    }

    async fn finish(
        &mut self,
        (): &(),
        _: Bounds,
        text: String,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        out.emit(word(text)).await;
        Ok(())
    }
}

/// The chain of "source", "fold" and a [`Scripted`] "sink".
fn folding() -> Topology {
    let mut t = TopologyBuilder::new();
    t.store(Store::memory());
    let source = t.spout_iter("source", Vec::<Word>::new()).output();
    let results = t
        .bolt("fold", Concatenate)
        .tumbling_window(Span::Count(2))
        .global(&source)
        .output();
    t.bolt(
        "sink",
        Scripted {
            controls: chain(|_| {}).1,
        },
    )
    .shuffle(&results);
    t.build().unwrap()
}

/// The next result, and its tree.
async fn next_result(bridge: &mut FakeBridge) -> (Vec<Word>, u64) {
    let (mut opened, mut result) = (None, None);
    let find = |frame| match frame {
        Frame::Open(id, trees) => opened.replace((id, trees[0])).and(None),
        Frame::Pack(pack) if !pack.records::<Word>().is_empty() => result.replace(pack).and(None),
        Frame::AdoptThrough(tree) => result.take().map(|pack| {
            assert_eq!(opened, Some((pack.ids[0], tree)));
            (pack.records(), tree)
        }),
        _ => None,
    };
    bridge.find(find).await
}

#[tokio::test]
async fn a_lost_result_is_sent_again_and_the_end_waits_for_its_ack() {
    let mut bridge = FakeBridge::start(&folding(), "fold").await;
    bridge.send_records(1, "source", &words("a b")).await;
    let (result, first) = next_result(&mut bridge).await;
    assert_eq!(result, words("ab"));
    bridge.relay_outcome(first, false).await;
    let (result, second) = next_result(&mut bridge).await;
    assert!(result == words("ab") && second != first);

    bridge.send_signal("source", Signal::Finished).await;
    while let Some(frame) = bridge.next_unless_quiet().await {
        assert_ne!(frame.signal(), Some(Signal::Finished));
    }
    bridge.relay_outcome(second, true).await;
    bridge
        .find(|frame| frame.signal().filter(|it| *it == Signal::Finished))
        .await;
}

#[tokio::test]
async fn the_failure_of_a_result_goes_through_the_relay() {
    let mut bridge = FakeBridge::start(&folding(), "sink").await;
    bridge.send_records(1, "fold", &words("error")).await;
    let notices = |frame| match frame {
        Frame::NoticesThrough(task, notices) => Some((task, notices)),
        _ => None,
    };
    let (task, notices) = bridge.find(notices).await;
    assert_eq!(task, bridge.tasks("fold")[0]);
    assert!(matches!(&*notices, [Notice::Failed(..)]), "{notices:?}");
}
