//! TLS to Nimbus, with a client certificate and a checked server name.

use std::sync::Arc;

use storm_core::Config;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use super::NimbusError;
use crate::rpc::Address;
use crate::rpc::settings::read;

const AUTHORITIES: &str = "rust.nimbus.tls.ca.path";
const SERVER_NAME: &str = "rust.nimbus.tls.server.name";
const TRUST_STORE: &str = "nimbus.thrift.tls.client.truststore.path";
const CERTIFICATE: &str = "nimbus.thrift.tls.client.cert.path";
const KEY: &str = "nimbus.thrift.tls.client.key.path";
const AUTH_REQUIRED: &str = "nimbus.thrift.tls.client.auth.required";

#[derive(Debug)]
pub(super) struct Tls {
    config: Arc<ClientConfig>,
    /// The name that certificates must have, if it is not that of the host.
    server_name: Option<String>,
}

impl Tls {
    pub(super) fn new(config: &Config) -> Result<Self, NimbusError> {
        #[allow(
            deprecated,
            reason = "it lacks post-quantum key exchange, as Nimbus's TLS 1.2 does"
        )]
        let provider = crypto::ring::default_provider();
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .with_root_certificates(authorities(config)?);
        let has_certificate = read::<String>(config, CERTIFICATE)?.is_some();
        let client = if has_certificate || read(config, AUTH_REQUIRED)?.unwrap_or(true) {
            let chain = pem_file::<CertificateDer>(config, CERTIFICATE, "certificate")?;
            let key = pem_file::<PrivateKeyDer>(config, KEY, "unencrypted key")?.remove(0);
            let client = builder.with_client_auth_cert(chain, key);
            client.map_err(|error| NimbusError::setting(KEY, error))?
        } else {
            builder.with_no_client_auth()
        };
        Ok(Self {
            config: Arc::new(client),
            server_name: read(config, SERVER_NAME)?,
        })
    }

    pub(super) async fn secure(
        &self,
        socket: TcpStream,
        address: &Address,
    ) -> Result<TlsStream<TcpStream>, NimbusError> {
        let failed = |problem: String| NimbusError::Tls {
            address: address.to_string(),
            problem,
        };
        let name = self.server_name.as_ref().unwrap_or(&address.host);
        let name = ServerName::try_from(name.clone())
            .map_err(|error| failed(format!("`{name}`: {error}")))?;
        let handshake = TlsConnector::from(self.config.clone()).connect(name, socket);
        handshake.await.map_err(|error| match error.kind() {
            std::io::ErrorKind::InvalidData => failed(error.to_string()),
            _ => failed(format!(
                "{error}; either this is not the TLS port, or our certificate is not trusted"
            )),
        })
    }
}

/// The authorities to trust. Our own key is read before Storm's, so that one storm.yaml can serve
/// Java's client as well.
fn authorities(config: &Config) -> Result<RootCertStore, NimbusError> {
    let is_set = |key| read::<String>(config, key).map(|path| path.is_some());
    let key = match !is_set(AUTHORITIES)? && is_set(TRUST_STORE)? {
        true => TRUST_STORE,
        false => AUTHORITIES,
    };
    let mut roots = RootCertStore::empty();
    for certificate in pem_file(config, key, "certificate")? {
        let added = roots.add(certificate);
        added.map_err(|error| NimbusError::setting(key, error))?;
    }
    Ok(roots)
}

/// The items of the file that `key` names: one at least.
fn pem_file<T: PemObject>(config: &Config, key: &str, what: &str) -> Result<Vec<T>, NimbusError> {
    let path: String = read(config, key)?.ok_or_else(|| {
        NimbusError::setting(key, format!("TLS needs the path of a PEM {what} here"))
    })?;
    let items: Vec<T> = T::pem_file_iter(&path)
        .and_then(Iterator::collect)
        .map_err(|error| NimbusError::setting(key, format!("{path}: {error}")))?;
    if items.is_empty() {
        let problem = format!("{path} holds no PEM {what}; JKS and PKCS #12 stores are not read");
        return Err(NimbusError::setting(key, problem));
    }
    Ok(items)
}
