//! The configuration keys that say how to reach Nimbus, with Storm's defaults.

use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use storm_core::Config;

use super::NimbusError;
use super::tls::Tls;
use crate::rpc::settings::{addresses, kerberos, read};
use crate::rpc::{Address, Kerberos};

const PORT: &str = "nimbus.thrift.port";
const SEEDS: &str = "nimbus.seeds";
const TLS_PORT: &str = "nimbus.thrift.tls.port";
pub(super) const USE_TLS: &str = "nimbus.thrift.client.use.tls";

#[derive(Debug)]
pub(super) struct ConnectionSettings {
    pub(super) seeds: Vec<Address>,
    /// The time allowed for each call.
    pub(super) timeout: Duration,
    pub(super) max_request: usize,
    pub(super) tls: Option<Tls>,
    pub(super) kerberos: Option<Kerberos>,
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
            let port = read(config, PORT)?.map_or(6627, NonZeroU16::get);
            let timeout_key = "storm.thrift.socket.timeout.ms";
            (port, timeout_key, "nimbus.thrift.max_buffer_size")
        };
        let timeout = read(config, timeout_key)?.map_or(600_000, NonZeroU32::get);

        Ok(Self {
            seeds: addresses(config, (SEEDS, &["localhost"]), (PORT, port))?,
            kerberos: if use_tls {
                None
            } else {
                kerberos(config, "nimbus")?
            },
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
