//! What can go wrong with a call to a DRPC server.

use std::io;

use crate::rpc::settings::SettingError;
use crate::rpc::{Fault, RpcError};

/// A DRPC call got no result. The message includes the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DrpcError {
    /// The topology failed the request.
    #[doc(alias = "DRPCExecutionException")]
    #[error("{reason}")]
    #[non_exhaustive]
    Failed {
        /// The topology's words, or the server's.
        reason: String,
    },
    /// No result came in time. Perhaps no topology serves the function.
    #[error("the request to {address} has timed out; does a topology serve the function?")]
    #[non_exhaustive]
    TimedOut {
        /// The server's host and port.
        address: String,
    },
    /// The server does not allow this caller to do this.
    #[doc(alias = "AuthorizationException")]
    #[error("the DRPC server refused: {reason}")]
    #[non_exhaustive]
    Refused {
        /// The server's words.
        reason: String,
    },
    /// The connection could not be made, or broke. In that case the request may have run.
    #[error("cannot reach the DRPC server at {address}: {cause}")]
    #[non_exhaustive]
    Unreachable {
        /// The host and port that were tried.
        address: String,
        /// What the system said.
        cause: io::Error,
    },
    /// The server wants Kerberos, or Kerberos did not get this client in.
    #[error("cannot authenticate to the DRPC server at {address}: {problem}")]
    #[non_exhaustive]
    Authentication {
        /// The host and port that were tried.
        address: String,
        /// Why, such as a ticket that has expired.
        problem: String,
    },
    /// The answer is not one that a DRPC server would give, or is over 64 MiB.
    #[error("{address} does not answer like a DRPC server: {problem}")]
    #[non_exhaustive]
    Protocol {
        /// The host and port that answered.
        address: String,
        /// What is wrong with the answer.
        problem: String,
    },
    /// The arguments are larger than the server reads.
    #[error("the message takes {size} bytes, and `drpc.max_buffer_size` allows {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// The size in bytes.
        size: usize,
        /// The most that the server reads.
        limit: usize,
    },
    /// The arguments or the result of [`call`](super::DrpcClient::call) do not go as JSON.
    #[error("{problem}")]
    #[non_exhaustive]
    Json {
        /// Which of them, and why.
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

impl From<SettingError> for DrpcError {
    fn from(error: SettingError) -> Self {
        match error {
            SettingError::Unusable { key, problem } => Self::Setting { key, problem },
            SettingError::OtherSasl(evidence) => Self::Setting {
                key: "storm.thrift.transport".to_owned(),
                problem: format!(
                    "{evidence}, but the only SASL here is Kerberos, with the feature `kerberos` of storm-cluster"
                ),
            },
        }
    }
}

impl From<RpcError> for DrpcError {
    fn from(RpcError { address, fault }: RpcError) -> Self {
        let problem = match fault {
            Fault::Io(cause) => return Self::Unreachable { address, cause },
            Fault::TimedOut(_) => return Self::TimedOut { address },
            Fault::RequestTooLarge { size, limit } => return Self::TooLarge { size, limit },
            Fault::Authentication(problem) => return Self::Authentication { address, problem },
            Fault::Malformed(problem) | Fault::Internal(problem) => problem,
            Fault::SpeaksTls => "it speaks TLS".to_owned(),
            Fault::ReplyTooLarge => "its reply is larger than 64 MiB".to_owned(),
        };
        Self::Protocol { address, problem }
    }
}
