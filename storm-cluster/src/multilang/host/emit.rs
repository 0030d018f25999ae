//! A child's emits, turned into typed tuples on the streams that its component declares.

use futures_util::FutureExt;
use storm_core::__private::{Port, Rich, Tracking, VisitPort};
use storm_core::{Component, Fields, RichOutput, SpoutOutput, TaskId, Ticket, Tuple, Value};
use tokio::task::unconstrained;

use super::MessageId;
use super::child::Child;
use crate::multilang::message::{DIRECT_TASK_OFFSET, FromChild};
use crate::multilang::{frames, values};

/// The collector of a component that `D` declares.
pub(crate) struct Ports<'a, D: Component, P: Port>(pub &'a mut D::Streams<P>);

/// A kind of output that an emit can go to.
pub(crate) trait EmitPort: Port {
    /// What ties the tuple to trees.
    type TreeRef<'a>: Copy + Send;

    fn emit<T: Tuple>(
        port: &mut Self::Of<T>,
        tuple: T,
        task: Option<TaskId>,
        trees: Self::TreeRef<'_>,
    ) -> impl Future<Output = ()>;
}

impl EmitPort for Rich {
    type TreeRef<'a> = &'a [&'a Ticket];

    async fn emit<T: Tuple>(
        port: &mut RichOutput<T>,
        tuple: T,
        task: Option<TaskId>,
        anchors: Self::TreeRef<'_>,
    ) {
        match (task, anchors) {
            (Some(task), _) => port.emit_direct(task, anchors.iter().copied(), tuple).await,
            (None, []) => port.emit_unanchored(tuple).await,
            (None, [anchor]) => port.emit(*anchor, tuple).await,
            (None, _) => port.emit(anchors.iter().copied(), tuple).await,
        }
    }
}

impl EmitPort for Tracking<MessageId> {
    type TreeRef<'a> = Option<&'a MessageId>;

    async fn emit<T: Tuple>(
        port: &mut SpoutOutput<T, MessageId>,
        tuple: T,
        task: Option<TaskId>,
        id: Self::TreeRef<'_>,
    ) {
        match (task, id.cloned()) {
            (Some(task), id) => port.emit_direct(task, tuple, id).await,
            (None, Some(id)) => port.emit_tracked(tuple, id).await,
            (None, None) => port.emit_untracked(tuple).await,
        }
    }
}

impl<D: Component, P: EmitPort> Ports<'_, D, P> {
    /// Carries out an emit, and answers it if the child waits for that. An error names the stream.
    pub(super) async fn emit(
        &mut self,
        child: &mut Child,
        message: &FromChild,
        trees: P::TreeRef<'_>,
    ) -> Result<(), String> {
        let internals = child.cx.internals();
        let stream = message.stream.as_deref().unwrap_or("default");
        let task = (message.task.filter(|&task| task != 0))
            .map(|task| TaskId::from((task % DIRECT_TASK_OFFSET) as u32));
        let wants_receivers = task.is_none() && message.need_task_ids != Some(false);
        if wants_receivers {
            internals.flush().await;
        }
        let streams = &internals.graph.components()[internals.component].streams;
        let sent = async {
            let index = streams.iter().position(|it| it.id == stream);
            let index = index.ok_or("the component does not declare it")?;
            let tuple = message.tuple.as_deref().ok_or("it has no `tuple`")?;
            // A visit only lends the port, so the emit cannot be awaited. If it finds the queue
            // full, which is rare, it is cancelled and made again after a flush.
            loop {
                let mut visitor = EmitVisitor::<P> {
                    skip: Some(index),
                    fields: &streams[index].fields,
                    values: values::take(tuple)?,
                    task,
                    trees,
                    is_sent: None,
                };
                D::visit_streams(self.0, &mut visitor);
                if visitor.is_sent.ok_or("it is for dead letters")?? {
                    return Ok::<_, String>(());
                }
                internals.flush().await;
            }
        };
        let sent = sent.await;
        if wants_receivers {
            let receivers = internals.flush().await;
            frames::put(&mut child.unwritten, &receivers);
        }
        sent.map_err(|problem| format!("cannot emit on stream `{stream}`: {problem}"))
    }
}

struct EmitVisitor<'a, 't, P: EmitPort> {
    /// How many streams come before the wanted one.
    skip: Option<usize>,
    fields: &'a Fields,
    values: Vec<Value>,
    task: Option<TaskId>,
    trees: P::TreeRef<'t>,
    is_sent: Option<Result<bool, String>>,
}

impl<P: EmitPort> VisitPort<P> for EmitVisitor<'_, '_, P> {
    fn visit<T: Tuple>(&mut self, port: &mut P::Of<T>) {
        if self.skip == Some(0) {
            let tuple = T::from_values(std::mem::take(&mut self.values), self.fields);
            self.is_sent = Some(tuple.map_err(|error| error.to_string()).map(|tuple| {
                let emit = unconstrained(P::emit(port, tuple, self.task, self.trees));
                emit.now_or_never().is_some()
            }));
        }
        self.skip = self.skip.and_then(|streams| streams.checked_sub(1));
    }
}
