//! Plans the next batch from a snapshot of the partitions.

use storm_core::Result;

use super::BatchOptions;
use super::client::resume;
use super::plan::{OffsetRange, OffsetRanges};
use super::watcher::Snapshot;
use crate::reporter::ErrorReporter;
use crate::source::FirstOffset;

/// Returns `None` if nothing has changed. A batch without records is still planned to store where a
/// new partition begins, since a later run could otherwise begin further on.
pub(super) fn next_batch(
    previous: Option<&OffsetRanges>,
    snapshot: &Snapshot,
    options: &BatchOptions,
    reporter: &ErrorReporter,
) -> Result<Option<OffsetRanges>> {
    let skips_backlog = previous.is_none() && options.source.first_offset == FirstOffset::Latest;
    if skips_backlog && !snapshot.is_complete {
        return Ok(None);
    }
    let mut ends = previous.map(OffsetRanges::ends).unwrap_or_default();
    let mut plan = OffsetRanges::default();
    let mut has_changed = previous.is_none();
    for (topic_partition, seen) in &snapshot.partitions {
        let ((topic, partition), bounds) = (topic_partition.clone(), &seen.bounds);
        let known = ends.remove(topic_partition);
        let from = match known {
            Some(next) => resume((&topic, partition), (next, next), bounds, reporter)?,
            None if skips_backlog => bounds.end,
            None => seen.at_time.unwrap_or(bounds.start).min(bounds.end),
        };
        let to = (bounds.end).min(from.saturating_add(options.batch_size.into()));
        has_changed |= known != Some(to);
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
    Ok(has_changed.then_some(plan))
}
