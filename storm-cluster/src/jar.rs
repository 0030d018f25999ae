//! The jar that carries a topology's executable to the workers.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Cursor, Write};
use std::sync::{Arc, Mutex, PoisonError};

use xxhash_rust::xxh3::Xxh3;
use zip::write::SimpleFileOptions;
use zip::{DateTime, ZipWriter};

/// Files by their paths in a jar. Storm unpacks those under `resources/`.
pub(crate) type Entries<'a> = BTreeMap<String, Cow<'a, [u8]>>;

/// Compressed entries, as jars of one file each, by the hash of their path and content.
///
/// Compressing the executable is most of the work, and it is the same for every topology of a
/// process. Small entries differ from one to the next, and are not kept.
static COMPRESSED: Mutex<BTreeMap<u128, Arc<[u8]>>> = Mutex::new(BTreeMap::new());
const WORTH_KEEPING: usize = 256 << 10;

/// The same entries always give the same bytes. This blocks for as long as it compresses.
pub(crate) fn build(entries: &Entries<'_>) -> io::Result<Vec<u8>> {
    let mut jar = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, content) in entries {
        let compressed = compress_once(path, content)?;
        jar.merge_archive(zip::ZipArchive::new(Cursor::new(compressed))?)?;
    }
    Ok(jar.finish()?.into_inner())
}

fn compress_once(path: &str, content: &[u8]) -> io::Result<Arc<[u8]>> {
    if content.len() < WORTH_KEEPING {
        return compress(path, content);
    }
    let mut hash = Xxh3::new();
    for part in [path.as_bytes(), &[0], content] {
        hash.update(part);
    }
    let key = hash.digest128();
    // The lock is held while compressing, so that submissions at the same time share the work too.
    let mut kept = COMPRESSED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(compressed) = kept.get(&key) {
        return Ok(compressed.clone());
    }
    let compressed = compress(path, content)?;
    kept.insert(key, compressed.clone());
    Ok(compressed)
}

fn compress(path: &str, content: &[u8]) -> io::Result<Arc<[u8]>> {
    let options = SimpleFileOptions::default()
        .compression_level(Some(1))
        .last_modified_time(DateTime::DEFAULT);
    let mut jar = ZipWriter::new(Cursor::new(Vec::new()));
    jar.start_file(path, options)?;
    jar.write_all(content)?;
    Ok(jar.finish()?.into_inner().into())
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_jar_holds_its_entries_and_is_repeatable() {
        let program = b"large ".repeat(WORTH_KEEPING);
        let entries = Entries::from([
            ("resources/program".to_owned(), Cow::from(&program)),
            ("Bridge.class".to_owned(), Cow::from(b"small")),
        ]);
        let jar = build(&entries).unwrap();
        assert_eq!(jar, build(&entries).unwrap());
        assert!(jar.len() < program.len() / 10);

        let mut archive = zip::ZipArchive::new(Cursor::new(jar)).unwrap();
        assert_eq!(archive.len(), 2);
        for (path, expected) in entries {
            let mut file = archive.by_name(&path).unwrap();
            assert_eq!(file.last_modified(), Some(DateTime::DEFAULT));
            let mut content = Vec::new();
            file.read_to_end(&mut content).unwrap();
            assert_eq!(content, *expected);
        }
    }

    #[test]
    fn a_large_entry_is_compressed_once() {
        let compress = |byte| compress_once("program", &vec![byte; WORTH_KEEPING]).unwrap();
        assert!(Arc::ptr_eq(&compress(1), &compress(1)));
        assert_ne!(compress(1), compress(2));
    }
}
