//! The one command line of every topology program.

mod embedded;
mod graph;
mod live;
mod manage;
mod report;
mod state;
mod submit;
mod syntax;
mod table;
mod terminal;

use std::fmt;
use std::process::ExitCode;

use serde::Serialize;
use serde::de::DeserializeOwned;
use storm_core::{Result, Summary, Topology};

use self::syntax::{Action, Invocation};
use self::terminal::Terminal;
use crate::{ClientConfig, Nimbus, Program, StormSubmitter, serve_if_worker};

/// A topology program's whole `main`: the worker's entry, and a command line.
///
/// With no command the topology runs in this process. `submit NAME` runs it on Storm, and `list`,
/// `status`, `activate`, `deactivate`, `rebalance` and `kill` manage it there. `package` writes its
/// jar, `graph` draws it, and `state` reads its store. `multilang` runs one component for Storm's `ShellBolt` or `ShellSpout`.
/// The program's own arguments are `A`, or `()` if it has none.
///
/// This starts a tokio runtime, so `main` is not `async`. [`CommandLine`] adds hooks.
///
/// ```no_run
/// use std::process::ExitCode;
/// use storm_core::{Result, Topology};
///
/// #[derive(clap::Args, serde::Serialize, serde::Deserialize)]
/// struct Args {
///     /// How many numbers to emit
///     #[arg(long)]
///     count: u64,
/// }
///
/// # fn topology(args: Args) -> Result<Topology> { unimplemented!() }
/// fn main() -> ExitCode {
///     storm_cluster::main(topology)
/// }
/// ```
pub fn main<A, F>(topology: F) -> ExitCode
where
    A: clap::Args + Serialize + DeserializeOwned,
    F: Fn(A) -> Result<Topology> + Send + Sync + 'static,
{
    CommandLine::new(topology).main()
}

/// [`main`] with hooks for what a program does besides its topology.
///
/// ```no_run
/// # use std::{path::PathBuf, process::ExitCode};
/// # use storm_cluster::CommandLine;
/// # use storm_core::{Result, Topology};
/// # #[derive(Clone, clap::Args, serde::Serialize, serde::Deserialize)]
/// # struct Args { file: PathBuf }
/// # fn topology(args: Args) -> Result<Topology> { unimplemented!() }
/// fn main() -> ExitCode {
///     CommandLine::new(topology)
///         .before_submit(|args: &mut Args| match args.file.is_absolute() {
///             true => Ok(()),
///             false => Err("workers need an absolute path".into()),
///         })
///         .after_run(|_, summary| Ok(eprintln!("done in {:?}", summary.stats().uptime())))
///         .main()
/// }
/// ```
#[must_use]
pub struct CommandLine<A> {
    program: Program<A>,
    before_submit: BeforeSubmit<A>,
    /// Makes the hook from a copy of the arguments, since the topology function consumes them.
    after_run: Box<dyn FnOnce(&A) -> AfterRun>,
}

type BeforeSubmit<A> = Box<dyn FnOnce(&mut A) -> Result<()>>;
type AfterRun = Box<dyn FnOnce(&Summary) -> Result<()>>;

impl<A: clap::Args + Serialize + DeserializeOwned> CommandLine<A> {
    /// Makes the call of [`serve_if_worker`], so in a worker it never returns.
    pub fn new(topology: impl Fn(A) -> Result<Topology> + Send + Sync + 'static) -> Self {
        Self {
            program: serve_if_worker(topology),
            before_submit: Box::new(|_| Ok(())),
            after_run: Box::new(|_| Box::new(|_| Ok(()))),
        }
    }

    /// Checks or completes the arguments of `submit`, before the topology is built from them.
    pub fn before_submit(mut self, hook: impl FnOnce(&mut A) -> Result<()> + 'static) -> Self {
        self.before_submit = Box::new(hook);
        self
    }

    /// Runs once an embedded topology has finished, or was stopped by a signal.
    pub fn after_run(mut self, hook: impl FnOnce(A, &Summary) -> Result<()> + 'static) -> Self
    where
        A: Clone + 'static,
    {
        self.after_run = Box::new(|args| {
            let args = args.clone();
            Box::new(|summary| hook(args, summary))
        });
        self
    }

    /// Does what the process's arguments ask for, and prints any error.
    pub fn main(self) -> ExitCode {
        let invocation = match syntax::parse(std::env::args_os()) {
            Ok(invocation) => invocation,
            Err(usage) => {
                let _ = usage.print();
                return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
            }
        };
        let terminal = Terminal::default();
        // A multilang component sets up its own log, which goes to Storm's worker.
        if !matches!(invocation.action, Action::Multilang { .. }) {
            terminal.log_here();
        }
        match self.block_on(invocation, &terminal) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                let label = console::style("error:").for_stderr().red().bold();
                terminal.say(format_args!("{label} {error}"));
                ExitCode::FAILURE
            }
        }
    }

    fn block_on(self, invocation: Invocation<A>, terminal: &Terminal) -> Result<()> {
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(self.perform(invocation, terminal));
        // A spout that still blocks on standard input must not keep the process.
        runtime.shutdown_background();
        outcome
    }

    async fn perform(self, invocation: Invocation<A>, terminal: &Terminal) -> Result<()> {
        let config = configuration(&invocation)?;
        let build = |args| {
            let mut topology = self.program.topology(args)?;
            *topology.config_mut() = config.for_topology(topology.config());
            Result::<Topology>::Ok(topology)
        };
        let submitter = |executable: Option<_>| {
            let submitter = StormSubmitter::new(&self.program, config.clone());
            (executable.into_iter()).fold(submitter, StormSubmitter::executable)
        };
        match invocation.action {
            Action::Run {
                args,
                live,
                drain,
                suspends,
            } => {
                let after_run = (self.after_run)(&args);
                let summary = embedded::run(build(args)?, live, drain, suspends, terminal).await?;
                after_run(&summary)?;
                embedded::check_drained(&summary)
            }
            Action::Graph { args, format } => {
                Ok(terminal::print(graph::draw(&build(args)?, format))?)
            }
            Action::Submit {
                mut args,
                executable,
                name,
                inactive,
                replaces,
                wait,
            } => {
                (self.before_submit)(&mut args)?;
                let submitter = match inactive {
                    true => submitter(executable).inactive(),
                    false => submitter(executable),
                };
                let submitter = if replaces {
                    submitter.replace(wait)
                } else {
                    submitter
                };
                submit::submit(submitter, &name, &args, terminal).await
            }
            Action::State { args, query } => {
                Ok(terminal::print(state::run(&build(args)?, query).await?)?)
            }
            Action::Package {
                args,
                executable,
                jar,
            } => submit::package(submitter(executable), &args, &jar).await,
            #[cfg(target_os = "linux")]
            Action::Multilang { args, component } => {
                crate::serve_multilang(component.as_deref(), || build(args))
            }
            #[cfg(not(target_os = "linux"))]
            Action::Multilang { .. } => Err("Storm's workers run only Linux programs".into()),
            Action::Manage(command) => {
                manage::run(&Nimbus::new(&config.merged())?, command, terminal).await
            }
        }
    }
}

/// The configuration for a command. One that needs no cluster does not read a cluster's
/// `storm.yaml`.
fn configuration<A>(invocation: &Invocation<A>) -> Result<ClientConfig> {
    let mut config = match (&invocation.config_file, &invocation.action) {
        (Some(file), _) => ClientConfig::from_file(file)?,
        (
            None,
            Action::Run { .. }
            | Action::State { .. }
            | Action::Graph { .. }
            | Action::Multilang { .. },
        ) => ClientConfig::new(),
        (None, _) => ClientConfig::load()?,
    };
    for option in &invocation.options {
        config.set_option(option)?;
    }
    Ok(config)
}

impl<A> fmt::Debug for CommandLine<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommandLine").finish_non_exhaustive()
    }
}
