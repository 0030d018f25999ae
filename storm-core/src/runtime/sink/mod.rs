//! Running a [`Sink`]. Under acks it is `batching`. Under checkpoints it is `publishing`: its rows are
//! `stored` in a checkpoint, and a `publisher` writes them afterwards.

mod batching;
mod publisher;
mod publishing;
mod refused;
mod stored;

use self::batching::Batching;
use self::publishing::Publishing;
use super::TaskFuture;
use super::bolt::task;
use super::launcher::{Bolt, Factory, Launcher};
use super::task::Task;
use crate::api::{EncodedSink, Sink, SinkKind};
use crate::backoff::Backoff;
use crate::graph::{ComponentSpec, SinkSpec};
use crate::tuple::{NoOutput, Tuple};

const BACKOFF: Backoff = Backoff::millis(100, 10_000);

impl<S: Sink> Bolt<SinkKind> for S {
    type Input = S::Input;

    fn describe(spec: &mut ComponentSpec) {
        spec.sink = Some(SinkSpec {
            is_local: S::Input::LOCAL,
            embedded_only: S::EMBEDDED_ONLY,
            ..SinkSpec::default()
        });
    }

    fn launcher(factory: Factory<Self>) -> Launcher {
        Launcher::new(move |task| match task.has_checkpoints() {
            true => {
                let encoded = factory.clone().map(|sink| EncodedSink::new(sink, Ok));
                task::run(task, encoded.map(Publishing::<S::Input, S::Input>::new))
            }
            false => task::run(task, factory.clone().map(Batching::new)),
        })
    }
}

/// Runs the sink that stands in for a rich bolt under checkpoints. It has no stream for refused rows.
pub(super) fn publish_only<Input: Send + 'static>(
    task: Task,
    factory: Factory<EncodedSink<Input>>,
) -> TaskFuture {
    task::run(task, factory.map(Publishing::<Input, NoOutput>::new))
}

fn sink_of(task: &Task) -> SinkSpec {
    task.setup
        .spec()
        .sink
        .expect("this kind of bolt describes itself as a sink")
}
