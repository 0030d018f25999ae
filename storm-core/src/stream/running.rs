//! Aggregates without windows.

use std::time::Duration;

use super::aggregates::Aggregate;
use super::chain::{Label, Start};
use super::combiner::Merge;
use super::data_stream::DataStream;
use super::process::{Process, ProcessOutput};
use super::records::Data;
use super::stage::{Head, Inputs, Stage};
use super::tail::{Ports, Tail};
use super::wire::Partial;
use crate::api::Entry;
use crate::builder::{Address, StreamRef};
use crate::graph::Expiry;
use crate::store::StateKey;

/// The head of a stage that merges partial aggregates into its state.
#[expect(missing_debug_implementations, reason = "users cannot name it")]
pub struct Running<K: Data, A: Data> {
    pub(super) inputs: Inputs<Partial<K, A>>,
    pub(super) merge: Merge<A>,
    pub(super) label: Label,
    pub(super) expiry: Option<Expiry>,
}

pub(super) type RunningStream<K, A> = DataStream<(K, A), Start<Running<K, A>>>;

impl<K: StateKey, A: Data> Running<K, A> {
    pub(super) fn new<T>(
        partials: StreamRef<Partial<K, A>>,
        aggregate: std::sync::Arc<impl Aggregate<T, Value = A>>,
        label: Label,
    ) -> Self {
        let merge: Merge<A> =
            std::sync::Arc::new(move |value, later| aggregate.merge(value, later));
        Self {
            inputs: Inputs::by_key(vec![partials], Partial::KEY),
            merge,
            label,
            expiry: None,
        }
    }
}

/// The settings of an aggregate without windows. A key that has expired starts over at its next record.
impl<K: StateKey, A: Data> RunningStream<K, A> {
    /// See [`BoltDeclarer::expire_after`](crate::BoltDeclarer::expire_after).
    pub fn expire_after(mut self, span: Duration) -> Self {
        self.head.expiry = Some(Expiry::after(span));
        self
    }

    /// See [`BoltDeclarer::expire_after_event_time`](crate::BoltDeclarer::expire_after_event_time).
    pub fn expire_after_event_time(mut self, span: Duration) -> Self {
        self.head.expiry = Some(Expiry::after_event_time(span));
        self
    }
}

/// Gives the new aggregate.
#[inline]
pub(super) fn merge_into<'a, K, A>(
    entry: &'a mut Entry<'_, K, A>,
    later: A,
    merge: &Merge<A>,
) -> &'a A {
    let mut later = Some(later);
    let value = entry.or_insert_with(|| later.take().expect("it is called once at most"));
    if let Some(later) = later {
        merge(value, later);
    }
    value
}

impl<K: StateKey, A: Data> Head for Running<K, A> {
    type Output = (K, A);
    type Record = (K, A);

    #[inline(always)]
    fn open(record: (K, A)) -> ((K, A), u64) {
        (record, 0)
    }

    fn declare<P: Ports>(self, stage: &mut Stage, tail: Tail<(K, A), P>) -> Address {
        let merge = self.merge;
        let add = move |partial: Partial<K, A>,
                        entry: &mut Entry<'_, K, A>,
                        out: &mut ProcessOutput<(K, A)>| {
            out.emit((
                partial.key,
                merge_into(entry, partial.value, &merge).clone(),
            ));
            Ok(())
        };
        let mut process = Process::new(self.inputs, self.label, add);
        process.expiry = self.expiry;
        (process.described(|spec| spec.operators.aggregates = true)).declare(stage, tail)
    }
}
