//! Running a bolt. `life` is the loop, and each kind of bolt is an [`Operator`] inside it.

pub(super) mod basic;
pub(super) mod committer;
mod concurrent;
mod external;
pub(super) mod inputs;
pub(super) mod operator;
pub(super) mod outputs;
mod rich;
mod stateful;
pub(super) mod task;
mod upstream;
