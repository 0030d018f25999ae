//! A command that speaks multilang.

use std::fmt;
use std::path::PathBuf;

use storm_core::Component;

use super::{Foreign, ForeignBolt, ForeignSpout};
use crate::multilang::host::ShellCommand;

/// A command that speaks Storm's multilang protocol, such as a pystorm or streamparse component.
///
/// Each task starts it as a child process, embedded and on Storm. A struct with `#[bolt]` or
/// `#[spout]`, and no `impl`, declares its streams.
///
/// ```
/// use storm_cluster::Shell;
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Line {
///     text: String,
/// }
///
/// #[derive(Clone, Tuple)]
/// struct Word {
///     word: Text,
/// }
///
/// #[bolt(output = Word)]
/// struct Split;
///
/// let mut t = TopologyBuilder::new();
/// let lines = t.spout_iter("lines", [Line { text: "calm before".into() }]).output();
/// let split = Shell::new("python3").arg("split.py").resources("python").bolt(Split);
/// let words: StreamRef<Word> = t.bolt("split", split).shuffle(&lines).output();
/// ```
#[doc(alias = "ShellBolt", alias = "ShellSpout", alias = "ShellComponent")]
#[derive(Clone)]
#[must_use]
pub struct Shell {
    pub(super) command: ShellCommand,
    pub(super) hosted: bool,
}

impl Shell {
    /// Runs `program`, with no shell in between. A bare name is looked up in `PATH`, and a path
    /// such as `./split` in the [`resources`](Self::resources).
    pub fn new(program: impl Into<String>) -> Self {
        Self {
            command: ShellCommand {
                program: program.into(),
                ..ShellCommand::default()
            },
            hosted: false,
        }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl Into<String>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item: Into<String>>) -> Self {
        self.command.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable of the child's environment.
    #[doc(alias = "setEnv")]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.command.env.insert(name.into(), value.into());
        self
    }

    /// The folder that the command starts in. Its files go to Storm in the topology's jar.
    pub fn resources(mut self, folder: impl Into<PathBuf>) -> Self {
        self.command.resources = Some(folder.into());
        self
    }

    /// On Storm, has a Rust task start the command as an embedded run does, in place of Storm's
    /// `ShellBolt` or `ShellSpout`. A crash then restarts the child and not the worker, packs
    /// and the end of input pass through, and every grouping works. It costs a process per task.
    pub fn hosted(mut self) -> Self {
        self.hosted = true;
        self
    }

    /// A bolt with the streams and options of `declaration`.
    pub fn bolt<D: Component>(self, declaration: D) -> ForeignBolt<D> {
        ForeignBolt::new(Foreign::Shell(self), declaration)
    }

    /// A spout with the streams and options of `declaration`.
    pub fn spout<D: Component>(self, declaration: D) -> ForeignSpout<D> {
        ForeignSpout::new(Foreign::Shell(self), declaration)
    }
}

/// Leaves out the environment, which may hold passwords.
impl fmt::Debug for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shell")
            .field("program", &self.command.program)
            .field("args", &self.command.args)
            .finish_non_exhaustive()
    }
}
