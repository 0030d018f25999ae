//! The settings of a sink.

use std::time::Duration;

use super::declarer::BoltDeclarer;
use super::stream_ref::StreamRef;
use crate::api::{Sink, SinkKind};
use crate::graph::{DeadLetter, SinkSpec};

/// The settings of a [`Sink`]. Under checkpoints a batch is one task's rows of a whole epoch, so only
/// [`refused`](Self::refused) counts there.
impl<S: Sink> BoltDeclarer<'_, S, SinkKind> {
    /// The most rows in a batch, and at least one. The default is 4,096.
    pub fn batch_rows(self, rows: usize) -> Self {
        self.change_sink(|sink| sink.most_rows = rows.max(1))
    }

    /// A batch is full once its rows take about this much memory. The default is 4 MiB.
    pub fn batch_bytes(self, bytes: usize) -> Self {
        self.change_sink(|sink| sink.most_bytes = bytes.max(1))
    }

    /// How long a row waits for others to fill its batch. The default is 10 ms.
    pub fn linger(self, span: Duration) -> Self {
        self.change_sink(|sink| sink.linger = span.min(Duration::from_secs(365 * 24 * 3600)))
    }

    /// The stream, called `refused`, of the rows that the sink [refuses](crate::SinkBatch::refuse).
    ///
    /// Without a subscriber each is reported, and its input fails. Under checkpoints it stays in the
    /// store instead, until a later run has a subscriber.
    pub fn refused(&mut self) -> StreamRef<DeadLetter<S::Input>> {
        let refused = self.add_stream("refused".to_owned());
        if let Some(sink) = self.spec_mut().and_then(|spec| spec.sink.as_mut()) {
            sink.refused = Some(refused.address.stream);
        }
        refused
    }

    fn change_sink(self, change: impl FnOnce(&mut SinkSpec)) -> Self {
        self.change(|spec| _ = spec.sink.as_mut().map(change))
    }
}
