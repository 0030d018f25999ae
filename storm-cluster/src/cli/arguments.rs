//! The program's own arguments with their type erased, so that the command line is compiled once and
//! not into each program.

use clap::{ArgMatches, Args, Command};
use serde::Serialize;
use serde::de::DeserializeOwned;
use storm_core::{Result, Summary, Topology, Value, ValueError};

use super::CommandLine;
use crate::program::Build;

pub(super) type AfterRun = Box<dyn FnOnce(&Summary) -> Result<()>>;

/// A [`CommandLine`].
pub(super) trait Grammar {
    fn augment(&self, command: Command) -> Command;

    fn read(&self, matches: &ArgMatches) -> Result<Box<dyn Arguments + '_>, clap::Error>;

    fn program(&self) -> &dyn Build;
}

/// The arguments that a [`CommandLine`] has read.
pub(super) trait Arguments {
    /// Gives the hook that follows an embedded run.
    fn after_run(&self) -> AfterRun;

    fn before_submit(&mut self) -> Result<()>;

    fn to_value(&self) -> Result<Value, ValueError>;

    fn into_topology(self: Box<Self>) -> Result<Topology>;
}

impl<A: Args + Serialize + DeserializeOwned> Grammar for CommandLine<A> {
    fn augment(&self, command: Command) -> Command {
        A::augment_args(command)
    }

    fn read(&self, matches: &ArgMatches) -> Result<Box<dyn Arguments + '_>, clap::Error> {
        Ok(Box::new((self, A::from_arg_matches(matches)?)))
    }

    fn program(&self) -> &dyn Build {
        &self.program
    }
}

impl<A: Serialize> Arguments for (&CommandLine<A>, A) {
    fn after_run(&self) -> AfterRun {
        match self.0.after_run.take() {
            Some(hook) => hook(&self.1),
            None => Box::new(|_| Ok(())),
        }
    }

    fn before_submit(&mut self) -> Result<()> {
        (self.0.before_submit.take()).map_or(Ok(()), |hook| hook(&mut self.1))
    }

    fn to_value(&self) -> Result<Value, ValueError> {
        Value::from_serde(&self.1)
    }

    fn into_topology(self: Box<Self>) -> Result<Topology> {
        self.0.program.topology(self.1)
    }
}
