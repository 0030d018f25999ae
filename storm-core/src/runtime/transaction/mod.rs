//! Running the components of a batch. `crate::batch::protocol` says how they keep in step.

mod attempts;
mod coordinator;
mod mark_sender;
mod operator;
mod roles;
mod versions;

pub(crate) use coordinator::Coordinator;
