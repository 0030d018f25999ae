//! Wiring that would give a key two writers, or none.

use storm_core::BuildErrorKind::{self, InvalidGrouping, InvalidSetting};

use super::*;
use crate::support::{N, secs};

#[track_caller]
fn assert_invalid(
    kind: BuildErrorKind,
    cause: &str,
    wire: fn(&mut TopologyBuilder, &StreamRef<Word>),
) {
    let mut t = TopologyBuilder::new();
    let words = stand_in::<Word>(&mut t, "words").output();
    wire(&mut t, &words);
    let error = t.build().unwrap_err();
    assert_eq!((error.kind(), error.component()), (kind, Some("count")));
    assert!(error.to_string().contains(cause), "{error}");
}

#[test]
fn several_tasks_need_a_fields_grouping_on_every_input() {
    let cause = "would spread a key over its 2 tasks";
    assert_invalid(InvalidGrouping, cause, |t, words| {
        t.bolt("count", Count).parallelism(2).shuffle(words);
    });
    assert_invalid(InvalidGrouping, cause, |t, words| {
        t.bolt("count", Count)
            .tasks(2)
            .partial_key(words, Word::TEXT);
    });
    assert_invalid(InvalidGrouping, "of `more` with a grouping", |t, words| {
        let more = stand_in::<Word>(t, "more").output();
        let count = t.bolt("count", Count).parallelism(2);
        count.fields(words, Word::TEXT).all(&more);
    });
}

#[test]
fn the_grouping_must_give_a_key_of_the_bolts_type() {
    assert_invalid(InvalidGrouping, "without a key", |t, words| {
        t.bolt("count", Count).global(words);
    });
    assert_invalid(InvalidGrouping, "by a key of type `u64`", |t, _| {
        let numbers = stand_in::<N>(t, "numbers").output();
        t.bolt("count", Count)
            .fields(&numbers.map(|_| word("a")), N::N);
    });
}

#[test]
fn commits_must_come_before_timeouts() {
    assert_invalid(InvalidSetting, "would time out", |t, words| {
        t.config_mut().set_commit_interval(secs(30));
        t.bolt("count", Count).fields(words, Word::TEXT);
    });
}
