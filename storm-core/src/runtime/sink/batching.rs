//! A sink under acks. One batch is written in the background while the next one fills.

use std::collections::VecDeque;
use std::task::Poll;

use futures_core::future::BoxFuture;
use tokio::time::Instant;

use super::refused::RefusedOutput;
use super::{BACKOFF, sink_of};
use crate::ack::{Anchor, FailureKind};
use crate::api::{Refusals, Sink, SinkBatch, TaskContext};
use crate::channel::{Signal, TaskId};
use crate::error::Result;
use crate::graph::SinkSpec;
use crate::runtime::bolt::inputs::Inputs;
use crate::runtime::bolt::operator::{Operator, Scheduling};
use crate::runtime::bolt::outputs::{BoltOutbox, Opener};
use crate::runtime::bolt::pending_inputs::PendingInputs;
use crate::runtime::deadline::Deadline;
use crate::runtime::task::{CallResult, Task, TaskResult};
use crate::tuple::Tuple;
use crate::unwind::catch_async;

/// Bounds what waits for a target that is away, behind a spout that probes do not stop.
const MOST_WAITING_ROWS: usize = 1 << 20;

/// What keeps the input of a row open.
#[derive(Clone, Copy)]
struct Held {
    key: usize,
    anchor: Anchor,
}

struct Waiting<Row> {
    row: Row,
    held: Held,
    bytes: usize,
    since: Instant,
}

/// How a batch has ended: with the inputs that were written, and the rows that were refused.
struct Written<Row> {
    done: Vec<Held>,
    refused: Vec<(Row, Held, String)>,
}

type Ended<S> = CallResult<(S, Written<<S as Sink>::Input>)>;

enum Writer<S: Sink> {
    Idle(S),
    Writing(BoxFuture<'static, Ended<S>>),
    Ended(Ended<S>),
    Broken,
}

pub(super) struct Batching<S: Sink> {
    writer: Writer<S>,
    limits: SinkSpec,
    most_waiting_bytes: usize,
    waiting: VecDeque<Waiting<S::Input>>,
    waiting_bytes: usize,
    /// There from `prepare` on.
    pending: Option<PendingInputs>,
    linger: Deadline,
    /// Whether a sender has nothing new, so that no row should wait for more.
    is_ending: bool,
}

impl<S: Sink> Batching<S> {
    pub(super) fn new(sink: S) -> Self {
        Self {
            writer: Writer::Idle(sink),
            limits: SinkSpec::default(),
            most_waiting_bytes: 0,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            pending: None,
            linger: Deadline::default(),
            is_ending: false,
        }
    }

    fn pending(&mut self) -> &mut PendingInputs {
        self.pending.as_mut().expect("the sink has been prepared")
    }

    fn has_full_batch(&self) -> bool {
        self.waiting.len() >= self.limits.most_rows || self.waiting_bytes >= self.limits.most_bytes
    }

    fn is_batch_due(&mut self, task: &Task) -> bool {
        let Some(first) = self.waiting.front() else {
            return false;
        };
        self.linger.set(first.since + self.limits.linger);
        self.is_ending || self.has_full_batch() || self.linger.poll_elapsed(task).is_some()
    }

    fn start_batch(&mut self, sink: S, task: &Task) -> Writer<S> {
        let (mut rows, mut inputs, mut bytes) = (Vec::new(), Vec::new(), 0);
        while rows.len() < self.limits.most_rows
            && bytes < self.limits.most_bytes
            && let Some(next) = self.waiting.pop_front()
        {
            bytes += next.bytes;
            rows.push(next.row);
            inputs.push(next.held);
        }
        self.waiting_bytes -= bytes;
        Writer::Writing(Box::pin(catch_async(write(
            sink,
            rows,
            inputs,
            task.context.clone(),
        ))))
    }

    async fn settle(
        &mut self,
        written: Written<S::Input>,
        out: &mut RefusedOutput<S::Input>,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        for held in written.done {
            self.pending().release(held.key, &mut outbox.sends.deltas);
        }
        for (row, held, reason) in written.refused {
            if out.has_subscriber() {
                out.emit(row, &reason, held.anchor, outbox).await?;
            } else {
                let (task, problem) = (&outbox.sends.task, format!("has refused a row: {reason}"));
                let failure = task
                    .shared
                    .failure(FailureKind::Failed)
                    .with_message(reason);
                task.context.report_error(problem);
                self.pending()
                    .fail([held.key], &failure, &mut outbox.sends.deltas);
            }
            self.pending().release(held.key, &mut outbox.sends.deltas);
        }
        Ok(())
    }
}

/// Tries until every row is written or refused.
async fn write<S: Sink>(
    mut sink: S,
    mut rows: Vec<S::Input>,
    mut done: Vec<Held>,
    cx: TaskContext,
) -> Result<(S, Written<S::Input>)> {
    let (mut refused, mut failures) = (Vec::new(), 0_u32);
    while !rows.is_empty()
        && let Err(error) = sink.write(&SinkBatch::new(&rows, None)).await
    {
        if let Some(Refusals(indices)) = error.downcast_ref() {
            let mut indices = indices.iter().peekable();
            let all = std::mem::take(&mut rows)
                .into_iter()
                .zip(std::mem::take(&mut done));
            for (index, (row, held)) in all.enumerate() {
                match indices.next_if(|(refused, _)| *refused == index) {
                    Some((_, reason)) => refused.push((row, held, reason.clone())),
                    None => {
                        rows.push(row);
                        done.push(held);
                    }
                }
            }
        } else if error.is_fatal() {
            return Err(error);
        } else {
            cx.report_error(error);
            failures = failures.saturating_add(1);
            tokio::time::sleep(BACKOFF.after(failures)).await;
        }
    }
    Ok((sink, Written { done, refused }))
}

impl<S: Sink> Operator for Batching<S> {
    type Input = S::Input;
    type Out = RefusedOutput<S::Input>;

    fn open_outputs(opener: &mut Opener<'_>) -> Self::Out {
        RefusedOutput::open(opener)
    }

    async fn prepare(&mut self, task: &Task, _: &mut Self::Out) -> Result<()> {
        (self.limits, self.pending) = (sink_of(task), Some(PendingInputs::new(task)?));
        self.most_waiting_bytes = task.setup.settings.replay_bytes();
        match &mut self.writer {
            Writer::Idle(sink) => sink.open(&task.context).await,
            _ => Ok(()),
        }
    }

    async fn execute(
        &mut self,
        inputs: &mut Inputs<S::Input>,
        limit: usize,
        _: &mut Self::Out,
        _: &mut BoltOutbox,
    ) -> TaskResult {
        let (since, input) = (Instant::now(), inputs.input);
        for (row, anchor) in inputs.records.by_ref().take(limit) {
            let bytes = size_of::<S::Input>() + row.estimated_heap_bytes();
            // Each row is held alone, so that a refused one counts no neighbour as failed.
            self.pending().start_batch(bytes);
            let held = Held {
                key: self.pending().add(anchor, input),
                anchor,
            };
            self.waiting_bytes += bytes;
            self.waiting.push_back(Waiting {
                row,
                held,
                bytes,
                since,
            });
        }
        Ok(())
    }

    async fn run_due_work(&mut self, out: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        let task = outbox.sends.task.clone();
        self.pending().renew_if_due();
        match std::mem::replace(&mut self.writer, Writer::Broken) {
            Writer::Idle(sink) if self.is_batch_due(&task) => {
                self.writer = self.start_batch(sink, &task)
            }
            Writer::Ended(ended) => {
                let (sink, written) = task.check_start(ended, false)?;
                self.writer = Writer::Idle(sink);
                self.settle(written, out, outbox).await?;
            }
            other => self.writer = other,
        }
        Ok(())
    }

    async fn tick(&mut self, _: &mut Self::Out) -> Result<()> {
        Ok(())
    }

    async fn cleanup(&mut self, _: &mut Self::Out) -> Result<()> {
        match &mut self.writer {
            Writer::Idle(sink) => sink.close().await,
            _ => Ok(()),
        }
    }
}

impl<S: Sink> Scheduling for Batching<S> {
    fn on_signal(&mut self, _: usize, _: TaskId, signal: &Signal) {
        match signal {
            Signal::Exhausted | Signal::Replaying | Signal::Finished => self.is_ending = true,
            Signal::Resumed => self.is_ending = false,
            Signal::Batch(_) | Signal::CaughtUp | Signal::Progress(_) => {}
        }
    }

    fn is_due(&mut self, task: &Task) -> bool {
        if let Writer::Writing(write) = &mut self.writer
            && let Poll::Ready(ended) = write.as_mut().poll(&mut task.poll_context())
        {
            self.writer = Writer::Ended(ended);
        }
        self.pending().publish_counts();
        self.pending().is_renewal_due(task)
            | match self.writer {
                Writer::Idle(_) => self.is_batch_due(task),
                Writer::Ended(_) => true,
                Writer::Writing(_) | Writer::Broken => false,
            }
    }

    /// While the target is behind, tracked inputs are still taken: here they cannot time out, as they
    /// would in the inbox, and their spouts stop by themselves.
    fn has_room(&self) -> bool {
        let is_tracked = self
            .waiting
            .back()
            .is_some_and(|last| last.held.anchor != Anchor::NONE);
        !self.has_full_batch()
            || (is_tracked
                && self.waiting.len() < MOST_WAITING_ROWS
                && self.waiting_bytes < self.most_waiting_bytes)
    }

    fn waits_for_store(&self) -> bool {
        self.has_full_batch()
    }

    fn is_working(&self) -> bool {
        !self.waiting.is_empty() || !matches!(self.writer, Writer::Idle(_))
    }
}
