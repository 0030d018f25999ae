//! Writing the rows of a complete checkpoint to a sink's target, once.

use std::collections::BTreeMap;

use super::BACKOFF;
use super::stored::{EncodedRows, Loaded, Output, Refused};
use crate::api::{Marker, NoMarkers, Refusals, Target};
use crate::error::{Error, Result};
use crate::runtime::task::Task;
use crate::store::{Contents, RowKind, Rows, Session, Staged, keep_second};
use crate::tuple::Fields;

pub(super) struct Publisher {
    task: Task,
    pub(super) target: Box<dyn Target>,
    fields: Fields,
    era: u64,
    has_markers: bool,
    /// For each slot, the epoch of its marker.
    published: BTreeMap<u64, u64>,
}

impl Publisher {
    /// Opens the sink, checks that its target and the store belong together, and publishes what an
    /// earlier attempt has left in the task's slots. Gives the refused rows that are in the store.
    pub(super) async fn open(
        task: &Task,
        mut target: Box<dyn Target>,
        fields: Fields,
    ) -> Result<(Self, Vec<Refused>)> {
        let (owner, own, tasks) = (
            task.as_owner(),
            task.context.task_index() as u64,
            task.context.task_count() as u64,
        );
        let era = owner.attempt.map_or(0, |attempt| attempt.era);
        // A task that has been replaced must not get as far as the target.
        let (mut session, _) =
            Session::open::<(), ()>(owner, Contents::Output, None, keep_second).await?;
        let rows = session.read_rows(RowKind::Output, 0..=0).await?;
        let loaded = Loaded::of(&rows, |slot| slot % tasks == own, &fields);
        let Loaded {
            published,
            outputs,
            mut refused,
        } = loaded.map_err(|error| session.named(error))?;
        target.open_target(&task.context).await?;
        let mut publisher = Self {
            task: task.clone(),
            target,
            fields,
            era,
            has_markers: true,
            published,
        };
        for output in outputs {
            let is_written = publisher
                .is_written(output.slot, Some(output.epoch))
                .await?;
            refused.extend(
                publisher
                    .publish(output, is_written, &mut session, None)
                    .await?,
            );
        }
        publisher.is_written(own, None).await?;
        if !publisher.has_markers && own == 0 {
            tracing::warn!(
                "the sink has no `read_marker`, so a crash can make it write a batch twice"
            );
        }
        // A later run with a fresh store may have no other slot, and must see that this one has been here.
        if publisher.has_markers && own == 0 && tasks > 1 && !publisher.published.contains_key(&0) {
            let first = Output {
                slot: 0,
                epoch: 0,
                rows: EncodedRows::default(),
                pages: 0,
            };
            publisher.publish(first, false, &mut session, None).await?;
        }
        task.lend_session(session);
        Ok((publisher, refused))
    }

    fn value_of(&self, epoch: u64) -> String {
        format!("{}/{epoch}", self.era)
    }

    fn name_of(&self, slot: u64) -> String {
        format!("{}/{slot}", self.task.context.component_id())
    }

    /// Reads a slot's marker, and says whether it is that of `epoch`. It is a fatal error if it is not the
    /// one before either.
    async fn is_written(&mut self, slot: u64, epoch: Option<u64>) -> Result<bool> {
        let name = self.name_of(slot);
        let found = match self.target.marker_of(&name).await {
            Err(error) if error.downcast_ref::<NoMarkers>().is_some() => {
                self.has_markers = false;
                return Ok(false);
            }
            found => found?,
        };
        if found == Some(self.value_of(0)) {
            self.published.entry(slot).or_insert(0);
        }
        let expected = self.published.get(&slot).map(|&epoch| self.value_of(epoch));
        if found.is_some() && found == epoch.map(|epoch| self.value_of(epoch)) {
            return Ok(true);
        }
        let problem = match (found, expected) {
            (found, expected) if found == expected => return Ok(false),
            (None, _) => {
                "has no marker, although this store has published to it, so earlier output may be missing"
            }
            (Some(found), _) if !found.starts_with(&format!("{}/", self.era)) => {
                "has been written from another store, so its output would be repeated"
            }
            _ => "is at another checkpoint than the store, so one of the two is an older copy",
        };
        let advice = "use the store and the target that belong together, or give the sink a new id to go on all the same";
        Err(Error::from(format!("the target of slot `{name}` {problem}: {advice}")).fatal())
    }

    /// Tries until the output is written, and drops it from the store. `staged` is there if the store
    /// has it only as staged changes. Gives the rows that the target has refused.
    pub(super) async fn publish(
        &mut self,
        mut output: Output,
        mut is_written: bool,
        session: &mut Session,
        mut staged: Option<Staged>,
    ) -> Result<Vec<Refused>> {
        let (mut refused, mut failures, mut is_unsure) = (Vec::new(), 0_u32, false);
        while !is_written {
            let tried = match is_unsure {
                true => self.is_written(output.slot, Some(output.epoch)).await,
                false => self.write(&output).await.map(|()| true),
            };
            match tried {
                Ok(found) => (is_written, is_unsure) = (found, false),
                Err(error) if error.is_fatal() => return Err(error),
                Err(error) => {
                    if let Some(Refusals(indices)) = error.downcast_ref() {
                        // They are stored before the others are written, after which nothing would find them.
                        if let Some(staged) = staged.take() {
                            session.apply(staged).await?;
                        }
                        let mut changes = Rows::default();
                        refused.extend(output.refuse(indices, &self.fields, &mut changes));
                        session.commit(changes).await?;
                        continue;
                    }
                    self.task.context.report_error(error);
                    (failures, is_unsure) = (failures.saturating_add(1), true);
                    tokio::time::sleep(BACKOFF.after(failures)).await;
                }
            }
        }
        self.forget(output, session, staged).await.map(|()| refused)
    }

    async fn write(&mut self, output: &Output) -> Result<()> {
        let marker = self.has_markers.then(|| Marker {
            slot: self.name_of(output.slot),
            value: self.value_of(output.epoch),
            previous: self
                .published
                .get(&output.slot)
                .map(|&epoch| self.value_of(epoch)),
        });
        let rows = Vec::from_iter(output.rows.iter());
        if rows.is_empty() && marker.is_none() {
            return Ok(());
        }
        self.target
            .write_encoded(&rows, &self.fields, marker.as_ref())
            .await
    }

    async fn forget(
        &mut self,
        mut output: Output,
        session: &mut Session,
        staged: Option<Staged>,
    ) -> Result<()> {
        let mut changes = Rows::default();
        if self.has_markers {
            self.published.insert(output.slot, output.epoch);
            output.note_published(&mut changes);
        }
        let Some(mut staged) = staged else {
            output.delete_from(0, &mut changes);
            return session.commit(changes).await;
        };
        // The pages need never be applied. The other changes are deletions.
        let deletions = staged
            .changes
            .iter()
            .filter(|(_, content)| content.is_empty());
        deletions.for_each(|(key, _)| changes.delete(key));
        staged.changes = changes;
        session.apply(staged).await
    }
}
