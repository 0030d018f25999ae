//! The stream of the rows that a sink has refused.

use super::sink_of;
use crate::ack::{Anchor, FailureKind};
use crate::api::{Basic, MakePort, Output};
use crate::graph::DeadLetter;
use crate::runtime::bolt::anchored::{EmitInput, call_anchored};
use crate::runtime::bolt::outputs::{BoltOutbox, Opener};
use crate::runtime::task::TaskResult;
use crate::tuple::Tuple;

/// `None` if no bolt subscribes.
pub(super) struct RefusedOutput<Row>(Option<Output<DeadLetter<Row>>>);

impl<Row: Tuple> RefusedOutput<Row> {
    pub(super) fn open(opener: &mut Opener<'_>) -> Self {
        let task = opener.task;
        let stream = sink_of(task)
            .refused
            .filter(|&stream| !task.setup.routes[stream].is_empty());
        Self(stream.map(|stream| {
            opener.next = stream;
            MakePort::<Basic>::make(opener, "refused")
        }))
    }

    pub(super) fn has_subscriber(&self) -> bool {
        self.0.is_some()
    }

    /// Emits a row as one more child of `anchor`.
    pub(super) async fn emit(
        &mut self,
        row: Row,
        reason: &str,
        anchor: Anchor,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let Some(output) = &mut self.0 else {
            return Ok(());
        };
        let failure = outbox
            .sends
            .task
            .shared
            .failure(FailureKind::Failed)
            .with_message(reason);
        let letter = DeadLetter {
            tuple: row,
            failure,
            attempts: 1,
        };
        // The call subtracts its input.
        outbox.sends.deltas.add_to(anchor, 1);
        let Err(failed) = call_anchored(
            &mut EmitInput,
            std::iter::once((letter, anchor)),
            output,
            outbox,
        )
        .await
        else {
            return Ok(());
        };
        let (failure, next) = outbox.sends.task.report_failure(failed.cause);
        outbox.sends.deltas.fail(anchor.root(), &failure);
        next
    }
}
