//! A spout's part in checkpoints: its positions, and how far its streams have come in event time.

use std::collections::{HashMap, VecDeque};

use super::outputs::SpoutOutbox;
use crate::api::Positions;
use crate::error::Result;
use crate::runtime::task::Task;
use crate::store::{Contents, Rows, Session, format, keep_second};
use crate::tuple::Value;

/// The name of a clock and of its partition. A position has no clock, and then its part's name.
type Name = (String, String);

#[derive(Default)]
pub(super) struct StoredPositions {
    stored: HashMap<Name, Value>,
    /// The positions of the epochs that the spout has yet to hear are complete.
    unconfirmed: VecDeque<(u64, Positions)>,
}

impl StoredPositions {
    /// Gives the task's context and clocks what the last checkpoint has.
    pub(super) async fn load(&mut self, task: &Task, outbox: &mut SpoutOutbox) -> Result<()> {
        let (mut session, _) =
            Session::open::<Name, Value>(task.as_owner(), Contents::Source, None, keep_second)
                .await?;
        self.stored = session.read_all().await?.into_iter().collect();
        let own = self
            .stored
            .iter()
            .filter(|((clock, _), _)| clock.is_empty());
        *task.context.internals().positions.lock() = Positions(
            own.map(|((_, part), value)| (part.clone(), value.clone()))
                .collect(),
        );
        let times = Vec::from_iter(
            self.stored
                .iter()
                .filter_map(|(name, value)| Some((name, value.as_i64()?))),
        );
        outbox
            .stream_times()
            .for_each(|time| time.restore(task, &times));
        task.lend_session(session);
        Ok(())
    }

    /// Encodes what has changed since the epoch before.
    pub(super) fn take_changes(
        &mut self,
        positions: Positions,
        task: &Task,
        outbox: &mut SpoutOutbox,
    ) -> Result<Rows> {
        let times = outbox
            .stream_times()
            .flat_map(|time| time.save(task))
            .map(|(name, time)| (name, time.into()));
        let own = (positions.0.iter())
            .map(|(part, value)| ((String::new(), part.clone()), value.clone()));
        let mut changes = Rows::default();
        for (name, value) in own.chain(times) {
            if self.stored.get(&name) != Some(&value) {
                format::push_change(&mut changes, &name, Some(&value))?;
                self.stored.insert(name, value);
            }
        }
        self.unconfirmed
            .extend(task.epochs().map(|epochs| (epochs.attempt.txid, positions)));
        Ok(changes)
    }

    /// The positions of the next epoch that has become complete.
    pub(super) fn take_complete(&mut self, task: &Task) -> Option<Positions> {
        let committed = task.epochs()?.committed?;
        Some(
            self.unconfirmed
                .pop_front_if(|(epoch, _)| *epoch <= committed)?
                .1,
        )
    }

    pub(super) fn are_all_complete(&self) -> bool {
        self.unconfirmed.is_empty()
    }
}
