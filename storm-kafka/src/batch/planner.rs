//! Cutting the next batch from what a survey has found.

use storm_core::Result;

use super::Options;
use super::client::resume;
use super::plan::{OffsetRange, OffsetRanges};
use super::survey::Survey;
use crate::source::FirstOffset;
use crate::trouble::Trouble;

/// `None` if there is nothing to read or to remember. A batch is planned even without records when
/// it fixes where a partition begins, which a later run might otherwise put further on.
pub(super) fn next_batch(
    previous: Option<&OffsetRanges>,
    survey: &Survey,
    options: &Options,
    trouble: &Trouble,
) -> Result<Option<OffsetRanges>> {
    let skips_backlog = previous.is_none() && options.first_offset == FirstOffset::Latest;
    if skips_backlog && !survey.is_whole {
        return Ok(None);
    }
    let mut ends = previous.map(OffsetRanges::ends).unwrap_or_default();
    let mut plan = OffsetRanges::default();
    let mut is_news = previous.is_none();
    for (address, seen) in &survey.partitions {
        let ((topic, partition), extent) = (address.clone(), &seen.extent);
        let known = ends.remove(address);
        let from = match known {
            Some(next) => resume((&topic, partition), (next, next), extent, trouble)?,
            None if skips_backlog => extent.end,
            None => seen.at_time.unwrap_or(extent.start).min(extent.end),
        };
        let to = (extent.end).min(from.saturating_add(options.batch_size.into()));
        is_news |= known != Some(to);
        plan.ranges.push(OffsetRange {
            topic,
            partition,
            from,
            to,
        });
    }
    let unseen = ends
        .into_iter()
        .map(|((topic, partition), end)| OffsetRange {
            topic,
            partition,
            from: end,
            to: end,
        });
    plan.ranges.extend(unseen);
    Ok(is_news.then_some(plan))
}
