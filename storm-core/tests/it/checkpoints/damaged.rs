//! A store with a damaged row gives an error or is read. It never gives a panic or a hang.

use proptest::prelude::*;
use proptest::sample::Index;

use super::running::PassWindow;
use super::*;
use crate::fuzzing::{self, any_damage};

/// It stores positions, keyed state, the tuples of a window and the rows of a sink.
fn topology(world: &World, table: &Table<N>) -> Topology {
    let mut t = checkpointed(&world.store());
    let numbers = t.spout("numbers", counter(12, millis(30))).output();
    t.event_time(&numbers, |number| number.n as i64 * 1_000);
    let numbers = deduplicated(&mut t, &numbers);
    let numbers = t
        .bolt("window", PassWindow)
        .tumbling_window(secs(4))
        .global(&numbers)
        .output();
    t.bolt("table", table.clone()).shuffle(&numbers);
    t.build().unwrap()
}

proptest! {
    #![proptest_config(fuzzing::config())]

    #[test]
    fn a_damaged_row_gives_no_panic_and_no_hang(last_step in 20..40_u64, row: Index, damage in any_damage()) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let messages = runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
            let (world, table) = (World::default(), Table::<N>::default());
            world.begin_life(last_step, Some(last_step));
            tokio::select! {
                _ = topology(&world, &table).run() => {}
                () = world.death() => {}
            }
            tokio::time::sleep(secs(10)).await;
            world.begin_life(0, None);
            world.change_row(|rows| row.index(rows), |bytes| damage.done_to(bytes));
            let ended = tokio::time::timeout(secs(600), async {
                let handle = topology(&world, &table).start().await?;
                handle.wait().await?;
                Ok::<_, storm_core::RunError>(handle.errors())
            });
            format!("{:?}", ended.await)
        });
        prop_assert!(!messages.contains("panic") && !messages.contains("Elapsed"), "{messages}");
    }
}
