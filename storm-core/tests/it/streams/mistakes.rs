//! What `build` says of a chain that cannot be right.

use super::*;

#[test]
fn each_mistake_is_named() {
    type Declare = fn(&mut TopologyBuilder);
    let cases: [(Declare, &str); 10] = [
        (
            |t| {
                let untimed = t.stream("b", [(0, 0, 0)]);
                by_key(events(t, "a", &[]).union(untimed))
                    .tumbling(secs(1))
                    .sum(|n| *n)
                    .discard()
            },
            "declare `event_time` on each source",
        ),
        (
            |t| drop(events(t, "a", &[]).map(|it| it)),
            "nothing takes the records of `map` at",
        ),
        (
            |t| {
                t.store(Store::memory());
                by_key(events(t, "a", &[])).count().discard();
            },
            "keeps the state of `count` at",
        ),
        (
            |t| {
                let numbers = t
                    .spout_iter("a", [N { n: 1 }])
                    .stream()
                    .retry(Retry::forever());
                by_key(numbers.map(|_| (0, 0, 0)).share())
                    .dedupe(secs(1))
                    .discard();
            },
            "would take a replay from `a` for a duplicate",
        ),
        (
            |t| {
                by_key(t.stream("a", [(0, 0, 0)]).share())
                    .in_time_order()
                    .discard()
            },
            "needs event time",
        ),
        (
            |t| t.stream("a", [(0_u8, 0_i64, 0_i64)]).lag(secs(1)).discard(),
            "has a `lag` before its `event_time`",
        ),
        (
            |t| events(t, "a", &[]).named("b").discard(),
            "the name `b` follows no operator",
        ),
        (
            |t| events(t, "a", &[]).rate_limit(0.0).discard(),
            "needs a rate above zero",
        ),
        (
            |t| {
                by_key(events(t, "a", &[]))
                    .tumbling(secs(0))
                    .sum(|n| *n)
                    .discard()
            },
            "has a window length of zero",
        ),
        (
            |t| {
                events(t, "a", &[])
                    .union(events(&mut TopologyBuilder::new(), "b", &[]))
                    .discard()
            },
            "of another `TopologyBuilder`",
        ),
    ];
    for (declare, expected) in cases {
        let mut t = TopologyBuilder::new();
        declare(&mut t);
        let error = t.build().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn positions_let_any_source_be_deduplicated() {
    let mut t = TopologyBuilder::new();
    let numbers = t
        .spout_iter("a", [N { n: 1 }])
        .stream()
        .retry(Retry::forever())
        .position_by(|it| it.n);
    by_key(numbers.map(|_| (0, 0, 0)).share())
        .dedupe(secs(1))
        .discard();
    assert!(t.build().is_ok());
}
