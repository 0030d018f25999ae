//! Splitting tuples among one subscriber's tasks, by its grouping.

use std::sync::Arc;

use super::pending_sends::PendingSends;
use super::share::{Share, count_copies};
use super::shuffle::Shuffle;
use crate::ack::Record;
use crate::channel::{Body, Progress, Signal};
use crate::graph::{CustomGrouping, Grouping, HashKeys, Partitioner};
use crate::runtime::task::Task;
use crate::task::{Route, Target};
use crate::tuple::Tuple;
use crate::tuple::key::{CompareField, KeySample, task_of_hash};
use crate::unwind::catch;

pub(super) struct Router<T> {
    stream: usize,
    targets: Vec<Target>,
    rule: Rule<T>,
}

enum Rule<T> {
    /// The index of the one target that gets everything.
    Only(usize),
    All,
    Direct,
    Shuffle(Shuffle),
    Keyed(Keyed<T>),
    Custom(Box<dyn CustomGrouping<T>>),
}

struct Keyed<T> {
    key: Arc<dyn HashKeys<T>>,
    sampled_fields: Vec<CompareField<T>>,
    sample: Arc<KeySample>,
    /// For partial key grouping, how many tuples each target has been sent.
    loads: Option<Vec<u64>>,
    /// First each record's hash, then its target.
    scratch: Vec<u64>,
}

impl<T: Tuple> Router<T> {
    pub(super) fn new(task: &Task, stream: usize, route: Route) -> Self {
        let Route::Subscriber { component, input } = route else {
            return Self {
                stream,
                targets: vec![Target::Delegated],
                rule: Rule::Only(0),
            };
        };
        let setup = &task.setup;
        let subscription = &setup.topology.components()[component].inputs[input];
        let mut tasks = setup.layout.tasks(component).to_vec();
        let is_nearby = |task: &_| setup.nearby.contains(task);
        if subscription.grouping == Grouping::LocalOrShuffle && tasks.iter().any(is_nearby) {
            tasks.retain(is_nearby);
        }
        let partitioner =
            (subscription.partitioner.as_ref()).and_then(|typed| typed.downcast_ref());
        let rule = match (&subscription.grouping, partitioner) {
            (Grouping::Direct, _) => Rule::Direct,
            (_, Some(Partitioner::Custom(make))) => Rule::Custom(make()),
            (Grouping::Global, _) => Rule::Only(0),
            _ if tasks.len() == 1 => Rule::Only(0),
            (Grouping::Forward, _)
                if tasks.len() == task.context.task_count()
                    || setup.spec().operators.has_key_order =>
            {
                Rule::Only(setup.task_index % tasks.len())
            }
            (Grouping::All, _) => Rule::All,
            (grouping, Some(Partitioner::Key(key))) => Rule::Keyed(Keyed {
                key: key.clone(),
                sampled_fields: key.sampled_fields(),
                sample: setup.topology.components()[component].key_sample.clone(),
                loads: matches!(grouping, Grouping::PartialKey(_)).then(|| vec![0; tasks.len()]),
                scratch: Vec::new(),
            }),
            // Senders start at different tasks, or a trickle from each would all reach the first.
            (_, None) => Rule::Shuffle(Shuffle::starting_at(setup.task_index % tasks.len())),
        };
        let targets = tasks
            .into_iter()
            .map(|task| Target::Task { task, input })
            .collect();
        Self {
            stream,
            targets,
            rule,
        }
    }

    pub(super) fn targets(&self) -> &[Target] {
        &self.targets
    }

    pub(super) fn is_direct(&self) -> bool {
        matches!(self.rule, Rule::Direct)
    }

    /// Tells every task how far the stream has come in event time.
    pub(super) fn announce(&self, progress: Progress, sends: &mut PendingSends) {
        for &target in self.targets.iter().filter(|it| **it != Target::Delegated) {
            sends.add(
                self.stream,
                target,
                Body::Signal(Signal::Progress(progress)),
            );
        }
    }

    /// Each record has been counted as one delivery.
    pub(super) fn route(&mut self, all: Share<T>, sends: &mut PendingSends) {
        let (stream, width) = (self.stream, self.targets.len());
        if let Rule::Keyed(keyed) = &self.rule
            && let tuples = all.records.iter().map(|(tuple, _)| tuple)
            && let Some(problem) = keyed.sample.check_fields(&keyed.sampled_fields, tuples)
        {
            sends.task.context.report_error(problem);
        }
        let shares = match &mut self.rule {
            Rule::Only(index) => return sends.add_batch(stream, self.targets[*index], all),
            Rule::Direct => return sends.add_batch(stream, self.targets[0], all),
            Rule::All => {
                count_copies(&all.records, width, sends);
                let copy = |_| Share::copy(stream, &all.records, &all.stamps, sends);
                let mut shares = Vec::from_iter((1..width).map(copy));
                shares.push(all);
                shares
            }
            Rule::Shuffle(shuffle) => shuffle.split(all, &self.targets, &*sends.task.transport),
            Rule::Keyed(keyed) => keyed.split(all, width, |(_, anchor), problem| {
                sends.reject(stream, *anchor, format!("its key has no hash: {problem}"));
            }),
            Rule::Custom(grouping) => split_by(&mut **grouping, stream, all, width, sends),
        };
        for (target, share) in self.targets.iter().zip(shares) {
            sends.add_batch(stream, *target, share);
        }
    }
}

impl<T> Keyed<T> {
    const NO_TARGET: u64 = u64::MAX;

    fn split(
        &mut self,
        Share { records, stamps }: Share<T>,
        width: usize,
        mut reject: impl FnMut(&Record<T>, String),
    ) -> Vec<Share<T>> {
        self.scratch.clear();
        let unhashable = self.key.hash_all(&records, &mut self.scratch);
        match &mut self.loads {
            None => {
                (self.scratch.iter_mut()).for_each(|hash| *hash = task_of_hash(*hash, width) as u64)
            }
            Some(loads) => {
                (self.scratch.iter_mut()).for_each(|hash| *hash = less_used(*hash, loads) as u64)
            }
        }
        for (index, problem) in unhashable {
            self.scratch[index] = Self::NO_TARGET;
            reject(&records[index], problem);
        }
        // Keys are rarely even, and growing a share costs a copy.
        let expected = records.len() / width;
        let mut shares: Vec<_> = (0..width)
            .map(|_| Share::with_capacity(expected + expected / 2))
            .collect();
        for (record, &target) in records.into_iter().zip(&self.scratch) {
            if let Some(share) = shares.get_mut(target as usize) {
                share.records.push(record);
            }
        }
        if !stamps.is_empty() {
            (shares.iter_mut()).for_each(|share| share.stamps.reserve(share.records.len()));
            for (stamp, &target) in stamps.into_iter().zip(&self.scratch) {
                if let Some(share) = shares.get_mut(target as usize) {
                    share.stamps.push(stamp);
                }
            }
        }
        shares
    }
}

/// One of the key's two distinct tasks. There are at least two.
fn less_used(hash: u64, loads: &mut [u64]) -> usize {
    let first = task_of_hash(hash, loads.len());
    let second = (first + 1 + task_of_hash(hash.rotate_left(32), loads.len() - 1)) % loads.len();
    let chosen = if loads[second] < loads[first] {
        second
    } else {
        first
    };
    loads[chosen] += 1;
    chosen
}

fn split_by<T: Tuple>(
    grouping: &mut dyn CustomGrouping<T>,
    stream: usize,
    all: Share<T>,
    width: usize,
    sends: &mut PendingSends,
) -> Vec<Share<T>> {
    let mut shares = Vec::from_iter((0..width).map(|_| Share::with_capacity(0)));
    let mut chosen = Vec::new();
    for (record, stamp) in all.into_each() {
        chosen.clear();
        let problem = match catch(|| grouping.choose(&record.0, width, &mut chosen)) {
            Err(panic) => Some(format!("panicked: {}", panic.0)),
            Ok(()) => (chosen.iter().find(|&&index| index >= width))
                .map(|index| format!("chose index {index} of {width} tasks")),
        };
        if let Some(problem) = problem {
            sends.reject(stream, record.1, format!("a custom grouping {problem}"));
            continue;
        }
        let original = std::slice::from_ref(&record);
        count_copies(original, chosen.len(), sends);
        if let Some((&last, others)) = chosen.split_last() {
            for &index in others {
                let copy = Share::copy(stream, original, &[], sends).records;
                (copy.into_iter()).for_each(|copy| shares[index].push(copy, stamp));
            }
            shares[last].push(record, stamp);
        }
    }
    shares
}
