//! Stands in for `kerberos.rs` in a build without that feature.

use storm_core::Config;

use super::Fault;
use super::connection::Socket;
use super::settings::SettingError;

#[derive(Debug)]
pub(crate) enum Kerberos {}

impl Kerberos {
    pub(super) fn new(_: &Config) -> Option<Result<Self, SettingError>> {
        None
    }

    pub(super) async fn authenticate(&self, _: &mut impl Socket, _: &str) -> Result<String, Fault> {
        match *self {}
    }
}
