//! What `build` takes and refuses under checkpoints.

use storm_core::BuildErrorKind;

use super::*;
use crate::batches::{Total, scripted};
use crate::state::Word;
use crate::support::numbers;

#[track_caller]
fn assert_refused(t: TopologyBuilder, component: &str, cause: &str) {
    let error = t.build().unwrap_err();
    assert_eq!(error.kind(), BuildErrorKind::NotCheckpointable, "{error}");
    let message = error.to_string();
    assert!(
        message.contains(&format!("`{component}`")) && message.contains(cause),
        "{message}"
    );
}

#[test]
fn a_source_that_cannot_be_rewound_is_named() {
    let (mut t, ..) = numbers(1);
    t.checkpoints(secs(1));
    assert_refused(t, "numbers", "`save_positions`");

    let mut t = checkpointed(&Store::memory());
    t.inlet("door", &storm_core::service::Inlet::<N>::new(1));
    assert_refused(t, "door", "cannot be rewound");

    #[spout]
    async fn one(out: &mut SpoutOutput<N>) {
        out.emit_tracked(N { n: 1 }, ()).await;
    }
    let mut t = checkpointed(&Store::memory());
    t.spout("function", one());
    assert_refused(t, "function", "cannot be rewound");

    let mut t = checkpointed(&Store::memory());
    t.spout_stream("stream", |_| stream::iter([N { n: 1 }]));
    assert_refused(t, "stream", "cannot be rewound");
}

#[test]
fn a_batch_is_refused() {
    let (mut t, words) = scripted::<false>(&["one"]);
    t.store(Store::memory());
    t.checkpoints(secs(1));
    t.bolt("total", Total::<false>).fields(&words, Word::TEXT);
    assert_refused(t, "words", "commits of its own");
}

#[derive(Clone, Tuple)]
#[tuple(local)]
struct Local {
    n: u64,
}

#[bolt]
struct Look;

impl WindowedBolt for Look {
    type Input = Local;
    type Key = ();

    async fn execute(&mut self, _: Window<'_, Local>, _: &mut Collector<Self>) -> Result<()> {
        Ok(())
    }
}

#[test]
fn what_cannot_be_stored_is_named() {
    let mut t = checkpointed(&Store::memory());
    let numbers = t.spout_iter("numbers", [N { n: 1 }]).output();
    t.bolt("keeper", forward()).holds_inputs().shuffle(&numbers);
    assert_refused(t, "keeper", "`holds_inputs`");

    let mut t = checkpointed(&Store::memory());
    let locals = t.spout_iter("locals", [Local { n: 1 }]).output();
    t.bolt("window", Look)
        .tumbling_window(secs(1))
        .global(&locals);
    assert_refused(t, "window", "`#[tuple(local)]`");
}

#[bolt(output = N)]
struct CountOrRead;

impl StatefulBolt for CountOrRead {
    type Input = N;
    type Key = ();
    type Value = u64;

    async fn execute(
        &mut self,
        input: N,
        count: &mut Entry<'_, (), u64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        match input.n {
            u64::MAX => {
                out.emit(N {
                    n: count.get().copied().unwrap_or(0),
                })
                .await
            }
            1_000 => return Err("no".into()),
            _ => *count.or_default() += 1,
        }
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_reads_state_and_its_failure_rolls_nothing_back() {
    let (mut t, requester) = (
        checkpointed(&Store::memory()),
        storm_core::service::Requester::<N, N>::new(4),
    );
    let numbers = t.spout("numbers", counter(100, millis(10))).output();
    let asked = t.requests("ask", &requester).output();
    let counts = t
        .bolt("count", CountOrRead)
        .global(&numbers)
        .global(&asked)
        .output();
    t.replies("tell", &requester).shuffle(&counts);
    let handle = t.build().unwrap().start().await.unwrap();
    tokio::time::sleep(millis(555)).await;
    assert!(requester.request(N { n: 1_000 }).await.is_err());
    assert_eq!(requester.request(N { n: u64::MAX }).await, Ok(N { n: 55 }));
    tokio::time::sleep(secs(1)).await;
    assert_eq!(requester.request(N { n: u64::MAX }).await, Ok(N { n: 100 }));
    assert_eq!(handle.stats().component("numbers").unwrap().emitted(), 100);
}
