//! Stands in for `tls.rs` in a build without that feature.

use storm_core::Config;
use tokio::net::TcpStream;

use super::NimbusError;
use super::settings::USE_TLS;
use crate::rpc::Address;

#[derive(Debug)]
pub(super) enum Tls {}

impl Tls {
    pub(super) fn new(_: &Config) -> Result<Self, NimbusError> {
        let problem = "this program was built without the `tls` feature of storm-cluster";
        Err(NimbusError::setting(USE_TLS, problem))
    }

    pub(super) async fn secure(&self, _: TcpStream, _: &Address) -> Result<TcpStream, NimbusError> {
        match *self {}
    }
}
