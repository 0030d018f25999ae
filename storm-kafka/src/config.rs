//! How to reach a cluster: its brokers, and any setting of librdkafka.

use std::collections::BTreeMap;
use std::fmt;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use serde::{Deserialize, Serialize};
use storm_core::{Error, Result, TaskContext};

use crate::budget::CLIENT_KBYTES;

/// The brokers of a Kafka cluster, and [librdkafka's settings] for its clients.
///
/// `Debug` shows the brokers and the names of the settings, never their values.
///
/// ```
/// let kafka = storm_kafka::KafkaConfig::new("kafka-1:9093,kafka-2:9093")
///     .set("security.protocol", "sasl_ssl")
///     .set("sasl.mechanism", "SCRAM-SHA-256")
///     .set("sasl.username", "orders")
///     .set_from_env("sasl.password", "KAFKA_PASSWORD");
/// ```
///
/// [librdkafka's settings]: https://github.com/confluentinc/librdkafka/blob/master/CONFIGURATION.md
#[derive(Clone, Serialize, Deserialize)]
pub struct KafkaConfig {
    brokers: String,
    settings: BTreeMap<String, Setting>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Setting {
    Text(String),
    Variable(String),
}

impl KafkaConfig {
    /// `brokers` is one `HOST:PORT`, or several with commas between them.
    #[doc(alias = "bootstrap.servers")]
    pub fn new(brokers: impl Into<String>) -> Self {
        Self {
            brokers: brokers.into(),
            settings: BTreeMap::new(),
        }
    }

    /// Sets one of librdkafka's settings. An unknown key or a bad value fails the start of the task.
    #[must_use]
    #[doc(alias = "setProp")]
    pub fn set(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        (self.settings).insert(key.into(), Setting::Text(value.to_string()));
        self
    }

    /// Takes a setting from an environment variable of the process that runs the task. Use it for
    /// secrets: a value given to [`set`](Self::set) is submitted to Storm with the topology.
    #[must_use]
    pub fn set_from_env(mut self, key: impl Into<String>, variable: impl Into<String>) -> Self {
        (self.settings).insert(key.into(), Setting::Variable(variable.into()));
        self
    }

    pub(crate) fn brokers(&self) -> &str {
        &self.brokers
    }

    /// The setting `message.max.bytes`, or its default.
    pub(crate) fn largest_message(&self) -> usize {
        let text = match self.settings.get("message.max.bytes") {
            Some(Setting::Text(text)) => Some(text.clone()),
            Some(Setting::Variable(name)) => std::env::var(name).ok(),
            None => None,
        };
        text.and_then(|text| text.trim().parse().ok())
            .unwrap_or(1_000_000)
    }

    pub(crate) fn for_task(&self, cx: &TaskContext) -> Result<ClientSettings> {
        if self.brokers.trim().is_empty() {
            return Err("no Kafka brokers were given: expected HOST:PORT".into());
        }
        let mut client = ClientConfig::new();
        // Some warnings are reported as errors, whether or not anything is logged.
        if (client.log_level as u8) < RDKafkaLogLevel::Warning as u8 {
            client.set_log_level(RDKafkaLogLevel::Warning);
        }
        client.set("bootstrap.servers", &self.brokers);
        for (key, setting) in &self.settings {
            match setting {
                Setting::Text(value) => client.set(key, value),
                Setting::Variable(name) => client.set(key, read_variable(key, name)?),
            };
        }
        let mut settings = ClientSettings(client);
        let (topology, component) = (cx.topology_name(), cx.component_id());
        let client_id = format!("{topology}-{component}-{}", cx.task_index());
        settings.set_default("client.id", client_id);
        // A broker that never answers is reported only once this timeout has passed.
        settings.set_default("socket.connection.setup.timeout.ms", 10_000);
        Ok(settings)
    }
}

/// The error is our own, because `VarError` would show the value, which may be a secret.
fn read_variable(key: &str, name: &str) -> Result<String> {
    std::env::var(name).map_err(|_| {
        format!("the Kafka setting `{key}` needs text in the environment variable {name}").into()
    })
}

impl fmt::Debug for KafkaConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaConfig")
            .field("brokers", &self.brokers)
            .field("settings", &self.settings.keys())
            .finish()
    }
}

/// The settings of one task's client.
#[derive(Clone)]
pub(crate) struct ClientSettings(ClientConfig);

impl ClientSettings {
    pub(crate) fn has(&self, key: &str) -> bool {
        self.0.get(key).is_some()
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)
    }

    /// Sets a key unless the user has.
    pub(crate) fn set_default(&mut self, key: &str, value: impl ToString) {
        if !self.has(key) {
            self.0.set(key, value.to_string());
        }
    }

    /// Overrides the user's value without an error, since one `KafkaConfig` may also serve
    /// components that do use it.
    pub(crate) fn force(&mut self, key: &str, value: &str) {
        self.0.set(key, value);
    }

    /// Sets a key that a guarantee depends on, and fails if the user has set another value.
    pub(crate) fn require(&mut self, key: &str, value: &str, reason: &str) -> Result<()> {
        if self.0.get(key).is_some_and(|theirs| theirs != value) {
            return Err(format!("the Kafka setting `{key}` cannot be changed: {reason}").into());
        }
        self.0.set(key, value);
        Ok(())
    }

    /// Sets a key whatever the user has said.
    pub(crate) fn set(&mut self, key: &str, value: &str) {
        self.0.set(key, value);
    }

    /// Adds the settings that both spouts need.
    pub(crate) fn for_consumer(mut self, group: &str) -> Result<Self> {
        if group.is_empty() {
            return Err("the name of the Kafka consumer group is empty".into());
        }
        self.require("group.id", group, "the spout was given its group")?;
        self.require(
            "enable.auto.commit",
            "false",
            "the spout commits what is acked",
        )?;
        // librdkafka would otherwise store an offset for every record, which is never committed.
        self.set_default("enable.auto.offset.store", false);
        // When retention has overtaken the group, read all that is left.
        self.set_default("auto.offset.reset", "earliest");
        // The default of a second leaves a fast topology waiting most of the time.
        self.set_default("fetch.queue.backoff.ms", 10);
        self.set_default("queued.max.messages.kbytes", CLIENT_KBYTES);
        // Each broker's answer comes on top of that, and may grow many times as it is decompressed.
        // librdkafka refuses a value below `message.max.bytes`, and otherwise derives its own.
        if !self.has("message.max.bytes") && !self.has("receive.message.max.bytes") {
            self.set_default("fetch.max.bytes", 4 << 20);
        }
        Ok(self)
    }

    pub(crate) fn create<C, T>(&self, context: C) -> Result<T>
    where
        C: rdkafka::ClientContext,
        T: rdkafka::config::FromClientConfigAndContext<C>,
    {
        // Left to itself, OpenSSL frees its state at exit, while librdkafka's threads may still use it.
        #[cfg(feature = "tls")]
        openssl_sys::init();
        self.0
            .create_with_context(context)
            .map_err(|error| match error {
                // This error's own text ends with the value, which may be a secret.
                KafkaError::ClientConfig(_, problem, key, _) => {
                    format!("cannot use the Kafka setting `{key}`: {problem}").into()
                }
                other => Error::from(other).context("cannot use the Kafka settings"),
            })
    }
}
