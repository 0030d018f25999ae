//! Counts of records for Storm's metrics, whose own counters see only packs.

use std::collections::HashMap;

use storm_core::stats::ComponentStats;

use super::transport::BridgeTransport;
use super::wire::frame::Outbound;

/// The totals that Storm has been told.
#[derive(Default)]
pub(super) struct PublishedCounts(HashMap<String, u64>);

impl PublishedCounts {
    pub(super) fn publish(&mut self, stats: &ComponentStats, transport: &BridgeTransport) {
        let emitted = (stats.outputs.iter())
            .map(|output| (format!("records-emitted-{}", output.stream), output.emitted));
        let others = [
            ("records-executed", stats.executed()),
            ("records-acked", stats.acked()),
            ("records-failed", stats.failed()),
        ];
        if let Some(last) = stats
            .checkpoint
            .as_ref()
            .filter(|last| self.0.get("checkpoints") != Some(&last.number))
        {
            self.0.insert("checkpoints".to_owned(), last.number);
            // Storm takes only counters from a task, so each mean is a ratio of two.
            let samples = [
                ("checkpoints-sampled", 1),
                ("checkpoint-millis", last.duration.as_millis() as u64),
                ("checkpoint-bytes", last.bytes),
            ];
            for (name, added) in samples {
                transport.send_frame(Outbound::Count(name, added));
            }
        }
        for (name, total) in emitted.chain(others.map(|(name, total)| (name.to_owned(), total))) {
            let told = self.0.get(&name).copied();
            if told != Some(total) {
                // A bolt that starts again after its end counts from zero.
                let added = total.checked_sub(told.unwrap_or(0)).unwrap_or(total);
                transport.send_frame(Outbound::Count(&name, added));
                self.0.insert(name, total);
            }
        }
    }
}
