//! Running the components of a batch. `crate::batch::protocol` says how they keep in step.

mod announcer;
mod coordinated;
mod kinds;
mod shares;
