//! Submitting this program to a cluster.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use storm_core::{Config, Value, ValueError};

use crate::nimbus::{Replacement, Submission};
use crate::plan::Plan;
use crate::program::Build;
use crate::{ClientConfig, Nimbus, NimbusError, Program, UploadProgress, executable, jar};

/// Submits a [`Program`] to a cluster, with arguments of type `A`.
///
/// ```no_run
/// use storm_cluster::{ClientConfig, StormSubmitter};
/// use storm_core::{Result, Topology};
///
/// # fn topology(limit: u64) -> Result<Topology> { unimplemented!() }
/// #[tokio::main]
/// async fn main() -> Result<()> {
///     let program = storm_cluster::serve_if_worker(topology);
///     let submitter = StormSubmitter::new(&program, ClientConfig::load()?);
///     let id = submitter.submit("numbers", &1_000).await?;
///     println!("submitted as {id}");
///     Ok(())
/// }
/// ```
#[must_use]
pub struct StormSubmitter<A> {
    program: Program<A>,
    options: SubmitOptions,
}

/// All of a submitter that does not depend on the type of the arguments.
pub(crate) struct SubmitOptions {
    config: ClientConfig,
    pub(crate) executable: Option<PathBuf>,
    pub(crate) active: bool,
    pub(crate) replacement: Option<Replacement>,
    pub(crate) progress: Box<dyn Fn(UploadProgress) + Send + Sync>,
}

impl<A: Serialize + DeserializeOwned> StormSubmitter<A> {
    /// A submitter to the cluster that `config` names. Only
    /// [`serve_if_worker`](crate::serve_if_worker) makes a `Program`, so that no worker submits.
    pub fn new(program: &Program<A>, config: ClientConfig) -> Self {
        Self {
            program: program.clone(),
            options: SubmitOptions::new(config),
        }
    }

    /// Ships this Linux build of the same program in place of the running one.
    pub fn executable(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.executable = Some(path.into());
        self
    }

    /// Keeps the spouts paused until [`Nimbus::activate`].
    #[doc(alias = "SubmitOptions")]
    pub fn inactive(mut self) -> Self {
        self.options.active = false;
        self
    }

    /// Takes the place of a topology with the same name, if there is one. That is paused only once the new one
    /// is checked and uploaded, and is removed after `wait`, by default its message timeout. State in a durable
    /// store carries over.
    pub fn replace(mut self, wait: Option<Duration>) -> Self {
        self.options.replacement = Some(Replacement { wait });
        self
    }

    /// Calls `report` before the upload and after each of its chunks.
    #[doc(alias = "ProgressListener")]
    pub fn on_progress(mut self, report: impl Fn(UploadProgress) + Send + Sync + 'static) -> Self {
        self.options.progress = Box::new(report);
        self
    }

    /// Builds the topology for `args`, checks it, uploads it and gives its id on the cluster. Its
    /// workers start a few seconds later.
    #[doc(alias = "submitTopology")]
    pub async fn submit(&self, name: &str, args: &A) -> Result<String, SubmitError> {
        (self
            .options
            .submit(name, &self.program, Value::from_serde(args)))
        .await
    }
}

impl SubmitOptions {
    pub(crate) fn new(config: ClientConfig) -> Self {
        Self {
            config,
            executable: None,
            active: true,
            replacement: None,
            progress: Box::new(drop),
        }
    }

    /// The future is boxed, so that it is compiled here and not into each program.
    #[inline(never)]
    fn submit<'a>(
        &'a self,
        name: &'a str,
        program: &'a dyn Build,
        args: Result<Value, ValueError>,
    ) -> BoxFuture<'a, Result<String, SubmitError>> {
        Box::pin(async move { self.send(name, &self.prepare(program, args).await?).await })
    }

    /// Does all that needs no cluster.
    pub(crate) async fn prepare(
        &self,
        program: &dyn Build,
        args: Result<Value, ValueError>,
    ) -> Result<Prepared, SubmitError> {
        let mut settings = Config::new();
        let plan = program.plan(args, |own| {
            settings = self.config.around(own);
            self.config.for_topology(own)
        });
        let plan = Arc::new(plan.map_err(|error| SubmitError::Topology {
            reason: error.to_string(),
        })?);
        for warning in &plan.warnings {
            tracing::warn!("{warning}");
        }
        let (packed, path) = (plan.clone(), self.executable.clone());
        let jar = tokio::task::spawn_blocking(move || {
            let executable = executable::read(path.as_deref()).map_err(SubmitError::executable)?;
            jar::build(&packed.jar_entries(&executable)).map_err(SubmitError::executable)
        });
        Ok(Prepared {
            jar: jar.await.map_err(SubmitError::executable)??,
            plan,
            settings,
        })
    }

    pub(crate) async fn send(&self, name: &str, what: &Prepared) -> Result<String, SubmitError> {
        let nimbus = Nimbus::new(&what.settings)?;
        let (version, is_plain) = nimbus.version_and_plain_scheduler().await?;
        let (conf, definition) = (what.plan.conf_for(&version), &what.plan.definition);
        let forwarded = (!is_plain).then(|| definition.with_forwarded_reports());
        let submission = Submission {
            name,
            definition: forwarded.as_ref().unwrap_or(definition),
            conf: &conf.map_err(|reason| SubmitError::Topology { reason })?,
            jar: &what.jar,
            active: self.active,
            replacement: self.replacement,
        };
        Ok(nimbus.submit(submission, &*self.progress).await?)
    }
}

impl<A> fmt::Debug for StormSubmitter<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StormSubmitter")
            .field("config", &self.options.config)
            .field("executable", &self.options.executable)
            .field("active", &self.options.active)
            .finish_non_exhaustive()
    }
}

/// A checked topology with its jar.
pub(crate) struct Prepared {
    plan: Arc<Plan>,
    pub(crate) jar: Vec<u8>,
    /// Every layer of configuration, the way to Nimbus included.
    pub(crate) settings: Config,
}

/// A topology could not be submitted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SubmitError {
    /// The topology cannot be built, or could not run on Storm. Nothing was uploaded.
    #[error("{reason}")]
    #[non_exhaustive]
    Topology {
        /// What is wrong, with the component or key at fault.
        reason: String,
    },
    /// The executable cannot be read or packed, or is not for Linux. Nothing was uploaded.
    #[error("{reason}")]
    #[non_exhaustive]
    Executable {
        /// What is wrong with it.
        reason: String,
    },
    /// Nimbus could not be reached, or did not take the topology.
    #[error(transparent)]
    Nimbus(#[from] NimbusError),
}

impl SubmitError {
    fn executable(reason: impl fmt::Display) -> Self {
        let reason = reason.to_string();
        Self::Executable { reason }
    }
}
