//! Giving each of a stream's subscribers its copy, and counting the copies.

use std::collections::BTreeMap;

use super::pending_sends::PendingSends;
use super::router::Router;
use super::watermark_sender::WatermarkSender;
use crate::ack::Record;
use crate::channel::TaskId;
use crate::runtime::task::Task;
use crate::task::Target;
use crate::tuple::Tuple;
use crate::unwind::catch;

/// The tuples of one stream in one pump. Each has been counted once.
pub(crate) struct StagedRecords<T> {
    pub(crate) records: Vec<Record<T>>,

    /// The targets of direct emits, by the index of their record. It may be shorter.
    pub(crate) targets: Vec<Option<TaskId>>,
}

impl<T> StagedRecords<T> {
    pub(crate) fn target(&self, index: usize) -> Option<TaskId> {
        self.targets.get(index).copied().flatten()
    }
}

pub(crate) struct Dispatch<T> {
    stream: usize,
    routers: Vec<Router<T>>,
    watermark_senders: Vec<WatermarkSender>,
    has_fixed_fields: bool,
}

impl<T: Tuple> Dispatch<T> {
    pub(crate) fn new(task: &Task, stream: usize) -> Self {
        let routes = task.setup.routes.get(stream).into_iter().flatten();
        Self {
            stream,
            watermark_senders: (routes.clone())
                .filter_map(|route| WatermarkSender::for_route(task, *route))
                .collect(),
            routers: routes
                .map(|route| Router::new(task, stream, *route))
                .collect(),
            has_fixed_fields: T::fields().is_some(),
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

    pub(crate) fn send(&mut self, staged: StagedRecords<T>, sends: &mut PendingSends) {
        for sender in &mut self.watermark_senders {
            sender.note(&staged.records, &sends.task);
        }
        self.route(staged, sends);
        for sender in &mut self.watermark_senders {
            sender.announce(self.stream, sends);
        }
    }

    fn route(&mut self, staged: StagedRecords<T>, sends: &mut PendingSends) {
        let StagedRecords {
            mut records,
            mut targets,
        } = staged;
        if records.is_empty() {
            return;
        }

        sends.task.shared.meter().outputs[self.stream].tuples += records.len() as u64;
        if sends.task.setup.settings.debug {
            self.log(&records, sends);
        }
        let is_direct = self.routers.first().is_some_and(Router::is_direct);
        if is_direct || !targets.is_empty() || !self.has_fixed_fields {
            targets.resize(records.len(), None);
            (records, targets) = (records.into_iter().zip(targets))
                .filter(|((tuple, anchor), target)| {
                    let problem = self.problem_with(tuple, *target, is_direct, sends);
                    (problem.map(|problem| sends.reject(self.stream, *anchor, problem))).is_none()
                })
                .unzip();
        }
        if is_direct {
            return self.send_directly(records, &targets, sends);
        }
        count_copies(&records, self.routers.len(), sends);
        if let Some((last, others)) = self.routers.split_last_mut() {
            for router in others {
                let mut copies = copy(self.stream, &records, sends);
                router.route(&mut copies, sends);
            }
            last.route(&mut records, sends);
        }
    }

    fn problem_with(
        &self,
        tuple: &T,
        target: Option<TaskId>,
        is_direct: bool,
        sends: &PendingSends,
    ) -> Option<String> {
        let declared = &sends.task.setup.spec().streams[self.stream].fields;
        if let Some(fields) = tuple.own_fields().filter(|fields| *fields != declared) {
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

    fn find(&self, task: TaskId) -> Option<Target> {
        let mut targets = self.routers.iter().flat_map(Router::targets).copied();
        targets.find(|target| matches!(target, Target::Task { task: own, .. } if *own == task))
    }

    fn send_directly(
        &self,
        records: Vec<Record<T>>,
        targets: &[Option<TaskId>],
        sends: &mut PendingSends,
    ) {
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        for (record, task) in records.into_iter().zip(targets.iter().flatten()) {
            shares.entry(*task).or_default().push(record);
        }
        for (task, share) in shares {
            if let Some(target) = self.find(task) {
                sends.add_batch(self.stream, target, share);
            }
        }
    }

    #[cold]
    fn log(&self, records: &[Record<T>], sends: &PendingSends) {
        let spec = sends.task.setup.spec();
        let stream = &spec.streams[self.stream];
        for (tuple, anchor) in records {
            let values = catch(|| tuple.to_values().ok()).ok().flatten();
            let shown = values.map_or_else(
                || stream.type_name.to_owned(),
                |values| crate::tuple::Value::List(values).to_string(),
            );
            let (component, stream, roots) =
                (&*spec.id, &*stream.id, Vec::from_iter(anchor.root()));
            tracing::info!(component, stream, tuple = %shown, ?roots, "emit");
        }
    }
}

/// Each record was counted once, and is now delivered `copies` times.
pub(super) fn count_copies<T>(records: &[Record<T>], copies: usize, sends: &mut PendingSends) {
    if copies != 1 {
        for (_, anchor) in records {
            sends.deltas.add_to(*anchor, copies as i64 - 1);
        }
    }
}

pub(super) fn copy<T: Clone>(
    stream: usize,
    records: &[Record<T>],
    sends: &mut PendingSends,
) -> Vec<Record<T>> {
    let mut copies = Vec::with_capacity(records.len());
    for record in records {
        match catch(|| record.clone()) {
            Ok(copy) => copies.push(copy),
            Err(panic) => sends.reject(stream, record.1, format!("`clone` panicked: {}", panic.0)),
        }
    }
    copies
}
