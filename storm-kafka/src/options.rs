//! The options that both spouts have, and their builder methods.

use serde::{Deserialize, Serialize};

use crate::config::KafkaConfig;
use crate::source::{FirstOffset, Topics};

/// What a spout reads, and where it begins.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Source {
    pub(crate) kafka: KafkaConfig,
    pub(crate) group: String,
    pub(crate) topics: Topics,
    pub(crate) first_offset: FirstOffset,
}

impl Source {
    pub(crate) fn new(kafka: &KafkaConfig, group: String, topics: Topics) -> Self {
        Self {
            kafka: kafka.clone(),
            group,
            topics,
            first_offset: FirstOffset::default(),
        }
    }
}

/// Implements the common methods and `Debug` for a spout with the fields `options.source`,
/// `decoders` and `$transient`. A trait would make users import it.
macro_rules! impl_common_options {
    ($spout:ident, $transient:ident $(, $other:ident)*) => {
        impl<K, V> $spout<K, V> {
            /// Decodes keys with one of [`decode`](crate::decode), or with your own function. A
            /// record can be read more than once, so it must give the same result each time.
            pub fn keys<T>(
                self,
                decode: impl Fn(&[u8]) -> Result<T> + Send + Sync + 'static,
            ) -> $spout<T, V> {
                $spout {
                    options: self.options,
                    decoders: self.decoders.with_key(std::sync::Arc::new(decode)),
                    $transient: None,
                    $($other: self.$other,)*
                }
            }

            /// Decodes values, as [`keys`](Self::keys) does keys. It is not called for a tombstone.
            #[doc(alias = "setRecordTranslator")]
            pub fn values<T>(
                self,
                decode: impl Fn(&[u8]) -> Result<T> + Send + Sync + 'static,
            ) -> $spout<K, T> {
                $spout {
                    options: self.options,
                    decoders: self.decoders.with_value(std::sync::Arc::new(decode)),
                    $transient: None,
                    $($other: self.$other,)*
                }
            }

            /// Where to begin in a partition for which the spout has no saved offset. The default
            /// is the earliest record.
            #[must_use]
            #[doc(alias = "setFirstPollOffsetStrategy")]
            pub fn first_offset(mut self, first: $crate::FirstOffset) -> Self {
                self.options.source.first_offset = first;
                self
            }
        }

        impl<K, V> std::fmt::Debug for $spout<K, V> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let name = stringify!($spout);
                f.debug_tuple(name).field(&self.options).finish()
            }
        }
    };
}

pub(crate) use impl_common_options;
