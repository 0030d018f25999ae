//! The keys with the greatest aggregates.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::aggregates::compare;
use super::chain::{Operators, Start};
use super::combiner::Merge;
use super::contenders::Contenders;
use super::data_stream::DataStream;
use super::process::{Process, ProcessOutput, Processor};
use super::records::{Data, WindowResult};
use super::running::{Running, merge_into};
use super::stage::{Head, Inputs, Stage};
use super::tail::{One, Ports, Tail};
use super::window_bolts::{Folding, TupleWindows, Windows, declare_fold};
use super::wire::{Keyed, Partial};
use crate::api::{Entry, State, TaskContext};
use crate::builder::{Address, StreamRef};
use crate::error::Result;
use crate::store::StateKey;

/// The greater value first, and of equal values the lesser key.
fn rank<K: Ord, A: PartialOrd>(a: &(K, A), b: &(K, A)) -> Ordering {
    compare(&b.1, &a.1).then_with(|| a.0.cmp(&b.0))
}

fn best_of<K: Ord, A: PartialOrd>(
    all: impl IntoIterator<Item = (K, A)>,
    most: usize,
) -> Vec<(K, A)> {
    let mut all = Vec::from_iter(all);
    if most < all.len() {
        all.select_nth_unstable_by(most, rank);
        all.truncate(most);
        all.shrink_to_fit();
    }
    all.sort_unstable_by(rank);
    all
}

impl<K: StateKey + Ord, A: Data + PartialOrd> DataStream<(K, A), Start<Running<K, A>>> {
    /// The `most` keys with the greatest values, whenever those have changed. The greatest is first, and of
    /// equal values the least key. One task keeps all keys.
    #[track_caller]
    pub fn top(mut self, most: usize) -> DataStream<Vec<(K, A)>, impl Operators<Vec<(K, A)>>> {
        let Running {
            inputs,
            merge,
            label,
            expiry,
        } = self.head;
        if expiry.is_some() {
            (self.stage).refuse(format!(
                "the keys of {label} cannot expire before a `top`: rank them in a window"
            ));
        }
        let mut head = Process::with(inputs, label, move || Ranking {
            most,
            merge: merge.clone(),
            ranks: BTreeSet::new(),
        });
        head.has_one_task = true;
        self.stage.add_operator("top");
        let head = head.described(|spec| spec.operators.aggregates = true);
        DataStream::of(head, self.stage)
    }
}

pub(super) struct Ranked<K, A>(pub(super) (K, A));

impl<K: Ord, A: PartialOrd> Ord for Ranked<K, A> {
    fn cmp(&self, other: &Self) -> Ordering {
        rank(&self.0, &other.0)
    }
}

impl<K: Ord, A: PartialOrd> PartialOrd for Ranked<K, A> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K: Ord, A: PartialOrd> PartialEq for Ranked<K, A> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<K: Ord, A: PartialOrd> Eq for Ranked<K, A> {}

/// A value can fall, so every key has a rank.
struct Ranking<K, A> {
    most: usize,
    merge: Merge<A>,
    ranks: BTreeSet<Ranked<K, A>>,
}

impl<K: StateKey + Ord, A: Data + PartialOrd> Processor<K, Partial<K, A>, A, Vec<(K, A)>>
    for Ranking<K, A>
{
    fn prepare(&mut self, _: &TaskContext, state: &State<K, A>) {
        self.ranks = state
            .iter()
            .map(|(key, value)| Ranked((key.clone(), value.clone())))
            .collect();
    }

    fn process(
        &mut self,
        partial: Partial<K, A>,
        entry: &mut Entry<'_, K, A>,
        out: &mut ProcessOutput<Vec<(K, A)>>,
    ) -> Result<()> {
        let is_among_best = |ranks: &BTreeSet<Ranked<K, A>>| {
            ranks.iter().take(self.most).any(|it| it.0.0 == partial.key)
        };
        let was_among_best = is_among_best(&self.ranks);
        if let Some(old) = entry.get() {
            self.ranks
                .remove(&Ranked((partial.key.clone(), old.clone())));
        }
        self.ranks.insert(Ranked((
            partial.key.clone(),
            merge_into(entry, partial.value, &self.merge).clone(),
        )));
        if was_among_best || is_among_best(&self.ranks) {
            out.emit(
                self.ranks
                    .iter()
                    .take(self.most)
                    .map(|it| it.0.clone())
                    .collect(),
            );
        }
        Ok(())
    }
}

type Best<K, A> = WindowResult<(), Vec<(K, A)>>;

impl<K: StateKey + Ord, A: Data + PartialOrd> DataStream<WindowResult<K, A>, Start<Folding<K, A>>> {
    /// The `most` keys with the greatest values in each window. The greatest is first, and of equal values the
    /// least key. Sessions and windows by count are then those of the whole stream.
    #[track_caller]
    pub fn top(mut self, most: usize) -> DataStream<Best<K, A>, impl Operators<Best<K, A>>> {
        self.stage.add_operator("top");
        DataStream::of(
            WindowTop {
                fold: self.head,
                most,
            },
            self.stage,
        )
    }
}

struct WindowTop<K: Data, A: Data> {
    fold: Folding<K, A>,
    most: usize,
}

impl<K: StateKey + Ord, A: Data + PartialOrd> Head for WindowTop<K, A> {
    type Output = Best<K, A>;
    type Record = Best<K, A>;

    fn open(record: Best<K, A>) -> (Best<K, A>, u64) {
        (record, 0)
    }

    fn declare<P: Ports>(self, stage: &mut Stage, tail: Tail<Best<K, A>, P>) -> Address {
        let windows = &self.fold.windows;
        match stage.has_time && windows.spans().is_some() && !windows.in_processing_time {
            true => self.rank_results(stage, tail),
            false => self.fold_all_keys(stage, tail),
        }
    }
}

impl<K: StateKey + Ord, A: Data + PartialOrd> WindowTop<K, A> {
    /// In event time, the watermark tells a second bolt when it has all the results of a window.
    fn rank_results<P: Ports>(self, stage: &mut Stage, tail: Tail<Best<K, A>, P>) -> Address {
        let name = stage.name().map(String::from);
        let later = stage.operators.split_off(1);
        if let Some(name) = &name {
            stage.operators[0].set_name(name.clone());
        }
        let by_bounds = |it: WindowResult<K, A>, _| {
            Keyed::new(((it.start, it.end), (it.key, it.value, it.is_update)), 0)
        };
        let contenders = Contenders::new(self.most, self.fold.windows.allowed_lateness.is_none());
        let mut ranking = Windows::each_millisecond();
        ranking.retry = self.fold.windows.retry.clone();
        let results = StreamRef::new(
            self.fold
                .declare(stage, Tail::<_, One<_>>::new(contenders, by_bounds)),
        );
        later
            .into_iter()
            .for_each(|label| _ = stage.add_label(label));
        stage.id = name.map(|name| format!("{name}-top"));
        let (inputs, most) = (
            Inputs::by_key(vec![results], Keyed::<(i64, i64), _>::KEY),
            self.most,
        );
        let head = TupleWindows::<(i64, i64), _, _>::new(inputs, ranking, move |window| {
            // A later result of a key replaces the one before.
            let results = || {
                window
                    .iter()
                    .map(|keyed: &Keyed<_, (K, A, bool)>| &keyed.value)
            };
            let latest = HashMap::from_iter(results().map(|(key, value, _)| (key, value)));
            let value = best_of(latest, most)
                .into_iter()
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect();
            let ((start, end), is_update) = (
                *window.key(),
                window.is_update() || results().any(|result| result.2),
            );
            WindowResult {
                key: (),
                start,
                end,
                value,
                is_update,
            }
        });
        head.declare(stage, tail)
    }

    /// Otherwise nothing would, so one task has a map of all keys as its aggregate.
    fn fold_all_keys<P: Ports>(self, stage: &mut Stage, tail: Tail<Best<K, A>, P>) -> Address {
        let (
            Folding {
                partials,
                windows,
                merge,
            },
            most,
        ) = (self.fold, self.most);
        let as_map = |Partial { key, value, record }| Partial {
            key: (),
            value: HashMap::<K, A>::from_iter([(key, value)]),
            record,
        };
        let inputs = Inputs::<Partial<(), HashMap<K, A>>>::new(move |bolt| {
            bolt.global(&partials.map(as_map))
        });
        let merge_maps = Arc::new(move |all: &mut HashMap<K, A>, later: HashMap<K, A>| {
            for (key, later) in later {
                match all.get_mut(&key) {
                    Some(value) => merge(value, later),
                    None => _ = all.insert(key, later),
                }
            }
        });
        stage.parallelism = 1;
        declare_fold(
            stage,
            inputs,
            windows,
            merge_maps,
            tail.after(move |all: WindowResult<(), HashMap<K, A>>| {
                all.map(|all| best_of(all, most))
            }),
        )
    }
}
