//! A command that speaks multilang.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use storm_core::Component;

use super::{Foreign, ForeignBolt, ForeignSpout};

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
    pub(crate) program: String,
    pub(crate) args: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) resources: Option<PathBuf>,
    pub(super) hosted: bool,
}

impl Shell {
    /// Runs `program`, with no shell in between. A bare name is looked up in `PATH`, and a path
    /// such as `./split` in the [`resources`](Self::resources).
    pub fn new(program: impl Into<String>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            env: BTreeMap::new(),
            resources: None,
            hosted: false,
        }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl Into<String>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item: Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable of the child's environment.
    #[doc(alias = "setEnv")]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// The folder that the command starts in. Its files go to Storm in the topology's jar.
    pub fn resources(mut self, folder: impl Into<PathBuf>) -> Self {
        self.resources = Some(folder.into());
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

    /// The program's place among the resources, unless it is a bare name or an absolute path.
    pub(crate) fn own_program(&self) -> Option<&std::path::Path> {
        let path = std::path::Path::new(&self.program);
        (path.is_relative() && path.components().count() > 1).then_some(path)
    }
}

/// Leaves out the environment, which may hold passwords.
impl fmt::Debug for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shell")
            .field("program", &self.program)
            .field("args", &self.args)
            .finish_non_exhaustive()
    }
}
