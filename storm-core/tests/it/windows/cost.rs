//! What a window that slides by one step costs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use storm_core::prelude::*;
use storm_core::testing::BoltTest;

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Range {
    first: u32,
    last: u32,
}

fn only(n: u32) -> Range {
    Range { first: n, last: n }
}

/// Joins ranges of numbers, and panics unless each follows the one before it.
#[bolt(output = Range)]
struct Concatenate {
    #[shared]
    merges: Arc<AtomicU64>,
}

fn append(range: &mut Option<(u32, u32)>, (first, last): (u32, u32)) {
    assert!(range.is_none_or(|(_, end)| end + 1 == first));
    *range = Some((range.map_or(first, |(start, _)| start), last));
}

impl FoldBolt for Concatenate {
    type Input = Range;
    type Key = ();
    type Accumulator = Option<(u32, u32)>;

    fn fold(&mut self, range: &mut Self::Accumulator, input: &Range) -> Result<()> {
        append(range, (input.first, input.last));
        Ok(())
    }

    fn merge(&mut self, range: &mut Self::Accumulator, later: &Self::Accumulator) {
        self.merges.fetch_add(1, Ordering::Relaxed);
        later.iter().for_each(|later| append(range, *later));
    }

    async fn finish(
        &mut self,
        (): &(),
        _: Bounds,
        range: Self::Accumulator,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let (first, last) = range.ok_or("an empty window")?;
        out.emit(Range { first, last }).await;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_fold_merges_a_few_times_for_each_window_however_long() {
    for (length, slide) in [(9, 1), (100, 1), (1_000, 1), (301, 3)] {
        let merges = Arc::<AtomicU64>::default();
        let bolt = Concatenate {
            merges: merges.clone(),
        };
        let mut test = BoltTest::start_with(bolt, |bolt| {
            bolt.sliding_window(Span::Count(length), Span::Count(slide))
        })
        .await
        .unwrap();
        test.feed_all((1..=3 * length).map(only)).await;
        let windows = Vec::from_iter((1..=3 * length / slide).map(|step| Range {
            first: (step * slide).saturating_sub(length) + 1,
            last: step * slide,
        }));
        assert_eq!(test.out.take(), windows);
        let each = merges.load(Ordering::Relaxed) / windows.len() as u64;
        assert!(each <= 15, "{each} merges at a length of {length}");
    }
}
