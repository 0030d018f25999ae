//! A topology's components with their types erased, as transports see them.

use std::any::{Any, type_name};
use std::fmt;
use std::sync::Arc;

use super::batch_spec::BatchSpec;
use super::endpoint::Endpoint;
use super::grouping::{Grouping, MakeGrouping};
use super::keys::{KeyCheck, ReadKeys};
use super::operators::OperatorSpec;
use super::retry::Retry;
use super::sink_spec::SinkSpec;
use super::time_spec::{SourceTime, Timing};
use super::window_spec::{Purpose, WindowSpec};
use crate::ack::Failure;
use crate::channel::{Batch, Codec};
use crate::config::Config;
use crate::store::Store;
use crate::tuple::key::KeySample;
use crate::tuple::{Fields, Tuple, ValueError};

/// Whether a component starts trees or continues them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It has no inputs.
    Spout,
    /// It has inputs.
    Bolt,
}

/// How long a key stays without a write.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Expiry {
    pub(crate) span: std::time::Duration,
    pub(crate) in_event_time: bool,
}

impl Expiry {
    pub(crate) fn after(span: std::time::Duration) -> Self {
        Self {
            span,
            in_event_time: false,
        }
    }

    pub(crate) fn after_event_time(span: std::time::Duration) -> Self {
        Self {
            span,
            in_event_time: true,
        }
    }
}

/// One spout or bolt.
pub struct ComponentSpec {
    /// Its id.
    pub id: Arc<str>,
    /// Spout or bolt.
    pub role: Role,
    /// Storm's parallelism hint. [`Settings::tasks`](super::Settings) is the number of tasks.
    pub parallelism: usize,
    /// Calls of `execute` in flight in each task.
    pub concurrency: usize,
    /// Whether each task runs on a thread of its own.
    pub blocking: bool,
    /// Whether it may hold an input until further input comes.
    pub holds_inputs: bool,
    /// Whether it settles its inputs itself, so maybe long after it has executed them.
    pub has_tickets: bool,
    /// Its own keys, which overlay the topology's.
    pub config: Config,
    /// Its output streams.
    pub streams: Vec<StreamSpec>,
    /// Its subscriptions.
    pub inputs: Vec<InputSpec>,
    /// Where it keeps state. `None` if it keeps none, or each task keeps its own in memory.
    pub store: Option<Store>,
    /// Whether each of its tasks loads the keys that our own fields grouping gives it.
    pub keeps_state: bool,
    /// Set for the emitters of a batch spout and for batch bolts, which need every [`Signal`].
    ///
    /// [`Signal`]: crate::internal::Signal
    pub batch: Option<BatchSpec>,
    pub(crate) can_be_concurrent: bool,
    pub(crate) is_rich: bool,
    /// Whether it is a spout that may replay a tuple when it hears of its failure.
    pub(crate) hears_outcomes: bool,
    /// Whether it is a spout that can go on from its positions.
    pub(crate) resumes: bool,
    /// Set for a sink, and for a rich bolt that is one under checkpoints.
    pub(crate) sink: Option<SinkSpec>,
    /// How many of its streams its type declares. The builder has added the others.
    pub(crate) declared_streams: usize,
    /// The event time that a bolt works in.
    pub(crate) timing: Timing,
    /// When a stateful bolt's keys expire.
    pub(crate) expiry: Option<Expiry>,
    /// Set for a bolt that takes its keys from the groupings of its inputs.
    pub(crate) key_check: Option<KeyCheck>,
    /// Whether those keys are of a type whose equal values could differ in their bytes.
    pub(crate) samples_keys: bool,
    pub(crate) key_sample: Arc<KeySample>,
    pub(crate) endpoint: Option<Endpoint>,
    /// Set for a bolt with windows.
    pub(crate) windows: Option<WindowSpec>,
    /// A spout's max pending if its configuration has none.
    pub(crate) default_max_pending: Option<usize>,
    pub(crate) operators: OperatorSpec,
    pub(crate) prototype: Option<Arc<dyn ErasedPrototype>>,
}

impl ComponentSpec {
    /// Makes `build` give it the topology's store.
    pub(crate) fn keep_state(&mut self) {
        self.keeps_state = true;
    }

    /// Whether its inputs stay pending for as long as their windows are open.
    pub fn keeps_tuples_in_windows(&self) -> bool {
        self.windows.is_some() && !self.is_fold()
    }

    /// Whether it is the spout that orders the phases of a batch spout's batches.
    pub(crate) fn is_coordinator(&self) -> bool {
        self.role == Role::Spout && self.keeps_state
    }

    /// Like `holds_inputs`, but not for windows that time alone is sure to close.
    pub fn holds_without_end(&self) -> bool {
        self.holds_inputs && !(self.windows.as_ref()).is_some_and(WindowSpec::slides_by_time)
    }

    /// Whether it is a [`StatefulBolt`](crate::state::StatefulBolt).
    pub(crate) fn is_stateful(&self) -> bool {
        self.role == Role::Bolt
            && self.keeps_state
            && self.windows.is_none()
            && self.batch.is_none()
    }

    /// Whether it is a spout, or a bolt that tracks the results of its windows as a spout would.
    pub fn starts_trees(&self) -> bool {
        self.role == Role::Spout || self.streams.iter().any(|stream| stream.starts_trees)
    }

    pub(crate) fn is_fold(&self) -> bool {
        (self.windows.as_ref()).is_some_and(|windows| windows.purpose == Purpose::Fold)
    }

    /// What it is, such as `an inlet`, if it works only inside the process that made it.
    pub fn embedded_only(&self) -> Option<&'static str> {
        (self.endpoint.as_ref().map(|endpoint| endpoint.kind)).or_else(|| self.sink?.embedded_only)
    }

    /// What stands behind a component in another language. Only its maker knows the type.
    pub fn foreign(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        self.prototype.as_ref()?.foreign()
    }

    /// The plain fields of the value that the builder was given. Nothing for a factory.
    ///
    /// # Errors
    /// If a field would not survive the trip.
    pub fn save_fields(&self) -> Result<Vec<u8>, ValueError> {
        let mut bytes = Vec::new();
        if let Some(prototype) = &self.prototype {
            prototype.save(&mut bytes)?;
        }
        Ok(bytes)
    }

    /// Sets the plain fields that tasks start with, from [`save_fields`](Self::save_fields).
    ///
    /// # Errors
    /// If the bytes are not this component's fields.
    pub fn restore_fields(&self, mut bytes: &[u8]) -> Result<(), ValueError> {
        if let Some(prototype) = &self.prototype {
            prototype.restore(&mut bytes)?;
        }
        match bytes.len() {
            0 => Ok(()),
            left => Err(ValueError::new(format!("{left} bytes belong to no field"))),
        }
    }
}

pub(crate) trait ErasedPrototype: Send + Sync {
    fn save(&self, out: &mut Vec<u8>) -> Result<(), ValueError>;
    fn restore(&self, input: &mut &[u8]) -> Result<(), ValueError>;
    fn foreign(&self) -> Option<Arc<dyn Any + Send + Sync>>;
}

/// One output stream.
pub struct StreamSpec {
    /// Its id.
    pub id: String,
    /// Its schema.
    pub fields: Fields,
    /// The name of its tuples' type.
    pub type_name: &'static str,
    /// Whether its tuples are `#[tuple(local)]`.
    pub local: bool,
    /// Reads and makes its batches.
    pub codec: Box<dyn Codec>,
    /// A stream of `DynTuple` whose fields have not been given yet.
    pub(crate) lacks_fields: bool,
    /// `false` if each tuple brings fields of its own.
    pub(crate) has_fixed_fields: bool,
    /// Whether each of its tracked tuples is the root of a tree.
    pub starts_trees: bool,
    pub(crate) retry: Option<StreamRetry>,
    pub(crate) time: Option<SourceTime>,
    pub(crate) timing: Timing,
}

#[derive(Clone)]
pub(crate) struct StreamRetry {
    pub(crate) policy: Retry,
    /// The index of the stream of dead letters, and how they are made. A default policy has none.
    pub(crate) dead_letters: Option<(usize, IntoLetters)>,
}

/// Makes dead letters of a batch's tuples, given each one's last failure and number of attempts.
pub(crate) type IntoLetters = fn(Batch, Vec<(Failure, u32)>) -> Batch;

impl StreamSpec {
    /// Whether its failed tuples are replayed by a [`Retry`].
    pub fn is_retried(&self) -> bool {
        self.retry.is_some()
    }

    pub(crate) fn dead_letters(&self) -> Option<usize> {
        Some(self.retry.as_ref()?.dead_letters?.0)
    }

    pub(crate) fn of<T: Tuple>(id: String) -> Self {
        Self::new(
            id,
            T::fields(),
            type_name::<T>(),
            T::LOCAL,
            <dyn Codec>::of::<T>(),
        )
    }

    fn new(
        id: String,
        fields: Option<Fields>,
        type_name: &'static str,
        local: bool,
        codec: Box<dyn Codec>,
    ) -> Self {
        Self {
            id,
            lacks_fields: fields.is_none(),
            has_fixed_fields: fields.is_some(),
            fields: fields.unwrap_or_default(),
            type_name,
            local,
            codec,
            starts_trees: false,
            retry: None,
            time: None,
            timing: Timing::None,
        }
    }
}

/// One subscription of a bolt.
pub struct InputSpec {
    /// The index of the sending component.
    pub source: usize,
    /// The index of the stream among the sender's.
    pub stream: usize,
    /// How the stream is shared among the bolt's tasks.
    pub grouping: Grouping,
    /// Whether the bolt takes the stream through [`StreamRef::map`](crate::StreamRef::map).
    pub(crate) is_mapped: bool,
    /// There for a custom grouping.
    pub(crate) custom: Option<MakeGrouping>,
    /// Reads the keys of a grouping by fields.
    pub(crate) key: Option<Box<dyn ReadKeys>>,
    /// A `Conversion` to the bolt's input, unless that is the stream's type.
    pub(crate) conversion: Option<Box<dyn Any + Send + Sync>>,
}

impl fmt::Debug for ComponentSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Component")
            .field("id", &self.id)
            .field("role", &self.role)
            .field("parallelism", &self.parallelism)
            .field("streams", &self.streams)
            .field("inputs", &self.inputs)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for StreamSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {:?}", self.id, self.fields)
    }
}

impl fmt::Debug for InputSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}: {:?}", self.source, self.stream, self.grouping)
    }
}
