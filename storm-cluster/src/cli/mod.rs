//! The one command line of every topology program.

mod arguments;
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

use std::cell::Cell;
use std::fmt;
use std::process::ExitCode;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use storm_core::{Result, Summary, Topology};

use self::arguments::{AfterRun, Arguments, Grammar};
use self::syntax::{Action, Invocation};
use self::terminal::Terminal;
use crate::nimbus::Replacement;
use crate::program::Build;
use crate::submitter::SubmitOptions;
use crate::{ClientConfig, Nimbus, Program, serve_if_worker};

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
    before_submit: Cell<Option<BeforeSubmit<A>>>,
    /// Makes the hook from a copy of the arguments, since the topology function consumes them.
    after_run: Cell<Option<MakeAfterRun<A>>>,
}

type BeforeSubmit<A> = Box<dyn FnOnce(&mut A) -> Result<()>>;
type MakeAfterRun<A> = Box<dyn FnOnce(&A) -> AfterRun>;

impl<A: clap::Args + Serialize + DeserializeOwned> CommandLine<A> {
    /// Makes the call of [`serve_if_worker`], so in a worker it never returns.
    pub fn new(topology: impl Fn(A) -> Result<Topology> + Send + Sync + 'static) -> Self {
        Self {
            program: serve_if_worker(topology),
            before_submit: Cell::new(None),
            after_run: Cell::new(None),
        }
    }

    /// Checks or completes the arguments of `submit`, before the topology is built from them.
    pub fn before_submit(mut self, hook: impl FnOnce(&mut A) -> Result<()> + 'static) -> Self {
        self.before_submit = Cell::new(Some(Box::new(hook)));
        self
    }

    /// Runs once an embedded topology has finished, or was stopped by a signal.
    pub fn after_run(mut self, hook: impl FnOnce(A, &Summary) -> Result<()> + 'static) -> Self
    where
        A: Clone + 'static,
    {
        self.after_run = Cell::new(Some(Box::new(|args| {
            let args = args.clone();
            Box::new(|summary| hook(args, summary))
        })));
        self
    }

    /// Does what the process's arguments ask for, and prints any error.
    pub fn main(self) -> ExitCode {
        run(&self)
    }
}

#[inline(never)]
fn run(grammar: &dyn Grammar) -> ExitCode {
    let invocation = match syntax::parse(grammar, std::env::args_os().collect()) {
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
    match block_on(grammar.program(), invocation, &terminal) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let label = console::style("error:").for_stderr().red().bold();
            terminal.say(format_args!("{label} {error}"));
            ExitCode::FAILURE
        }
    }
}

fn block_on(program: &dyn Build, invocation: Invocation<'_>, terminal: &Terminal) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(perform(program, invocation, terminal));
    // A spout that still blocks on standard input must not keep the process. But a start that has
    // failed may have left a store half created.
    runtime.shutdown_timeout(Duration::from_secs(if outcome.is_ok() { 0 } else { 2 }));
    outcome
}

async fn perform(
    program: &dyn Build,
    invocation: Invocation<'_>,
    terminal: &Terminal,
) -> Result<()> {
    let config = configuration(&invocation)?;
    let build = |args: Box<dyn Arguments + '_>| {
        let mut topology = args.into_topology()?;
        *topology.config_mut() = config.for_topology(topology.config());
        Result::<Topology>::Ok(topology)
    };
    let options = |executable| {
        let mut options = SubmitOptions::new(config.clone());
        options.executable = executable;
        options
    };
    match invocation.action {
        Action::Run {
            args,
            live,
            drain,
            suspends,
        } => {
            let after_run = args.after_run();
            let summary = embedded::run(build(args)?, live, drain, suspends, terminal).await?;
            after_run(&summary)?;
            embedded::check_drained(&summary)
        }
        Action::Graph { args, format } => Ok(terminal::print(graph::draw(&build(args)?, format))?),
        Action::Submit {
            mut args,
            executable,
            name,
            inactive,
            replaces,
            wait,
        } => {
            args.before_submit()?;
            let mut options = options(executable);
            (options.active, options.replacement) =
                (!inactive, replaces.then_some(Replacement { wait }));
            let prepared = options.prepare(program, args.to_value()).await?;
            submit::submit(options, &name, prepared, terminal).await
        }
        Action::State { args, query } => {
            Ok(terminal::print(state::run(&build(args)?, query).await?)?)
        }
        Action::Package {
            args,
            executable,
            jar,
        } => submit::package(
            options(executable)
                .prepare(program, args.to_value())
                .await?,
            &jar,
        ),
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

/// The configuration for a command. One that needs no cluster does not read a cluster's
/// `storm.yaml`.
fn configuration(invocation: &Invocation<'_>) -> Result<ClientConfig> {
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
