//! A checkpoint's changes in a table.
//!
//! Each task first stages its changes, as pages beside its rows. It applies them only once the
//! checkpoint is complete, so a reader never sees a change that is rolled back. After a failure, the
//! coordinator applies or drops whatever is still staged.

use std::sync::Arc;

use super::error::StoreError;
use super::error::StoreErrorKind::Unavailable;
use super::format::Header;
use super::layout::{Section, rest_of, staged_key};
use super::rows::Rows;
use super::session::{BACKOFF, Owner, Session};
use super::table::{BYTES_PER_MOVE, Table};
use super::{Written, off_thread};
use crate::channel::Attempt;
use crate::error::{Error, Result};

/// Changes that a task has staged.
pub(crate) struct Staged {
    epoch: u64,
    pages: usize,
    pub(crate) changes: Rows,
}

impl Session {
    pub(crate) async fn stage(&mut self, epoch: u64, mut changes: Rows) -> Result<Staged> {
        self.other_rows.delete_stale(&mut changes).await;
        let mut pages = Rows::default();
        for (index, page) in changes.pages().iter().enumerate() {
            pages.push(&staged_key(epoch, self.owner.task_index, index), page);
            tokio::task::yield_now().await;
        }
        self.commit_exactly(pages).await?;
        Ok(Staged {
            epoch,
            pages: changes.pages().len(),
            changes,
        })
    }

    /// Commits the changes, and drops their pages.
    pub(crate) async fn apply(&mut self, mut staged: Staged) -> Result<()> {
        for index in 0..staged.pages {
            (staged.changes).delete(&staged_key(staged.epoch, self.owner.task_index, index));
        }
        self.commit_exactly(staged.changes).await
    }
}

/// Shuts the attempts before `attempt` out of a component's table, and leaves it as the checkpoint
/// before that attempt's epoch has it. It waits for a store that is unavailable.
pub(crate) async fn recover(coordinator: &Owner, component: &str, attempt: Attempt) -> Result<()> {
    let (mut table, mut failures) = (Table::new(&coordinator.store, component), 0_u32);
    loop {
        match try_recover(&mut table, attempt)
            .await
            .map_err(|error| coordinator.store.blame(component, error))
        {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(error) if error.kind() == Unavailable => {
                (coordinator.report_error)(&error.into());
                failures = failures.saturating_add(1);
                tokio::time::sleep(BACKOFF.after(failures)).await;
            }
            Err(error) => return Err(Error::from(error).fatal()),
        }
    }
}

/// Gives `false` if another write came between.
async fn try_recover(table: &mut Table, attempt: Attempt) -> Result<bool, StoreError> {
    let header = table.read_header(Section::all_entries()).await?;
    // One that no checkpoint has used has nothing staged, and its tasks will check and claim it.
    let Some(mut header) = header.filter(|header| header.attempt.is_some()) else {
        return Ok(true);
    };
    Header::enter(&mut header, attempt)?;
    if !matches!(
        table
            .write(header.next_version(), None, Arc::default())
            .await?,
        Written::Done
    ) {
        return Ok(false);
    }
    let pages = table.read(Section::staged()).await?;
    if pages.is_empty() {
        return Ok(true);
    }
    for changes in off_thread(move || Ok(writes_of(&pages, attempt.txid - 1))).await? {
        if !matches!(
            table
                .write(table.header.clone(), None, Arc::new(changes))
                .await?,
            Written::Done
        ) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The writes that apply the pages of the epoch `complete`, and drop all pages.
pub(super) fn writes_of(pages: &Rows, complete: u64) -> Vec<Rows> {
    let (mut writes, mut changes) = (Vec::new(), Rows::default());
    for (key, page) in pages.iter() {
        if changes.bytes() >= BYTES_PER_MOVE {
            writes.push(std::mem::take(&mut changes));
        }
        if rest_of(key).starts_with(&complete.to_be_bytes()) {
            changes.push_page(page.to_vec());
        }
        changes.delete(key);
    }
    writes.push(changes);
    writes
}
