//! What a spout says about the partitions of a stream, on its way to the stream's clocks.

use std::collections::VecDeque;

use foldhash::HashMap;
use parking_lot::Mutex;

#[derive(Clone, Copy, Debug)]
pub(crate) enum PartitionEvent {
    Added(u64),
    Removed(u64),
    /// The next so many records are of this partition.
    Records(u64, usize),
    /// Whether the source has records of this partition that are not emitted yet.
    Backlog(u64, bool),
    Watermark(i64),
}

/// An event's position is the number of the stream's emits before it, which wraps around.
#[derive(Debug, Default)]
pub(crate) struct PartitionLog {
    events: Mutex<VecDeque<(usize, PartitionEvent)>>,
    /// The highest time that has been sent of each partition.
    pub(crate) times: Mutex<HashMap<u64, i64>>,
}

impl PartitionLog {
    pub(crate) fn push(&self, position: usize, event: PartitionEvent) {
        let mut events = self.events.lock();
        match (events.back_mut(), event) {
            (
                Some((start, PartitionEvent::Records(last, run))),
                PartitionEvent::Records(id, more),
            ) if *last == id && start.wrapping_add(*run) == position => *run += more,
            _ => events.push_back((position, event)),
        }
    }

    /// Takes the events among the `count` records from `first` and straight after them, each with
    /// the index of the record that it precedes.
    pub(crate) fn take(&self, first: usize, count: usize) -> Vec<(usize, PartitionEvent)> {
        let (mut events, mut taken) = (self.events.lock(), Vec::new());
        while let Some((position, event)) = events.front_mut() {
            let index = position
                .wrapping_sub(first)
                .cast_signed()
                .max(0)
                .cast_unsigned();
            match event {
                _ if index > count => break,
                PartitionEvent::Records(id, run) if index + *run > count => {
                    let part = count - index;
                    taken.extend((part > 0).then_some((index, PartitionEvent::Records(*id, part))));
                    (*position, *run) = (position.wrapping_add(part), *run - part);
                    break;
                }
                event => taken.push((index, *event)),
            }
            events.pop_front();
        }
        taken
    }
}
