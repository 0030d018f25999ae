//! The configuration keys that say how to reach Nimbus, with Storm's defaults.

use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use storm_core::Config;

use super::NimbusError;
use super::connection::NimbusAddress;
use super::tls::Tls;

const SEEDS: &str = "nimbus.seeds";
const TLS_PORT: &str = "nimbus.thrift.tls.port";
pub(super) const USE_TLS: &str = "nimbus.thrift.client.use.tls";

#[derive(Debug)]
pub(super) struct ConnectionSettings {
    pub(super) seeds: Vec<NimbusAddress>,
    /// The time allowed for each call.
    pub(super) timeout: Duration,
    pub(super) max_request: usize,
    pub(super) tls: Option<Tls>,
}

impl ConnectionSettings {
    pub(super) fn new(config: &Config) -> Result<Self, NimbusError> {
        let use_tls = read(config, USE_TLS)?.unwrap_or(false);
        let (port, timeout_key, size_key) = if use_tls {
            let port: NonZeroU16 = read(config, TLS_PORT)?
                .ok_or_else(|| NimbusError::setting(TLS_PORT, "TLS needs it"))?;
            let timeout_key = "storm.thrift.tls.socket.timeout.ms";
            (port.get(), timeout_key, "nimbus.thrift.tls.max_buffer_size")
        } else {
            refuse_sasl(config)?;
            let port = read(config, "nimbus.thrift.port")?.map_or(6627, NonZeroU16::get);
            let timeout_key = "storm.thrift.socket.timeout.ms";
            (port, timeout_key, "nimbus.thrift.max_buffer_size")
        };
        let timeout = read(config, timeout_key)?.map_or(600_000, NonZeroU32::get);
        let seeds = seed_hosts(config)?.into_iter();
        Ok(Self {
            seeds: seeds.map(|host| NimbusAddress { host, port }).collect(),
            timeout: Duration::from_millis(timeout.into()),
            max_request: read(config, size_key)?.map_or(1 << 20, NonZeroU32::get) as usize,
            tls: use_tls.then(|| Tls::new(config)).transpose()?,
        })
    }

    /// The time allowed for naming the leader. That is no work for a Nimbus, so a slow one is given
    /// up early.
    pub(super) fn greeting_timeout(&self) -> Duration {
        self.timeout.min(Duration::from_secs(10))
    }
}

/// Reads a key. A number or a flag may be in quotes, because Storm accepts that too.
pub(super) fn read<T: DeserializeOwned>(
    config: &Config,
    key: &str,
) -> Result<Option<T>, NimbusError> {
    let value: Json = config.get(key).ok().flatten().unwrap_or_default();
    Option::<T>::deserialize(&value).or_else(|error| {
        let unquoted = value
            .as_str()
            .and_then(|text| serde_json::from_str(text).ok());
        unquoted.ok_or_else(|| NimbusError::setting(key, error))
    })
}

fn seed_hosts(config: &Config) -> Result<Vec<String>, NimbusError> {
    let hosts = match read(config, SEEDS)? {
        None => vec!["localhost".to_owned()],
        Some(Json::String(hosts)) => hosts.split(',').map(|h| h.trim().to_owned()).collect(),
        Some(_) => read(config, SEEDS)?.unwrap_or_default(),
    };
    if hosts.is_empty() || hosts.iter().any(String::is_empty) {
        return Err(NimbusError::setting(SEEDS, "it names no host"));
    }
    // A single colon must start a port, since an IPv6 address has two at least.
    if let Some(host) = hosts.iter().find(|host| host.matches(':').count() == 1) {
        let problem = format!("`{host}` is no host name; the port goes in `nimbus.thrift.port`");
        return Err(NimbusError::setting(SEEDS, problem));
    }
    Ok(hosts)
}

fn refuse_sasl(config: &Config) -> Result<(), NimbusError> {
    for key in ["nimbus.thrift.transport", "storm.thrift.transport"] {
        match read::<String>(config, key)? {
            Some(plugin) if plugin.contains("Sasl") => {
                let evidence = format!("`{key}` is {plugin}");
                return Err(NimbusError::Sasl { evidence });
            }
            Some(_) => break,
            None => {}
        }
    }
    Ok(())
}
