//! Where payments come from, and where results go.

use std::io::{self, Write};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use storm_core::file::{self, BadLine, JsonLinesSink};
use storm_core::prelude::*;
use storm_core::stream::{DataStream, Operators};
#[cfg(feature = "kafka")]
use storm_kafka::{KafkaBolt, KafkaConfig, KafkaSpout, Message, decode};
#[cfg(feature = "postgres")]
use storm_postgres::{Database, PostgresSink};

use crate::Payment;

/// How far payments may be out of order.
const LAG: Duration = Duration::from_secs(10);
/// A partition that is silent for this long holds no window open.
#[cfg(feature = "kafka")]
const IDLE: Duration = Duration::from_secs(60);

/// An id, a card or a merchant, as the input has it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected text or a whole number")]
pub(crate) enum Name {
    Text(Text),
    Number(u64),
    Negative(i64),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Place {
    File(PathBuf),
    Topic { brokers: String, topic: String },
    Table { url: String, table: String },
}

fn is_postgres(text: &str) -> bool {
    text.starts_with("postgres://") || text.starts_with("postgresql://")
}

impl FromStr for Place {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(rest) = text.strip_prefix("kafka://") {
            let (brokers, topic) = rest
                .split_once('/')
                .ok_or("expected kafka://HOST:PORT/TOPIC")?;
            Ok(Self::Topic {
                brokers: brokers.into(),
                topic: topic.into(),
            })
        } else if is_postgres(text) {
            let (url, table) = text
                .rsplit_once('#')
                .ok_or("expected postgres://USER@HOST/DATABASE#TABLE")?;
            Ok(Self::Table {
                url: url.into(),
                table: table.into(),
            })
        } else if text.contains("://") {
            Err("expected a file, or a URL that starts with kafka:// or postgres://")
        } else {
            Ok(Self::File(text.into()))
        }
    }
}

pub(crate) fn store(place: &str) -> Result<Store> {
    match place {
        #[cfg(feature = "postgres")]
        url if is_postgres(url) => Ok(Database::new(url)?.store("payments")),
        #[cfg(not(feature = "postgres"))]
        url if is_postgres(url) => Err(needs("postgres")),
        url if url.contains("://") => Ok(Store::redis(url, "payments")?),
        path => Ok(Store::redb(path)),
    }
}

#[cfg(not(all(feature = "kafka", feature = "postgres")))]
fn needs(feature: &str) -> Error {
    format!("this build has no {feature}: add `--features {feature}` to cargo's command").into()
}

#[bolt]
async fn complain(line: BadLine) {
    // With standard error closed, there is nobody to tell.
    let _ = writeln!(io::stderr(), "skipped {line}");
}

#[cfg_attr(not(feature = "kafka"), allow(unused_variables))]
impl Place {
    pub(crate) fn read(
        &self,
        t: &mut TopologyBuilder,
        tasks: usize,
    ) -> Result<DataStream<Payment>> {
        match self {
            Self::File(path) => {
                let lines = t
                    .spout("input", file::json_lines::<Payment>(path))
                    .outputs();
                t.event_time(&lines.records, |payment| payment.ts).lag(LAG);
                t.bolt("complain", complain()).global(&lines.bad);
                Ok(t.stream_of(&lines.records).share())
            }
            #[cfg(feature = "kafka")]
            Self::Topic { brokers, topic } => {
                // Only the store says what has been read.
                let spout = KafkaSpout::new(&KafkaConfig::new(brokers), "payments", topic)
                    .ignore_old_commits();
                let records = t
                    .stream("input", spout.values(decode::json::<Payment>))
                    .parallelism(tasks);
                let records = records.event_time(|record| record.value.as_ref().map(|it| it.ts));
                Ok(records
                    .lag(LAG)
                    .idle_timeout(IDLE)
                    .filter_map(|record| record.value)
                    .share())
            }
            #[cfg(not(feature = "kafka"))]
            Self::Topic { .. } => Err(needs("kafka")),
            Self::Table { .. } => Err("the input must be a file or a topic".into()),
        }
    }

    pub(crate) fn write<T: Tuple + Sync + Serialize>(
        &self,
        t: &mut TopologyBuilder,
        id: &str,
        rows: DataStream<T, impl Operators<T>>,
        tasks: usize,
    ) -> Result<()> {
        let rows = &rows.output();
        match self {
            Self::File(path) => _ = t.bolt(id, JsonLinesSink::<T>::new(path)).global(rows),
            #[cfg(feature = "kafka")]
            Self::Topic { brokers, topic } => {
                let bolt = KafkaBolt::new(&KafkaConfig::new(brokers), topic, |row: T| {
                    Message::json(&row)
                });
                t.bolt(id, bolt).parallelism(tasks).shuffle(rows);
            }
            #[cfg(feature = "postgres")]
            Self::Table { url, table } => {
                let sink = PostgresSink::<T>::insert(&Database::new(url)?, table);
                t.bolt(id, sink).parallelism(tasks).shuffle(rows);
            }
            #[cfg(not(feature = "kafka"))]
            Self::Topic { .. } => return Err(needs("kafka")),
            #[cfg(not(feature = "postgres"))]
            Self::Table { .. } => return Err(needs("postgres")),
        }
        Ok(())
    }
}
