//! Uploading a jar and submitting a topology.

use std::time::Duration;

use storm_core::Config;
use tokio::time::Instant;

use super::connection::{NimbusConnection, Throws};
use super::definition::Definition;
use super::{Nimbus, NimbusError, TopologyStatus};
use crate::rpc::thrift::{Struct, ThriftValue};

/// The size of the Java client's chunks.
const CHUNK: usize = 307_200;
/// Nimbus deletes an upload that is not used, by default after an hour.
const UPLOAD_LIFETIME: Duration = Duration::from_secs(300);
const RETRIES_AFTER_KILL: u32 = 60;

/// All that Nimbus is given.
pub(crate) struct Submission<'a> {
    pub(crate) name: &'a str,
    pub(crate) definition: &'a Definition,
    pub(crate) conf: &'a Config,
    pub(crate) jar: &'a [u8],
    /// Whether its spouts start at once.
    pub(crate) active: bool,
    pub(crate) replacement: Option<Replacement>,
}

/// How a topology with the same name makes way.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Replacement {
    /// How long its tuples get to finish, if not its message timeout.
    pub(crate) wait: Option<Duration>,
}

/// How far the upload of a jar has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UploadProgress {
    /// The bytes that Nimbus has.
    pub sent: u64,
    /// The size of the jar.
    pub total: u64,
}

impl Nimbus {
    /// Checks what it can before the upload, and gives the new topology's id.
    pub(crate) async fn submit(
        &self,
        submission: Submission<'_>,
        progress: &(dyn Fn(UploadProgress) + Sync),
    ) -> Result<String, NimbusError> {
        let name = submission.name;
        check_name(name)?;
        let arguments = submission.arguments();
        let (size, limit) = (arguments.encoded_len(), self.settings.max_request);
        if size > limit {
            return Err(NimbusError::RequestTooLarge { size, limit });
        }
        let mut leader = self.leader().await?;
        if let Some(("0" | "1", _)) = leader.version.split_once('.') {
            let version = leader.version;
            return Err(NimbusError::UnsupportedVersion { version });
        }
        let replacement = match (leader.summary(name).await, submission.replacement) {
            (Ok(_), None) => return Err(NimbusError::NameInUse { name: name.into() }),
            (Ok(old), Some(replacement)) => Some((old.status, replacement)),
            (Err(NimbusError::NotAlive { .. }), _) => None,
            (Err(error), _) => return Err(error),
        };
        let chunk = CHUNK.min(limit.div_ceil(2));
        let location = leader.upload(submission.jar, chunk, progress).await?;
        let Some((status, Replacement { wait })) = replacement else {
            return leader.start(name, arguments, &location).await;
        };
        if status != TopologyStatus::Killed {
            self.kill(name, wait).await?;
        }
        tracing::info!("the new version is uploaded; waiting for the old one to drain");
        let (uploaded_at, uploaded_to) = (Instant::now(), leader.rpc.address);
        let take_over = async {
            let mut leader = self.leader_after_removal(name).await?;
            match leader.rpc.address == uploaded_to && uploaded_at.elapsed() < UPLOAD_LIFETIME {
                true => leader.start(name, arguments, &location).await,
                false => {
                    let location = leader.upload(submission.jar, chunk, progress).await?;
                    leader.start(name, arguments, &location).await
                }
            }
        };
        take_over.await.inspect_err(|_| {
            tracing::error!("the old `{name}` has been killed, and the new one is not running")
        })
    }

    /// The old version is past saving by now, so this outlasts a restart or an election.
    async fn leader_after_removal(&self, name: &str) -> Result<NimbusConnection, NimbusError> {
        let mut retries = 0..RETRIES_AFTER_KILL;
        loop {
            match async {
                self.removed(name).await?;
                self.leader().await
            }
            .await
            {
                Err(
                    NimbusError::Unreachable { .. }
                    | NimbusError::NoLeader { .. }
                    | NimbusError::TimedOut { .. },
                ) if retries.next().is_some() => {
                    tokio::time::sleep(Duration::from_secs(2)).await;
                }
                found => return found,
            }
        }
    }
}

fn check_name(name: &str) -> Result<(), NimbusError> {
    // The name becomes part of the keys of its files, whose rule is stricter than Storm's for names.
    let is_allowed = |c: char| c.is_alphanumeric() || "_- \t".contains(c);
    if name.trim().is_empty() || !name.chars().all(is_allowed) {
        let reason = format!(
            "its name `{name}` must not be blank or hold anything but letters, digits, spaces, _ and -"
        );
        return Err(NimbusError::InvalidTopology { reason });
    }
    Ok(())
}

impl Submission<'_> {
    /// The arguments of the submitting call, except the jar's location, which the upload gives.
    fn arguments(&self) -> Struct {
        // Nimbus demands these when ZooKeeper has authentication, and drops them otherwise.
        let secret = || getrandom::u64().expect("the system has a source of randomness") as i64;
        let mut conf = Config::new();
        let payload = format!("{}:{}", secret(), secret());
        conf.set("storm.zookeeper.topology.auth.scheme", "digest")
            .set("storm.zookeeper.topology.auth.payload", payload)
            .merge(self.conf);
        let conf = serde_json::to_string(&conf).expect("a map of JSON values is JSON");
        Struct::new()
            .with(1, self.name)
            .with(3, &*conf)
            .with(4, self.definition.encode())
            .with(5, Struct::new().with(1, if self.active { 1 } else { 2 }))
    }
}

impl NimbusConnection {
    /// Submits with the jar at `location`, and gives the topology's id.
    async fn start(
        &mut self,
        name: &str,
        arguments: Struct,
        location: &str,
    ) -> Result<String, NimbusError> {
        let throws = [
            Throws::AlreadyAlive(name),
            Throws::InvalidTopology,
            Throws::Authorization,
        ];
        self.call(
            "submitTopologyWithOpts",
            arguments.with(2, location),
            &throws,
        )
        .await?;
        Ok(self.summary(name).await?.id)
    }

    /// Gives the jar's location on Nimbus's host.
    async fn upload(
        &mut self,
        jar: &[u8],
        chunk: usize,
        progress: &(dyn Fn(UploadProgress) + Sync),
    ) -> Result<String, NimbusError> {
        let throws = [Throws::Authorization];
        let location = self.call("beginFileUpload", Struct::new(), &throws).await?;
        let location = self.rpc.decode(location, ThriftValue::as_text)?;
        let file = || Struct::new().with(1, &*location);
        let (mut sent, total) = (0, jar.len() as u64);
        progress(UploadProgress { sent, total });
        for chunk in jar.chunks(chunk) {
            let arguments = file().with(2, chunk);
            self.call("uploadChunk", arguments, &throws).await?;
            sent += chunk.len() as u64;
            progress(UploadProgress { sent, total });
        }
        self.call("finishFileUpload", file(), &throws).await?;
        Ok(location)
    }
}
