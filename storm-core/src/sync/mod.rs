//! What threads share. The crate's unit tests get `loom`'s versions, which try many interleavings,
//! so a unit test that reaches one of these must run inside `model`.

#[cfg(test)]
mod modelled;

#[cfg(test)]
pub(crate) use modelled::*;
#[cfg(not(test))]
pub(crate) use real::*;

#[cfg(not(test))]
mod real {
    pub(crate) use std::sync::atomic::{AtomicU8, AtomicUsize};
    pub(crate) use std::thread_local;

    pub(crate) use futures_util::task::AtomicWaker;
    pub(crate) use parking_lot::{Mutex, MutexGuard};

    /// Shows a model which cells of an array a thread uses. Outside one it does nothing.
    pub(crate) struct RaceCheck;

    impl RaceCheck {
        pub(crate) fn new(_cells: usize) -> Self {
            Self
        }

        #[inline(always)]
        pub(crate) fn note_use(&self, _first: usize, _count: usize) {}
    }
}
