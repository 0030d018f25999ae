//! What `build` refuses.

use storm_core::prelude::*;
use storm_core::{BuildErrorKind, Fields};

use crate::support::*;

#[track_caller]
fn refuses(
    kind: BuildErrorKind,
    message: &str,
    mistake: impl FnOnce(&mut TopologyBuilder, StreamRef<N>),
) {
    let (mut t, numbers, _) = numbers(1);
    mistake(&mut t, numbers);
    let error = t.build().unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(message), "{error}");
}

#[test]
fn bad_ids_and_missing_parts() {
    assert_eq!(
        TopologyBuilder::new().build().unwrap_err().kind(),
        BuildErrorKind::NoSpout
    );
    for (id, message) in [
        ("numbers", "`numbers` is declared twice"),
        ("__a", "`__a` has an id"),
        ("", "empty id"),
    ] {
        refuses(BuildErrorKind::InvalidId, message, |t, numbers| {
            _ = t.bolt(id, forward()).shuffle(&numbers)
        });
    }
    refuses(BuildErrorKind::NoInput, "`lonely` has no input", |t, _| {
        _ = t.bolt("lonely", forward())
    });
}

#[test]
fn settings_that_cannot_be_used() {
    let kind = BuildErrorKind::InvalidSetting;
    refuses(kind, "`a` has a parallelism of zero", |t, numbers| {
        t.bolt("a", forward()).parallelism(0).shuffle(&numbers);
    });
    refuses(
        kind,
        "`a` takes the topology past its limit",
        |t, numbers| {
            t.bolt("a", forward())
                .parallelism(usize::MAX)
                .shuffle(&numbers);
        },
    );
    refuses(kind, "`a` has a concurrency of zero", |t, numbers| {
        t.bolt("a", forward()).concurrency(0).shuffle(&numbers);
    });
    refuses(
        kind,
        "`a` cannot use configuration key `topology.tick",
        |t, numbers| {
            t.bolt("a", forward()).tick(secs(0)).shuffle(&numbers);
        },
    );
    refuses(
        kind,
        "`topology.max.spout.pending`: invalid type: string",
        |t, _| {
            t.config_mut().set(Config::MAX_SPOUT_PENDING, "many");
        },
    );
}

#[test]
fn a_cycle_is_named() {
    refuses(BuildErrorKind::Cycle, "B -> A -> B", |t, numbers| {
        let after = t.bolt("after", forward()).bolt_ref();
        let a = t.bolt("A", forward()).shuffle(&numbers);
        let (a, from_a) = (a.bolt_ref(), a.output());
        let from_b = t.bolt("B", forward()).shuffle(&from_a).output();
        t.edit(&a).shuffle(&from_b);
        t.edit(&after).shuffle(&from_b);
    });
}

#[test]
fn subscriptions_that_cannot_work() {
    let kind = BuildErrorKind::InvalidGrouping;
    refuses(kind, "stream `default` of `numbers` twice", |t, numbers| {
        t.bolt("a", forward()).shuffle(&numbers).all(&numbers);
    });
    refuses(
        kind,
        "while another bolt takes it directly",
        |t, numbers| {
            t.bolt("a", forward()).direct(&numbers);
            t.bolt("b", forward()).shuffle(&numbers);
        },
    );
    refuses(
        BuildErrorKind::InvalidStream,
        "another `TopologyBuilder`",
        |t, _| {
            t.bolt("a", forward()).shuffle(&numbers(1).1);
        },
    );
    refuses(
        BuildErrorKind::InvalidStream,
        "`a` cannot retry",
        |t, numbers| {
            let stream = t.bolt("a", forward()).shuffle(&numbers).output();
            t.retry(&stream, Retry::forever());
        },
    );
}

#[test]
fn dynamic_streams_need_their_fields() {
    #[bolt]
    async fn pass(input: DynTuple, out: &mut Output<DynTuple>) {
        out.emit(input).await;
    }
    refuses(
        BuildErrorKind::InvalidStream,
        "declare_fields",
        |t, numbers| {
            t.bolt("a", pass()).shuffle(&numbers.dynamic());
        },
    );
    refuses(
        BuildErrorKind::InvalidGrouping,
        "by field `m`",
        |t, numbers| {
            let stream = t.bolt("a", pass()).shuffle(&numbers.dynamic()).output();
            t.declare_fields(&stream, &Fields::new(["n"]));
            let last = t
                .bolt("b", pass())
                .fields(&stream, DynTuple::field("m"))
                .output();
            t.declare_fields(&last, &Fields::new(["n"]));
        },
    );
}
