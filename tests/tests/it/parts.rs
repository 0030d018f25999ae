//! Components that many cases use. Each keeps its notes under its own id.

use std::collections::BTreeSet;
use std::time::Duration;

use storm_core::prelude::*;
use storm_core::{Failure, FailureKind};
use storm_tests::Journal;

#[derive(Clone, Debug, Tuple)]
pub(crate) struct Number {
    pub value: u64,
}

pub(crate) async fn sleep_millis(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

/// Emits its task's share of `0..count`, tracked, and replays nothing.
#[spout(output = Number)]
pub(crate) struct Numbers {
    journal: Journal,
    count: u64,
    /// How many notes on `ready` it waits for.
    after_ready: usize,
    #[transient]
    id: String,
    #[transient]
    outcomes: Outcomes,
    #[transient]
    pending: usize,
}

/// What a [`Numbers`] task notes as it closes.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Outcomes {
    pub acked: Vec<u64>,
    pub failed: Vec<(u64, FailureKind)>,
    pub reasons: BTreeSet<String>,
    pub most_pending: usize,
}

impl Outcomes {
    /// Of all the spout's tasks, sorted.
    pub(crate) fn of(journal: &Journal, spout: &str) -> Self {
        let mut all = Self::default();
        for task in journal.notes::<Self>(spout) {
            all.acked.extend(task.acked);
            all.failed.extend(task.failed);
            all.reasons.extend(task.reasons);
            all.most_pending = all.most_pending.max(task.most_pending);
        }
        all.acked.sort();
        all.failed.sort();
        all
    }

    pub(crate) fn failed_values(&self) -> Vec<u64> {
        self.failed.iter().map(|(value, _)| *value).collect()
    }
}

impl Numbers {
    pub(crate) fn new(journal: &Journal, count: u64) -> Self {
        Self {
            journal: journal.clone(),
            count,
            after_ready: 0,
            id: String::new(),
            outcomes: Outcomes::default(),
            pending: 0,
        }
    }

    pub(crate) fn after_ready(self, notes: usize) -> Self {
        Self {
            after_ready: notes,
            ..self
        }
    }
}

impl Spout for Numbers {
    type Item = u64;
    type Id = u64;

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = u64> + 'static> {
        use futures_util::{FutureExt, stream};
        self.id = cx.component_id().to_owned();
        let share = (cx.task_index() as u64..self.count).step_by(cx.task_count());
        let (journal, notes) = (self.journal.clone(), self.after_ready);
        let ready = async move {
            journal.reaches("ready", notes).await;
            stream::iter(share)
        };
        Ok(ready.flatten_stream())
    }

    async fn next(&mut self, value: u64, out: &mut SpoutCollector<Self>) -> Result<()> {
        out.emit_tracked(Number { value }, value).await;
        self.pending += 1;
        self.outcomes.most_pending = self.outcomes.most_pending.max(self.pending);
        Ok(())
    }

    async fn ack(&mut self, value: u64, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.pending -= 1;
        self.outcomes.acked.push(value);
        Ok(())
    }

    async fn fail(&mut self, value: u64, why: Failure, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.pending -= 1;
        self.outcomes.failed.push((value, why.kind()));
        self.outcomes.reasons.insert(why.to_string());
        Ok(())
    }

    async fn close(&mut self) -> Result<()> {
        self.journal.note(&self.id, &self.outcomes);
        Ok(())
    }
}

/// Notes at its cleanup what its task has received.
#[bolt]
pub(crate) struct Collect {
    journal: Journal,
    #[transient]
    place: (String, usize),
    #[transient]
    values: Vec<u64>,
}

impl Collect {
    pub(crate) fn new(journal: &Journal) -> Self {
        Self {
            journal: journal.clone(),
            place: Default::default(),
            values: Vec::new(),
        }
    }

    /// What each task of the bolt received, in order.
    pub(crate) fn shares(journal: &Journal, bolt: &str) -> Vec<Vec<u64>> {
        let mut tasks = journal.notes::<(usize, Vec<u64>)>(bolt);
        tasks.sort();
        tasks.into_iter().map(|(_, values)| values).collect()
    }
}

impl BasicBolt for Collect {
    type Input = Number;

    async fn prepare(&mut self, cx: &TaskContext, _: &mut Collector<Self>) -> Result<()> {
        self.place = (cx.component_id().to_owned(), cx.task_index());
        Ok(())
    }

    async fn execute(&mut self, n: Number, _: &mut Collector<Self>) -> Result<()> {
        self.values.push(n.value);
        Ok(())
    }

    async fn cleanup(&mut self, _: &mut Collector<Self>) -> Result<()> {
        let (id, task) = &self.place;
        self.journal.note(id, (task, &self.values));
        Ok(())
    }
}

pub(crate) fn sorted(values: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let mut values = Vec::from_iter(values);
    values.sort();
    values
}
