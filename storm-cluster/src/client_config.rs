//! The layers of configuration around a program's own: `storm.yaml` and overrides.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde_json::Value as Json;
use serde_saphyr::DuplicateKeyPolicy;
use storm_core::Config;

use crate::rpc::settings::JAAS_FILE;

/// The settings of the machine that submits.
///
/// Later wins: Storm's defaults, `storm.yaml`, the program's [`Config`], then the overrides.
///
/// ```no_run
/// use storm_cluster::ClientConfig;
///
/// let mut config = ClientConfig::load()?;
/// config.set("nimbus.seeds", ["nimbus.example.com"]);
/// config.set_option("topology.workers=4")?;
/// # Ok::<(), storm_cluster::ClientConfigError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ClientConfig {
    file: Config,
    overrides: Config,
}

impl ClientConfig {
    /// Storm's defaults, and no file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads `storm.yaml` from where Storm's client does: `~/.storm`, else `$STORM_CONF_DIR`, else
    /// `$STORM_HOME/conf`. It is no error if there is none.
    #[doc(alias = "readStormConfig")]
    pub fn load() -> Result<Self, ClientConfigError> {
        let variable = |name| env::var_os(name).map(PathBuf::from);
        let folders = [
            env::home_dir().map(|home| home.join(".storm")),
            variable("STORM_CONF_DIR").or_else(|| Some(variable("STORM_HOME")?.join("conf"))),
        ];
        let mut files = folders.iter().flatten().map(|dir| dir.join("storm.yaml"));
        let found = files.find(|file| file.is_file());
        found.map_or_else(|| Ok(Self::new()), Self::from_file)
    }

    /// Reads this file as `storm.yaml`.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ClientConfigError> {
        let path = path.as_ref().to_owned();
        let file = match fs::read(&path) {
            Ok(file) => file,
            Err(cause) => return Err(ClientConfigError::Unreadable { path, cause }),
        };
        // Like Storm, let the last of a repeated key win. A snippet could show a password.
        let options = serde_saphyr::options! {
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            legacy_octal_numbers: true,
            with_snippet: false,
        };
        match serde_saphyr::from_reader_with_options::<_, Option<Config>>(&*file, options) {
            Ok(file) => Ok(Self {
                file: file.unwrap_or_default(),
                overrides: Config::new(),
            }),
            Err(error) => Err(ClientConfigError::Invalid {
                path,
                line: error.location().map(|location| location.line()),
                problem: error.render_with_formatter(&serde_saphyr::UserMessageFormatter),
            }),
        }
    }

    /// Overrides a key, even one that the program sets.
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<Json>) -> &mut Self {
        self.overrides.set(key, value);
        self
    }

    /// Overrides a key as `-c key=value` does. The value is JSON, or else a string.
    pub fn set_option(&mut self, option: &str) -> Result<&mut Self, ClientConfigError> {
        let (key, text) = option
            .split_once('=')
            .filter(|(key, _)| !key.trim().is_empty())
            .ok_or_else(|| ClientConfigError::Option {
                option: option.to_owned(),
            })?;
        // A shell takes the quotes out of ["a","b"], which leaves YAML.
        let value = serde_json::from_str(text).ok().or_else(|| {
            let is_collection = text.starts_with(['[', '{']);
            is_collection.then(|| serde_saphyr::from_str(text).ok())?
        });
        Ok(self.set(key.trim(), value.unwrap_or_else(|| Json::from(text))))
    }

    /// The file with the overrides on top, as [`Nimbus::new`](crate::Nimbus::new) takes them.
    pub fn merged(&self) -> Config {
        self.around(&Config::new())
    }

    /// All layers.
    pub(crate) fn around(&self, program: &Config) -> Config {
        let mut config = self.file.clone();
        config.merge(program).merge(&self.overrides);
        config
    }

    /// The layers as a topology gets them. The rest of the file is about daemons, and how this
    /// machine reaches Nimbus would mislead the workers.
    pub(crate) fn for_topology(&self, program: &Config) -> Config {
        let is_under = |key: &str, prefixes: [&str; 2]| prefixes.iter().any(|p| key.starts_with(p));
        // A map under a bare `topology` gets through, so that there is a warning of it.
        let file = (self.file.iter())
            .filter(|(key, _)| is_under(&format!("{key}."), ["topology.", "rust."]));
        let transport = self.around(program).get::<String>("storm.thrift.transport");
        let uses_kerberos =
            transport.is_ok_and(|plugin| plugin.is_some_and(|it| it.contains("Kerberos")));
        let mut config = Config::new();
        for (key, value) in file.chain(program.iter()).chain(self.overrides.iter()) {
            if !(is_under(key, ["nimbus.", "rust.nimbus."]) || key == JAAS_FILE && uses_kerberos) {
                config.set(key, value.clone());
            }
        }
        config
    }
}

/// A `storm.yaml` or an override cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientConfigError {
    /// The file cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The file is not a YAML map.
    #[error("{}{}: {problem}", path.display(), line.map(|n| format!(":{n}")).unwrap_or_default())]
    #[non_exhaustive]
    Invalid {
        /// The file.
        path: PathBuf,
        /// The line at fault, from 1.
        line: Option<u64>,
        /// What is wrong there.
        problem: String,
    },
    /// An override is not of the form `key=value`.
    #[error("`{option}` is not of the form key=value")]
    #[non_exhaustive]
    Option {
        /// The override as given.
        option: String,
    },
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const OPERATORS: &str = r#"# Licensed to the Apache Software Foundation

########### These MUST be filled in for a storm configuration
 storm.zookeeper.servers: &hosts
     - "zk1.example.com"
     - zk2.example.com   # rack 2
 nimbus.seeds : ["n1", "n2"]
 drpc.servers: *hosts
 worker.childopts: "-Xmx%HEAP-MEM%m
     -XX:+UseG1GC"
 topology.kryo.register:
     - org.mycompany.MyType
     - org.mycompany.MyType2: org.mycompany.MyType2Serializer
 supervisor.scheduler.meta: {1: a}
 supervisor.memory.capacity.mb: 4096.0
 ui.filter: null
 topology.debug: off
 topology.workers: 2
 topology.workers: 3
"#;

    fn load(content: impl AsRef<[u8]>) -> Result<ClientConfig, ClientConfigError> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("storm.yaml");
        fs::write(&path, content).unwrap();
        ClientConfig::from_file(path)
    }

    #[test]
    fn an_operators_file_loads_however_it_was_saved() {
        let config = load(OPERATORS).unwrap().merged();
        let value = |key| config.get::<Json>(key).unwrap().unwrap();
        assert_eq!(value("nimbus.seeds"), json!(["n1", "n2"]));
        assert_eq!(value("drpc.servers")[1], "zk2.example.com");
        assert_eq!(value("topology.debug"), false);
        assert_eq!(value("topology.workers"), 3);

        let windows = format!("\u{feff}{}", OPERATORS.replace('\n', "\r\n"));
        assert_eq!(load(&windows).unwrap().merged(), config);
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(load(utf16).unwrap().merged(), config);
    }

    #[test]
    fn a_file_of_comments_is_empty() {
        for content in ["", "# nimbus.seeds: [a]\n\n", "---\n"] {
            assert_eq!(load(content).unwrap().merged(), Config::new());
        }
    }

    #[test]
    fn a_broken_file_gives_its_name_and_line() {
        for (content, place) in [
            ("a: 1\nb: 2\n c: 3\n", "storm.yaml:3: "),
            ("a: 1\nb: *missing\n", "storm.yaml:2: "),
            ("- a list\n", "storm.yaml:1: "),
        ] {
            let error = load(content).unwrap_err().to_string();
            assert!(error.contains(place), "{error}");
        }
    }

    #[test]
    fn later_layers_win_and_a_topology_gets_only_its_own_keys() {
        let file = "{topology.a: 1, topology.b: 1, topology.c: 1, ui.password: x}";
        let mut config = load(file).unwrap();
        config.set("topology.c", 3).set("nimbus.seeds", ["tunnel"]);
        let mut program = Config::new();
        program
            .set("topology.b", 2)
            .set("topology.c", 2)
            .set("app", 2);
        assert_eq!(
            json!(config.for_topology(&program)),
            json!({"topology.a": 1, "topology.b": 2, "topology.c": 3, "app": 2})
        );
    }

    #[test]
    fn an_option_is_json_or_else_text() {
        for (text, expected) in [
            ("4", json!(4)),
            ("\"4\"", json!("4")),
            ("no", json!("no")),
            ("-Da=b # c", json!("-Da=b # c")),
            ("[\"a\"]", json!(["a"])),
            ("[a,127.0.0.1]", json!(["a", "127.0.0.1"])),
            ("", json!("")),
        ] {
            let mut config = ClientConfig::new();
            config.set_option(&format!("key={text}")).unwrap();
            assert_eq!(json!(config.merged()), json!({"key": expected}));
        }
        assert!(ClientConfig::new().set_option("key").is_err());
    }
}
