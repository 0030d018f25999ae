//! Combining a task's emits by key, before they are shuffled to an aggregate.
//!
//! The inputs stay open under one proxy, which all the partial aggregates of a flush are anchored to.
//! Replays, late records and updates take the path of a basic bolt instead.

use std::sync::Arc;
use std::time::Duration;
use std::vec;

use tokio::time::Instant;

use super::anchored::EmitInput;
use super::basic::AutoAck;
use super::inputs::Inputs;
use super::operator::{Operator, Scheduling};
use super::outputs::{BoltOutbox, Opener};
use super::task;
use crate::ack::{AckDeltas, Anchor, Record, Root};
use crate::api::{Basic, BasicBolt, Component, Output};
use crate::channel::{NEVER, Progress, Stamp};
use crate::error::Result;
use crate::graph::{Spouts, Timing};
use crate::runtime::deadline::Deadline;
use crate::runtime::launcher::{Factory, Launcher};
use crate::runtime::task::{Task, TaskResult};
use crate::task::TaskShared;
use crate::tuple::Tuple;
use crate::unwind::catch;

/// A pause this long in the input ends the wait for more.
const LULL: Duration = Duration::from_millis(1);
/// Between processes, a steady input has pauses as long as the system's time slices.
const LULL_BETWEEN_PROCESSES: Duration = Duration::from_millis(50);
/// A task waits for more input in proportion to its work, so only one that is busy waits long.
const WAIT_PER_WORK: u32 = 16;
const LONGEST_WAIT: Duration = Duration::from_millis(250);
const MOST_PARTIALS: usize = 1 << 16;
const MOST_INPUTS: usize = 1 << 19;

/// A bolt whose emits can be merged.
pub(crate) trait CombiningBolt:
    BasicBolt + Component<Streams<Basic> = Output<Self::Partial>>
{
    type Partial: Tuple;

    /// Adds each input to the partial aggregates of `pane`, and stops at the first that fails.
    fn add(&mut self, inputs: &mut CombinedInputs<'_, Self::Input>, pane: i64) -> Result<()>;

    fn partials(&self) -> usize;

    /// Hands over each partial aggregate, with its pane or a time within that.
    fn drain(&mut self, take: &mut dyn FnMut(Self::Partial, i64));
}

/// Inputs with one pane. Each is kept open, unless it is [skipped](Self::skip_latest).
pub(crate) struct CombinedInputs<'a, T> {
    records: &'a mut vec::IntoIter<Record<T>>,
    /// Those of the whole batch, so the last ones are of `records`.
    stamps: &'a [Stamp],
    left: usize,
    latest: Anchor,
    /// Whether the latest input has added its tree to `held`.
    is_held: bool,
    held: &'a mut Vec<Root>,
    deltas: &'a mut AckDeltas,
}

impl<T> CombinedInputs<'_, T> {
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Option<T> {
        self.left = self.left.checked_sub(1)?;
        let (tuple, anchor) = self.records.next()?;
        (self.latest, self.is_held) = (anchor, false);
        match anchor.root() {
            Some(root) if self.held.last() == Some(&root) => self.deltas.add(root, -1),
            Some(root) => {
                self.held.push(root);
                self.is_held = true;
            }
            None => {}
        }
        Some(tuple)
    }

    /// The event time of the latest input.
    #[inline(always)]
    pub(crate) fn time(&self) -> Option<i64> {
        self.stamps.iter().nth_back(self.records.len())?.time()
    }

    /// Acks the latest input, which has added nothing.
    #[inline(always)]
    pub(crate) fn skip_latest(&mut self) {
        if self.is_held {
            self.held.pop();
            self.deltas.add_to(self.latest, -1);
        }
    }
}

/// Records are combined within stretches of `pane_millis` of event time, if that is given. A bolt that
/// `keeps_times` gives its partial aggregates the times of their records.
pub(crate) fn launcher<B: CombiningBolt>(
    factory: Factory<B>,
    pane_millis: Option<i64>,
    keeps_times: bool,
) -> Launcher {
    Launcher::new(move |task| {
        let (factory, shared) = (factory.clone(), task.shared.clone());
        let make = move |cx| {
            let (factory, shared) = (factory.clone(), shared.clone());
            async move {
                Ok(Combining::new(
                    factory.make(&cx).await?,
                    pane_millis,
                    keeps_times,
                    shared,
                ))
            }
        };
        task::run(task, Factory::new(make))
    })
}

struct Combining<B> {
    bolt: AutoAck<B>,
    pane_millis: Option<i64>,
    keeps_times: bool,
    /// Whether a record without a time would fit none of its panes.
    needs_time: bool,
    shared: Arc<TaskShared>,
    held: Vec<Root>,
    /// There while anything is held.
    wait: Option<Wait>,
    lull: Duration,
    timer: Deadline,
    watermark: i64,
}

struct Wait {
    since: Instant,
    until: Instant,
    last_input: Instant,
    work: Duration,
    /// The event time of the earliest pane. Without panes, all get that of the latest input.
    time: Option<i64>,
    /// The least time that a partial aggregate can get.
    earliest: Option<i64>,
}

impl<B: CombiningBolt> Combining<B> {
    fn new(bolt: B, pane_millis: Option<i64>, keeps_times: bool, shared: Arc<TaskShared>) -> Self {
        Self {
            bolt: AutoAck(bolt),
            pane_millis,
            keeps_times,
            needs_time: false,
            shared,
            held: Vec::new(),
            wait: None,
            lull: LULL,
            timer: Deadline::default(),
            watermark: NEVER,
        }
    }

    /// The first and the last time of the pane that has `time`.
    fn pane_of(&self, time: Option<i64>) -> Option<(i64, i64)> {
        let (time, millis) = time.zip(self.pane_millis)?;
        let start = time - time.rem_euclid(millis);
        Some((start, (start + millis - 1).min(Stamp::FARTHEST)))
    }

    fn goes_alone(&self, stamp: Stamp) -> bool {
        stamp.is_late() || stamp.is_update() || self.needs_time && stamp.time().is_none()
    }

    /// Combines the next inputs that lie in one pane, and gives how many it has taken.
    fn add_run(
        &mut self,
        inputs: &mut Inputs<B::Input>,
        limit: usize,
        outbox: &mut BoltOutbox,
    ) -> (usize, TaskResult) {
        let (first, pane) = (
            inputs.next_anchor(),
            self.pane_of(inputs.next_stamp().time()),
        );
        let (start, end) = pane.unwrap_or((i64::MIN, i64::MAX));
        let (mut left, mut latest) = (limit, None);
        if !inputs.stamps.is_empty() {
            let fits = |stamp: &&Stamp| {
                !self.goes_alone(**stamp)
                    && stamp
                        .time()
                        .is_none_or(|time| (start..=end).contains(&time))
            };
            let run = inputs.stamps_left()[..limit].iter().take_while(fits);
            (left, latest) = run.fold((0, None), |(count, latest), stamp| {
                (count + 1, latest.max(stamp.time()))
            });
        }
        let (waiting, began) = (inputs.records.len(), Instant::now());
        let mut run = CombinedInputs {
            records: &mut inputs.records,
            stamps: &inputs.stamps,
            left,
            latest: Anchor::NONE,
            is_held: false,
            held: &mut self.held,
            deltas: &mut outbox.sends.deltas,
        };
        let called = catch(|| self.bolt.0.add(&mut run, end));
        let (anchor, taken) = (run.latest, waiting - inputs.records.len());
        self.note_work(began, pane.map(|(_, end)| end), latest);
        if let Some(wait) = self
            .wait
            .as_mut()
            .filter(|_| self.keeps_times && pane.is_some())
        {
            let times = inputs
                .stamps
                .iter()
                .rev()
                .skip(inputs.records.len())
                .take(taken)
                .filter_map(|it| it.time());
            wait.earliest = times.chain(wait.earliest).min();
        }
        let succeeded = taken - usize::from(!matches!(called, Ok(Ok(()))));
        self.shared
            .count_acked(first, inputs.input, succeeded as u64);
        let Err((failure, next)) = outbox.sends.task.split_result(called) else {
            return (taken, Ok(()));
        };
        outbox.sends.deltas.fail(anchor.root(), &failure);
        self.shared.count_failed(anchor, inputs.input, &failure);
        (taken, next)
    }

    fn note_work(&mut self, began: Instant, pane: Option<i64>, latest: Option<i64>) {
        if self.held.is_empty() && self.bolt.0.partials() == 0 {
            return;
        }
        let now = Instant::now();
        let wait = self.wait.get_or_insert(Wait {
            since: began,
            until: now,
            last_input: now,
            work: Duration::ZERO,
            time: pane,
            earliest: None,
        });
        wait.work += now - began;
        // In processing time, a long wait would move records to a later window.
        let in_pane = self
            .pane_millis
            .filter(|_| pane.is_none())
            .map(|millis| Duration::from_millis(millis as u64 / 8));
        wait.until = wait.since
            + (wait.work * WAIT_PER_WORK)
                .min(LONGEST_WAIT)
                .min(in_pane.unwrap_or(Duration::MAX));
        wait.last_input = now;
        wait.time = if pane.is_some() {
            wait.time.min(pane)
        } else {
            wait.time.max(latest)
        };
    }

    async fn flush(&mut self, out: &mut Output<B::Partial>, outbox: &mut BoltOutbox) -> TaskResult {
        let Some(wait) = self.wait.take() else {
            return Ok(());
        };
        self.timer.clear();
        // The count of each input now stands for the proxy.
        let anchor = match *self.held {
            [] => Anchor::NONE,
            [only] => Anchor::one(only),
            _ => Anchor::one(outbox.sends.task.transport.proxy(&self.held)),
        };
        self.held.clear();
        let (mut records, mut partials) =
            (Vec::with_capacity(self.bolt.0.partials()), Inputs::none());
        self.bolt.0.drain(&mut |partial, pane| {
            records.push((partial, anchor));
            let time = wait
                .time
                .map(|time| if pane == i64::MAX { time } else { pane });
            partials.stamps.extend(time.map(Stamp::at));
        });
        outbox.sends.deltas.add_to(anchor, records.len() as i64 - 1);
        partials.records = records.into_iter();
        while partials.records.len() > 0 {
            partials
                .execute(&mut EmitInput, usize::MAX, out, outbox)
                .await
                .next?;
        }
        Ok(())
    }
}

impl<B: CombiningBolt> Operator for Combining<B> {
    type Input = B::Input;
    type Out = Output<B::Partial>;

    fn open_outputs(opener: &mut Opener<'_>) -> Self::Out {
        AutoAck::<B>::open_outputs(opener)
    }

    async fn prepare(&mut self, task: &Task, out: &mut Self::Out) -> Result<()> {
        self.needs_time = self.pane_millis.is_some() && task.setup.spec().timing != Timing::None;
        let setup = &task.setup;
        // At a max pending or a checkpoint, no more input comes until this has been sent.
        let spouts = Spouts::above(&setup.topology.graph, &setup.layout, setup.component)?;
        if setup.max_record_bytes.is_some()
            && spouts.lowest_limit.is_none()
            && !task.has_checkpoints()
        {
            self.lull = LULL_BETWEEN_PROCESSES;
        }
        self.bolt.prepare(task, out).await
    }

    async fn execute(
        &mut self,
        inputs: &mut Inputs<B::Input>,
        limit: usize,
        out: &mut Self::Out,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let mut left = limit.min(inputs.records.len());
        let has_replays = outbox.sends.replays_until.is_some() || outbox.sends.task.is_recovering();
        if has_replays || self.goes_alone(inputs.next_stamp()) {
            // Nothing overtakes the records before it, but for one that is out of order anyway.
            if !inputs.next_stamp().is_late() {
                self.flush(out, outbox).await?;
            }
            return self
                .bolt
                .execute(inputs, if has_replays { left } else { 1 }, out, outbox)
                .await;
        }
        while left > 0 && !self.goes_alone(inputs.next_stamp()) {
            let (taken, next) = self.add_run(inputs, left, outbox);
            next?;
            left -= taken;
        }
        Ok(())
    }

    async fn tick(&mut self, _: &mut Self::Out) -> Result<()> {
        Ok(())
    }

    async fn cleanup(&mut self, _: &mut Self::Out) -> Result<()> {
        Ok(())
    }

    async fn run_due_work(&mut self, out: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        self.flush(out, outbox).await
    }
}

impl<B: CombiningBolt> Scheduling for Combining<B> {
    fn on_watermark(&mut self, watermark: i64) {
        self.watermark = watermark;
    }

    fn progress(&mut self, inputs: Option<Progress>) -> Option<Progress> {
        let held = self
            .wait
            .as_ref()
            .and_then(|wait| wait.earliest.or(wait.time));
        inputs.map(|progress| held.map_or(progress, |time| progress.held_at(time)))
    }

    fn is_due(&mut self, task: &Task) -> bool {
        let Some(wait) = &self.wait else { return false };
        let is_pane_over =
            self.pane_millis.is_some() && wait.time.is_some_and(|end| end < self.watermark);
        // A task with input has no lull, however long other tasks have kept it from running.
        let has_input = task
            .setup
            .mailbox
            .load()
            .is_some_and(|load| load.received > load.executed);
        let until = if has_input {
            wait.until + LULL
        } else {
            (wait.until + LULL).min(wait.last_input + self.lull)
        };
        self.timer.set(until);
        is_pane_over
            || self.held.len() >= MOST_INPUTS
            || self.bolt.0.partials() >= MOST_PARTIALS
            || until <= Instant::now()
            || self.timer.poll_elapsed(task).is_some()
    }

    fn holds_emits(&self) -> bool {
        self.wait.is_some()
    }

    fn is_working(&self) -> bool {
        self.wait.is_some()
    }
}

impl<B> Drop for Combining<B> {
    fn drop(&mut self) {
        self.shared
            .fail(self.held.drain(..), &self.shared.reason_for_drop());
    }
}
