//! Standard input and output become the protocol's, and all that is printed becomes its log.

use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use storm_core::Error;

use super::writer::MessageWriter;
use crate::multilang::frames::FrameSplitter;

const LONGEST_LINE: u64 = 16 << 10;

pub(super) struct ProtocolPipes {
    pub reader: MessageReader,
    pub writer: Arc<MessageWriter>,
    pub log: LogForwarder,
}

impl ProtocolPipes {
    /// Storm drains standard error only when it writes to us, so a burst there could block for
    /// good. Both outputs go to a pipe of our own.
    pub(super) fn take_over() -> io::Result<Self> {
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let writer = MessageWriter::start(output)?;
        let (printed, printer) = io::pipe()?;
        let (alive, ended) = mpsc::channel();
        let own = writer.clone();
        thread::Builder::new()
            .name("multilang-log".into())
            .spawn(move || {
                forward(printed, &own);
                drop(alive);
            })?;
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        rustix::stdio::dup2_stdout(&printer)?;
        rustix::stdio::dup2_stderr(&printer)?;
        let reader = MessageReader {
            pipe: BufReader::with_capacity(64 << 10, input),
            frames: FrameSplitter::default(),
        };
        let log = LogForwarder { stderr, ended };
        Ok(Self {
            reader,
            writer,
            log,
        })
    }
}

pub(super) struct MessageReader {
    pipe: BufReader<File>,
    pub frames: FrameSplitter,
}

impl MessageReader {
    /// Waits for more bytes, and gives their number: 0 once Storm has closed the pipe.
    pub(super) fn fill(&mut self) -> io::Result<usize> {
        let count = loop {
            match self.pipe.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                read => break read?.len(),
            }
        };
        self.frames.push(self.pipe.buffer());
        self.pipe.consume(count);
        Ok(count)
    }
}

pub(super) struct LogForwarder {
    /// The standard error that the process was started with.
    stderr: File,
    ended: mpsc::Receiver<()>,
}

impl LogForwarder {
    /// Waits for the last lines. Storm adds the real standard error to its report of our end.
    pub(super) fn finish(mut self, error: Option<&Error>) {
        let _ = io::stdout().flush();
        let _ = rustix::stdio::dup2_stdout(&self.stderr);
        let _ = rustix::stdio::dup2_stderr(&self.stderr);
        // A program that the component started may keep the pipe open.
        let _ = self.ended.recv_timeout(Duration::from_millis(200));
        if let Some(error) = error {
            let _ = writeln!(self.stderr, "error: {error}");
        }
    }
}

fn forward(printed: PipeReader, writer: &MessageWriter) {
    let (mut printed, mut line) = (BufReader::new(printed), Vec::new());
    while let Ok(1..) = (&mut printed)
        .take(LONGEST_LINE)
        .read_until(b'\n', &mut line)
    {
        let text = String::from_utf8_lossy(line.trim_ascii_end());
        // These are the prefixes of `tracing`'s lines, in the order in which Storm numbers its
        // levels.
        let levels = ["TRACE ", "DEBUG ", " INFO ", " WARN ", "ERROR "];
        let marked = (levels.iter().zip(0..))
            .find_map(|(mark, level)| Some((level, text.strip_prefix(mark)?)));
        let (level, text) = marked.unwrap_or((2, &text));
        writer.log(level, text);
        line.clear();
    }
}
