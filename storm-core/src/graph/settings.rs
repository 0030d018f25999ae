//! The configuration keys that the executor reads, checked and with their defaults.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use super::Graph;
use super::error::{BuildError, BuildErrorKind};
use super::spec::{ComponentSpec, Role};
use crate::config::{Config, ConfigError};

/// What one component's configuration comes to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The topology's keys, overlaid with the component's.
    pub config: Config,
    /// The number of tasks.
    pub tasks: usize,
    /// The bound of each task's inbox, in tuples.
    pub queue_size: usize,
    /// The bound of each task's inbox, in bytes.
    pub queue_bytes: usize,
    /// The most trees that a spout task has in flight.
    pub max_pending: Option<usize>,
    default_max_pending: Option<usize>,
    /// How long a tree may take.
    pub message_timeout: Duration,
    /// Whether the spout's task fails trees that take longer.
    pub times_out: bool,
    /// `false` with zero ackers.
    pub tracks: bool,
    /// A bolt's tick period.
    pub tick: Option<Duration>,
    /// The longest that a change of state waits for its commit to start.
    pub commit_interval: Duration,
    /// Whether emits and acks are logged.
    pub debug: bool,
    /// The most restarts of one task within a minute.
    pub restart_limit: Option<u32>,
    /// Set by the test kit, where the test itself says when nothing more will come.
    pub(crate) is_exhaustion_final: bool,
}

impl Settings {
    const DEFAULT_QUEUE_SIZE: usize = 4096;
    const DEFAULT_QUEUE_BYTES: usize = 16 << 20;
    const DEFAULT_MESSAGE_TIMEOUT: Duration = Duration::from_secs(30);
    const DEFAULT_COMMIT_INTERVAL: Duration = Duration::from_secs(1);
    /// Keeps every deadline far from overflowing.
    const LONGEST_SPAN: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

    /// Reads the settings of one of `graph`'s components.
    ///
    /// # Errors
    /// If a key has a value that cannot be used.
    pub fn of(graph: &Graph, component: &ComponentSpec) -> Result<Self, BuildError> {
        let mut config = graph.config.clone();
        config.merge(&component.config);
        Self::read(config, component).map_err(|error| {
            let problem = format!("cannot use {error}");
            BuildError::at(BuildErrorKind::InvalidSetting, &component.id, problem)
        })
    }

    /// The most trees that a spout task may have pending, by its own choice or by default.
    pub(crate) fn pending_limit(&self) -> Option<usize> {
        (self.max_pending.or(self.default_max_pending)).filter(|_| self.tracks)
    }

    /// A batch is sent once it has this many bytes.
    pub(crate) fn batch_bytes(&self) -> usize {
        self.queue_bytes.div_ceil(4)
    }

    /// The budget of one stream's replay copies, which span all the queues below it.
    pub(crate) fn replay_bytes(&self) -> usize {
        self.queue_bytes.saturating_mul(4)
    }

    fn read(config: Config, component: &ComponentSpec) -> Result<Self, ConfigError> {
        let count = |key| {
            Ok(config
                .get::<NonZeroU32>(key)?
                .map(|count| count.get() as usize))
        };
        let tasks = count(Config::TASKS)?.unwrap_or(component.parallelism);
        let message_timeout = span(&config, Config::MESSAGE_TIMEOUT)?;
        let message_timeout = message_timeout.unwrap_or(Self::DEFAULT_MESSAGE_TIMEOUT);
        let commit_interval = match count(Config::COMMIT_INTERVAL)? {
            Some(millis) => Duration::from_millis(millis as u64),
            None => Self::DEFAULT_COMMIT_INTERVAL.min(message_timeout / 4),
        };
        if component.keeps_state && commit_interval >= message_timeout {
            let problem = format!("inputs would time out after {message_timeout:?}, uncommitted");
            return Err(ConfigError::new(Config::COMMIT_INTERVAL, problem));
        }
        let tracks = config.get::<u32>(Config::ACKERS)? != Some(0);
        if component.batch.is_some() && !tracks {
            let problem = "without ackers, nothing would say when a batch is done";
            return Err(ConfigError::new(Config::ACKERS, problem));
        }
        Ok(Self {
            commit_interval,
            tasks: tasks.min(count(Config::MAX_TASK_PARALLELISM)?.unwrap_or(usize::MAX)),
            queue_size: count(Config::QUEUE_SIZE)?.unwrap_or(Self::DEFAULT_QUEUE_SIZE),
            queue_bytes: (config.get(Config::QUEUE_BYTES)?)
                .map_or(Self::DEFAULT_QUEUE_BYTES, NonZeroUsize::get),
            max_pending: count(Config::MAX_SPOUT_PENDING)?,
            default_max_pending: component.default_max_pending,
            is_exhaustion_final: false,
            message_timeout,
            times_out: config.get(Config::ENABLE_MESSAGE_TIMEOUTS)?.unwrap_or(true),
            tracks,
            tick: span(&config, Config::TICK)?.filter(|_| component.role == Role::Bolt),
            debug: config.get(Config::DEBUG)?.unwrap_or(false),
            restart_limit: config.get(Config::RESTART_LIMIT)?,
            config,
        })
    }
}

fn span(config: &Config, key: &str) -> Result<Option<Duration>, ConfigError> {
    let Some(seconds) = config.get::<f64>(key)? else {
        return Ok(None);
    };
    if seconds < 0.001 {
        return Err(ConfigError::new(
            key,
            format!("{seconds} seconds is less than a millisecond"),
        ));
    }
    let span = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    Ok(Some(span.min(Settings::LONGEST_SPAN)))
}
