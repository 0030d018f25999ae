//! Making a client's errors visible, without a flood.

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

    pub(crate) fn report(&self, problem: impl Display) {
        let problem = problem.to_string();
        // librdkafka ends its texts with "(after 3ms in state CONNECT)".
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
        // The only sign that retention has deleted records which were never read.
        if let (RDKafkaLogLevel::Warning, "OFFSET") = (level, facility) {
            return self.report(message);
        }
        // A failed connection also comes as an error, and one `KafkaConfig` serves spouts and bolts.
        let is_noise = facility == "FAIL" || message.contains("will be ignored by this");
        let level = if is_noise {
            RDKafkaLogLevel::Debug
        } else {
            level
        };
        DefaultClientContext.log(level, facility, message);
    }
}

/// An error's own words, which its chain of causes would say twice.
pub(crate) fn describe(error: &KafkaError) -> String {
    (error.rdkafka_error_code()).map_or_else(|| error.to_string(), |code| code.to_string())
}
