//! Splitting tuples among one subscriber's tasks, by its grouping.

use std::ops::Range;

use super::pending_sends::PendingSends;
use super::shuffle::Shuffle;
use crate::channel::{Batch, Body, Progress, Signal};
use crate::graph::{ChooseTasks, Grouping};
use crate::runtime::task::Task;
use crate::task::{Route, Target};
use crate::tuple::key::task_of_hash;
use crate::unwind::catch;

/// The target of a tuple that [`Batch::scatter`] drops.
pub(super) const NO_TARGET: u64 = u64::MAX;

pub(super) struct Router {
    stream: usize,
    targets: Vec<Target>,
    rule: Rule,
}

enum Rule {
    /// The index of the one target that gets everything.
    Only(usize),
    All,
    Direct,
    Shuffle(Shuffle),
    Keyed(Keyed),
    Custom(ChooseTasks),
}

struct Keyed {
    /// The indices of the subscriber and of its input.
    component: usize,
    input: usize,
    /// For partial key grouping, how many tuples each target has been sent.
    loads: Option<Vec<u64>>,
    /// First each record's hash, then its target.
    scratch: Vec<u64>,
}

impl Router {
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
        let rule = match (&subscription.grouping, &subscription.custom) {
            (Grouping::Direct, _) => Rule::Direct,
            (_, Some(make)) => Rule::Custom(make()),
            (Grouping::Global, _) => Rule::Only(0),
            _ if tasks.len() == 1 => Rule::Only(0),
            (Grouping::Forward, _)
                if tasks.len() == task.context.task_count()
                    || setup.spec().operators.has_key_order =>
            {
                Rule::Only(setup.task_index % tasks.len())
            }
            (Grouping::All, _) => Rule::All,
            (grouping, _) if subscription.key.is_some() => Rule::Keyed(Keyed {
                component,
                input,
                loads: matches!(grouping, Grouping::PartialKey(_)).then(|| vec![0; tasks.len()]),
                scratch: Vec::new(),
            }),
            // Senders start at different tasks, or a trickle from each would all reach the first.
            _ => Rule::Shuffle(Shuffle::starting_at(setup.task_index % tasks.len())),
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
    pub(super) fn route(&mut self, all: Batch, sends: &mut PendingSends) {
        let (stream, width) = (self.stream, self.targets.len());
        let shares = match &mut self.rule {
            Rule::Only(index) => return sends.add_batch(stream, self.targets[*index], all),
            Rule::Direct => return sends.add_batch(stream, self.targets[0], all),
            Rule::All => {
                all.count_copies(width, &mut sends.deltas);
                let whole = 0..all.len();
                let copy = |_| sends.copy(stream, &all, all.stamps(), std::slice::from_ref(&whole));
                let mut shares = Vec::from_iter((1..width).map(copy));
                shares.push(all);
                shares
            }
            Rule::Shuffle(shuffle) => shuffle.split(all, &self.targets, &*sends.task.transport),
            Rule::Keyed(keyed) => keyed.split(stream, all, width, sends),
            Rule::Custom(grouping) => split_by(grouping, stream, all, width, sends),
        };
        for (target, share) in self.targets.iter().zip(shares) {
            sends.add_batch(stream, *target, share);
        }
    }
}

impl Keyed {
    fn split(
        &mut self,
        stream: usize,
        all: Batch,
        width: usize,
        sends: &mut PendingSends,
    ) -> Vec<Batch> {
        let bolt = &sends.task.setup.topology.components()[self.component];
        let key = bolt.inputs[self.input]
            .key
            .as_ref()
            .expect("the grouping has a key");
        if let Some(problem) = key.sample_fields(&all, &bolt.key_sample) {
            sends.task.context.report_error(problem);
        }
        let mut unhashable = Vec::new();
        self.scratch.clear();
        key.hash_all(&all, &mut self.scratch, &mut |index, problem| {
            unhashable.push((index, problem))
        });
        match &mut self.loads {
            None => {
                (self.scratch.iter_mut()).for_each(|hash| *hash = task_of_hash(*hash, width) as u64)
            }
            Some(loads) => {
                (self.scratch.iter_mut()).for_each(|hash| *hash = less_used(*hash, loads) as u64)
            }
        }
        for (index, problem) in unhashable {
            self.scratch[index] = NO_TARGET;
            sends.reject(
                stream,
                all.anchor(index),
                format!("its key has no hash: {problem}"),
            );
        }
        all.scatter(&self.scratch, width)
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

fn split_by(
    grouping: &mut ChooseTasks,
    stream: usize,
    all: Batch,
    width: usize,
    sends: &mut PendingSends,
) -> Vec<Batch> {
    let (mut runs, mut chosen) = (vec![Vec::<Range<usize>>::new(); width], Vec::new());
    let (mut targets, mut needs_copies) = (vec![NO_TARGET; all.len()], false);
    for (index, target) in targets.iter_mut().enumerate() {
        chosen.clear();
        let problem = match catch(|| grouping(&all, index, width, &mut chosen)) {
            Err(panic) => Some(format!("panicked: {}", panic.0)),
            Ok(()) => (chosen.iter().find(|&&task| task >= width))
                .map(|task| format!("chose index {task} of {width} tasks")),
        };
        if let Some(problem) = problem {
            sends.reject(
                stream,
                all.anchor(index),
                format!("a custom grouping {problem}"),
            );
            continue;
        }
        sends
            .deltas
            .add_to(all.anchor(index), chosen.len() as i64 - 1);
        needs_copies |= chosen.len() > 1;
        for &task in &chosen {
            *target = task as u64;
            runs[task].push(index..index + 1);
        }
    }
    match needs_copies {
        true => (runs
            .iter()
            .map(|runs| sends.copy(stream, &all, all.stamps(), runs)))
        .collect(),
        false => all.scatter(&targets, width),
    }
}
