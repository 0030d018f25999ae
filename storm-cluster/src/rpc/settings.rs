//! Reading the keys that say how to reach a server.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use storm_core::Config;

use super::{Address, Kerberos};

pub(crate) const JAAS_FILE: &str = "java.security.auth.login.config";

#[derive(Debug)]
pub(crate) enum SettingError {
    Unusable {
        key: String,
        problem: String,
    },
    /// The setting that asks for a mechanism which this program lacks.
    OtherSasl(String),
}

impl SettingError {
    pub(crate) fn at(key: &str, problem: impl ToString) -> Self {
        Self::Unusable {
            key: key.to_owned(),
            problem: problem.to_string(),
        }
    }
}

/// Reads a key. A number or a flag may be in quotes, because Storm accepts that too.
pub(crate) fn read<T: DeserializeOwned>(
    config: &Config,
    key: &str,
) -> Result<Option<T>, SettingError> {
    let value: Json = config.get(key).ok().flatten().unwrap_or_default();
    Option::<T>::deserialize(&value).or_else(|error| {
        let unquoted = value
            .as_str()
            .and_then(|text| serde_json::from_str(text).ok());
        unquoted.ok_or_else(|| SettingError::at(key, error))
    })
}

/// The hosts under `key`, or else `default`, each with the port that `port_key` has given.
pub(crate) fn addresses(
    config: &Config,
    (key, default): (&str, &[&str]),
    (port_key, port): (&str, u16),
) -> Result<Vec<Address>, SettingError> {
    let hosts: Vec<String> = match read(config, key)? {
        None => default.iter().map(|&host| host.to_owned()).collect(),
        Some(Json::String(hosts)) => hosts.split(',').map(|h| h.trim().to_owned()).collect(),
        Some(_) => read(config, key)?.unwrap_or_default(),
    };
    if hosts.is_empty() || hosts.iter().any(String::is_empty) {
        return Err(SettingError::at(key, "it names no host"));
    }
    // A single colon must start a port, since an IPv6 address has two at least.
    if let Some(host) = hosts.iter().find(|host| host.matches(':').count() == 1) {
        let problem = format!("`{host}` is no host name; the port goes in `{port_key}`");
        return Err(SettingError::at(key, problem));
    }
    Ok(hosts
        .into_iter()
        .map(|host| Address { host, port })
        .collect())
}

/// How to authenticate to the servers whose own keys start with `service`, if they want that.
pub(crate) fn kerberos(config: &Config, service: &str) -> Result<Option<Kerberos>, SettingError> {
    for key in [
        &format!("{service}.thrift.transport"),
        "storm.thrift.transport",
    ] {
        match read::<String>(config, key)? {
            Some(plugin) if plugin.contains("Sasl") => {
                let kerberos = plugin
                    .contains("Kerberos")
                    .then(|| Kerberos::new(config))
                    .flatten();
                return kerberos
                    .unwrap_or_else(|| Err(SettingError::OtherSasl(format!("`{key}` is {plugin}"))))
                    .map(Some);
            }
            Some(_) => break,
            None => {}
        }
    }
    Ok(None)
}
