//! Where the inputs behind the watermark go.

use std::any::Any;

use futures_core::future::BoxFuture;

use crate::ack::{Anchor, Record};
use crate::api::{Basic, MakePort, Output};
use crate::runtime::bolt::anchored::{EmitInput, FailedCall, call_anchored};
use crate::runtime::bolt::outputs::{BoltOutbox, Opener};
use crate::runtime::task::TaskResult;
use crate::tuple::Tuple;
use crate::unwind::catch;

trait LateOutput<Input>: Send {
    fn emit<'a>(
        &'a mut self,
        input: Record<Input>,
        outbox: &'a mut BoltOutbox,
    ) -> BoxFuture<'a, Result<(), FailedCall>>;
}

impl<Input: Send + 'static, T: Tuple> LateOutput<Input> for (Output<T>, fn(Input) -> T) {
    fn emit<'a>(
        &'a mut self,
        input: Record<Input>,
        outbox: &'a mut BoltOutbox,
    ) -> BoxFuture<'a, Result<(), FailedCall>> {
        Box::pin(async move {
            let (output, convert) = self;
            let (input, anchor) = input;
            let tuple = catch(|| convert(input)).map_err(|panic| FailedCall {
                anchor,
                cause: Err(panic),
            })?;
            call_anchored(
                &mut EmitInput,
                std::iter::once((tuple, anchor)),
                output,
                outbox,
            )
            .await
        })
    }
}

type Open<Input> = Box<dyn Fn(&mut Opener<'_>) -> Box<dyn LateOutput<Input>> + Send + Sync>;

/// A stream for a bolt's late inputs.
pub(crate) struct LateStream {
    /// The one input that it serves, if not all.
    input: Option<usize>,
    /// An [`Open`] for the type of the bolt's input.
    open: Box<dyn Any + Send + Sync>,
}

impl LateStream {
    pub(crate) fn new<Input: Send + 'static, T: Tuple>(
        stream: usize,
        input: Option<usize>,
        convert: fn(Input) -> T,
    ) -> Self {
        let open: Open<Input> = Box::new(move |opener| {
            opener.next = stream;
            Box::new((MakePort::<Basic>::make(opener, "late"), convert))
        });
        Self {
            input,
            open: Box::new(open),
        }
    }
}

pub(super) struct Late<Input> {
    /// Each with the one input that it serves, if not all.
    outputs: Vec<(Option<usize>, Box<dyn LateOutput<Input>>)>,
    dropped: u64,
}

impl<Input: 'static> Late<Input> {
    pub(super) fn open(opener: &mut Opener<'_>) -> Self {
        let task = opener.task;
        let outputs = task.setup.topology.launchers[task.setup.component]
            .late_streams
            .iter()
            .map(|late| {
                let open = late.open.downcast_ref::<Open<Input>>();
                (
                    late.input,
                    open.expect("it was made for this bolt's input")(opener),
                )
            });
        Self {
            outputs: outputs.collect(),
            dropped: 0,
        }
    }

    /// Settles a late input.
    pub(super) async fn pass_on(
        &mut self,
        tuple: Input,
        anchor: Anchor,
        input: usize,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let task = outbox.sends.task.clone();
        task.shared.meter().late += 1;
        let mut outputs = self.outputs.iter_mut();
        if let Some((_, output)) = outputs.find(|(own, _)| own.is_none_or(|own| own == input)) {
            if let Err(failed) = output.emit((tuple, anchor), outbox).await {
                let (failure, next) = task.report_failure(failed.cause);
                outbox.sends.deltas.fail(anchor.root(), &failure);
                task.shared.count_failed(anchor, input, &failure);
                return next;
            }
        } else {
            outbox.sends.deltas.add_to(anchor, -1);
            self.dropped += 1;
            if self.dropped.is_power_of_two() {
                tracing::warn!(
                    so_far = self.dropped,
                    "dropped a tuple behind the watermark: subscribe to `late()` or raise the `lag`"
                );
            }
        }
        task.shared.meter().inputs[input].acked += 1;
        Ok(())
    }
}
