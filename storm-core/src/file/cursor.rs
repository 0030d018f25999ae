//! Following one path through the growth and rotation of its file. All of it blocks.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::lines::{Lines, Position, RawLine};
use crate::api::TaskContext;
use crate::error::{Error, Result};

const LINES_PER_READ: usize = 4096;

pub(super) struct FileCursor {
    path: PathBuf,
    follows: bool,
    position: Option<Position>,
    lines: Option<Lines>,
    /// The file that was read last, which may have lost its name since.
    last_file: Option<File>,
    /// The sizes and times of that and of the path's file when they last had nothing new.
    looked_at: Option<[Option<(u64, SystemTime)>; 2]>,
    cx: TaskContext,
}

/// Gives the first of `positions` that the file at `path` has.
pub(super) fn recognize(path: &Path, positions: Vec<Position>) -> Option<Position> {
    let has = |position: &Position| {
        matches!(
            File::open(path).and_then(|file| Lines::resume(file, *position, true)),
            Ok(Some(_))
        )
    };
    positions
        .into_iter()
        .filter(has)
        .max_by_key(|position| position.number)
}

impl FileCursor {
    pub(super) fn new(
        path: PathBuf,
        position: Option<Position>,
        follows: bool,
        cx: &TaskContext,
    ) -> Self {
        Self {
            path,
            follows,
            position,
            lines: None,
            last_file: None,
            looked_at: None,
            cx: cx.clone(),
        }
    }

    /// The lines that are there now. `None` at the end, which a file that is followed does not have.
    pub(super) fn read(&mut self) -> Result<Option<Vec<RawLine>>> {
        self.try_read()
            .map_err(|error| error.context(self.path.display()).fatal())
    }

    fn try_read(&mut self) -> Result<Option<Vec<RawLine>>> {
        let mut read = Vec::new();
        if self.lines.is_none() {
            if !self.follows && self.last_file.is_some() {
                return Ok(None);
            }
            let now = Some(
                [
                    self.last_file.as_ref().map(File::metadata),
                    Some(fs::metadata(&self.path)),
                ]
                .map(version),
            );
            if now != self.looked_at {
                read.extend(self.find_next_line()?);
                self.looked_at = now.filter(|_| read.is_empty());
            }
            if !self.follows && read.is_empty() {
                return Ok(None);
            }
        }
        while let Some(lines) = self
            .lines
            .as_mut()
            .filter(|it| read.is_empty() || it.has_buffered_line())
            && read.len() < LINES_PER_READ
        {
            match lines.next_line()? {
                Some(line) => read.push(line),
                None => self.last_file = self.lines.take().map(|lines| lines.file),
            }
        }
        self.position = read.last().map(|line| line.position).or(self.position);
        Ok(Some(read))
    }

    /// Takes `lines` for the ones to read, if they have another.
    fn start(&mut self, mut lines: Lines) -> Result<Option<RawLine>> {
        let first = lines.next_line()?;
        self.lines = first.is_some().then_some(lines);
        Ok(first)
    }

    fn find_next_line(&mut self) -> Result<Option<RawLine>> {
        let current = match File::open(&self.path) {
            Err(error) if self.follows && error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened?),
        };
        let Some(position) = self.position else {
            return current.map_or(Ok(None), |file| {
                self.start(Lines::new(file, !self.follows)?)
            });
        };
        let resumed = current.map(|file| Lines::resume(file, position, !self.follows));
        match resumed.transpose()?.flatten() {
            Some(lines) => {
                let first = self.start(lines)?;
                if first
                    .as_ref()
                    .is_some_and(|line| line.position.number == position.number)
                {
                    let (path, number) = (self.path.display(), position.number);
                    self.cx.report_error(format!("{path}, line {number}: it has grown since it was read, and is read again: use `follow` for a file that is being written"));
                }
                Ok(first)
            }
            None if self.follows => self.follow_rotation(position),
            None => Err(Error::from(format!(
                "it is not the file that was read up to line {}: for another file, use another path",
                position.number
            ))),
        }
    }

    /// Finishes the file that has `position`, and then goes on with those that were written later.
    fn follow_rotation(&mut self, position: Position) -> Result<Option<RawLine>> {
        let rotated = rotated_copies(&self.path)?;
        let known = self.last_file.iter().map(File::try_clone);
        let copies = rotated.iter().rev().map(|(_, path)| File::open(path));
        let old = known
            .chain(copies)
            .flatten()
            .find_map(|file| Lines::resume(file, position, false).ok().flatten());
        let written = old
            .as_ref()
            .map(|old| old.file.metadata()?.modified())
            .transpose()?;
        let later = rotated
            .iter()
            .filter(|(time, _)| written.is_some_and(|written| *time > written));
        let next = later
            .map(|(_, path)| path)
            .chain([&self.path])
            .find(|path| fs::metadata(path).is_ok_and(|file| file.len() > 0))
            .cloned();
        // Its writer may go on until it has begun the next file.
        if let Some(mut old) = old {
            old.is_final = next.is_some();
            if let Some(line) = self.start(old)? {
                return Ok(Some(line));
            }
        }
        let Some(next) = next else { return Ok(None) };
        let first = self.start(Lines::new(File::open(&next)?, next != self.path)?)?;
        if first.is_some() && written.is_none() {
            let (path, number) = (self.path.display(), position.number);
            self.cx.report_error(format!("{path} has been replaced, and any lines of the old file after line {number} are lost"));
        }
        Ok(first)
    }
}

fn version(metadata: Option<io::Result<fs::Metadata>>) -> Option<(u64, SystemTime)> {
    let metadata = metadata?.ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// The files beside `path` whose names add a number or a date to its own, oldest first.
fn rotated_copies(path: &Path) -> io::Result<Vec<(SystemTime, PathBuf)>> {
    let path = std::path::absolute(path)?;
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Ok(Vec::new());
    };
    let copies = fs::read_dir(folder)?.flatten().filter_map(|entry| {
        let own = entry.file_name();
        let suffix = own
            .as_encoded_bytes()
            .strip_prefix(name.as_encoded_bytes())?;
        let is_rotated = b".-_".contains(suffix.first()?)
            && suffix
                .iter()
                .all(|byte| byte.is_ascii_digit() || b".-_".contains(byte));
        Some((
            version(Some(entry.metadata())).filter(|_| is_rotated)?.1,
            entry.path(),
        ))
    });
    let mut copies = Vec::from_iter(copies);
    copies.sort();
    Ok(copies)
}
