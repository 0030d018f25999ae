//! A sink under checkpoints. Its rows are the changes of their epoch.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::publisher::Publisher;
use super::refused::RefusedOutput;
use super::stored::{EncodedRows, Output, Refused};
use crate::ack::Anchor;
use crate::api::{Encode, EncodedSink};
use crate::error::Result;
use crate::runtime::bolt::inputs::Inputs;
use crate::runtime::bolt::operator::{Operator, Scheduling};
use crate::runtime::bolt::outputs::{BoltOutbox, Opener};
use crate::runtime::checkpoint::{Changes, Publish};
use crate::runtime::deadline::Deadline;
use crate::runtime::task::{Task, TaskResult};
use crate::store::Rows;
use crate::tuple::{Fields, Tuple};
use crate::unwind::catch;

/// Kafka forgets a marker that has not been written for some days.
const RENEWAL_PERIOD: Duration = Duration::from_secs(6 * 3600);

/// `Row` is the type of the refused rows.
pub(super) struct Publishing<Input, Row> {
    unopened: Option<EncodedSink<Input>>,
    open: Option<Open<Input>>,
    rows: PhantomData<fn() -> Row>,
}

struct Open<Input> {
    task: Task,
    encode: Encode<Input>,
    fields: Fields,
    publisher: Arc<tokio::sync::Mutex<Publisher>>,
    rows: EncodedRows,
    /// The deletions of the refused rows that have been emitted in this epoch.
    emitted: Rows,
    /// When the marker is written again, although there are no rows.
    renewal: Deadline,
    progress: Arc<Mutex<Progress>>,
}

/// What the publications tell the task.
#[derive(Default)]
struct Progress {
    unpublished_epochs: usize,
    refused: VecDeque<Refused>,
}

impl<Input, Row> Publishing<Input, Row> {
    pub(super) fn new(sink: EncodedSink<Input>) -> Self {
        Self {
            unopened: Some(sink),
            open: None,
            rows: PhantomData,
        }
    }

    fn open(&mut self) -> &mut Open<Input> {
        self.open.as_mut().expect("the sink has been prepared")
    }
}

fn fields_of_inputs(task: &Task) -> Result<Fields> {
    let components = task.setup.topology.components();
    let mut all = (task.setup.spec().inputs.iter())
        .map(|input| &components[input.source].streams[input.stream].fields);
    let first = all.next().ok_or("the sink has no input")?;
    match all.all(|fields| fields == first) {
  true => Ok(first.clone()),
  false => Err("its inputs have different fields, and a checkpoint keeps one list of them: give each its own sink".into()),
 }
}

impl<Input: Send + 'static, Row: Tuple> Operator for Publishing<Input, Row> {
    type Input = Input;
    type Out = RefusedOutput<Row>;

    fn open_outputs(opener: &mut Opener<'_>) -> Self::Out {
        RefusedOutput::open(opener)
    }

    async fn prepare(&mut self, task: &Task, _: &mut Self::Out) -> Result<()> {
        let EncodedSink {
            encode,
            fields,
            target,
        } = self.unopened.take().ok_or("the sink is open already")?;
        let fields = fields.map_or_else(|| fields_of_inputs(task), Ok)?;
        let (publisher, refused) = Publisher::open(task, target, fields.clone()).await?;
        self.open = Some(Open {
            task: task.clone(),
            encode,
            fields,
            publisher: Arc::new(publisher.into()),
            rows: EncodedRows::default(),
            emitted: Rows::default(),
            renewal: Deadline::default(),
            progress: Arc::new(Mutex::new(Progress {
                unpublished_epochs: 0,
                refused: refused.into(),
            })),
        });
        Ok(())
    }

    async fn execute(
        &mut self,
        inputs: &mut Inputs<Input>,
        limit: usize,
        _: &mut Self::Out,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let (
            Open {
                task, encode, rows, ..
            },
            input,
        ) = (self.open(), inputs.input);
        let (first, before, mut next) = (inputs.next_anchor(), rows.ends.len(), Ok(()));
        for (tuple, anchor) in inputs.records.by_ref().take(limit) {
            if let Err((failure, step)) =
                task.split_result(catch(|| encode(tuple, &mut rows.bytes)))
            {
                rows.bytes.truncate(rows.ends.last().copied().unwrap_or(0));
                outbox.sends.deltas.fail(anchor.root(), &failure);
                task.shared.count_failed(anchor, input, &failure);
                next = step;
                break;
            }
            rows.ends.push(rows.bytes.len());
            outbox.sends.deltas.add_to(anchor, -1);
        }
        task.shared
            .count_acked(first, input, (rows.ends.len() - before) as u64);
        let is_large =
            rows.bytes.len() + size_of_val(&*rows.ends) >= task.setup.settings.queue_bytes;
        if let Some(mut epochs) = task.epochs().filter(|_| is_large) {
            epochs.want_within(Duration::ZERO);
        }
        next
    }

    async fn run_due_work(&mut self, out: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        let open = self.open();
        let Some(Refused { key, row, reason }) = open.progress.lock().refused.pop_front() else {
            return Ok(());
        };
        if !out.has_subscriber() {
            let fate = "it stays in the store, as no bolt takes the sink's refused rows";
            open.task
                .context
                .report_error(format!("has refused a row, and {fate}: {reason}"));
            return Ok(());
        }
        let Ok(row) = Row::decode(&mut &*row, &open.fields) else {
            open.task.context.report_error(format!(
                "keeps a refused row in the store, as it cannot be read: {reason}"
            ));
            return Ok(());
        };
        key.push(&mut open.emitted, &[]);
        out.emit(row, &reason, Anchor::NONE, outbox).await
    }

    async fn take_changes(&mut self) -> Result<Changes> {
        let open = self.open();
        let mut changes = std::mem::take(&mut open.emitted);
        if open.rows.ends.is_empty() && open.renewal.poll_elapsed(&open.task).is_none() {
            return Ok(changes.into());
        }
        open.renewal.clear();
        let mut output = Output {
            slot: open.task.context.task_index() as u64,
            epoch: open.task.epochs().map_or(0, |epochs| epochs.attempt.txid),
            rows: std::mem::take(&mut open.rows),
            pages: 0,
        };
        output.store(&open.fields, &mut changes);
        let (publisher, progress) = (open.publisher.clone(), open.progress.clone());
        progress.lock().unpublished_epochs += 1;
        let publish: Publish = Box::new(|mut session, staged| {
            Box::pin(async move {
                let refused = publisher
                    .lock()
                    .await
                    .publish(output, false, &mut session, Some(staged))
                    .await?;
                let mut progress = progress.lock();
                progress.unpublished_epochs -= 1;
                progress.refused.extend(refused);
                Ok(session)
            })
        });
        Ok(Changes {
            rows: changes,
            publish: Some(publish),
        })
    }

    async fn tick(&mut self, _: &mut Self::Out) -> Result<()> {
        Ok(())
    }

    /// After a halt, a publication may still have the sink.
    async fn cleanup(&mut self, _: &mut Self::Out) -> Result<()> {
        match self.open().publisher.try_lock() {
            Ok(mut publisher) => publisher.target.close_target().await,
            Err(_) => Ok(()),
        }
    }
}

impl<Input: Send + 'static, Row: Tuple> Scheduling for Publishing<Input, Row> {
    fn is_due(&mut self, task: &Task) -> bool {
        let renewal = &mut self.open().renewal;
        renewal.set_unless_running(RENEWAL_PERIOD);
        if renewal.poll_elapsed(task).is_some()
            && let Some(mut epochs) = task.epochs()
        {
            epochs.note_work();
        }

        !self.open().progress.lock().refused.is_empty()
    }

    fn waits_for_checkpoint(&mut self, has_input_ended: bool) -> bool {
        let open = self.open();
        if let Some(mut epochs) = open
            .task
            .epochs()
            .filter(|_| has_input_ended && !open.rows.ends.is_empty())
        {
            epochs.want_within(Duration::ZERO);
        }
        let progress = open.progress.lock();
        has_input_ended
            && (!open.rows.ends.is_empty()
                || progress.unpublished_epochs > 0
                || !progress.refused.is_empty())
    }
}
