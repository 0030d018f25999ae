//! The same count in batches, so that each line counts exactly once.

use storm_core::prelude::*;
use storm_kafka::KafkaBatchSpout;

use super::{Line, Total, Word, words_of};

#[bolt(output = Word)]
struct Split;

impl BatchBolt for Split {
    type Input = Line;

    async fn execute(&mut self, line: Line, out: &mut Collector<Self>) -> Result<()> {
        for word in words_of(&line) {
            out.emit(word).await;
        }
        Ok(())
    }
}

#[bolt(output = Total)]
struct Count;

impl TransactionalBolt for Count {
    type Input = Word;
    type Key = Text;
    type Change = u64;
    type Value = u64;

    async fn execute(&mut self, _: Word, seen: &mut u64) -> Result<()> {
        *seen += 1;
        Ok(())
    }

    async fn apply(&mut self, seen: u64, total: &mut Entry<'_, Text, u64>) -> Result<()> {
        *total.or_default() += seen;
        Ok(())
    }

    /// A commit that is repeated writes the same totals again.
    async fn finish_batch(
        &mut self,
        totals: &State<Text, u64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        for (word, &count) in totals.iter() {
            let word = word.clone();
            out.emit(Total { word, count }).await;
        }
        Ok(())
    }
}

pub(crate) fn count(
    t: &mut TopologyBuilder,
    read: KafkaBatchSpout<Vec<u8>, String>,
    state: &str,
) -> Result<StreamRef<Total>> {
    t.store(match state.contains("://") {
        true => Store::redis(state, "kafka-word-count")?,
        false => Store::redb(state),
    });
    let lines = t.batch_spout("lines", read).parallelism(2).outputs();
    let split = t.bolt("split", Split).parallelism(2);
    let words = split.shuffle(&lines.records).output();
    let count = t.bolt("count", Count).parallelism(2);
    Ok(count.fields(&words, Word::WORD).output())
}
