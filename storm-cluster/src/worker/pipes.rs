//! The two pipes to the bridge.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

use super::wire::frame::{self, Inbound, StartFrame};

/// Room for several packs, so that neither side sleeps after each.
const PIPE_BYTES: usize = 256 << 10;

/// Takes standard input and output for the protocol, and greets the bridge. From here on,
/// whatever anyone prints goes to standard error and so to the worker's log.
pub(super) fn take_over() -> io::Result<(File, File)> {
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    for pipe in [input.as_fd(), output.as_fd()] {
        // A host may limit pipe memory, and a small pipe only costs speed.
        let _ = rustix::pipe::fcntl_setpipe_size(pipe, PIPE_BYTES);
    }
    output.write_all(frame::greeting().as_bytes())?;
    Ok((input, output))
}

/// Reads the first frame, and no further. It says what runtime is needed for the others.
pub(super) fn read_start(input: &mut File) -> io::Result<StartFrame> {
    let mut frame = vec![0; size_of::<u32>()];
    input.read_exact(&mut frame)?;
    frame.resize(frame::size(&frame)?.unwrap_or_default(), 0);
    input.read_exact(&mut frame[size_of::<u32>()..])?;
    match Inbound::parse(&frame)? {
        Inbound::Start(start) => Ok(start),
        _ => Err(io::Error::other(
            "the bridge did not say which task this is",
        )),
    }
}

/// Reads frames without copying them.
pub(super) struct FrameReader {
    pipe: Receiver,
    buffer: Vec<u8>,
    taken: usize,
}

impl FrameReader {
    pub(super) fn new(pipe: File) -> io::Result<Self> {
        Ok(Self {
            pipe: Receiver::from_file(pipe)?,
            buffer: Vec::new(),
            taken: 0,
        })
    }

    /// The next frame, or `None` once the bridge has closed the pipe. It is cancel-safe.
    pub(super) async fn next(&mut self) -> io::Result<Option<Inbound<'_>>> {
        loop {
            let unread = &self.buffer[self.taken..];
            if let Some(length) = frame::size(unread)?.filter(|&size| size <= unread.len()) {
                let frame = &self.buffer[self.taken..][..length];
                self.taken += length;
                return Ok(Some(Inbound::parse(frame)?));
            }
            self.buffer.drain(..self.taken);
            self.taken = 0;
            self.buffer.reserve(PIPE_BYTES / 2);
            if self.pipe.read_buf(&mut self.buffer).await? == 0 {
                return Ok(None);
            }
        }
    }
}
