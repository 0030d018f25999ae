//! Where the inputs behind the watermark go.

use std::any::Any;

use futures_core::future::BoxFuture;

use crate::ack::Roots;
use crate::api::{Basic, MakePort, Output};
use crate::runtime::bolt::outputs::{BoltOutbox, Opener};
use crate::runtime::task::{Task, TaskResult};
use crate::tuple::Tuple;

trait LateOutput<Input>: Send {
    fn emit(&mut self, input: Input, roots: &Roots) -> BoxFuture<'_, ()>;
}

impl<Input: Send, T: Tuple> LateOutput<Input> for (Output<T>, fn(Input) -> T)
where
    Input: 'static,
{
    fn emit(&mut self, input: Input, roots: &Roots) -> BoxFuture<'_, ()> {
        let (output, convert) = self;
        output.anchor_to(roots);
        Box::pin(async move { output.emit(convert(input)).await })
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
        input: Option<usize>,
        convert: fn(Input) -> T,
    ) -> Self {
        let open: Open<Input> =
            Box::new(move |opener| Box::new((MakePort::<Basic>::make(opener, "late"), convert)));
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
    pub(super) fn open(task: &Task, opener: &mut Opener<'_>) -> Self {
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
        roots: Roots,
        input: usize,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let task = outbox.sends.task.clone();
        let mut outputs = self.outputs.iter_mut();
        if let Some((_, output)) = outputs.find(|(own, _)| own.is_none_or(|own| own == input)) {
            // One in and one out leaves the counts of the trees as they are.
            let emitted = outbox.call(output.emit(tuple, &roots)).await;
            if let Err((failure, step)) = task.split_result(emitted.map(Ok)) {
                outbox.sends.deltas.fail_each(&roots, &failure);
                task.shared.meter().inputs[input].fail(failure.kind());
                return step;
            }
        } else {
            outbox.sends.deltas.add_each(&roots, -1);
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
