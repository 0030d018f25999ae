//! The thread that owns a task's consumer, whose calls block.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;
use storm_core::{Result, TaskContext};
use tokio::sync::{mpsc, oneshot};

use super::Options;
use super::clerk::Clerk;
use super::feed::{Chunk, Wishes};
use super::group::{self, Census, Member};
use super::lease::Commits;
use super::pump::Pump;
use crate::config::Settings;
use crate::source::FirstOffset;
use crate::trouble::Trouble;

/// The wait before a consumer that has failed is replaced.
const REJOIN_DELAY: Duration = Duration::from_secs(1);
/// How long a spout that closes waits for its last commit.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

/// What a reader keeps from one consumer to the next.
pub(super) struct Job {
    pub(super) task: TaskContext,
    pub(super) options: Options,
    pub(super) trouble: Trouble,
    pub(super) wishes: Arc<Wishes>,
    pub(super) chunks: mpsc::Sender<Chunk>,
    settings: Settings,
    census: OnceLock<Census>,
}

impl Job {
    pub(super) fn is_stopped(&self) -> bool {
        self.wishes.stop.load(Ordering::Acquire)
    }

    /// Only a spout that begins at the end must know which partitions are new.
    pub(super) fn census(
        &self,
        member: &Member,
        timeout: Duration,
    ) -> KafkaResult<Option<&Census>> {
        if self.options.first_offset == FirstOffset::Latest && self.census.get().is_none() {
            let _ = self.census.set(Census::take(member, timeout)?);
        }
        Ok(self.census.get())
    }

    fn run(&self, first: Member) {
        let mut outcome = self.serve(&first);
        drop(first);
        while let Err(error) = outcome {
            self.trouble.report(error);
            thread::sleep(REJOIN_DELAY);
            if self.is_stopped() {
                return;
            }
            outcome = group::join(&self.settings, &self.options, &self.trouble)
                .and_then(|member| self.serve(&member));
        }
    }

    /// Reads until the spout stops, or the consumer cannot go on.
    fn serve(&self, member: &Member) -> Result<()> {
        let commits = Commits::new(self.options.deployment.clone(), self.trouble.clone());
        let clerk = Clerk {
            job: self,
            member,
            commits: &commits,
        };
        thread::scope(|scope| {
            let (_alive, watched) = std::sync::mpsc::channel();
            let thread = thread::Builder::new().name("kafka-clerk".into());
            thread.spawn_scoped(scope, move || clerk.run(&watched))?;
            member.context().is_attended.store(true, Ordering::Relaxed);
            Pump::new(clerk).run()
        })
    }
}

/// Dropping it makes the reader commit and leave the group.
#[derive(Debug)]
pub(super) struct Handle {
    pub(super) thread: Thread,
    pub(super) wishes: Arc<Wishes>,
    ended: oneshot::Receiver<()>,
}

impl Handle {
    /// Fails for settings that cannot work, but not for a cluster that is away.
    pub(super) fn start(
        task: &TaskContext,
        options: &Options,
        chunks: mpsc::Sender<Chunk>,
    ) -> Result<Self> {
        let job = Job {
            task: task.clone(),
            options: options.clone(),
            trouble: Trouble::new(task, options.kafka.brokers()),
            wishes: Arc::default(),
            chunks,
            census: OnceLock::new(),
            settings: options.kafka.for_task(task)?,
        };
        let member = group::join(&job.settings, options, &job.trouble)?;
        let (wishes, span) = (job.wishes.clone(), tracing::Span::current());
        let (running, ended) = oneshot::channel();
        let thread = thread::Builder::new().name("kafka-reader".into());
        let thread = thread.spawn(move || {
            span.in_scope(|| job.run(member));
            drop(running);
        })?;
        Ok(Self {
            thread: thread.thread().clone(),
            wishes,
            ended,
        })
    }

    pub(super) async fn close(mut self) -> Result<()> {
        self.stop();
        let ended = tokio::time::timeout(CLOSE_TIMEOUT, &mut self.ended).await;
        ended.map(drop).map_err(|_| {
            let risk = "records since the last commit may be read again";
            format!("Kafka did not answer within {CLOSE_TIMEOUT:?} of closing: {risk}").into()
        })
    }

    fn stop(&self) {
        self.wishes.stop.store(true, Ordering::Release);
        self.thread.unpark();
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.stop();
    }
}
