//! Running the components of a batch. `channel::batch_protocol` says how they keep in step.

mod attempts;
mod coordinator;
mod mark_sender;
mod operator;
mod roles;
mod versions;

pub(crate) use coordinator::Coordinator;
