//! Subscribing a bolt to a stream, with one method for each grouping.

use std::any::Any;

use parking_lot::Mutex;

use super::declarer::BoltDeclarer;
use super::stream_ref::Feeds;
use crate::channel::Batch;
use crate::graph::{CustomGrouping, Grouping, InputSpec, KeyOf, MakeGrouping, ReadKeys};
use crate::runtime::Bolt;
use crate::tuple::Key;

impl<B: Bolt<Kind>, Kind> BoltDeclarer<'_, B, Kind> {
    /// Takes `stream`, dealt evenly among the tasks. Embedded, a slow task gets less.
    #[doc(alias = "shuffleGrouping")]
    pub fn shuffle<S: Feeds<B::Input> + ?Sized>(self, stream: &S) -> Self {
        self.subscribe(stream, Grouping::Shuffle)
    }

    /// Like [`shuffle`](Self::shuffle), but on Storm a sender keeps to the tasks in its own worker
    /// if there are any.
    #[doc(alias = "localOrShuffleGrouping")]
    pub fn local_or_shuffle<S: Feeds<B::Input> + ?Sized>(self, stream: &S) -> Self {
        self.subscribe(stream, Grouping::LocalOrShuffle)
    }

    /// Takes `stream`, and does not care which task gets what.
    #[doc(alias = "noneGrouping")]
    pub fn any_task<S: Feeds<B::Input> + ?Sized>(self, stream: &S) -> Self {
        self.subscribe(stream, Grouping::None)
    }

    /// The same as [`any_task`](Self::any_task), under Storm's name.
    pub fn none<S: Feeds<B::Input> + ?Sized>(self, stream: &S) -> Self {
        self.any_task(stream)
    }

    /// Takes `stream` so that equal keys reach the same task. The key is a field constant such as
    /// `Word::WORD`, or a tuple of them. Equal values meet even if their types differ.
    #[doc(alias = "fieldsGrouping")]
    pub fn fields<S: Feeds<B::Input> + ?Sized, K: Key<S::Tuple>>(self, stream: &S, key: K) -> Self {
        self.subscribe_by_key(stream, Grouping::Fields(key.names()), key)
    }

    /// Like [`fields`](Self::fields), but a key goes to the less used of two tasks. That evens out
    /// hot keys, and a later bolt merges the two parts.
    #[doc(alias = "partialKeyGrouping")]
    pub fn partial_key<S: Feeds<B::Input> + ?Sized, K: Key<S::Tuple>>(
        self,
        stream: &S,
        key: K,
    ) -> Self {
        self.subscribe_by_key(stream, Grouping::PartialKey(key.names()), key)
    }

    /// Gives every task a copy of all of `stream`.
    #[doc(alias = "allGrouping")]
    pub fn all<S: Feeds<B::Input> + ?Sized>(self, stream: &S) -> Self {
        self.subscribe(stream, Grouping::All)
    }

    /// Gives all of `stream` to the first task.
    #[doc(alias = "globalGrouping")]
    pub fn global<S: Feeds<B::Input> + ?Sized>(self, stream: &S) -> Self {
        self.subscribe(stream, Grouping::Global)
    }

    /// Takes the tuples of `stream` that `emit_direct` sends to this bolt's tasks. Every
    /// subscriber of the stream must then be direct, and a plain emit on it fails.
    #[doc(alias = "directGrouping")]
    pub fn direct<S: Feeds<B::Input> + ?Sized>(self, stream: &S) -> Self {
        self.subscribe(stream, Grouping::Direct)
    }

    /// Takes `stream`, with `grouping` choosing the tasks.
    #[doc(alias = "customGrouping")]
    pub fn custom<S, G>(self, stream: &S, grouping: G) -> Self
    where
        S: Feeds<B::Input> + ?Sized,
        G: CustomGrouping<S::Tuple> + Clone,
    {
        let original = Mutex::new(grouping);
        let copies: MakeGrouping = Box::new(move || {
            let mut own = original.lock().clone();
            Box::new(move |batch: &Batch, index, tasks, chosen| {
                own.choose(&batch.records::<S::Tuple>()[index].0, tasks, chosen);
            })
        });
        self.add_input(stream, Grouping::Custom, Some(copies), None)
    }

    /// Takes each task of `stream` into the task with the same index, or as a shuffle.
    pub(crate) fn forward<S: Feeds<B::Input> + ?Sized>(self, stream: &S) -> Self {
        self.subscribe(stream, Grouping::Forward)
    }

    fn subscribe_by_key<S: Feeds<B::Input> + ?Sized, K: Key<S::Tuple>>(
        self,
        stream: &S,
        grouping: Grouping,
        key: K,
    ) -> Self {
        self.add_input(stream, grouping, None, Some(Box::new(KeyOf::new(key))))
    }

    fn subscribe<S: Feeds<B::Input> + ?Sized>(self, stream: &S, grouping: Grouping) -> Self {
        self.add_input(stream, grouping, None, None)
    }

    fn add_input<S: Feeds<B::Input> + ?Sized>(
        self,
        stream: &S,
        grouping: Grouping,
        custom: Option<MakeGrouping>,
        key: Option<Box<dyn ReadKeys>>,
    ) -> Self {
        let (address, conversion) = stream.connect();
        if self.builder.stream_mut(address).is_none() {
            return self;
        }
        let input = InputSpec {
            source: address.component,
            stream: address.stream,
            grouping,
            is_mapped: S::IS_MAPPED,
            custom,
            key,
            conversion: conversion.map(erase),
        };
        self.change(|spec| spec.inputs.push(input))
    }
}

fn erase(typed: impl Any + Send + Sync) -> Box<dyn Any + Send + Sync> {
    Box::new(typed)
}
