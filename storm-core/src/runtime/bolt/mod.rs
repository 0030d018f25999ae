//! Running a bolt. `task` is the loop, and each kind of bolt is an [`Operator`](operator::Operator)
//! inside it.

pub(super) mod anchored;
pub(super) mod async_map;
mod basic;
pub(super) mod combining;
pub(super) mod committer;
mod concurrent;
mod ending;
mod external;
pub(super) mod inputs;
mod instance;
pub(super) mod operator;
pub(super) mod outputs;
pub(super) mod pending_inputs;
pub(super) mod results;
mod rich;
mod stateful;
pub(super) mod task;
pub(super) mod upstream;
