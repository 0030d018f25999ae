//! Reading what the component under test has emitted.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::Fed;
use super::harness::TaskHarness;
use crate::ack::Anchor;
use crate::api::{Component, MakePort, Port};
use crate::builder::StreamRef;
use crate::channel::{Batch, Stamp, TaskId};
use crate::graph::Role;
use crate::tuple::Tuple;

/// The outputs of a component under test: an [`Emits`], or with `streams(..)` a struct that has
/// one for each stream.
pub type Outputs<C> = <C as Component>::Streams<Recorded>;

/// The view of streams as [`Emits`].
#[derive(Debug)]
pub enum Recorded {}

impl Port for Recorded {
    type Of<T: Tuple> = Emits<T>;
}

pub(super) fn outputs<C: Component>(harness: &Arc<TaskHarness>) -> Outputs<C> {
    struct Maker<'a>(&'a Arc<TaskHarness>, usize);
    impl MakePort<Recorded> for Maker<'_> {
        fn make<T: Tuple>(&mut self, _: &'static str) -> Emits<T> {
            if T::IS_NO_OUTPUT {
                return Emits::at(self.0, usize::MAX);
            }
            self.1 += 1;
            Emits::at(self.0, self.1 - 1)
        }
    }
    C::make_streams(&mut Maker(harness, 0))
}

/// The unread tuples of one stream, oldest first.
pub struct Emits<T> {
    harness: Arc<TaskHarness>,
    stream: usize,
    tuples: PhantomData<fn() -> T>,
}

impl<T: Tuple> Emits<T> {
    fn at(harness: &Arc<TaskHarness>, stream: usize) -> Self {
        Self {
            harness: harness.clone(),
            stream,
            tuples: PhantomData,
        }
    }

    pub(super) fn of(harness: &Arc<TaskHarness>, stream: &StreamRef<T>) -> Self {
        let (component, stream) = harness.locate(stream);
        assert!(
            component == harness.component,
            "the stream is not an output of `{}`",
            harness.spec().id
        );
        Self::at(harness, stream)
    }

    /// Whether there is nothing to read.
    pub fn is_empty(&self) -> bool {
        let log = self.harness.recorder.log();
        (log.streams.get(self.stream)).is_none_or(|unread| unread.is_empty())
    }

    /// Takes the tuples that have been emitted so far.
    pub fn take(&self) -> Vec<T> {
        let emits = self.take_emits().into_iter();
        emits.map(|emit| emit.tuple).collect()
    }

    /// Like [`take`](Self::take), with each tuple's anchors and target.
    pub fn take_emits(&self) -> Vec<Emit<T>> {
        self.take_up_to(usize::MAX)
    }

    /// Takes one tuple, and waits for it if need be. A paused clock moves on meanwhile.
    ///
    /// # Panics
    /// If the component ends first, or after ten minutes on tokio's clock.
    pub async fn next(&self) -> Emit<T> {
        (self
            .harness
            .driver
            .parked_with("an emit", || !self.is_empty()))
        .await;
        let next = self.take_up_to(1).pop();
        next.unwrap_or_else(|| match self.harness.driver.end() {
            Some(Err(error)) => panic!("the component ended before its next emit: {error}"),
            _ => panic!("the component ended before its next emit"),
        })
    }

    fn take_up_to(&self, limit: usize) -> Vec<Emit<T>> {
        let mut emits = Vec::new();
        let mut log = self.harness.recorder.log();
        while emits.len() < limit
            && let Some(unread) = log.streams.get_mut(self.stream)
            && let Some((mut batch, task)) = unread.pop()
        {
            let (mut stamps, mut records) = (batch.take_stamps(), batch.into_records::<T>());
            let wanted = records.len().min(limit - emits.len());
            let unread_stamps = stamps.split_off(wanted.min(stamps.len()));
            stamps.resize(wanted, Stamp::NONE);
            let is_result = self.harness.recorder.has_results(self.stream);
            emits.extend(
                records
                    .drain(..wanted)
                    .zip(stamps)
                    .map(|((tuple, anchor), stamp)| Emit {
                        tuple,
                        anchor: if is_result { Anchor::NONE } else { anchor },
                        stamp,
                        task,
                        harness: self.harness.clone(),
                    }),
            );
            unread.put_back(Batch::new(records).with_stamps(unread_stamps), task);
        }
        emits
    }
}

impl<T> fmt::Debug for Emits<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Emits").finish_non_exhaustive()
    }
}

/// One emitted tuple, with how it was emitted.
#[derive(Clone)]
pub struct Emit<T> {
    /// The tuple.
    pub tuple: T,
    pub(super) anchor: Anchor,
    stamp: Stamp,
    task: Option<TaskId>,
    harness: Arc<TaskHarness>,
}

impl<T> Emit<T> {
    /// The inputs that a bolt anchored it to, in the order that they were fed.
    pub fn anchors(&self) -> Vec<Fed> {
        let roots = match self
            .anchor
            .root()
            .filter(|_| self.harness.spec().role == Role::Bolt)
        {
            Some(proxy) if proxy.is_proxy() => self.harness.recorder.log().parents[&proxy].clone(),
            root => Vec::from_iter(root),
        };
        let fed = |&root| Fed {
            harness: self.harness.clone(),
            root,
        };
        roots.iter().map(fed).collect()
    }

    /// Whether it belongs to a tree: a spout gave it an id, or a bolt an anchor.
    pub fn is_tracked(&self) -> bool {
        self.anchor != Anchor::NONE
    }

    /// Its event time, if its stream has any.
    pub fn event_time(&self) -> Option<i64> {
        self.stamp.time()
    }

    /// Whether it descends from an [update](crate::Output::is_update).
    pub fn is_update(&self) -> bool {
        self.stamp.is_update()
    }

    /// The task that a direct emit named.
    pub fn direct_task(&self) -> Option<TaskId> {
        self.task
    }
}

impl<T: fmt::Debug> fmt::Debug for Emit<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Emit")
            .field("tuple", &self.tuple)
            .field("anchors", &self.anchors())
            .finish_non_exhaustive()
    }
}
