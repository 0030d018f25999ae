//! One JVM that runs all the jobs of the contender `flink`, so that they are warm.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use storm_benches::{folder, threads};
use storm_core::Result;

type WriteInput = dyn Fn(&mut dyn Write) -> io::Result<()>;

/// It starts at the first job.
pub struct Flink {
    write_input: Box<WriteInput>,
    running: RefCell<Option<Jvm>>,
}

struct Jvm {
    child: Child,
    answers: BufReader<ChildStdout>,
    warm: HashSet<String>,
    _folder: tempfile::TempDir,
}

impl Flink {
    pub fn new(write_input: impl Fn(&mut dyn Write) -> io::Result<()> + 'static) -> Self {
        Self {
            write_input: Box::new(write_input),
            running: RefCell::default(),
        }
    }

    /// Gives a job's time and checksum. Its first run does not count.
    pub fn run(&self, job: &str) -> Result<(Duration, u64)> {
        let mut running = self.running.borrow_mut();
        let jvm = match &mut *running {
            Some(jvm) => jvm,
            None => running.insert(self.start()?),
        };
        if jvm.warm.insert(job.to_owned()) {
            jvm.run(job)?;
        }
        jvm.run(job)
    }

    fn start(&self) -> Result<Jvm> {
        let (folder, home) = (
            folder()?,
            std::env::var("FLINK_HOME").map_err(|_| "this runs under scripts/bench")?,
        );
        let mut input = BufWriter::new(File::create(folder.path().join("input"))?);
        (self.write_input)(&mut input).and_then(|()| input.flush())?;
        let sources = ["Jobs", "WordCount", "Nexmark", "Event"]
            .map(|name| format!("{}/flink/{name}.java", env!("CARGO_MANIFEST_DIR")));
        let path = format!("{home}/lib/*:{}", folder.path().display());
        let mut javac = Command::new("javac");
        javac
            .args([
                "-Xlint:all,-path",
                "-Werror",
                "-proc:none",
                "-cp",
                &path,
                "-d",
            ])
            .arg(folder.path());
        if !javac.args(sources).status()?.success() {
            return Err("the jobs for Flink do not compile".into());
        }
        let mut child =
            (Command::new("java").args(["-Xms4g", "-Xmx4g", "-XX:+UseParallelGC", "-cp", &path]))
                .args(
                    ["lang", "util"]
                        .map(|package| format!("--add-opens=java.base/java.{package}=ALL-UNNAMED")),
                )
                .arg("Jobs")
                .arg(folder.path())
                .arg(threads().to_string())
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()?;
        let answers = BufReader::new(child.stdout.take().ok_or("no pipe")?);
        Ok(Jvm {
            child,
            answers,
            warm: HashSet::new(),
            _folder: folder,
        })
    }
}

impl Jvm {
    fn run(&mut self, job: &str) -> Result<(Duration, u64)> {
        writeln!(self.child.stdin.as_mut().ok_or("no pipe")?, "{job}")?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        let (nanos, checksum) = answer.trim().split_once(' ').ok_or("Flink has failed")?;
        Ok((Duration::from_nanos(nanos.parse()?), checksum.parse()?))
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
