//! The message ids of a task's pending tuples. Only this part of owning trees knows their type.

use std::any::Any;
use std::collections::VecDeque;

use super::pending::Trees;
use super::root_table::{BLOCK, RootTable, Run};
use crate::ack::{Anchor, Record, Root};
use crate::runtime::output::Tag;

/// What an emit puts beside a tuple, which is the root of a tree if this has an id.
pub(crate) trait TreeTag: Send + 'static {
    type Id: Send + 'static;

    fn has_id(&self) -> bool;
    fn into_id(self) -> Option<Self::Id>;
}

impl<Id: Send + 'static> TreeTag for Option<Id> {
    type Id = Id;

    #[inline(always)]
    fn has_id(&self) -> bool {
        self.is_some()
    }

    #[inline(always)]
    fn into_id(self) -> Self {
        self
    }
}

/// A window's result is known by the root of its firing.
impl TreeTag for Anchor {
    type Id = Root;

    fn has_id(&self) -> bool {
        *self != Self::NONE
    }

    fn into_id(self) -> Option<Root> {
        self.root()
    }
}

impl<G: TreeTag> Tag<Trees> for G {
    #[inline(always)]
    fn takes_room(&self) -> bool {
        self.has_id()
    }

    fn anchor_all<T>(
        tagged: Vec<(T, G)>,
        tracked: usize,
        stream: usize,
        trees: &mut Trees,
    ) -> Vec<Record<T>> {
        let started = trees.start(stream, tracked);
        let (mut ids, mut next) = (Vec::with_capacity(tracked), started.first_anchor);
        let records = Vec::from_iter(tagged.into_iter().map(|(tuple, tag)| match tag.into_id() {
            Some(id) => {
                ids.push(id);
                let later = next.plus(started.step);
                (tuple, std::mem::replace(&mut next, later))
            }
            None => (tuple, Anchor::NONE),
        }));
        if let Some(kept) = &mut trees.ids {
            kept.add(started.first_key, &mut ids);
        }
        records
    }
}

/// Message ids by their *keys*: a tuple's key is the root that its first attempt was given.
pub(crate) trait AnyIds: Any + Send {
    /// Takes the ids out of a `Vec` of their type, for the keys from the start of a block on.
    fn add(&mut self, first: Root, ids: &mut dyn Any);

    /// Tells an id the root of a further attempt.
    fn note_attempt(&mut self, key: Root, root: Root);
}

pub(crate) struct Ids<Id> {
    table: RootTable<(), Id>,
    /// The spout's `ON_ATTEMPT`.
    on_attempt: Option<fn(&mut Id, Root)>,
}

impl<Id: Send + 'static> Ids<Id> {
    pub(crate) fn boxed(on_attempt: Option<fn(&mut Id, Root)>) -> Box<dyn AnyIds> {
        let table = RootTable::new();
        Box::new(Self { table, on_attempt })
    }

    /// Those of `trees`, which must have been given ids of this type.
    pub(crate) fn of(trees: &mut Trees) -> &mut Self {
        let ids = trees
            .ids
            .as_deref_mut()
            .and_then(|ids| (ids as &mut dyn Any).downcast_mut());
        ids.expect("a task has one type of id")
    }

    pub(crate) fn take(&mut self, key: Root) -> Option<Id> {
        Some(self.table.remove(key)?.1)
    }

    pub(crate) fn take_all(&mut self, keys: Run, into: &mut VecDeque<Id>) {
        self.table.update(keys.first, keys.length, |(), _, ids| {
            let before = into.len();
            for id in ids.iter_mut().filter_map(Option::take) {
                into.push_back(id);
            }
            into.len() - before
        });
    }
}

impl<Id: Send + 'static> AnyIds for Ids<Id> {
    fn add(&mut self, mut first: Root, ids: &mut dyn Any) {
        let ids: &mut Vec<Id> = ids.downcast_mut().expect("a task has one type of id");
        if let Some(tell) = self.on_attempt {
            (0..)
                .zip(&mut *ids)
                .for_each(|(steps, id)| tell(id, first.plus(steps)));
        }
        let mut ids = std::mem::take(ids).into_iter();
        while ids.len() > 0 {
            (self.table).insert(first, (), ids.by_ref().take(BLOCK as usize));
            first = first.plus(BLOCK);
        }
    }

    fn note_attempt(&mut self, key: Root, root: Root) {
        if let (Some(tell), Some((_, id))) = (self.on_attempt, self.table.get_mut(key)) {
            tell(id, root);
        }
    }
}
