//! One child process: its pipes, its log and its timeout.

use std::collections::VecDeque;
use std::fmt::Display;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value as Json;
use storm_core::{Error, Result, TaskContext};
use tempfile::TempDir;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::task::JoinHandle;
use tokio::time::{Instant, Sleep, timeout};
use tracing::Instrument;

use super::ShellCommand;
use super::handshake;
use crate::multilang::frames::{self, FrameSplitter};
use crate::multilang::message::{self, FromChild};
use crate::multilang::values;

const TIMEOUT_KEY: &str = "topology.subprocess.timeout.secs";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a child gets to end by itself. It is well within the grace of a halted task.
pub(super) const EXIT_GRACE: Duration = Duration::from_secs(1);
const STDERR_LINES_KEPT: usize = 10;
const LONGEST_STDERR_LINE: u64 = 4 << 10;

pub(super) struct Child {
    pub cx: TaskContext,
    /// Messages that the pipe has not taken yet.
    pub unwritten: Vec<u8>,
    /// How long the child may send nothing before it counts as hung.
    pub silence_limit: Duration,
    process: tokio::process::Child,
    name: String,
    stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
    frames: FrameSplitter,
    deadline: Pin<Box<Sleep>>,
    /// Why nothing more will be read.
    end: Option<EndOfOutput>,
    stderr_tail: Arc<Mutex<VecDeque<String>>>,
    logger: JoinHandle<()>,
    pid_dir: TempDir,
}

#[derive(Clone, Copy)]
enum EndOfOutput {
    Closed,
    Silent,
}

impl Child {
    pub(super) async fn start(command: &ShellCommand, cx: &TaskContext) -> Result<Self> {
        let seconds = cx.config().get::<std::num::NonZeroU32>(TIMEOUT_KEY)?;
        let silence_limit =
            seconds.map_or(DEFAULT_TIMEOUT, |it| Duration::from_secs(it.get().into()));
        let name = command.words().join(" ");
        let mut process =
            (command.spawn()).map_err(|error| error.context(format!("starting `{name}`")))?;
        let pipes = (process.stdout.take()).zip(process.stderr.take());
        let (stdout, stderr) = pipes.ok_or("the child has no pipes")?;
        let stderr_tail = Arc::default();
        let logger = log_stderr(stderr, Arc::clone(&stderr_tail)).in_current_span();
        let mut child = Self {
            cx: cx.clone(),
            unwritten: Vec::new(),
            // The handshake gets at least the default, since an interpreter may take long to load.
            silence_limit: silence_limit.max(DEFAULT_TIMEOUT),
            stdin: process.stdin.take(),
            stdout: BufReader::with_capacity(64 << 10, stdout),
            process,
            name,
            frames: FrameSplitter::default(),
            deadline: Box::pin(tokio::time::sleep(silence_limit)),
            end: None,
            stderr_tail,
            logger: tokio::spawn(logger),
            pid_dir: TempDir::new()?,
        };
        child.shake_hands().await?;
        child.silence_limit = silence_limit;
        child.reset_deadline();
        Ok(child)
    }

    async fn shake_hands(&mut self) -> Result<()> {
        #[derive(serde::Deserialize)]
        struct PidReply {
            pid: u64,
        }

        let handshake = handshake::of(&self.cx, self.pid_dir.path());
        serde_json::to_writer(&mut self.unwritten, &handshake)?;
        self.unwritten.extend_from_slice(frames::END);
        self.reset_deadline();
        self.readable().await;
        if let Some(PidReply { pid }) = self.take().await? {
            tracing::debug!(pid, "`{}` has started", self.name);
        }
        Ok(())
    }

    /// Gives the child its whole `silence_limit` again, from now.
    pub(super) fn reset_deadline(&mut self) {
        (self.deadline.as_mut()).reset(Instant::now() + self.silence_limit);
    }

    /// Writes what the pipe takes. It is ready when a message has come, or when none will.
    pub(super) fn poll_readable(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.write(cx);
        while !self.frames.is_ready() && self.end.is_none() {
            match Pin::new(&mut self.stdout).poll_fill_buf(cx) {
                Poll::Ready(Ok(bytes)) if !bytes.is_empty() => {
                    self.frames.push(bytes);
                    let count = bytes.len();
                    self.stdout.consume(count);
                }
                Poll::Ready(_) => self.end = Some(EndOfOutput::Closed),
                Poll::Pending => {
                    ready!(self.deadline.as_mut().poll(cx));
                    self.end = Some(EndOfOutput::Silent);
                }
            }
        }
        Poll::Ready(())
    }

    pub(super) async fn readable(&mut self) {
        poll_fn(|cx| self.poll_readable(cx)).await;
    }

    fn write(&mut self, cx: &mut Context<'_>) {
        while let (Some(stdin), false) = (&mut self.stdin, self.unwritten.is_empty()) {
            match Pin::new(stdin).poll_write(cx, &self.unwritten) {
                Poll::Ready(Ok(written)) => drop(self.unwritten.drain(..written)),
                // The child has closed its input, but its last messages must still be read.
                Poll::Ready(Err(_)) => self.stdin = None,
                Poll::Pending => break,
            }
        }
    }

    /// The next message that has come, if any. Logs, errors and metrics are handled here and
    /// skipped.
    pub(super) async fn next_message(&mut self) -> Result<Option<FromChild>> {
        while let Some(message) = self.take::<FromChild>().await? {
            let text = || match &message.msg {
                Some(Json::String(text)) => text.clone(),
                other => other.clone().unwrap_or_default().to_string(),
            };
            match (&*message.command, message.level) {
                ("log", Some(0)) => tracing::trace!("{}", text()),
                ("log", Some(1)) => tracing::debug!("{}", text()),
                ("log", Some(3)) => tracing::warn!("{}", text()),
                ("log", Some(4)) => tracing::error!("{}", text()),
                ("log", _) => tracing::info!("{}", text()),
                ("error", _) => self.cx.report_error(text()),
                ("metrics", _) => {}
                _ => return Ok(Some(message)),
            }
        }
        Ok(None)
    }

    async fn take<T: serde::de::DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let problem = match (self.frames.next(), self.end) {
            (Ok(Some(frame)), _) => match message::parse(&values::quote_non_finite(frame)) {
                Ok(message) => return Ok(Some(message)),
                Err(quote) => format!("wrote something that is no multilang message: {quote}"),
            },
            (Ok(None), None) => return Ok(None),
            (Ok(None), Some(end)) => self.explain(end).await,
            (Err(oversized), _) => format!("broke the protocol: {oversized}"),
        };
        Err(self.crash(problem))
    }

    async fn explain(&mut self, end: EndOfOutput) -> String {
        let mut problem = match end {
            EndOfOutput::Silent => format!("has sent no message for {:?}", self.silence_limit),
            EndOfOutput::Closed => match timeout(EXIT_GRACE, self.process.wait()).await {
                Ok(Ok(status)) => {
                    let _ = timeout(EXIT_GRACE, &mut self.logger).await;
                    format!("has ended ({status})")
                }
                _ => "has closed its output".to_owned(),
            },
        };
        if !self.frames.rest().trim_ascii().is_empty() {
            problem += &format!(", after writing {}", frames::excerpt(self.frames.rest()));
        }
        problem
    }

    /// The error that has the task restarted. `problem` follows the child's name.
    pub(super) fn crash(&self, problem: impl Display) -> Error {
        let mut report = format!("`{}` {problem}", self.name);
        let mut stderr_tail = self.stderr_tail.lock();
        if !stderr_tail.is_empty() {
            report += "; its standard error ends:\n";
            report += &stderr_tail.make_contiguous().join("\n");
        }
        Error::from(report).with_restart()
    }

    /// Asks the child to end, which the protocol has no message for. Dropping `self` kills it.
    pub(super) fn close_stdin(&mut self) {
        self.stdin = None;
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // The logger would not end by itself if a grandchild keeps standard error open.
        self.logger.abort();
    }
}

async fn log_stderr(stderr: ChildStderr, stderr_tail: Arc<Mutex<VecDeque<String>>>) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    loop {
        line.clear();
        let mut limited = (&mut stderr).take(LONGEST_STDERR_LINE);
        let Ok(1..) = limited.read_until(b'\n', &mut line).await else {
            return;
        };
        let text = String::from_utf8_lossy(line.trim_ascii_end()).into_owned();
        tracing::info!("{text}");
        let mut kept = stderr_tail.lock();
        if kept.len() == STDERR_LINES_KEPT {
            kept.pop_front();
        }
        kept.push_back(text);
    }
}
