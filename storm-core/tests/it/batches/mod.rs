//! Batch spouts, batch bolts and transactional bolts.

mod bolts;
pub(crate) mod faults;
mod transactional;

use storm_core::prelude::*;

use crate::state::{Word, words};

/// Emits one text as each batch.
#[spout(output = Word)]
struct Script<const OPAQUE: bool> {
    batches: Vec<String>,
}

impl<const OPAQUE: bool> BatchSpout for Script<OPAQUE> {
    /// The batch's index and its text.
    type Plan = (usize, String);

    const OPAQUE: bool = OPAQUE;

    async fn plan(&mut self, previous: Option<&Self::Plan>) -> Result<NextBatch<Self::Plan>> {
        let index = previous.map_or(0, |(index, _)| index + 1);
        let text = self.batches.get(index).cloned();
        Ok(text.map_or(NextBatch::End, |text| NextBatch::Ready((index, text))))
    }

    async fn emit(
        &mut self,
        (_, text): Self::Plan,
        _: Attempt,
        _: &TaskContext,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        for word in words(&text) {
            out.emit(word).await;
        }
        Ok(())
    }
}

fn script<const OPAQUE: bool>(batches: &[&str]) -> Script<OPAQUE> {
    let batches = batches.iter().map(|&text| text.into()).collect();
    Script { batches }
}

/// A builder with the batch spout `words`, and its stream.
pub(crate) fn scripted<const OPAQUE: bool>(batches: &[&str]) -> (TopologyBuilder, StreamRef<Word>) {
    let mut t = TopologyBuilder::new();
    let words = t.batch_spout("words", script::<OPAQUE>(batches)).output();
    (t, words)
}

/// Counts words, and emits those of each batch once they are stored.
#[bolt(output = Word)]
pub(crate) struct Total<const OPAQUE: bool>;

impl<const OPAQUE: bool> TransactionalBolt for Total<OPAQUE> {
    type Input = Word;
    type Key = Text;
    type Change = u64;
    type Value = u64;

    const OPAQUE: bool = OPAQUE;

    async fn execute(&mut self, _: Word, seen: &mut u64) -> Result<()> {
        *seen += 1;
        Ok(())
    }

    async fn apply(&mut self, seen: u64, total: &mut Entry<'_, Text, u64>) -> Result<()> {
        match &**total.key() {
            "error" => return Err("no".into()),
            "odd" if total.get().is_some() => _ = total.remove(),
            _ => *total.or_default() += seen,
        }
        Ok(())
    }

    async fn finish_batch(
        &mut self,
        totals: &State<Text, u64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        for (text, _) in totals.iter() {
            out.emit(Word { text: text.clone() }).await;
        }
        Ok(())
    }
}

/// Notes the era and the id of each batch that it is given.
#[bolt]
struct NoteEras {
    #[shared]
    commits: tokio::sync::mpsc::UnboundedSender<(u64, u64)>,
}

impl BatchBolt for NoteEras {
    type Input = Word;

    const COMMITTER: bool = true;

    async fn prepare(&mut self, attempt: Attempt, _: &TaskContext) -> Result<()> {
        Ok(self.commits.send((attempt.era(), attempt.txid()))?)
    }

    async fn execute(&mut self, _: Word, _: &mut Collector<Self>) -> Result<()> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn the_era_changes_only_when_transaction_ids_start_over() -> Result<()> {
    let (commits, mut noted) = tokio::sync::mpsc::unbounded_channel();
    let store = Store::memory();
    for (store, batches) in [(store.clone(), 1), (store, 2), (Store::memory(), 1)] {
        let mut t = TopologyBuilder::new();
        t.store(store);
        let batches = vec!["word".to_owned(); batches];
        let words = t.batch_spout("words", Script::<false> { batches }).output();
        let commits = commits.clone();
        t.bolt("note", NoteEras { commits }).shuffle(&words);
        t.build()?.run().await?;
    }
    let (first, resumed, afresh) = (noted.try_recv()?, noted.try_recv()?, noted.try_recv()?);
    assert_eq!((first.1, resumed.1, afresh.1), (1, 2, 1));
    assert_eq!(first.0, resumed.0);
    assert_ne!(first.0, afresh.0);
    Ok(())
}
