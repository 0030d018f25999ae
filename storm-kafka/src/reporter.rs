//! Reports a client's errors, leaving out repeats.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::client::{ClientContext, DefaultClientContext};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode;
use storm_core::TaskContext;

/// How long a problem that was just reported is not reported again.
const REPEAT_INTERVAL: Duration = Duration::from_secs(10);

/// Reports the problems of one task's client as errors of that task.
#[derive(Clone)]
pub(crate) struct ErrorReporter {
    task: TaskContext,
    brokers: Arc<str>,
    recent: Arc<Mutex<Vec<(String, Instant)>>>,
}

impl ErrorReporter {
    pub(crate) fn new(task: &TaskContext, brokers: &str) -> Self {
        Self {
            task: task.clone(),
            brokers: brokers.into(),
            recent: Arc::default(),
        }
    }

    /// Reports that the offsets of one partition could not be looked up.
    pub(crate) fn report_unavailable(&self, (topic, partition): (&str, i32), error: &KafkaError) {
        let cause = describe(error);
        self.report(format_args!(
            "cannot find the offsets of {topic} partition {partition}: {cause}"
        ));
    }

    pub(crate) fn report(&self, problem: impl Display) {
        let problem = problem.to_string();
        // librdkafka appends "(after 3ms in state CONNECT)", which would make each repeat look new.
        let stable_part = problem.split(" (after ").next().unwrap_or_default();
        let mut recent = self.recent.lock();
        recent.retain(|(_, reported)| reported.elapsed() < REPEAT_INTERVAL);
        if recent.iter().all(|(earlier, _)| earlier != stable_part) {
            recent.push((stable_part.to_owned(), Instant::now()));
            drop(recent);
            (self.task).report_error(format!("Kafka at {}: {problem}", self.brokers));
        }
    }
}

impl ClientContext for ErrorReporter {
    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::PartitionEOF) => {}
            Some(RDKafkaErrorCode::AllBrokersDown) => self.report("no broker can be reached"),
            _ => self.report(reason),
        }
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // This warning is the only sign that retention has deleted unread records.
        if let (RDKafkaLogLevel::Warning, "OFFSET") = (level, facility) {
            return self.report(message);
        }
        // Failed connections are reported through `error` already. Ignored settings are expected,
        // since one `KafkaConfig` serves both spouts and bolts.
        let is_noise = facility == "FAIL" || message.contains("will be ignored by this");
        let level = if is_noise {
            RDKafkaLogLevel::Debug
        } else {
            level
        };
        DefaultClientContext.log(level, facility, message);
    }
}

/// Describes an error by its code alone, because its full text and its cause repeat each other.
pub(crate) fn describe(error: &KafkaError) -> String {
    (error.rdkafka_error_code()).map_or_else(|| error.to_string(), |code| code.to_string())
}
