//! The settings of the spout or bolt that a stream has reached.

use super::chain::Operators;
use super::data_stream::DataStream;
use crate::builder::Address;
use crate::config::Config;
use crate::graph::ComponentSpec;

/// The settings of the source, or of the last operator and those that it is fused with.
impl<T: 'static, S: Operators<T>> DataStream<T, S> {
    /// The number of tasks. Later operators have as many, unless they are given their own. The default is 1.
    #[doc(alias = "parallelismHint", alias = "setParallelism")]
    pub fn parallelism(mut self, tasks: usize) -> Self {
        self.stage.parallelism = tasks;
        self.change_source(move |spout| spout.parallelism = tasks);
        self
    }

    /// Runs each task on a thread of its own, for closures that block or compute for long.
    pub fn blocking(mut self) -> Self {
        if !self.change_source(|spout| spout.blocking = true) {
            self.stage.is_blocking = true;
        }
        self
    }

    /// See [`BoltDeclarer::cpu_percent`](crate::BoltDeclarer::cpu_percent).
    pub fn cpu_percent(self, percent: u32) -> Self {
        self.config(Config::CPU_PERCENT, percent)
    }

    /// See [`BoltDeclarer::heap_mb`](crate::BoltDeclarer::heap_mb).
    pub fn heap_mb(self, megabytes: u32) -> Self {
        self.config(Config::HEAP_MB, megabytes)
    }

    /// See [`BoltDeclarer::off_heap_mb`](crate::BoltDeclarer::off_heap_mb).
    pub fn off_heap_mb(self, megabytes: u32) -> Self {
        self.config(Config::OFF_HEAP_MB, megabytes)
    }

    /// Sets a key for this spout or bolt alone.
    pub fn config(mut self, key: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
        let (key, value) = (key.into(), value.into());
        match self.stage.source {
            Some(_) => _ = self.change_source(move |spout| _ = spout.config.set(key, value)),
            None => self.stage.config.push((key, value)),
        }
        self
    }

    /// Says whether the stream is still a spout's own.
    fn change_source(&self, change: impl FnOnce(&mut ComponentSpec) + Send + 'static) -> bool {
        let Some(Address { component, .. }) = self.stage.source else {
            return false;
        };
        (self.stage.builder).change(move |builder| change(&mut builder.components[component]));
        true
    }
}
