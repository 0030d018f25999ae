//! SASL's mechanism GSSAPI (RFC 4752), on the system's Kerberos library.

use std::{env, fs};

use libgssapi::context::{ClientCtx, CtxFlags, SecurityContext};
use libgssapi::credential::{Cred, CredUsage};
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_HOSTBASED_SERVICE, GSS_NT_KRB5_PRINCIPAL, OidSet};
use storm_core::Config;

use super::connection::Socket;
use super::sasl::{self, Status};
use super::settings::{JAAS_FILE, SettingError, read};
use super::{Fault, jaas};

const KINIT: &str = "run `kinit`, or name a keytab in KRB5_CLIENT_KTNAME";
/// The bit of a connection that is authenticated, but neither signed nor encrypted. Storm has no other.
const NO_SECURITY_LAYER: u8 = 1;

#[derive(Clone, Debug)]
pub(crate) struct Kerberos {
    service: String,
    principal: Option<String>,
    /// What the JAAS file names, with the variable that the library takes it from.
    files: Vec<(&'static str, String)>,
}

impl Kerberos {
    /// `None` only in a build without Kerberos.
    pub(super) fn new(config: &Config) -> Option<Result<Self, SettingError>> {
        Some(Self::read(config))
    }

    fn read(config: &Config) -> Result<Self, SettingError> {
        let mut options = Default::default();
        if let Some(path) = read::<String>(config, JAAS_FILE)? {
            let unusable =
                |problem: String| SettingError::at(JAAS_FILE, format!("{path}: {problem}"));
            let file = fs::read_to_string(&path).map_err(|error| unusable(error.to_string()))?;
            options = jaas::options(&file, "StormClient")
                .ok_or_else(|| unusable("it has no section `StormClient`".into()))?;
        }
        let files = [
            ("KRB5_CLIENT_KTNAME", "keyTab"),
            ("KRB5CCNAME", "ticketCache"),
        ];
        Ok(Self {
            service: options
                .remove("serviceName")
                .unwrap_or("storm_thrift_server".into()),
            principal: options.remove("principal"),
            files: Vec::from_iter(
                files
                    .into_iter()
                    .filter_map(|(variable, option)| Some((variable, options.remove(option)?))),
            ),
        })
    }

    /// Gives our principal.
    pub(super) async fn authenticate(
        &self,
        socket: &mut impl Socket,
        host: &str,
    ) -> Result<String, Fault> {
        let (own, service) = (self.clone(), format!("{}@{host}", self.service));
        let named = format!("{}/{host}", self.service);
        // The library blocks while it asks the KDC.
        let begun = tokio::task::spawn_blocking(move || own.begin(&service));
        let (context, token, principal) = begun
            .await
            .unwrap_or_else(|error| Err(error.to_string()))
            .map_err(Fault::Authentication)?;
        match negotiate(socket, context, &token).await {
            Ok(()) => Ok(principal),
            Err(Fault::Authentication(problem)) => Err(Fault::Authentication(format!(
                "`{principal}` has a ticket for `{named}`, but {problem}; is `serviceName` that of the server's principal?"
            ))),
            Err(Fault::Io(cause)) => Err(Fault::Authentication(format!(
                "{cause}; does the server use Kerberos?"
            ))),
            Err(other) => Err(other),
        }
    }

    /// Gives the context, its first token and our principal. An error has its text only on this thread.
    fn begin(&self, service: &str) -> Result<(ClientCtx, Vec<u8>, String), String> {
        // Whoever has the default cache would be taken for the owner of that file.
        if self.principal.is_none()
            && let Some(advice) = self.advice()
        {
            return Err(advice);
        }
        let acquire = || {
            let name = (self.principal.as_ref())
                .map(|name| Name::new(name.as_bytes(), Some(GSS_NT_KRB5_PRINCIPAL)));
            let mechanisms = OidSet::singleton(GSS_MECH_KRB5)?;
            let credential = Cred::acquire(
                name.transpose()?.as_ref(),
                None,
                CredUsage::Initiate,
                Some(&mechanisms),
            )?;
            let principal = credential.name()?.to_string();
            Ok::<_, libgssapi::error::Error>((credential, principal))
        };
        let (credential, principal) = acquire().map_err(|error| {
            format!(
                "there is no valid ticket: {error}; {}",
                self.advice().unwrap_or(KINIT.into())
            )
        })?;
        let ask = || {
            let service = Name::new(service.as_bytes(), Some(GSS_NT_HOSTBASED_SERVICE))?;
            let flags = CtxFlags::GSS_C_MUTUAL_FLAG | CtxFlags::GSS_C_INTEG_FLAG;
            let mut context = ClientCtx::new(Some(credential), service, flags, Some(GSS_MECH_KRB5));
            let token = context
                .step(None, None)?
                .as_deref()
                .unwrap_or_default()
                .to_vec();
            Ok::<_, libgssapi::error::Error>((context, token))
        };
        let (context, token) = ask().map_err(|error| {
            format!(
                "`{principal}` gets no ticket for the service `{}`: {error}",
                self.service
            )
        })?;
        Ok((context, token, principal))
    }

    /// What to set, if the library has not been told of a file that JAAS names.
    fn advice(&self) -> Option<String> {
        let is_told =
            |variable, path: &str| env::var(variable).is_ok_and(|own| own.ends_with(path));
        let (variable, path) = self
            .files
            .iter()
            .find(|(variable, path)| !is_told(variable, path))?;
        Some(format!(
            "to use the file that JAAS names, set {variable}={path}"
        ))
    }
}

async fn negotiate(
    socket: &mut impl Socket,
    mut context: ClientCtx,
    token: &[u8],
) -> Result<(), Fault> {
    let unsound =
        |error| Fault::Authentication(format!("the server's answer is not sound: {error}"));
    sasl::send(socket, Status::Start, b"GSSAPI").await?;
    sasl::send(socket, Status::Ok, token).await?;
    while !context.is_complete() {
        let challenge = sasl::receive(socket, Status::Ok).await?;
        let response = context
            .step(Some(&challenge), None)
            .map_err(unsound)?
            .as_deref()
            .unwrap_or_default()
            .to_vec();
        sasl::send(socket, Status::Ok, &response).await?;
    }
    let offer = sasl::receive(socket, Status::Ok).await?;
    if context
        .unwrap(&offer)
        .map_err(unsound)?
        .first()
        .is_none_or(|layers| layers & NO_SECURITY_LAYER == 0)
    {
        return Err(Fault::Malformed(
            "it wants every message signed or encrypted".into(),
        ));
    }
    let choice = context
        .wrap(false, &[NO_SECURITY_LAYER, 0, 0, 0])
        .map_err(unsound)?
        .to_vec();
    sasl::send(socket, Status::Complete, &choice).await?;
    sasl::receive(socket, Status::Complete).await.map(drop)
}
