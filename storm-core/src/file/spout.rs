//! The spout that reads files line by line.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_core::Stream;
use futures_util::{StreamExt, stream};
use serde::de::DeserializeOwned;

use super::cursor::{FileCursor, recognize};
use super::lines::{LONGEST_LINE, Position, RawLine};
use crate::ack::{Failure, FailureKind};
use crate::api::{Positions, Spout, SpoutCollector, TaskContext};
use crate::error::{Error, Result};
use crate::macros::spout;
use crate::tuple::Tuple;
use crate::unwind::catch;

/// How often a file that is followed is looked at.
const POLL_PERIOD: Duration = Duration::from_millis(100);
const SHOWN_BYTES: usize = 64 << 10;

/// One line of a text file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Tuple, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Line {
    /// Without its ending.
    pub text: String,
    /// It counts from 1 in each file.
    pub number: u64,
}

/// A line that is not text, is longer than 16 MiB, or does not parse.
#[derive(Clone, Debug, Default, PartialEq, Eq, Tuple, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct BadLine {
    /// The path that the spout was given.
    pub file: String,
    /// It counts from 1 in each file.
    pub number: u64,
    /// What is wrong with it.
    pub problem: String,
    /// Its first 64 KiB, with U+FFFD for what is not text.
    pub text: String,
}

/// It reads as `orders.jsonl, line 7: expected value`.
impl fmt::Display for BadLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}: {}", self.file, self.number, self.problem)
    }
}

/// Tells a line from all others: the index of its path, and its position there.
type Place = (usize, Position);

/// Gives the tuple of a line, if it has one.
type Parse<T> = dyn Fn(&str, Place) -> Result<Option<T>> + Send + Sync;

/// Reads files in UTF-8, or in UTF-16 with a byte order mark. Make one with [`lines`], [`json_lines`] or
/// [`parsed_lines`].
///
/// The path `-` is standard input.
///
/// It has two streams. `records` has the id `default`, and `bad` takes the [`BadLine`]s, which are
/// reported as errors if nothing subscribes. A tuple that fails is replayed until it is acked, unless its
/// stream has a [`Retry`](crate::Retry). Its tasks share the files, and each reads its own in turn.
///
/// Under checkpoints a later run goes on after the last line that was read. It recognizes a file by that
/// line and the first, so the file may have moved or grown.
#[spout(streams(records(id = "default") = T, bad = BadLine))]
pub struct FileSpout<T> {
    paths: Vec<PathBuf>,
    follows: bool,
    is_lossy: bool,
    #[shared]
    parse: Arc<Parse<T>>,
    /// By the index of their path.
    #[transient]
    positions: Vec<Option<Position>>,
    #[transient]
    reports_bad_lines: bool,
    /// How many of the task's files have not been read to their end yet.
    #[transient]
    files_behind: usize,
}

/// A spout of all the lines of a file.
pub fn lines(path: impl Into<PathBuf>) -> FileSpout<Line> {
    FileSpout::new(
        path.into(),
        Arc::new(|text, (_, position)| {
            Ok(Some(Line {
                text: text.to_owned(),
                number: position.number,
            }))
        }),
    )
}

/// A spout of a file that has one JSON value on each line. Blank lines are passed over.
pub fn json_lines<T: Tuple + DeserializeOwned>(path: impl Into<PathBuf>) -> FileSpout<T> {
    parsed_lines(path, |text| {
        // The parser sees only this line, so its own number for it would mislead.
        serde_json::from_str(text).map_err(|error| {
            error
                .to_string()
                .replace(" at line 1 column ", " at column ")
                .into()
        })
    })
}

/// A spout of what `parse` makes of each line that is not blank.
pub fn parsed_lines<T: Tuple>(
    path: impl Into<PathBuf>,
    parse: impl Fn(&str) -> Result<T> + Send + Sync + 'static,
) -> FileSpout<T> {
    FileSpout::new(
        path.into(),
        Arc::new(move |text, _| (!text.trim().is_empty()).then(|| parse(text)).transpose()),
    )
}

impl<T> FileSpout<T> {
    fn new(path: PathBuf, parse: Arc<Parse<T>>) -> Self {
        Self {
            paths: vec![or_stdin(path)],
            follows: false,
            is_lossy: false,
            parse,
            positions: Vec::new(),
            reports_bad_lines: false,
            files_behind: 0,
        }
    }

    /// The same spout, with what `convert` makes of each tuple and a hash of its place.
    pub(crate) fn with_places<U>(
        self,
        convert: impl Fn(T, u64) -> U + Send + Sync + 'static,
    ) -> FileSpout<U>
    where
        T: 'static,
    {
        let Self {
            paths,
            follows,
            is_lossy,
            parse,
            ..
        } = self;
        let parse = move |text: &str, place: Place| {
            Ok(parse(text, place)?.map(|tuple| convert(tuple, place.1.hash_in(place.0))))
        };
        FileSpout {
            paths,
            follows,
            is_lossy,
            ..FileSpout::new(PathBuf::new(), Arc::new(parse))
        }
    }

    /// Reads these files too.
    #[must_use]
    pub fn and(mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.paths
            .extend(paths.into_iter().map(|path| or_stdin(path.into())));
        self
    }

    /// Waits for more at the end of each file, as `tail -F` does, and so never ends.
    ///
    /// When a file is rotated, by renaming or by copying and truncating, its rest is read first. The copy
    /// must be in the same folder, uncompressed, under a name such as `app.log.1` or `app.log-20240131`.
    #[must_use]
    pub fn follow(mut self) -> Self {
        self.follows = true;
        self
    }

    /// Takes a line that is not text or is too long all the same, with U+FFFD and cut short.
    #[must_use]
    pub fn lossy(mut self) -> Self {
        self.is_lossy = true;
        self
    }
}

impl<T> fmt::Debug for FileSpout<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileSpout").field(&self.paths).finish()
    }
}

/// One item of the spout's stream.
#[derive(Debug)]
pub struct ReadLine<T>(Result<Read<T>>);

#[derive(Debug)]
enum Read<T> {
    /// With the index of its path.
    Line(usize, Position, Parsed<T>),
    /// A file that is followed has come to its end for the first time.
    CaughtUp,
}

type Parsed<T> = Result<Option<T>, Box<BadLine>>;

/// Reads and parses one file, on the threads for blocking calls.
struct Reader<T> {
    index: usize,
    path: PathBuf,
    cursor: FileCursor,
    is_behind: bool,
    is_lossy: bool,
    parse: Arc<Parse<T>>,
}

impl<T: Tuple> Reader<T> {
    fn parse(&self, line: &RawLine) -> Parsed<T> {
        let (text, number) = (String::from_utf8_lossy(&line.bytes), line.position.number);
        let parsed = if line.is_cut_short && !self.is_lossy {
            Err(format!("it is longer than {} MiB", LONGEST_LINE >> 20).into())
        } else if matches!(text, std::borrow::Cow::Owned(_)) && !self.is_lossy {
            Err("it is not UTF-8 text".into())
        } else {
            catch(|| (self.parse)(&text, (self.index, line.position)))
                .unwrap_or_else(|panic| Err(format!("panicked: {}", panic.0).into()))
        };
        parsed.map_err(|error| {
            let text = text[..text.floor_char_boundary(SHOWN_BYTES)].to_owned();
            Box::new(BadLine {
                file: self.path.display().to_string(),
                number,
                problem: error.to_string(),
                text,
            })
        })
    }

    fn read(&mut self) -> Option<Vec<ReadLine<T>>> {
        Some(match self.cursor.read() {
            Ok(lines) => {
                Vec::from_iter(lines?.iter().map(|line| {
                    ReadLine(Ok(Read::Line(self.index, line.position, self.parse(line))))
                }))
            }
            Err(error) => vec![ReadLine(Err(error))],
        })
    }

    fn into_stream(self, follows: bool) -> impl Stream<Item = ReadLine<T>> {
        let chunks = stream::unfold(Some(self), move |reader| async move {
            let mut reader = reader?;
            match tokio::task::spawn_blocking(move || (reader.read(), reader)).await {
                Ok((Some(mut lines), mut reader)) => {
                    if lines.is_empty() && follows && std::mem::take(&mut reader.is_behind) {
                        lines.push(ReadLine(Ok(Read::CaughtUp)));
                    } else if lines.is_empty() && follows {
                        tokio::time::sleep(POLL_PERIOD).await;
                    }
                    Some((lines, Some(reader)))
                }
                Ok((None, _)) => None,
                Err(error) => Some((vec![ReadLine(Err(Error::from(error).fatal()))], None)),
            }
        });
        chunks.flat_map(stream::iter)
    }
}

fn or_stdin(path: PathBuf) -> PathBuf {
    if path == Path::new("-") {
        "/dev/stdin".into()
    } else {
        path
    }
}

fn name_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

impl<T: Tuple> FileSpout<T> {
    /// Checks that the file can be read, and gives its position. That may be under another path.
    async fn find_position(&self, path: &Path, cx: &TaskContext) -> Result<Option<Position>> {
        let stored = cx.positions();
        let own = stored.get(&name_of(path))?;
        let others = stored
            .parts()
            .filter(|part| own.is_none() && !self.paths.iter().any(|path| name_of(path) == *part));
        let others = others
            .filter_map(|part| stored.get(part).transpose())
            .collect::<Result<_>>()?;
        let (path, follows, has_checkpoints) = (
            path.to_owned(),
            self.follows,
            cx.internals().graph.has_checkpoints(),
        );
        let find = move || {
            match std::fs::metadata(&path) {
                // It may be between two rotations.
                Err(_) if follows && own.is_some() => Ok(own),
                Err(error) => Err(Error::from(error)),
                Ok(file) if !file.is_file() && (follows || has_checkpoints) => {
                    Err("it is not a regular file, so it cannot be read again".into())
                }
                Ok(_) => Ok(own.or_else(|| recognize(&path, others))),
            }
            .map_err(|error| error.context(path.display()))
        };
        tokio::task::spawn_blocking(find).await?
    }
}

#[diagnostic::do_not_recommend]
impl<T: Tuple> Spout for FileSpout<T> {
    type Item = ReadLine<T>;
    type Id = ();

    const REPLAYS: bool = true;
    const RESUMES: bool = true;

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = Self::Item> + 'static> {
        let internals = cx.internals();
        let mut inputs = internals
            .graph
            .components()
            .iter()
            .flat_map(|bolt| &bolt.inputs);
        self.reports_bad_lines =
            !inputs.any(|input| (input.source, input.stream) == (internals.component, 1));
        self.positions = vec![None; self.paths.len()];
        let mut streams = Vec::new();
        for index in (cx.task_index()..self.paths.len()).step_by(cx.task_count()) {
            let path = self.paths[index].clone();
            self.positions[index] = self.find_position(&path, cx).await?;
            let cursor = FileCursor::new(path.clone(), self.positions[index], self.follows, cx);
            let reader = Reader {
                index,
                path,
                cursor,
                is_behind: true,
                is_lossy: self.is_lossy,
                parse: self.parse.clone(),
            };
            streams.push(Box::pin(reader.into_stream(self.follows)));
        }
        self.files_behind = streams.len();
        Ok(match self.follows {
            true => stream::select_all(streams).left_stream(),
            false => stream::iter(streams).flatten().right_stream(),
        })
    }

    async fn next(&mut self, line: Self::Item, out: &mut SpoutCollector<Self>) -> Result<()> {
        let Read::Line(index, position, parsed) = line.0? else {
            self.files_behind -= 1;
            if self.files_behind == 0 {
                out.records.caught_up();
            }
            return Ok(());
        };
        self.positions[index] = Some(position);
        match parsed {
            Ok(Some(tuple)) => out.records.emit_tracked(tuple, ()).await,
            Ok(None) => {}
            Err(bad) if self.reports_bad_lines => return Err(bad.to_string().into()),
            Err(bad) => out.bad.emit_tracked(*bad, ()).await,
        }
        Ok(())
    }

    async fn fail(&mut self, (): (), failure: Failure, _: &mut SpoutCollector<Self>) -> Result<()> {
        match failure.is_dead_lettered() || failure.kind() == FailureKind::Stopped {
            true => Ok(()),
            false => Err(format!("skipped a line, as it is not retried further and no bolt has taken its dead letter: {failure}").into()),
        }
    }

    fn save_positions(&mut self, positions: &mut Positions) -> Result<()> {
        let mut known = self.paths.iter().zip(&self.positions);
        known.try_for_each(|(path, position)| {
            position.map_or(Ok(()), |it| positions.set(name_of(path), &it))
        })
    }
}
