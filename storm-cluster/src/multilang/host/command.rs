//! The command that starts a child.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};
use std::process::Stdio;

use storm_core::Result;
use tokio::process::Command;

#[derive(Clone, Default)]
pub(crate) struct ShellCommand {
    pub program: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub resources: Option<PathBuf>,
}

impl ShellCommand {
    /// The program and its arguments.
    pub(crate) fn words(&self) -> Vec<&str> {
        let words = [&self.program].into_iter().chain(&self.args);
        words.map(String::as_str).collect()
    }

    /// The program's place among the resources, unless it is a bare name or an absolute path.
    fn own_program(&self) -> Option<&Path> {
        let path = Path::new(&self.program);
        (path.is_relative() && path.components().count() > 1).then_some(path)
    }

    pub(super) fn spawn(&self) -> Result<tokio::process::Child> {
        let folder = self.working_folder()?;
        let program = self
            .own_program()
            .map_or(self.program.clone().into(), |it| folder.join(it));
        let mut command = Command::new(program);
        command.args(&self.args).envs(&self.env);
        command.current_dir(folder).kill_on_drop(true);
        (command.stdin(Stdio::piped()).stdout(Stdio::piped())).stderr(Stdio::piped());
        // The child gets its own process group, so that Ctrl-C reaches only this process, which
        // needs its children while it drains.
        #[cfg(unix)]
        command.process_group(0);
        Ok(command.spawn()?)
    }

    fn working_folder(&self) -> Result<PathBuf> {
        #[cfg(target_os = "linux")]
        if crate::process::is_worker() {
            use std::os::unix::fs::PermissionsExt;
            // A task on Storm starts among the jar's resources, which have lost their modes. If this
            // fails, starting the program says so.
            if let Some(program) = self.own_program() {
                let _ = std::fs::set_permissions(program, PermissionsExt::from_mode(0o755));
            }
            return Ok(std::env::current_dir()?);
        }
        let folder = path::absolute(self.resources.as_deref().unwrap_or(".".as_ref()))?;
        match folder.is_dir() {
            true => Ok(folder),
            false => Err(format!("there is no folder `{}`", folder.display()).into()),
        }
    }
}
