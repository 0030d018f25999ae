//! The sink that appends JSON lines to a file.

use std::fmt;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, Serializer};

use crate::api::{Marker, Sink, SinkBatch, TaskContext};
use crate::error::{Error, Result};
use crate::macros::bolt;
use crate::tuple::{Fields, Tuple, Value};

/// Appends each input to a file as a JSON object of its fields, and syncs each batch to disk. It is for
/// embedded topologies, has one task, and locks the file while it runs.
///
/// Under checkpoints it is exactly once. It then keeps its marker beside the file, under that name with
/// `.marker` added, and nothing else may write to the file. It refuses a row that JSON cannot hold, such as
/// one with a NaN.
#[bolt]
pub struct JsonLinesSink<T> {
    path: PathBuf,
    #[transient]
    target: Option<Arc<Mutex<Target>>>,
    #[transient]
    rows: PhantomData<fn(T)>,
}

impl<T> JsonLinesSink<T> {
    /// A sink for the file at `path`, which is made if it is missing.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            target: None,
            rows: PhantomData,
        }
    }

    /// A call that is cancelled goes on, so the next must wait for it.
    async fn with_target<R: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Target) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        let target = self.target.clone().ok_or("the sink is not open")?;
        let done = tokio::task::spawn_blocking(move || work(&mut target.lock())).await?;
        done.map_err(|error| error.context(self.path.display()))
    }
}

impl<T> fmt::Debug for JsonLinesSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JsonLinesSink").field(&self.path).finish()
    }
}

impl<T: Tuple + Sync> Sink for JsonLinesSink<T> {
    type Input = T;

    const EMBEDDED_ONLY: Option<&'static str> = Some("a sink for a file");

    async fn open(&mut self, cx: &TaskContext) -> Result<()> {
        if cx.task_count() > 1 {
            return Err("a sink for a file can have only one task".into());
        }
        let path = self.path.clone();
        let opened = tokio::task::spawn_blocking(move || Target::open(&path)).await?;
        self.target = Some(Arc::new(Mutex::new(
            opened.map_err(|error| error.context(self.path.display()))?,
        )));
        Ok(())
    }

    async fn write(&mut self, batch: &SinkBatch<'_, T>) -> Result<()> {
        let (fields, mut text, mut refused) =
            (T::fields().unwrap_or_default(), Vec::new(), Vec::new());
        for (index, row) in batch.rows().iter().enumerate() {
            refused.extend(
                write_row(row, row.own_fields().unwrap_or(&fields), &mut text)
                    .err()
                    .map(|error| (index, error)),
            );
            tokio::task::coop::consume_budget().await;
        }
        if !refused.is_empty() {
            return Err(batch.refuse(refused));
        }
        let marker = batch.marker().cloned();
        self.with_target(move |target| target.append(&text, marker.as_ref()))
            .await
    }

    async fn read_marker(&mut self, slot: &str) -> Result<Option<String>> {
        let slot = slot.to_owned();
        let note = self.with_target(|target| target.read_note()).await?;
        Ok(note
            .filter(|note| note.slot == slot)
            .and_then(|note| note.marker))
    }
}

fn write_row(row: &impl Tuple, fields: &Fields, text: &mut Vec<u8>) -> Result<()> {
    let values = row.to_values()?;
    if let Some((field, _)) = fields
        .iter()
        .zip(&values)
        .find(|(_, value)| !is_finite(value))
    {
        return Err(format!("`{field}` has a number that JSON cannot hold").into());
    }
    serde_json::Serializer::new(&mut *text).collect_map(fields.iter().zip(&values))?;
    text.push(b'\n');
    Ok(())
}

fn is_finite(value: &Value) -> bool {
    match value {
        Value::Float(number) => number.is_finite(),
        Value::List(items) => items.iter().all(is_finite),
        Value::Map(entries) => entries.iter().all(|(_, value)| is_finite(value)),
        _ => true,
    }
}

/// The content of the file beside the output. It is stored, so its names must stay.
#[derive(Serialize, Deserialize)]
struct Note {
    format: u32,
    slot: String,
    marker: Option<String>,
    /// The length of the output up to that marker. Anything after it is the start of the next batch.
    length: u64,
}

struct Target {
    file: File,
    note_path: PathBuf,
    /// Where a batch without a marker began, if its write has failed.
    unfinished: Option<u64>,
}

impl Target {
    fn open(path: &Path) -> Result<Self> {
        let file = OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .open(path)?;
        file.try_lock()
            .map_err(|_| "another sink is writing to it")?;
        let mut note_path = std::path::absolute(path)?.into_os_string();
        note_path.push(".marker");
        Ok(Self {
            file,
            note_path: note_path.into(),
            unfinished: None,
        })
    }

    /// `None` too if the output has been removed or cut short since.
    fn read_note(&mut self) -> Result<Option<Note>> {
        let note: Note = match fs::read(&self.note_path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => serde_json::from_slice(&read?)
                .map_err(|error| Error::from(error).context("its marker is damaged").fatal())?,
        };
        if note.format > 1 {
            return Err(Error::from("a later release has written its marker").fatal());
        }
        Ok((note.length <= self.file.metadata()?.len()).then_some(note))
    }

    fn write_note(&mut self, slot: &str, marker: Option<&str>) -> io::Result<u64> {
        let length = self.file.metadata()?.len();
        let note = Note {
            format: 1,
            slot: slot.to_owned(),
            marker: marker.map(str::to_owned),
            length,
        };
        let draft = self.note_path.with_extension("marker-draft");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(&note)?)?;
        file.sync_all()?;
        fs::rename(draft, &self.note_path)?;
        if let Some(folder) = self.note_path.parent().filter(|_| cfg!(unix)) {
            File::open(folder)?.sync_all()?;
        }
        Ok(length)
    }

    /// Ends a last line that has no ending, so that it spoils no other. Gives the length of the file.
    fn end_line(&mut self) -> io::Result<u64> {
        let mut last = [b'\n'];
        if self.file.metadata()?.len() > 0 {
            self.file.seek(SeekFrom::End(-1))?;
            self.file.read_exact(&mut last)?;
        }
        if last != [b'\n'] {
            self.file.write_all(b"\n")?;
        }
        Ok(self.file.metadata()?.len())
    }

    fn append(&mut self, text: &[u8], marker: Option<&Marker>) -> Result<()> {
        let Some(marker) = marker else {
            let start = self.unfinished.map_or_else(|| self.end_line(), Ok)?;
            self.unfinished = Some(start);
            self.complete(start, text)?;
            self.unfinished = None;
            return Ok(());
        };
        let start = match self.read_note()?.filter(|note| note.slot == marker.slot()) {
            Some(note) => note.length,
            None => self
                .end_line()
                .and_then(|_| self.write_note(marker.slot(), None))?,
        };
        self.complete(start, text)?;
        self.write_note(marker.slot(), Some(marker.value()))?;
        Ok(())
    }

    /// Leaves `text` from `start` on. What an earlier try has written of it stays, as it may have been read.
    fn complete(&mut self, start: u64, text: &[u8]) -> Result<()> {
        let mut written = Vec::new();
        self.file.seek(SeekFrom::Start(start))?;
        (&self.file)
            .take(text.len() as u64 + 1)
            .read_to_end(&mut written)?;
        let same = written
            .iter()
            .zip(text)
            .take_while(|(old, new)| old == new)
            .count();
        // A crash of the machine can leave zeros in place of the last bytes.
        if written[same..].iter().any(|&byte| byte != 0) {
            let problem =
                format!("something else has written to it after byte {start}: cut that off");
            return Err(Error::from(problem).fatal());
        }
        if same < written.len() {
            self.file.set_len(start + same as u64)?;
        }
        self.file.write_all(&text[same..])?;
        Ok(self.file.sync_data()?)
    }
}
