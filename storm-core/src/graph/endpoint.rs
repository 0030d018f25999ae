//! What ties a component to the program around the topology.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::Graph;
use super::error::{BuildError, BuildErrorKind};
use super::spec::{ComponentSpec, Role};
use crate::ack::Root;

/// The queue between a component and the program, with its type erased.
pub(crate) trait EndpointQueue: Send + Sync {
    /// The one run that it serves.
    fn run(&self) -> &OnceLock<u64>;
    /// How many items wait.
    fn waiting(&self) -> usize;
    /// Whether anyone has asked for an item yet.
    fn has_reader(&self) -> bool;

    /// Refuses further items.
    fn close(&self);
    /// Drops the items that wait.
    fn clear(&self);
}

/// Gives an encoded answer to the request with a root.
pub(crate) type TakeAnswer = dyn Fn(Root, &[u8]) -> crate::Result<()> + Send + Sync;

/// Belongs to a component that is an inlet, an outlet or an end of request and reply.
pub(crate) struct Endpoint {
    /// What users call it, with its article.
    pub(crate) kind: &'static str,
    /// A spout's queue is filled by the program, and a bolt's is emptied by it.
    pub(crate) role: Role,
    /// Whether it is an end of request and reply.
    pub(crate) has_replies: bool,
    /// There if it also serves callers outside the program.
    pub(crate) remote: Option<Box<TakeAnswer>>,
    pub(crate) queue: Arc<dyn EndpointQueue>,
}

impl Endpoint {
    /// The tuples that have been accepted, and that the component has yet to read.
    pub(crate) fn unread(&self) -> usize {
        match self.role {
            Role::Spout => self.queue.waiting(),
            Role::Bolt => 0,
        }
    }

    fn end(&self) {
        self.queue.close();
        if self.role == Role::Spout {
            self.queue.clear();
        }
    }
}

/// A topology that is dropped without having run must leave nobody waiting.
impl Drop for Endpoint {
    fn drop(&mut self) {
        if self.queue.run().get().is_none() {
            self.end();
        }
    }
}

impl ComponentSpec {
    /// Whether it is an end of request and reply that works across processes too.
    pub fn serves_remote_callers(&self) -> bool {
        self.endpoint.as_ref().is_some_and(|it| it.remote.is_some())
    }

    /// Passes on what [`Transport::answer`](crate::internal::Transport::answer) was given, if this is a source of
    /// such requests. It must come before the end of the tree.
    ///
    /// # Errors
    /// If the answer cannot be decoded.
    pub fn take_answer(&self, root: Root, answer: &[u8]) -> crate::Result<()> {
        let take = self.endpoint.as_ref().and_then(|it| it.remote.as_ref());
        take.map_or(Ok(()), |take| take(root, answer))
    }
}

impl Graph {
    fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.components.iter().flat_map(|spec| &spec.endpoint)
    }

    /// Takes every endpoint for a new run. Roots are unique only within a run, so two that shared
    /// an endpoint would mix up their answers.
    pub(crate) fn claim_endpoints(&self) -> Result<(), BuildError> {
        static RUNS: AtomicU64 = AtomicU64::new(0);
        let run = RUNS.fetch_add(1, Ordering::Relaxed);
        let taken = self.components.iter().find_map(|spec| {
            let endpoint = spec.endpoint.as_ref()?;
            (*endpoint.queue.run().get_or_init(|| run) != run).then_some((spec, endpoint.kind))
        });
        let Some((spec, kind)) = taken else {
            return Ok(());
        };
        (self.endpoints())
            .filter(|endpoint| endpoint.queue.run().get() == Some(&run))
            .for_each(Endpoint::end);
        let problem = format!("is {kind} that another run has used: make a new one for each run");
        let kind = BuildErrorKind::InvalidSetting;
        Err(BuildError::at(kind, &spec.id, problem))
    }

    /// Refuses further sends and requests. The spouts end once they have read the rest.
    pub(crate) fn close_inlets(&self) {
        (self.endpoints())
            .filter(|endpoint| endpoint.role == Role::Spout)
            .for_each(|endpoint| endpoint.queue.close());
    }

    /// Tells all who wait at an endpoint that the run is over.
    pub(crate) fn end_endpoints(&self) {
        self.endpoints().for_each(Endpoint::end);
    }
}
