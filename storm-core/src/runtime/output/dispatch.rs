//! Giving each of a stream's subscribers its copy, and counting the copies.

use std::collections::BTreeMap;

use super::pending_sends::PendingSends;
use super::router::{NO_TARGET, Router};
use crate::ack::Failure;
use crate::channel::{Batch, Stamp, TaskId};
use crate::runtime::task::Task;
use crate::runtime::time::{RouteTimes, StreamState, StreamTime};
use crate::task::Target;
use crate::tuple::Value;

/// The tuples of one stream in one pump. Each has been counted once.
pub(crate) struct StagedRecords {
    pub(crate) records: Batch,
    /// The targets of direct emits, by the index of their record. It may be shorter.
    pub(crate) targets: Vec<Option<TaskId>>,
    /// What a bolt's records inherit. It is empty on a stream without event time.
    pub(crate) stamps: Vec<Stamp>,
    pub(crate) is_replay: bool,
    /// The records that fail here, by their index, as they have used up their retries.
    pub(crate) given_up: Vec<(usize, Failure)>,
}

impl StagedRecords {
    pub(crate) fn target(&self, index: usize) -> Option<TaskId> {
        self.targets.get(index).copied().flatten()
    }
}

pub(crate) struct Dispatch {
    stream: usize,
    routers: Vec<Router>,
    pub(crate) time: Option<Box<StreamTime>>,
    has_fixed_fields: bool,
}

impl Dispatch {
    pub(crate) fn new(task: &Task, stream: usize) -> Self {
        let routes = task.setup.routes.get(stream).into_iter().flatten();
        Self {
            stream,
            time: StreamTime::of(task, stream),
            routers: routes
                .map(|route| Router::new(task, stream, *route))
                .collect(),
            has_fixed_fields: (task.setup.spec().streams.get(stream))
                .is_none_or(|it| it.has_fixed_fields),
        }
    }

    pub(crate) fn stream(&self) -> usize {
        self.stream
    }

    /// The most tasks that one subscriber has.
    pub(crate) fn widest_route(&self) -> usize {
        let widths = self.routers.iter().map(|router| router.targets().len());
        widths.max().unwrap_or(0)
    }

    pub(crate) fn send(&mut self, staged: StagedRecords, sends: &mut PendingSends) {
        let StagedRecords {
            mut records,
            mut targets,
            stamps,
            is_replay,
            given_up,
        } = staged;
        if records.is_empty() {
            return;
        }
        sends.task.shared.meter().outputs[self.stream].tuples += records.len() as u64;
        if sends.task.setup.settings.debug {
            self.log(&records, sends);
        }
        let mut problems = BTreeMap::new();
        let mut times = self.time.as_mut().map_or_else(Vec::new, |time| {
            let reject = |index, problem| _ = problems.insert(index, problem);
            time.stamp(&records, stamps, is_replay, &sends.task, reject)
        });
        let is_direct = self.routers.first().is_some_and(Router::is_direct);
        if is_direct || !targets.is_empty() || !self.has_fixed_fields {
            targets.resize(records.len(), None);
            problems.extend(targets.iter().enumerate().filter_map(|(index, target)| {
                Some((
                    index,
                    self.problem_with(&records, index, *target, is_direct, sends)?,
                ))
            }));
        }
        if !problems.is_empty() || !given_up.is_empty() {
            for (index, failure) in &given_up {
                problems.remove(index);
                sends.deltas.fail(records.root(*index), failure);
            }
            for (&index, problem) in &problems {
                sends.reject(self.stream, records.anchor(index), problem);
            }
            problems.extend(
                given_up
                    .into_iter()
                    .map(|(index, _)| (index, String::new())),
            );
            let kept = (0..records.len()).map(|index| {
                if problems.contains_key(&index) {
                    NO_TARGET
                } else {
                    0
                }
            });
            let kept = Vec::from_iter(kept);
            records = records.scatter(&kept, 1).remove(0);
            remove_at(&mut targets, &problems);
            for times in &mut times {
                remove_at(&mut times.stamps, &problems);
                times.splits.clear();
            }
        }
        if is_direct {
            return self.send_directly(records, &targets, &times, sends);
        }
        records.count_copies(self.routers.len(), &mut sends.deltas);
        let whole = 0..records.len();
        let (mut times, last) = (times.into_iter(), self.routers.len().saturating_sub(1));
        for (index, router) in self.routers.iter_mut().enumerate() {
            let RouteTimes { stamps, splits } = times.next().unwrap_or_default();
            let mut share = match index == last {
                true => records.split_off(0).with_stamps(stamps),
                false => sends.copy(self.stream, &records, &stamps, std::slice::from_ref(&whole)),
            };
            let mut routed = 0;
            for (late, progress) in splits {
                let rest = share.split_off((late - routed).min(share.len()));
                router.route(std::mem::replace(&mut share, rest), sends);
                router.announce(progress, sends);
                routed = late;
            }
            router.route(share, sends);
        }
    }

    /// Tells the subscribers how far the stream has come in event time, if that is news.
    pub(crate) fn announce(&mut self, state: &StreamState<'_>, sends: &mut PendingSends) {
        if let Some(time) = self
            .time
            .as_mut()
            .filter(|_| !sends.discarding && sends.is_open(self.stream))
        {
            let task = sends.task.clone();
            time.announce(state, &task, |route, progress| {
                self.routers[route].announce(progress, sends)
            });
        }
    }

    fn problem_with(
        &self,
        records: &Batch,
        index: usize,
        target: Option<TaskId>,
        is_direct: bool,
        sends: &PendingSends,
    ) -> Option<String> {
        let stream = &sends.task.setup.spec().streams[self.stream];
        let declared = &stream.fields;
        if let Some(fields) = stream
            .codec
            .own_fields(records, index)
            .filter(|fields| *fields != declared)
        {
            return Some(format!("it has the fields {declared:?}, not {fields:?}"));
        }
        match target {
            None if is_direct => {
                Some("its subscribers are direct, so use `emit_direct`".to_owned())
            }
            Some(task) if !is_direct || self.find(task).is_none() => {
                Some(format!("task {task} is not a direct subscriber"))
            }
            _ => None,
        }
    }

    /// The index of a direct subscriber's route, and its target there.
    fn find(&self, task: TaskId) -> Option<(usize, Target)> {
        let is_it =
            |target: &&Target| matches!(target, Target::Task { task: own, .. } if *own == task);
        let mut routes = self.routers.iter().enumerate();
        routes.find_map(|(route, router)| Some((route, *router.targets().iter().find(is_it)?)))
    }

    /// Each of `targets` is a direct subscriber.
    fn send_directly(
        &self,
        records: Batch,
        targets: &[Option<TaskId>],
        times: &[RouteTimes],
        sends: &mut PendingSends,
    ) {
        let mut tasks = Vec::from_iter(targets.iter().flatten().copied());
        tasks.sort_unstable();
        tasks.dedup();
        let places = targets
            .iter()
            .flatten()
            .filter_map(|task| tasks.binary_search(task).ok());
        let places = Vec::from_iter(places.map(|place| place as u64));
        let receivers = Vec::from_iter(tasks.iter().filter_map(|&task| self.find(task)));
        let mut stamps = vec![Vec::new(); receivers.len()];
        for (index, &place) in places.iter().enumerate() {
            let route = times.get(receivers[place as usize].0);
            stamps[place as usize].extend(route.and_then(|it| it.stamps.get(index)));
        }
        let shares = records.scatter(&places, receivers.len().max(1));
        for ((share, stamps), (_, target)) in shares.into_iter().zip(stamps).zip(receivers) {
            sends.add_batch(self.stream, target, share.with_stamps(stamps));
        }
    }

    #[cold]
    fn log(&self, records: &Batch, sends: &PendingSends) {
        let spec = sends.task.setup.spec();
        let stream = &spec.streams[self.stream];
        let reader = stream.codec.reader(records);
        for index in 0..records.len() {
            let values = reader.values(index).ok();
            let shown = values.map_or_else(
                || stream.type_name.to_owned(),
                |values| Value::List(values).to_string(),
            );
            let (component, stream, roots) =
                (&*spec.id, &*stream.id, Vec::from_iter(records.root(index)));
            tracing::info!(component, stream, tuple = %shown, ?roots, "emit");
        }
    }
}

fn remove_at<T>(items: &mut Vec<T>, indices: &BTreeMap<usize, String>) {
    let mut each = 0..;
    items.retain(|_| {
        each.next()
            .is_some_and(|index| !indices.contains_key(&index))
    });
}
