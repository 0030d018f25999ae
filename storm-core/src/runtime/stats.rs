//! Naming and summing the statistics of tasks.

use super::Topology;
use crate::stats::{ComponentStats, Meter};
use crate::task::Mailbox;

impl Mailbox {
    /// The statistics of the component at index `component`, summed over these tasks of it.
    pub fn stats<'a>(
        topology: &Topology,
        component: usize,
        tasks: impl IntoIterator<Item = &'a Self>,
    ) -> ComponentStats {
        let components = topology.components();
        let spec = &components[component];
        let mut total = Meter::new(spec.inputs.len(), spec.streams.len());
        let mut watermarks = Vec::new();
        let mut queued = spec.endpoint.as_ref().map_or(0, |end| end.unread() as u64);
        for task in tasks {
            total.absorb(&mut task.shared().meter());
            watermarks.push(task.shared().time.watermark());
            queued += task.queued() as u64;
        }
        let inputs = spec.inputs.iter().map(|input| {
            let source = &components[input.source];
            (&*source.id, &*source.streams[input.stream].id)
        });
        let outputs = spec.streams.iter().map(|stream| &*stream.id);
        ComponentStats {
            tasks: watermarks.len(),
            watermarks,
            queued,
            ..ComponentStats::new(&spec.id, &total, inputs, outputs)
        }
    }
}
