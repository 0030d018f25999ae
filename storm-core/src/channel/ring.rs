//! A ring with one producer and one consumer: a push is a store, and a take is a bulk copy.
//!
//! This is the project's only `unsafe` code. `docs/performance.md` has its gain over `rtrb`.
//!
//! # Invariant
//! `taken <= written <= taken + capacity`, in wrapping arithmetic. The cells at `taken..written`,
//! modulo their number, hold values and belong to the consumer. All others are uninitialized and
//! belong to the producer. Each side hands cells over by a release store of its own counter, which
//! the other side reads with acquire.

#![expect(unsafe_code, reason = "a measured gain on every emit")]

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::sync::{AtomicUsize, RaceCheck};

#[repr(transparent)]
struct Cell<R>(UnsafeCell<MaybeUninit<R>>);

// SAFETY: by the invariant each cell belongs to one side at a time, so values only ever move
// between threads and are never shared.
unsafe impl<R: Send> Sync for Cell<R> {}

struct Shared<R> {
    /// The number of cells is a power of two, and at least `capacity`.
    cells: Arc<[Cell<R>]>,
    capacity: usize,
    written: AtomicUsize,
    taken: AtomicUsize,
    races: RaceCheck,
}

impl<R> Shared<R> {
    /// The cells of `count` positions from `first`, before and after the wrap.
    fn span(&self, first: usize, count: usize) -> [&[Cell<R>]; 2] {
        self.races.note_use(first, count);
        let (wrapped, straight) = self.cells.split_at(first & (self.cells.len() - 1));
        let before_wrap = count.min(straight.len());
        [&straight[..before_wrap], &wrapped[..count - before_wrap]]
    }
}

impl<R> Drop for Shared<R> {
    fn drop(&mut self) {
        let [taken, written] = [&self.taken, &self.written].map(|it| it.load(Ordering::Relaxed));
        for cell in self
            .span(taken, written.wrapping_sub(taken))
            .into_iter()
            .flatten()
        {
            // SAFETY: the cells at `taken..written` hold values, and both sides are gone.
            unsafe { (*cell.0.get()).assume_init_drop() };
        }
    }
}

pub(crate) fn new<R>(capacity: usize) -> (Producer<R>, Consumer<R>) {
    let cells =
        (0..capacity.next_power_of_two()).map(|_| Cell(UnsafeCell::new(MaybeUninit::uninit())));
    let shared = Arc::new(Shared {
        races: RaceCheck::new(cells.len()),
        cells: cells.collect(),
        capacity,
        written: AtomicUsize::new(0),
        taken: AtomicUsize::new(0),
    });
    let producer = Producer {
        cells: shared.cells.clone(),
        shared: shared.clone(),
        written: 0,
        limit: 0,
    };
    (producer, Consumer { shared })
}

pub(crate) struct Producer<R> {
    shared: Arc<Shared<R>>,
    /// The same cells as in `shared`. This reference saves each push a load.
    cells: Arc<[Cell<R>]>,
    written: usize,
    /// The cells at `written..limit` are known to be the producer's.
    limit: usize,
}

impl<R> Producer<R> {
    pub(crate) fn capacity(&self) -> usize {
        self.shared.capacity
    }

    #[inline(always)]
    pub(crate) fn has_known_room(&self) -> bool {
        self.written != self.limit
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.shared.taken.load(Ordering::Acquire) == self.written
    }

    /// How many values have ever been pushed. It wraps around.
    pub(crate) fn pushed(&self) -> usize {
        self.written
    }

    pub(crate) fn forget_room(&mut self) {
        self.limit = self.written;
    }

    /// Whether fewer than `most` values wait, and there is room for another.
    pub(crate) fn look_for_room(&mut self, most: usize) -> bool {
        let waiting = self
            .written
            .wrapping_sub(self.shared.taken.load(Ordering::Acquire));
        let room = most.min(self.shared.capacity).saturating_sub(waiting);
        self.limit = self.written.wrapping_add(room);
        self.has_known_room()
    }

    /// # Panics
    /// If no room is known.
    #[inline(always)]
    pub(crate) fn push(&mut self, record: R) {
        assert!(self.has_known_room());
        let (shared, written) = (&*self.shared, self.written.wrapping_add(1));
        let index = self.written & (self.cells.len() - 1);
        shared.races.note_use(index, 1);
        // SAFETY: `index` is below the number of cells. The position is below `limit`, so its cell
        // is the producer's.
        unsafe { (*self.cells.get_unchecked(index).0.get()).write(record) };
        shared.written.store(written, Ordering::Release);
        self.written = written;
    }
}

pub(crate) struct Consumer<R> {
    shared: Arc<Shared<R>>,
}

impl<R> Consumer<R> {
    pub(crate) fn capacity(&self) -> usize {
        self.shared.capacity
    }

    pub(crate) fn len(&self) -> usize {
        let written = self.shared.written.load(Ordering::Acquire);
        written.wrapping_sub(self.shared.taken.load(Ordering::Relaxed))
    }

    /// The waiting values, oldest first. It needs `&mut self` as they may not be `Sync`.
    pub(crate) fn peek(&mut self) -> impl Iterator<Item = &R> {
        let span = self
            .shared
            .span(self.shared.taken.load(Ordering::Relaxed), self.len());
        // SAFETY: these cells hold values, and stay the consumer's while it is borrowed.
        span.into_iter()
            .flatten()
            .map(|cell| unsafe { (*cell.0.get()).assume_init_ref() })
    }

    /// Moves up to `most` of the oldest values to the end of `into`.
    pub(crate) fn take(&mut self, most: usize, into: &mut Vec<R>) {
        let (taken, count) = (
            self.shared.taken.load(Ordering::Relaxed),
            most.min(self.len()),
        );
        into.reserve(count);
        for cells in self.shared.span(taken, count) {
            // SAFETY: these cells hold values and are the consumer's, a cell has the layout of its
            // value, and `into` has room. Nothing can panic before the store below gives them up.
            unsafe {
                let end = into.as_mut_ptr().add(into.len());
                end.copy_from_nonoverlapping(cells.as_ptr().cast(), cells.len());
                into.set_len(into.len() + cells.len());
            }
        }
        self.shared
            .taken
            .store(taken.wrapping_add(count), Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::sync::model;

    /// A ring that has had `position` values through it.
    fn new_at<R>(capacity: usize, position: usize) -> (Producer<R>, Consumer<R>) {
        let (mut producer, consumer) = new(capacity);
        (producer.written, producer.limit) = (position, position);
        producer.shared.written.store(position, Ordering::Relaxed);
        producer.shared.taken.store(position, Ordering::Relaxed);
        (producer, consumer)
    }

    /// Pushes values until the ring is full, and says how many that took.
    fn fill<R>(producer: &mut Producer<R>, mut next: impl FnMut() -> R) -> usize {
        std::iter::from_fn(|| {
            producer
                .look_for_room(usize::MAX)
                .then(|| producer.push(next()))
        })
        .count()
    }

    #[test]
    fn values_cross_threads_in_order_and_no_cell_is_shared() {
        for (capacity, position) in [(1, 0), (2, usize::MAX)] {
            model(move || {
                let (mut producer, mut consumer) = new_at(capacity, position);
                let pushing = loom::thread::spawn(move || {
                    for number in 0..3 {
                        while !producer.look_for_room(usize::MAX) {
                            loom::thread::yield_now();
                        }
                        producer.push(number);
                    }
                    producer
                });
                let mut seen = Vec::new();
                while seen.len() < 3 {
                    match consumer.peek().next().copied() {
                        Some(next) => assert_eq!(next, seen.len()),
                        None => loom::thread::yield_now(),
                    }
                    consumer.take(2, &mut seen);
                }
                pushing.join().unwrap();
                assert_eq!(seen, [0, 1, 2]);
            });
        }
    }

    #[test]
    fn every_capacity_is_exact_while_the_counters_wrap() {
        for capacity in [0, 1, 2, 3, 4, 5, 8, 13] {
            for position in [0, usize::MAX - 6, usize::MAX] {
                model(move || {
                    let witness = Arc::new(());
                    let (mut producer, mut consumer) = new_at(capacity, position);
                    let (mut numbers, mut seen, mut free) = (0.., Vec::new(), capacity);
                    let mut next = || (numbers.next().unwrap(), witness.clone());
                    for most in [1, 3, usize::MAX, 0, 2, 7, 1] {
                        assert_eq!(fill(&mut producer, &mut next), free);
                        let waiting = consumer.peek().map(|(number, _)| *number);
                        assert!(waiting.eq(seen.len()..seen.len() + capacity));
                        consumer.take(most, &mut seen);
                        free = most.min(capacity);
                        assert_eq!(consumer.len(), capacity - free);
                    }
                    assert!(seen.iter().map(|(number, _)| *number).eq(0..seen.len()));
                    drop((seen, consumer));
                    assert_eq!(Arc::strong_count(&witness), 1 + capacity - free);
                    drop(producer);
                    assert_eq!(Arc::strong_count(&witness), 1);
                });
            }
        }
    }

    #[test]
    fn values_of_no_size_are_counted_and_dropped_once() {
        thread_local!(static DROPS: Cell<usize> = const { Cell::new(0) });
        struct Nothing;
        impl Drop for Nothing {
            fn drop(&mut self) {
                DROPS.set(DROPS.get() + 1);
            }
        }
        model(|| {
            let (mut producer, mut consumer) = new_at(3, usize::MAX - 1);
            let mut seen = Vec::new();
            assert_eq!(fill(&mut producer, || Nothing), 3);
            consumer.take(2, &mut seen);
            assert_eq!(fill(&mut producer, || Nothing), 2);
            assert_eq!(
                (seen.len(), consumer.peek().count(), DROPS.get()),
                (2, 3, 0)
            );
            drop((producer, consumer));
            assert_eq!(DROPS.get(), 3);
            drop(seen);
            assert_eq!(DROPS.take(), 5);
        });
    }
}
