//! Settings and calls that would otherwise be ignored without a word.

use serde_json::json;
use storm_core::WarningKind;
use storm_core::prelude::*;

use crate::support::{N, forward, numbers};

#[test]
fn a_misspelt_or_nested_key_is_named_with_the_one_that_was_meant() {
    let (mut t, stream, _) = numbers(0);
    t.bolt("forward", forward())
        .config("topology.max.spout.pendign", 5)
        .shuffle(&stream);
    let config = t.config_mut();
    config
        .set("rust.queue.sise", 5)
        .set("topology", json!({"max": {"spout": {"pending": 10}}}));
    config
        .set("topology.name", "fine")
        .set("app", json!({"region": "north"}))
        .set_queue_size(8);
    assert_eq!(
        t.build().unwrap().graph().unknown_keys(),
        [
            "configuration key `rust.queue.sise` is unknown and ignored: the nearest is `rust.queue.size`",
            "configuration key `topology.max.spout.pendign` is unknown and ignored: the nearest is `topology.max.spout.pending`",
            "configuration key `topology` has a map, which is ignored: keys are flat, as in `topology.max.spout.pending`",
        ]
    );
}

#[spout]
async fn emit_once(out: &mut SpoutOutput<N>, how: &str) {
    match how {
        "plain" => out.emit(N { n: 0 }).await,
        "untracked" => out.emit_untracked(N { n: 0 }).await,
        _ => out.emit_tracked(N { n: 0 }, ()).await,
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_can_never_act_gives_a_warning() {
    for (how, has_retry, warns) in [
        ("plain", true, true),
        ("plain", false, false),
        ("untracked", true, false),
        ("tracked", true, false),
    ] {
        let mut t = TopologyBuilder::new();
        let stream = t.spout("source", emit_once(how)).output();
        if has_retry {
            t.retry(&stream, Retry::times(1));
        }
        let handle = t.build().unwrap().start().await.unwrap();
        handle.wait().await.unwrap();
        let kinds = Vec::from_iter(handle.warnings().iter().map(|warning| warning.kind));
        assert_eq!(
            kinds,
            Vec::from_iter(warns.then_some(WarningKind::Untracked)),
            "{how}"
        );
    }
}
