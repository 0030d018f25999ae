//! Our spout for a job with a fixed rate. `Paced.java` is its twin.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use storm_core::prelude::*;

use crate::cluster::{Job, PACED_LINES};
use crate::ours::Line;

/// A line's message id is the time of its emit, once the warm-up is over.
#[spout(output = Line)]
pub struct Paced {
    job: Job,
    #[transient]
    delays: Vec<Duration>,
}

impl Paced {
    pub fn new(job: &Job) -> Self {
        Self {
            job: job.clone(),
            delays: Vec::new(),
        }
    }

    fn passes(&self) -> u64 {
        self.job.warm_secs + self.job.measured_secs
    }
}

impl Spout for Paced {
    type Item = (usize, &'static str);
    type Id = Option<Instant>;

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = Self::Item> + 'static> {
        let book: &str = std::fs::read_to_string(self.job.folder.join("book"))?.leak();
        let lines = book.lines().cycle().enumerate();
        let mut pace = tokio::time::interval(Duration::from_secs(1) / PACED_LINES as u32);
        let beats = stream::poll_fn(move |cx| pace.poll_tick(cx).map(Some));
        let lines = stream::iter(lines.take(self.passes() as usize * PACED_LINES));
        Ok(lines.zip(beats).map(|(line, _)| line))
    }

    async fn next(
        &mut self,
        (index, text): Self::Item,
        out: &mut SpoutCollector<Self>,
    ) -> Result<()> {
        let first_measured = self.job.warm_secs as usize * PACED_LINES;
        if index == first_measured {
            self.job.publish("warm", "")?;
        }
        let sent = (index >= first_measured).then(Instant::now);
        out.emit_tracked(Line { text: text.into() }, sent).await;
        Ok(())
    }

    async fn ack(&mut self, sent: Option<Instant>, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.delays.extend(sent.map(|sent| sent.elapsed()));
        Ok(())
    }

    async fn fail(&mut self, _: Self::Id, _: Failure, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.job.publish("failed", "")
    }

    async fn close(&mut self) -> Result<()> {
        let nanos = (self.delays.iter()).map(|delay| format!("{}\n", delay.as_nanos()));
        self.job.publish("result", &nanos.collect::<String>())?;
        self.job.publish("passes", &self.passes().to_string())
    }
}
