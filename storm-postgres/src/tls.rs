//! The TLS settings that the connections of a process share.

use std::collections::BTreeMap;

use native_tls::{Certificate, TlsConnector};
use postgres_native_tls::MakeTlsConnector;
use storm_core::Result;
use tokio::sync::Mutex;

/// The PEM text of further certificates to trust, and whether to check the server's.
type Trust = (Option<Vec<u8>>, bool);

/// Building one parses all of the system's certificates, which takes far longer than connecting.
static CONNECTORS: Mutex<BTreeMap<Trust, TlsConnector>> = Mutex::const_new(BTreeMap::new());

pub(crate) async fn connector(
    authority: Option<Vec<u8>>,
    checks: bool,
) -> Result<MakeTlsConnector> {
    let (mut connectors, trust) = (CONNECTORS.lock().await, (authority, checks));
    if let Some(connector) = connectors.get(&trust) {
        return Ok(MakeTlsConnector::new(connector.clone()));
    }
    let mut builder = TlsConnector::builder();
    if let Some(pem) = &trust.0 {
        for certificate in Certificate::stack_from_pem(pem)? {
            builder.add_root_certificate(certificate);
        }
    }
    builder.danger_accept_invalid_certs(!checks);
    let connector = tokio::task::spawn_blocking(move || builder.build()).await??;
    connectors.insert(trust, connector.clone());
    Ok(MakeTlsConnector::new(connector))
}
