//! Storm's flat map of configuration keys.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// Settings of a topology or of one component: JSON values under Storm's flat keys.
///
/// ```
/// use std::time::Duration;
/// use storm_core::Config;
///
/// let mut config = Config::new();
/// config
///     .set_max_spout_pending(1_000)
///     .set_message_timeout(Duration::from_secs(60))
///     .set("app.greeting", "hello");
/// assert_eq!(config.get(Config::MAX_SPOUT_PENDING)?, Some(1_000));
/// # Ok::<(), storm_core::ConfigError>(())
/// ```
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Config {
    entries: BTreeMap<String, Json>,
}

impl Config {
    /// The key of [`set_debug`](Self::set_debug).
    pub const DEBUG: &str = "topology.debug";
    /// The key of [`set_workers`](Self::set_workers).
    pub const WORKERS: &str = "topology.workers";
    /// The key of [`set_max_spout_pending`](Self::set_max_spout_pending).
    pub const MAX_SPOUT_PENDING: &str = "topology.max.spout.pending";
    /// The key of [`set_message_timeout`](Self::set_message_timeout), in seconds.
    pub const MESSAGE_TIMEOUT: &str = "topology.message.timeout.secs";
    /// `false` under this key lets trees stay pending for ever.
    pub const ENABLE_MESSAGE_TIMEOUTS: &str = "topology.enable.message.timeouts";
    /// The key of [`set_ackers`](Self::set_ackers).
    pub const ACKERS: &str = "topology.acker.executors";
    /// The key of a bolt's tick period, in seconds.
    pub const TICK: &str = "topology.tick.tuple.freq.secs";
    /// The key of a component's number of tasks.
    pub const TASKS: &str = "topology.tasks";
    /// The key of the most tasks that any component gets.
    pub const MAX_TASK_PARALLELISM: &str = "topology.max.task.parallelism";
    /// The key of [`set_queue_size`](Self::set_queue_size).
    pub const QUEUE_SIZE: &str = "rust.queue.size";
    /// The key of [`set_queue_bytes`](Self::set_queue_bytes).
    pub const QUEUE_BYTES: &str = "rust.queue.bytes";
    /// The key of [`set_restart_limit`](Self::set_restart_limit).
    pub const RESTART_LIMIT: &str = "rust.restart.limit";
    /// See [`set_commit_interval`](Self::set_commit_interval). In milliseconds.
    pub const COMMIT_INTERVAL: &str = "topology.state.checkpoint.interval.ms";

    /// The key of the CPU that Storm sets aside for each executor, where 100 is a core.
    pub const CPU_PERCENT: &str = "topology.component.cpu.pcore.percent";
    /// The key of the heap that Storm sets aside for each executor, in megabytes.
    pub const HEAP_MB: &str = "topology.component.resources.onheap.memory.mb";
    /// The key of the other memory that Storm sets aside for each executor, in megabytes.
    pub const OFF_HEAP_MB: &str = "topology.component.resources.offheap.memory.mb";

    /// An empty configuration, which leaves every key at its default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Logs every emit and ack through `tracing`, at level INFO.
    pub fn set_debug(&mut self, debug: bool) -> &mut Self {
        self.set(Self::DEBUG, debug)
    }

    /// The number of worker JVMs on Storm. An embedded run ignores it.
    #[doc(alias = "setNumWorkers")]
    pub fn set_workers(&mut self, workers: u32) -> &mut Self {
        self.set(Self::WORKERS, workers)
    }

    /// The most tracked tuples that one spout task has in flight.
    pub fn set_max_spout_pending(&mut self, tuples: u32) -> &mut Self {
        self.set(Self::MAX_SPOUT_PENDING, tuples)
    }

    /// How long a tuple's tree may take before it fails. The default is 30 seconds.
    #[doc(alias = "setMessageTimeoutSecs")]
    pub fn set_message_timeout(&mut self, timeout: Duration) -> &mut Self {
        self.set_seconds(Self::MESSAGE_TIMEOUT, timeout)
    }

    /// The number of acker tasks on Storm. Zero turns tracking off, embedded too: every tracked
    /// emit is then acked at once.
    #[doc(alias = "setNumAckers")]
    pub fn set_ackers(&mut self, ackers: u32) -> &mut Self {
        self.set(Self::ACKERS, ackers)
    }

    /// How many tuples a task's inbox takes before its senders wait.
    pub fn set_queue_size(&mut self, tuples: u32) -> &mut Self {
        self.set(Self::QUEUE_SIZE, tuples)
    }

    /// How many bytes of tuples a task's inbox takes before its senders wait. The default is
    /// 16 MiB. A batch has a quarter of this, and the replay copies of a stream four times as much.
    pub fn set_queue_bytes(&mut self, bytes: u64) -> &mut Self {
        self.set(Self::QUEUE_BYTES, bytes)
    }

    /// How often one task may restart within a minute before the topology fails. There is no
    /// limit by default.
    pub fn set_restart_limit(&mut self, restarts: u32) -> &mut Self {
        self.set(Self::RESTART_LIMIT, restarts)
    }

    /// The longest that a busy task waits before it commits its state. The default is a second, or
    /// a quarter of the message timeout if that is less.
    pub fn set_commit_interval(&mut self, interval: Duration) -> &mut Self {
        let millis = u32::try_from(interval.as_millis()).unwrap_or(u32::MAX);
        self.set(Self::COMMIT_INTERVAL, millis)
    }

    /// Sets any key, Storm's or your own.
    #[doc(alias = "put")]
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<Json>) -> &mut Self {
        self.entries.insert(key.into(), value.into());
        self
    }

    /// Whole seconds stay integers, the only kind that Storm's own keys take.
    pub(crate) fn set_seconds(&mut self, key: &str, span: Duration) -> &mut Self {
        match span.subsec_nanos() {
            0 => self.set(key, span.as_secs()),
            _ => self.set(key, span.as_secs_f64()),
        }
    }

    /// Reads a key. A key that is absent or null gives `None`.
    ///
    /// # Errors
    /// If the value is not a `T`.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, ConfigError> {
        let Some(value) = self.entries.get(key) else {
            return Ok(None);
        };
        Option::deserialize(value).map_err(|error| ConfigError::new(key, error))
    }

    /// Takes a key out, and gives the value that it had.
    pub fn remove(&mut self, key: &str) -> Option<Json> {
        self.entries.remove(key)
    }

    /// Sets every key of `later`, each as a whole value.
    #[doc(alias = "putAll")]
    pub fn merge(&mut self, later: &Config) -> &mut Self {
        self.entries.extend(later.entries.clone());
        self
    }

    /// The keys and their values, in key order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.entries.iter().map(|(key, value)| (&**key, value))
    }
}

/// Shows keys only, as values may be passwords.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.entries.keys()).finish()
    }
}

/// A configuration key holds a value that cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("configuration key `{key}`: {problem}")]
pub struct ConfigError {
    key: String,
    problem: String,
}

impl ConfigError {
    pub(crate) fn new(key: &str, problem: impl fmt::Display) -> Self {
        Self {
            key: key.to_owned(),
            problem: problem.to_string(),
        }
    }

    /// The key at fault.
    pub fn key(&self) -> &str {
        &self.key
    }
}
