//! Driving a timely dataflow to its end.

use std::cell::RefCell;
use std::rc::Rc;

use storm_core::Result;
use timely::dataflow::operators::Input;
use timely::dataflow::{InputHandle, StreamVec};

use crate::threads;

/// Items that a worker sends between steps: enough to fill batches, few enough to stay in cache.
const ITEMS_PER_STEP: usize = 512;

/// Each worker sends its `share` into the dataflow that `build` makes, which gathers one result.
pub fn on_timely<T, I, R>(
    share: impl Fn(usize, usize) -> I + Send + Sync + 'static,
    build: impl Fn(StreamVec<'_, u64, T>, Rc<RefCell<R>>) + Send + Sync + 'static,
) -> Result<Vec<R>>
where
    T: Clone + 'static,
    I: Iterator<Item = T>,
    R: Default + Send + 'static,
{
    let workers = timely::execute(timely::Config::process(threads()), move |worker| {
        let result = Rc::<RefCell<R>>::default();
        let mut input = InputHandle::new();
        worker.dataflow(|scope| build(scope.input_from(&mut input), result.clone()));
        for (sent, item) in share(worker.index(), worker.peers()).enumerate() {
            input.send(item);
            if sent % ITEMS_PER_STEP == ITEMS_PER_STEP - 1 {
                worker.step();
            }
        }
        drop(input);
        while worker.has_dataflows() {
            worker.step_or_park(None);
        }
        result.take()
    })?;
    Ok(workers.join().into_iter().collect::<Result<_, _>>()?)
}
