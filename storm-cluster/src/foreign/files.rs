//! The files that foreign components add to a topology's jar.

use std::borrow::Cow;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use storm_core::internal::ComponentSpec;
use walkdir::WalkDir;

use super::{Foreign, JavaClass};

/// The files are bounded, because the jar is built in memory.
const MAX_BYTES: u64 = 1 << 30;
const OUR_RESOURCES: &str = "resources/storm-rust/";

#[derive(Debug, Default)]
pub(crate) struct Files {
    by_path: BTreeMap<String, Vec<u8>>,
    /// The jars and folders that have been read.
    sources: BTreeSet<PathBuf>,
    bytes: u64,
}

impl Files {
    /// Adds what a component needs. An error continues a sentence that begins with its id.
    pub(crate) fn add(&mut self, spec: &ComponentSpec) -> Result<(), String> {
        match Foreign::of(spec).as_deref() {
            None => Ok(()),
            Some(Foreign::Java(class)) => self.add_class(class),
            Some(Foreign::Shell(shell)) => (shell.command.resources.iter())
                .try_for_each(|folder| self.add_once(folder, Self::add_folder)),
        }
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (String, Cow<'_, [u8]>)> {
        (self.by_path.iter()).map(|(path, content)| (path.clone(), Cow::from(content)))
    }

    fn add_class(&mut self, class: &JavaClass) -> Result<(), String> {
        for jar in &class.jars {
            self.add_once(jar, Self::add_jar)?;
        }
        let file = format!("{}.class", class.name.replace('.', "/"));
        if !class.jars.is_empty() && !self.by_path.contains_key(&file) {
            let name = &class.name;
            return Err(format!("is the class `{name}`, but its jars lack `{file}`"));
        }
        Ok(())
    }

    fn add_once(
        &mut self,
        source: &Path,
        add: fn(&mut Self, &Path) -> io::Result<()>,
    ) -> Result<(), String> {
        if !self.sources.insert(source.to_owned()) {
            return Ok(());
        }
        add(self, source).map_err(|error| format!("cannot ship `{}`: {error}", source.display()))
    }

    fn add_folder(&mut self, folder: &Path) -> io::Result<()> {
        fs::read_dir(folder)?;
        for entry in WalkDir::new(folder).follow_links(true) {
            let entry = entry?;
            if !entry.file_type().is_file() {
                continue;
            }
            let inner = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            let parts: Option<Vec<_>> = inner.iter().map(|part| part.to_str()).collect();
            let parts = parts.ok_or_else(|| refusal(format!("{inner:?} is not UTF-8")))?;
            let content = self.read(File::open(entry.path())?)?;
            self.add_resource(format!("resources/{}", parts.join("/")), content)?;
        }
        Ok(())
    }

    /// Adds a resource. All components share one folder on Storm, so a path can have only one
    /// content.
    fn add_resource(&mut self, path: String, content: Vec<u8>) -> io::Result<()> {
        if path.starts_with(OUR_RESOURCES) {
            return Err(refusal(format!("`{OUR_RESOURCES}` is reserved")));
        }
        match self.by_path.entry(path) {
            Entry::Vacant(place) => _ = place.insert(content),
            Entry::Occupied(other) if *other.get() == content => {}
            Entry::Occupied(other) => {
                let path = other.key();
                return Err(refusal(format!(
                    "another component has a different `{path}`"
                )));
            }
        }
        Ok(())
    }

    fn add_jar(&mut self, jar: &Path) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(BufReader::new(File::open(jar)?))?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            let path = String::from_utf8_lossy(entry.name_raw()).into_owned();
            if entry.is_dir() || describes_its_own_jar(&path) {
                continue;
            }
            if entry.enclosed_name().is_none() {
                return Err(refusal(format!("`{path}` points out of the jar")));
            }
            if ["defaults.yaml", "storm.yaml"].contains(&&*path) {
                return Err(refusal(format!(
                    "it holds `{path}`, and a worker that finds two stops; build it without Storm"
                )));
            }
            let content = self.read(entry)?;
            if path.starts_with("resources/") {
                self.add_resource(path, content)?;
            } else if path.starts_with("META-INF/services/") {
                let providers = self.by_path.entry(path).or_default();
                providers.extend(content.into_iter().chain(*b"\n"));
            } else {
                // The first jar that has a path wins, as on a class path.
                self.by_path.entry(path).or_insert(content);
            }
        }
        Ok(())
    }

    fn read(&mut self, file: impl Read) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        let mut limited = file.take(MAX_BYTES - self.bytes + 1);
        self.bytes += limited.read_to_end(&mut content)? as u64;
        if self.bytes > MAX_BYTES {
            return Err(refusal("the files come to more than 1 GiB".into()));
        }
        Ok(content)
    }
}

/// Whether the file is a manifest, an index or a signature, which would be wrong for the merged
/// jar.
fn describes_its_own_jar(path: &str) -> bool {
    let name = path.strip_prefix("META-INF/");
    name.is_some_and(|name| {
        let endings = [".MF", ".LIST", ".SF", ".RSA", ".DSA", ".EC"];
        !name.contains('/') && endings.iter().any(|ending| name.ends_with(ending))
    })
}

fn refusal(reason: String) -> io::Error {
    io::Error::other(reason)
}
