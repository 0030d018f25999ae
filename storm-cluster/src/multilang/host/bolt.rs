//! A child as a bolt.

use std::collections::HashMap;
use std::task::{Context, Poll};
use std::time::Duration;

use serde_json::{Value as Json, json};
use storm_core::__private::Rich;
use storm_core::internal::AnyTuple;
use storm_core::{Component, Config, Result, TaskContext, TaskId, Ticket};
use tokio::time::{Interval, MissedTickBehavior};

use super::Ports;
use super::ShellCommand;
use super::child::{Child, EXIT_GRACE};
use crate::multilang::message::{FromChild, HEARTBEAT_STREAM, TICK_STREAM};
use crate::multilang::{frames, values};

/// The most inputs that the child may be behind. A full pipe cannot be the bound, since a child
/// that waits for task ids buffers all that it is sent.
const MAX_UNREAD: u64 = 256;
const MAX_UNWRITTEN_BYTES: usize = 64 << 10;
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(1);

pub(crate) struct BoltHost {
    child: Child,
    /// The inputs that the child has not settled, by their ids. One that we failed has no ticket.
    open: HashMap<i64, Option<Ticket>>,
    /// How many inputs the child has been given. They are numbered from 1.
    given: u64,
    /// How many inputs the child is known to have read, since it answered a heartbeat after them.
    read: u64,
    /// The value of `given` when the unanswered heartbeat was sent, if there is one.
    asked_at: Option<u64>,
    beats: Interval,
    /// Ticks and heartbeats get negative ids, and need no answer.
    last_system_id: i64,
}

impl BoltHost {
    pub(crate) async fn start(command: &ShellCommand, cx: &TaskContext) -> Result<Self> {
        let child = Child::start(command, cx).await?;
        let mut beats = tokio::time::interval(HEARTBEAT_PERIOD.min(child.silence_limit / 4));
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            child,
            open: HashMap::new(),
            given: 0,
            read: 0,
            asked_at: None,
            beats,
            last_system_id: 0,
        })
    }

    fn unread(&self) -> u64 {
        (self.given - self.read).min(self.open.len() as u64)
    }

    pub(crate) fn has_room(&self) -> bool {
        self.unread() < MAX_UNREAD && self.child.unwritten.len() < MAX_UNWRITTEN_BYTES
    }

    pub(crate) fn is_working(&self) -> bool {
        self.unread() > 0
    }

    pub(crate) fn accept(&mut self, input: usize, sender: TaskId, tuple: AnyTuple, ticket: Ticket) {
        let internals = self.child.cx.internals();
        let components = internals.graph.components();
        let input = &components[internals.component].inputs[input];
        let source = &components[input.source];
        let stream = &source.streams[input.stream];

        let (id, out) = (self.given + 1, &mut self.child.unwritten);
        let start = out.len();
        out.extend(format!(r#"{{"id":"{id}","task":{sender},"comp":"#).as_bytes());
        frames::put_json(out, &*source.id);
        out.extend_from_slice(br#","stream":"#);
        frames::put_json(out, &stream.id);
        out.extend_from_slice(br#","tuple":"#);
        let written = (tuple.into_values().map_err(|error| error.to_string()))
            .and_then(|tuple| values::put(out, &tuple, &stream.fields));
        if let Err(cause) = written {
            out.truncate(start);
            let (stream, source) = (&stream.id, &source.id);
            let problem = format!("cannot pass on stream `{stream}` of `{source}`: {cause}");
            ticket.fail_with(&problem);
            return self.child.cx.report_error(problem);
        }
        out.push(b'}');
        out.extend_from_slice(frames::END);
        self.given = id;
        self.open.insert(id as i64, Some(ticket));
    }

    pub(crate) fn tick(&mut self) {
        if self.child.unwritten.len() < MAX_UNWRITTEN_BYTES {
            let period = self.child.cx.config().get::<Json>(Config::TICK);
            self.put_system(Some("__system"), TICK_STREAM, json!([period.ok()]));
        }
    }

    fn put_system(&mut self, source: Option<&str>, stream: &str, tuple: Json) {
        self.last_system_id -= 1;
        let id = self.last_system_id.to_string();
        let message =
            json!({"id": id, "comp": source, "stream": stream, "task": -1, "tuple": tuple});
        frames::put(&mut self.child.unwritten, &message);
    }

    pub(crate) fn poll_due(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut is_time = self.unread() >= MAX_UNREAD / 2;
        while self.beats.poll_tick(cx).is_ready() {
            is_time = true;
        }
        if is_time && self.asked_at.is_none() {
            self.asked_at = Some(self.given);
            self.put_system(None, HEARTBEAT_STREAM, json!([]));
            // If this process has been held up, the silence so far was not the child's fault.
            self.child.reset_deadline();
        }
        let was_full = !self.has_room();
        let readable = self.child.poll_readable(cx);
        // The write has made room for inputs, which the task sees only if it is polled again.
        if was_full && self.has_room() {
            cx.waker().wake_by_ref();
        }
        readable
    }

    pub(crate) async fn run_due_work<D: Component>(
        &mut self,
        out: &mut Ports<'_, D, Rich>,
    ) -> Result<()> {
        while let Some(message) = self.child.next_message().await? {
            match &*message.command {
                "emit" => self.emit(&message, out).await?,
                "ack" => self.settle(&message)?.into_iter().for_each(Ticket::ack),
                "fail" => self.settle(&message)?.into_iter().for_each(Ticket::fail),
                "sync" => self.read = self.asked_at.take().unwrap_or(self.read),
                // Unknown commands are ignored, as `ShellBolt` ignores them.
                _ => {}
            }
        }
        // The deadline is reset last, because the time that an emit waited is not the child's
        // silence.
        self.child.reset_deadline();
        Ok(())
    }

    /// The number of an input that is open, or of a tick. Storm's worker would die of any other.
    fn known(&self, id: &Json, usage: &str) -> Result<i64> {
        let number = id.as_str().and_then(|text| text.parse().ok());
        (number.filter(|id| (self.last_system_id..0).contains(id) || self.open.contains_key(id)))
            .ok_or_else(|| (self.child).crash(format!("{usage} {id}, which is unknown or settled")))
    }

    fn settle(&mut self, message: &FromChild) -> Result<Option<Ticket>> {
        let id = self.known(
            message.id.as_ref().unwrap_or(&Json::Null),
            "answered the id",
        )?;
        Ok(self.open.remove(&id).flatten())
    }

    async fn emit<D: Component>(
        &mut self,
        message: &FromChild,
        out: &mut Ports<'_, D, Rich>,
    ) -> Result<()> {
        let anchors = match &message.anchors {
            Some(Json::Array(ids)) => ids,
            one_or_none => one_or_none.as_slice(),
        };
        let ids = anchors
            .iter()
            .map(|id| self.known(id, "anchored to the id"));
        let ids = ids.collect::<Result<Vec<_>>>()?;
        let tickets = Vec::from_iter(ids.iter().filter_map(|id| self.open.get(id)?.as_ref()));
        if let Err(problem) = out.emit(&mut self.child, message, &tickets).await {
            for id in &ids {
                if let Some(ticket) = self.open.get_mut(id).and_then(Option::take) {
                    ticket.fail_with(&problem);
                }
            }
            self.child.cx.report_error(problem);
        }
        Ok(())
    }

    /// Lets the child end, and passes on what it emits as it goes.
    pub(crate) async fn stop<D: Component>(&mut self, out: &mut Ports<'_, D, Rich>) {
        self.child.close_stdin();
        let deadline = tokio::time::Instant::now() + EXIT_GRACE;
        while (tokio::time::timeout_at(deadline, self.child.readable()).await).is_ok()
            && self.run_due_work(out).await.is_ok()
            && deadline.elapsed() < EXIT_GRACE
        {}
    }
}
