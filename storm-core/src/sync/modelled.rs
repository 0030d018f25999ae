//! `loom`'s types, with the methods of those that they stand in for.

use std::cell::Cell;
use std::task::Waker;

pub(crate) use loom::sync::MutexGuard;
pub(crate) use loom::sync::atomic::{AtomicU8, AtomicUsize};

/// Runs each interleaving in which threads are interrupted at most twice. `LOOM_MAX_PREEMPTIONS`
/// sets another bound.
pub(crate) fn model(run: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(2);
    model.check(run);
}

#[derive(Debug)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }
}

#[derive(Debug, Default)]
pub(crate) struct AtomicWaker(loom::future::AtomicWaker);

impl AtomicWaker {
    pub(crate) fn register(&self, waker: &Waker) {
        self.0.register_by_ref(waker);
    }

    pub(crate) fn wake(&self) {
        self.0.wake();
    }
}

/// `loom`'s own cell is larger than its value, so it cannot be copied in bulk. One stands beside
/// each real cell instead.
pub(crate) struct RaceCheck(std::sync::Mutex<Vec<loom::cell::Cell<()>>>);

impl RaceCheck {
    pub(crate) fn new(cells: usize) -> Self {
        Self(Vec::from_iter((0..cells).map(|_| loom::cell::Cell::new(()))).into())
    }

    /// Fails the model unless each earlier use of these cells happens before this one.
    pub(crate) fn note_use(&self, first: usize, count: usize) {
        let cells = self
            .0
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
        (0..count).for_each(|step| cells[first.wrapping_add(step) % cells.len()].set(()));
    }
}

/// A model's threads share one real thread, so they need thread-locals of their own.
pub(crate) struct LocalKey<T: 'static>(pub(crate) &'static loom::thread::LocalKey<T>);

impl<T> LocalKey<Cell<Option<T>>> {
    pub(crate) fn get(&self) -> Option<T>
    where
        T: Copy,
    {
        self.0.with(Cell::get)
    }

    pub(crate) fn replace(&self, value: Option<T>) -> Option<T> {
        self.0.with(|cell| cell.replace(value))
    }

    pub(crate) fn set(&self, value: Option<T>) {
        self.replace(value);
    }

    pub(crate) fn take(&self) -> Option<T> {
        self.replace(None)
    }
}

macro_rules! modelled_thread_local {
    ($($(#[$docs:meta])* static $name:ident: $type:ty = const { $value:expr };)*) => {$(
        $(#[$docs])*
        static $name: $crate::sync::LocalKey<$type> = {
            loom::thread_local!(static KEY: $type = $value);
            $crate::sync::LocalKey(&KEY)
        };
    )*};
}

pub(crate) use modelled_thread_local as thread_local;
