//! What the coordinator of checkpoints and the tasks tell each other.
//!
//! Storm may lose any of it. So an order is repeated until every task has answered, and a request
//! until it has had its effect. Hearing one twice does no harm.

use serde::{Deserialize, Serialize};

use super::attempt::Attempt;
use crate::ack::Failure;

/// An order or a reply. It passes the data that is queued for its receiver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Control {
    /// Its transaction id is the epoch that it is about, and its id counts the rollbacks.
    pub(crate) attempt: Attempt,
    pub(crate) content: Content,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Content {
    Order {
        step: Step,
        /// Whether the last checkpoint has what the task's `cleanup` emitted, and no input since.
        is_cleaned_up: bool,
    },
    /// The task has carried out an order.
    Done(Step, Report),
    /// The task cannot, so the epoch must be rolled back.
    Failed(Failure),
    /// The task asks for the end of the epoch. It is not urgent if only the interval is over.
    Wanted { is_urgent: bool },
    /// The task has started afresh, and is in no attempt.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Step {
    /// Drop the component and all its input.
    Stop,
    /// Start the component from the last checkpoint, and answer once it is ready.
    Run,
    /// Finish the epoch, freeze its changes and wait.
    Mark,
    /// Go on with the next epoch, and stage the changes in the store.
    Write,
    /// The checkpoint is complete: apply the changes, and publish the output.
    Commit,
    /// Every component has ended, and the last checkpoint is committed. It has no answer.
    End,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Report {
    /// Whether the component had ended before the mark.
    pub(crate) is_finished: bool,
    /// Whether it had, in this attempt or before, and has had no input since.
    pub(crate) is_cleaned_up: bool,
    /// The size of the staged changes.
    pub(crate) bytes: u64,
}

impl Control {
    /// Whether it concerns a task that has ended, which must then start again.
    pub fn restarts(&self) -> bool {
        matches!(
            self.content,
            Content::Order {
                step: Step::Stop,
                ..
            } | Content::Lost
        )
    }
}
