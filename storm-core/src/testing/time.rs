//! Event time for a bolt under test, whose senders act as spouts with one partition would.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::{BoltTest, Fed};
use crate::ack::{Anchor, Record, Root};
use crate::api::Prototype;
use crate::builder::{BoltDeclarer, StreamRef};
use crate::channel::{Batch, Body, NEVER, Progress, SenderId, Signal, Stamp};
use crate::error::Result;
use crate::graph::StreamSpec;
use crate::runtime::Bolt;
use crate::task::millis;
use crate::tuple::Tuple;

#[derive(Default)]
pub(super) struct Senders(Mutex<HashMap<SenderId, Sender>>);

struct Sender {
    watermark: i64,
    /// The times of the inputs that are pending, or have failed and not come again.
    unacked: Vec<(i64, Root)>,
}

impl<B: Bolt<Kind>, Kind> BoltTest<B, Kind> {
    /// Like [`start_with`](Self::start_with), behind a spout with event time. Give the inputs their
    /// times with [`feed_at`](Self::feed_at); only [`advance_watermark`](Self::advance_watermark)
    /// moves the watermark.
    ///
    /// With [`start_in`](Self::start_in), declare `event_time` on the stand-in instead. Each tuple that
    /// is fed then moves its sender's watermark.
    ///
    /// # Errors
    /// As [`start`](Self::start).
    pub async fn start_in_event_time(
        bolt: B,
        settings: impl FnOnce(BoltDeclarer<'_, B, Kind>) -> BoltDeclarer<'_, B, Kind>,
    ) -> Result<Self>
    where
        B: Prototype,
    {
        Self::start_alone(bolt, true, settings).await
    }

    /// Like [`feed`](Self::feed), for an input with the event time `millis`. One behind the watermark
    /// is late, unless an input with that time has failed, which makes it a replay.
    ///
    /// # Panics
    /// If the bolt's first stream has no event time, or as `feed`.
    pub async fn feed_at(&mut self, millis: i64, input: B::Input) -> Fed {
        self.feed_timed(self.first_sender(), millis, input).await
    }

    /// Like [`feed_at`](Self::feed_at), for one sender.
    ///
    /// # Panics
    /// If the stream has no event time, or as [`feed_from`](Self::feed_from).
    pub async fn feed_from_at<T: Tuple>(
        &mut self,
        stream: &StreamRef<T>,
        task_index: usize,
        millis: i64,
        tuple: T,
    ) -> Fed {
        self.feed_timed(self.sender(stream, task_index), millis, tuple)
            .await
    }

    /// Brings the watermark of every sender with event time to `millis`, unless it is further.
    pub async fn advance_watermark(&mut self, millis: i64) {
        for input in 0..self.harness.spec().inputs.len() {
            let senders = self.tasks_of(input).iter().map(|&task| (input, task));
            for sender in senders.filter(|&sender| self.has_source_time(sender)) {
                self.announce(sender, millis.min(Stamp::FARTHEST));
            }
        }
        self.settle().await;
    }

    async fn feed_timed<T: Send + 'static>(
        &mut self,
        sender: SenderId,
        millis: i64,
        tuple: T,
    ) -> Fed {
        assert!(
            self.has_source_time(sender),
            "the stream has no event time: use `start_in_event_time`"
        );
        let fed = self.start_tree();
        self.deliver_at(sender, Some(millis), (tuple, Anchor::one(fed.root)));
        self.settle().await;
        fed
    }

    fn stream_of(&self, (input, _): SenderId) -> &StreamSpec {
        let input = &self.harness.spec().inputs[input];
        &self.harness.topology.components()[input.source].streams[input.stream]
    }

    pub(super) fn has_source_time(&self, sender: SenderId) -> bool {
        self.stream_of(sender).has_source_time()
    }

    /// Without `time`, a record has the one that its stream declares, or else the watermark's.
    pub(super) fn deliver_at<T: Send + 'static>(
        &self,
        id: SenderId,
        time: Option<i64>,
        record: Record<T>,
    ) {
        let declared = self.stream_of(id).time.as_ref();
        let batch = Batch::new(vec![record]);
        let (time, stamp) = self.with_sender(id, |sender| {
            let time = time
                .or_else(|| declared?.stamps(&batch, &mut |_, _| {})[0].time())
                .unwrap_or(sender.watermark.max(-Stamp::FARTHEST));
            let mut log = self.harness.recorder.log();
            let has_failed = |&(own, root): &(i64, Root)| {
                own == time && matches!(log.input(root).outcome, Some(Err(_)))
            };
            let replayed = sender
                .unacked
                .iter()
                .position(has_failed)
                .map(|index| sender.unacked.remove(index));
            sender
                .unacked
                .extend(batch.root(0).map(|root| (time, root)));
            (
                time,
                Stamp::at(time).late_if(time < sender.watermark && replayed.is_none()),
            )
        });
        self.deliver_message(id, Body::Batch(batch.with_stamps(vec![stamp])));
        if let Some(rules) = declared.map(|it| it.rules).filter(|rules| !rules.is_manual) {
            self.announce(
                id,
                time.saturating_sub(millis(rules.lag)).min(Stamp::FARTHEST),
            );
        }
    }

    fn announce(&self, id: SenderId, watermark: i64) {
        let progress = self.with_sender(id, |sender| {
            let mut log = self.harness.recorder.log();
            sender
                .unacked
                .retain(|&(_, root)| log.input(root).outcome != Some(Ok(())));
            sender.watermark = sender.watermark.max(watermark);
            let earliest = sender
                .unacked
                .iter()
                .map(|(time, _)| *time)
                .fold(i64::MAX, i64::min);
            Progress {
                replay_frontier: Some(earliest),
                ..Progress::at(sender.watermark)
            }
        });
        self.deliver_signal(id, Signal::Progress(progress));
    }

    fn with_sender<T>(&self, id: SenderId, change: impl FnOnce(&mut Sender) -> T) -> T {
        let new = || Sender {
            watermark: NEVER,
            unacked: Vec::new(),
        };
        change(self.senders.0.lock().entry(id).or_insert_with(new))
    }
}
