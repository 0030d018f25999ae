//! The topics that a spout reads, and its first offsets.

use std::time::{Duration, SystemTime};

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use storm_core::Result;

/// How long a broker may take to answer a question about offsets or topics.
pub(crate) const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// The topics that a spout reads: one name, an array or `Vec` of names, or a pattern.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topics(pub(crate) Selection);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Selection {
    Names(Vec<String>),
    Pattern(String),
}

impl Topics {
    /// Every topic whose whole name matches a POSIX extended regular expression, such as
    /// `orders-[0-9]+`. Topics that are created later are picked up. Kafka's own topics, whose
    /// names begin with `__`, never match, unless `group.protocol=consumer` has the broker do the matching.
    #[doc(alias = "PatternTopicFilter")]
    pub fn matching(pattern: impl Into<String>) -> Self {
        Self(Selection::Pattern(pattern.into()))
    }

    /// The names to subscribe to. librdkafka takes a leading `^` to mean a pattern.
    pub(crate) fn subscription(&self) -> Result<Vec<String>> {
        match &self.0 {
            Selection::Pattern(pattern) => Ok(vec![format!("^({pattern})$")]),
            Selection::Names(names) if names.is_empty() => Err("no Kafka topic was given".into()),
            Selection::Names(names) => {
                names.iter().try_for_each(|name| check_topic(name))?;
                let mut names = names.clone();
                names.sort();
                names.dedup();
                Ok(names)
            }
        }
    }

    /// A filter for the batch spout, which does not subscribe and so lists topics itself.
    pub(crate) fn filter(&self) -> Result<TopicFilter> {
        let mut names = self.subscription()?;
        match &self.0 {
            Selection::Names(_) => Ok(TopicFilter::Names(names)),
            Selection::Pattern(pattern) => Regex::new(&names.remove(0))
                .map(TopicFilter::Pattern)
                .map_err(|_| bad_pattern(pattern).into()),
        }
    }
}

pub(crate) fn bad_pattern(pattern: &str) -> String {
    format!("`{pattern}` is not a POSIX extended regular expression")
}

pub(crate) enum TopicFilter {
    Names(Vec<String>),
    Pattern(Regex),
}

impl TopicFilter {
    /// The topics to ask the brokers about. `None` is all of them.
    pub(crate) fn metadata_requests(&self) -> Vec<Option<&str>> {
        match self {
            Self::Names(names) => names.iter().map(|name| Some(&**name)).collect(),
            Self::Pattern(_) => vec![None],
        }
    }

    pub(crate) fn matches(&self, topic: &str) -> bool {
        match self {
            Self::Names(names) => names.iter().any(|name| name == topic),
            Self::Pattern(pattern) => !topic.starts_with("__") && pattern.is_match(topic),
        }
    }
}

impl From<&str> for Topics {
    fn from(name: &str) -> Self {
        [name].into()
    }
}

impl From<&String> for Topics {
    fn from(name: &String) -> Self {
        [name].into()
    }
}

impl From<String> for Topics {
    fn from(name: String) -> Self {
        [name].into()
    }
}

impl<S: Into<String>, const N: usize> From<[S; N]> for Topics {
    fn from(names: [S; N]) -> Self {
        Vec::from(names).into()
    }
}

impl<S: Into<String>> From<Vec<S>> for Topics {
    fn from(names: Vec<S>) -> Self {
        Self(Selection::Names(names.into_iter().map(S::into).collect()))
    }
}

/// Applies Kafka's rule for the name of a topic.
pub(crate) fn check_topic(name: &str) -> Result<()> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&name.len()) && name.bytes().all(is_legal) {
        return Ok(());
    }
    let rule = "a name has 1 to 249 letters, digits, dots, underscores and hyphens";
    Err(format!("{name:.260?} cannot be a Kafka topic: {rule}").into())
}

/// Where to begin in a partition for which the group has no commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[doc(alias = "FirstPollOffsetStrategy")]
pub enum FirstOffset {
    /// At the oldest record that Kafka still has.
    #[default]
    Earliest,
    /// After the newest record. A topic or partition that appears once the spout has started is
    /// read from its beginning, so that its first records are not lost.
    Latest,
    /// At the first record whose timestamp is this time or later.
    At(SystemTime),
}
