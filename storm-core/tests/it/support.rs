//! Components that let a test see what happened.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use storm_core::Summary;
use storm_core::prelude::*;
use tokio::time::Instant;

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Clone, Debug, PartialEq, Tuple)]
pub(crate) struct N {
    pub(crate) n: u64,
}

/// A list that components add to.
#[derive(Debug)]
pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Clone> Log<T> {
    pub(crate) fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub(crate) fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) fn sorted(&self) -> Vec<T>
    where
        T: Ord,
    {
        let mut all = self.all();
        all.sort();
        all
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Heard {
    pub(crate) id: u64,
    pub(crate) failure: Option<Failure>,
    pub(crate) at: Instant,
}

impl Log<Heard> {
    pub(crate) fn acked(&self) -> Vec<u64> {
        let mut ids: Vec<_> = (self.all().iter())
            .filter(|heard| heard.failure.is_none())
            .map(|heard| heard.id)
            .collect();
        ids.sort_unstable();
        ids
    }

    /// Each failed id with its reason, by id.
    pub(crate) fn failed(&self) -> Vec<(u64, String)> {
        let mut failed: Vec<_> = (self.all().into_iter())
            .filter_map(|heard| Some((heard.id, heard.failure?.to_string())))
            .collect();
        failed.sort();
        failed
    }
}

/// Emits `0..count`, each tracked under its own number.
#[spout(output = N)]
pub(crate) struct Numbers {
    count: u64,
    #[shared]
    heard: Log<Heard>,
}

impl Spout for Numbers {
    type Item = u64;
    type Id = u64;

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = u64> + 'static> {
        Ok(source::iter(0..self.count))
    }

    async fn next(&mut self, n: u64, out: &mut SpoutCollector<Self>) -> Result<()> {
        out.emit_tracked(N { n }, n).await;
        Ok(())
    }

    async fn ack(&mut self, id: u64, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.heard.push(Heard {
            id,
            failure: None,
            at: Instant::now(),
        });
        Ok(())
    }

    async fn fail(
        &mut self,
        id: u64,
        failure: Failure,
        _: &mut SpoutCollector<Self>,
    ) -> Result<()> {
        self.heard.push(Heard {
            id,
            failure: Some(failure),
            at: Instant::now(),
        });
        Ok(())
    }
}

/// A builder with the spout `numbers`, its stream, and what it will hear.
pub(crate) fn numbers(count: u64) -> (TopologyBuilder, StreamRef<N>, Log<Heard>) {
    let (mut t, heard) = (TopologyBuilder::new(), Log::default());
    let stream = t
        .spout(
            "numbers",
            Numbers {
                count,
                heard: heard.clone(),
            },
        )
        .output();
    (t, stream, heard)
}

#[bolt]
pub(crate) async fn forward(input: N, out: &mut Output<N>) {
    out.emit(input).await;
}

#[bolt]
pub(crate) async fn record(input: N, #[shared] log: &Log<u64>) {
    log.push(input.n);
}

#[bolt]
pub(crate) async fn slow(input: N, out: &mut Output<N>, delay: &Duration) {
    tokio::time::sleep(*delay).await;
    out.emit(input).await;
}

#[bolt]
pub(crate) async fn refuse(_: N) -> Result<()> {
    Err("no".into())
}

/// Panics without the hook's noise.
pub(crate) fn crash() -> ! {
    std::panic::resume_unwind(Box::new("boom"))
}

/// Runs to the end. On the paused clock, a stall shows at once as the time limit.
pub(crate) async fn run(t: TopologyBuilder) -> Summary {
    let ended = tokio::time::timeout(secs(100_000), t.build().unwrap().run()).await;
    ended.expect("the topology stalled").unwrap()
}
