//! What can go wrong with a call to Nimbus.

use std::io;
use std::time::Duration;

use super::TopologyStatus;
use super::settings::USE_TLS;
use crate::rpc::settings::SettingError;
use crate::rpc::{Fault, RpcError};

/// A call to Nimbus failed. The message includes the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NimbusError {
    /// Another topology has this name, perhaps a killed one that is not yet removed.
    #[doc(alias = "AlreadyAliveException")]
    #[error("a topology named `{name}` is already on the cluster")]
    #[non_exhaustive]
    NameInUse {
        /// The name that was submitted.
        name: String,
    },
    /// The topology, its name or its configuration is not acceptable.
    #[doc(alias = "InvalidTopologyException")]
    #[error("invalid topology: {reason}")]
    #[non_exhaustive]
    InvalidTopology {
        /// What is wrong with it.
        reason: String,
    },
    /// No topology has this name.
    #[doc(alias = "NotAliveException")]
    #[error("no topology named `{name}` is on the cluster")]
    #[non_exhaustive]
    NotAlive {
        /// The name that was asked for.
        name: String,
    },
    /// The topology is being killed or rebalanced, and takes no such command meanwhile.
    #[error("topology `{name}` is {status}, and cannot be changed now")]
    #[non_exhaustive]
    Busy {
        /// The topology's name.
        name: String,
        /// What it is doing.
        status: TopologyStatus,
    },
    /// Nimbus does not allow this caller to do this.
    #[doc(alias = "AuthorizationException")]
    #[error("Nimbus refused: {reason}")]
    #[non_exhaustive]
    Refused {
        /// Nimbus's words.
        reason: String,
    },
    /// Nimbus failed in a way that it explains only in its own log.
    #[error("Nimbus failed: {message} (nimbus.log on {address} has the reason)")]
    #[non_exhaustive]
    Internal {
        /// Nimbus's host and port.
        address: String,
        /// Nimbus's words.
        message: String,
    },
    /// The connection could not be made, or broke.
    #[error("cannot reach Nimbus at {address}: {cause}")]
    #[non_exhaustive]
    Unreachable {
        /// The host and port that were tried.
        address: String,
        /// What the system said.
        cause: io::Error,
    },
    /// No answer came in time.
    #[error("Nimbus at {address} did not answer within {limit:?}")]
    #[non_exhaustive]
    TimedOut {
        /// The host and port that were tried.
        address: String,
        /// How long was waited.
        limit: Duration,
    },
    /// The answer is not one that Nimbus would give.
    #[error("{address} does not answer like Nimbus: {problem}")]
    #[non_exhaustive]
    Protocol {
        /// The host and port that answered.
        address: String,
        /// What is wrong with the answer.
        problem: String,
    },
    /// The answer has more than 64 MiB or 8 million values.
    #[error("the reply of {address} is larger than 64 MiB or 8 million values; is that Nimbus?")]
    #[non_exhaustive]
    ReplyTooLarge {
        /// The host and port that answered.
        address: String,
    },
    /// The request is larger than Nimbus reads.
    #[error(
        "the request takes {size} bytes, and `nimbus.thrift.max_buffer_size` allows {limit}; \
         make the configuration smaller, or raise that key on both sides"
    )]
    #[non_exhaustive]
    RequestTooLarge {
        /// The request's size in bytes.
        size: usize,
        /// The most that Nimbus reads.
        limit: usize,
    },
    /// No seed led to a leader.
    #[doc(alias = "NimbusLeaderNotFoundException")]
    #[error("found no leader among `nimbus.seeds`{}", list(failures))]
    #[non_exhaustive]
    NoLeader {
        /// The errors of the seeds that failed. The others knew of no leader.
        failures: Vec<NimbusError>,
    },
    /// The cluster's Storm is too old to run Rust topologies.
    #[error("the cluster runs Storm {version}, and Rust topologies need 2.0 or later")]
    #[non_exhaustive]
    UnsupportedVersion {
        /// The version that Nimbus reports.
        version: String,
    },
    /// The cluster wants SASL, and this client is not set up for Kerberos.
    #[error(
        "the cluster wants SASL or Kerberos ({evidence}); for Kerberos, turn on the feature `kerberos` \
         of storm-cluster and set `storm.thrift.transport` as the cluster does; no other mechanism is supported"
    )]
    #[non_exhaustive]
    Sasl {
        /// The setting or answer that shows it.
        evidence: String,
    },
    /// Kerberos did not get this client in.
    #[error("Kerberos with Nimbus at {address} failed: {problem}")]
    #[non_exhaustive]
    Authentication {
        /// The host and port that were tried.
        address: String,
        /// Why, such as a ticket that has expired.
        problem: String,
    },
    /// The TLS handshake failed.
    #[error("TLS with Nimbus at {address} failed: {problem}")]
    #[non_exhaustive]
    Tls {
        /// The host and port that were tried.
        address: String,
        /// Why, such as an unknown issuer or another name in the certificate.
        problem: String,
    },
    /// A configuration key that the client reads cannot be used.
    #[error("configuration key `{key}`: {problem}")]
    #[non_exhaustive]
    Setting {
        /// The key at fault.
        key: String,
        /// What is wrong with its value.
        problem: String,
    },
}

fn list(failures: &[NimbusError]) -> String {
    failures.iter().map(|each| format!("\n  {each}")).collect()
}

impl NimbusError {
    pub(super) fn setting(key: &str, problem: impl ToString) -> Self {
        Self::Setting {
            key: key.to_owned(),
            problem: problem.to_string(),
        }
    }
}

impl From<SettingError> for NimbusError {
    fn from(error: SettingError) -> Self {
        match error {
            SettingError::Unusable { key, problem } => Self::Setting { key, problem },
            SettingError::OtherSasl(evidence) => Self::Sasl { evidence },
        }
    }
}

impl From<RpcError> for NimbusError {
    fn from(RpcError { address, fault }: RpcError) -> Self {
        match fault {
            Fault::Io(cause) => Self::Unreachable { address, cause },
            Fault::TimedOut(limit) => Self::TimedOut { address, limit },
            Fault::Malformed(problem) => Self::Protocol { address, problem },
            Fault::SpeaksTls => Self::Protocol {
                address,
                problem: format!("it speaks TLS; set `{USE_TLS}`"),
            },
            Fault::ReplyTooLarge => Self::ReplyTooLarge { address },
            Fault::RequestTooLarge { size, limit } => Self::RequestTooLarge { size, limit },
            Fault::Internal(message) => Self::Internal { address, message },
            Fault::Authentication(problem) => Self::Authentication { address, problem },
        }
    }
}
