//! The entry that makes a program its own worker.

use std::any::TypeId;
use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;
use storm_core::{Config, Result, Topology, Value, ValueError};

use crate::plan::{Plan, PlanError};

/// The worker's entry. Call it first thing in `main`.
///
/// A submitted topology's jar carries this very executable, and Storm starts it once for each
/// task. There, this builds the topology from the submitted arguments, runs the task and never
/// returns. Anywhere else it returns at once, with the [`Program`] that submitting needs.
///
/// The shape of the topology must depend on the arguments alone. Components get the fields that
/// they had at submission, whatever `topology` gives them in the worker.
///
/// ```
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Number {
///     value: u64,
/// }
///
/// fn topology(limit: u64) -> Result<Topology> {
///     let mut t = TopologyBuilder::new();
///     t.spout_iter("numbers", (0..limit).map(|value| Number { value }));
///     Ok(t.build()?)
/// }
///
/// let program = storm_cluster::serve_if_worker(topology);
/// let embedded = program.topology(100)?;
/// # Ok::<(), storm_core::Error>(())
/// ```
pub fn serve_if_worker<A, F>(topology: F) -> Program<A>
where
    A: Serialize + DeserializeOwned,
    F: Fn(A) -> Result<Topology> + Send + Sync + 'static,
{
    static FIRST_ENTRY: OnceLock<TypeId> = OnceLock::new();

    #[cfg(target_os = "linux")]
    if crate::process::is_worker() {
        crate::worker::serve(&|args| topology(args.into_serde()?));
    }
    Program {
        topology: Arc::new(topology),
        is_served: *FIRST_ENTRY.get_or_init(TypeId::of::<F>) == TypeId::of::<F>(),
    }
}

/// This executable, as one that can be submitted: it has called [`serve_if_worker`], so on Storm
/// it will run its tasks and not submit again. `A` is the type of its topology's arguments.
pub struct Program<A> {
    topology: Arc<dyn Fn(A) -> Result<Topology> + Send + Sync>,
    /// `false` if an earlier entry, for another function, would take the workers.
    is_served: bool,
}

impl<A> Program<A> {
    /// Builds the program's topology, to run it embedded.
    ///
    /// # Errors
    /// Those of the function that [`serve_if_worker`] was given.
    pub fn topology(&self, args: A) -> Result<Topology> {
        (self.topology)(args)
    }
}

/// A [`Program`] with the type of its arguments erased.
pub(crate) trait Build: Sync {
    /// Builds the topology as a worker would.
    fn build(&self, args: Value) -> Result<Topology, PlanError>;
}

impl<A: DeserializeOwned> Build for Program<A> {
    fn build(&self, args: Value) -> Result<Topology, PlanError> {
        if !self.is_served {
            return Err(PlanError::SecondEntry);
        }
        let decoded = args.into_serde().map_err(PlanError::Args)?;
        self.topology(decoded).map_err(PlanError::Topology)
    }
}

impl dyn Build + '_ {
    /// Plans the topology for `args`. `layer` is given the topology's own configuration, and
    /// returns it with the submitter's settings around it.
    pub(crate) fn plan(
        &self,
        args: Result<Value, ValueError>,
        layer: impl FnOnce(&Config) -> Config,
    ) -> Result<Plan, PlanError> {
        // The arguments make the round trip that they make to a worker, so that a loss shows now.
        let args = args.map_err(PlanError::Args)?;
        let mut topology = self.build(args.clone())?;
        *topology.config_mut() = layer(topology.config());
        Plan::of(topology, args)
    }
}

impl<A> Clone for Program<A> {
    fn clone(&self) -> Self {
        Self {
            topology: self.topology.clone(),
            is_served: self.is_served,
        }
    }
}

impl<A> fmt::Debug for Program<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").finish_non_exhaustive()
    }
}
