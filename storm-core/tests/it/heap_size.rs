//! The estimate of a tuple's memory.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;
use storm_core::prelude::*;
use storm_core::{Fields, Value};

const LARGE: usize = 1 << 20;

/// The size of a tuple whose one field has this type and value.
macro_rules! size {
    ($(#[$option:meta])? $ty:ty = $value:expr) => {{
        #[derive(Clone, Tuple)]
        $(#[$option])?
        struct Only {
            field: $ty,
        }
        Only { field: $value }.estimated_heap_bytes()
    }};
}

#[track_caller]
fn assert_large(size: usize) {
    assert!((LARGE..LARGE + LARGE / 8).contains(&size), "{size}");
}

fn text() -> String {
    "x".repeat(LARGE)
}

#[derive(Clone, Serialize, Deserialize)]
enum Body {
    Parts { name: String, parts: Vec<Vec<u8>> },
}

#[derive(Clone, Tuple)]
struct Generic<T> {
    field: Option<T>,
}

#[derive(Clone, Tuple)]
#[tuple(local)]
struct Local<T> {
    field: T,
}

#[test]
fn a_tuple_without_heap_has_no_size() {
    assert_eq!(
        size!((u64, [f32; 4], Option<char>) = (1, [0.0; 4], None)),
        0
    );
    assert_eq!(size!(Text = "short".into()), 0);
    assert_eq!(size!(std::net::IpAddr = [127, 0, 0, 1].into()), 0);
    assert_eq!(Generic { field: Some(1) }.estimated_heap_bytes(), 0);
}

#[test]
fn a_large_field_counts_whatever_its_type() {
    let body = || Body::Parts {
        name: "a".into(),
        parts: vec![vec![0; LARGE / 4]; 4],
    };
    assert_large(size!(String = text()));
    assert_large(size!(Text = text().into()));
    assert_large(size!(Vec<u8> = Vec::with_capacity(LARGE)));
    assert_large(size!(Vec<f32> = vec![0.0; LARGE / 4]));
    assert_large(size!(Option<Box<str>> = Some(text().into())));
    assert_large(size!(Arc<[u8]> = vec![0; LARGE].into()));
    assert_large(size!(HashMap<u8, String> = [(1, text())].into()));
    assert_large(size!(Vec<String> = vec!["x".repeat(256); LARGE / 256]));
    assert_large(size!(serde_json::Value = json!([1, { "body": text() }])));
    assert_large(size!(Body = body()));
    assert_large(size!(Arc<Body> = body().into()));
    let field = Some(body());
    assert_large(Generic { field }.estimated_heap_bytes());
    let values = [Value::from(1), Value::List(vec![text().into()])];
    let dynamic = DynTuple::new(&Fields::new(["a", "b"]), values).unwrap();
    assert_large(dynamic.estimated_heap_bytes());
}

#[test]
fn a_local_tuple_counts_what_can_be_seen() {
    #[derive(Clone)]
    struct Buffer(Vec<u8>);

    impl AsRef<[u8]> for Buffer {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    let local = || Local { field: text() };
    assert_large(local().estimated_heap_bytes());
    assert_large(size!(
        #[tuple(local)]
        Buffer = Buffer(vec![0; LARGE])
    ));
    assert_large(size!(#[tuple(local)] Local<String> = local()));
    assert_large(size!(#[tuple(local)] Vec<Local<String>> = vec![local()]));
    assert_eq!(
        size!(#[tuple(local)] mpsc::Sender<u8> = mpsc::channel().0),
        0
    );
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_counts_its_tuple() {
    #[bolt]
    async fn refuse(_: Local<String>) -> Result<()> {
        Err("refused".into())
    }

    #[bolt]
    async fn measure(letter: DeadLetter<Local<String>>, #[shared] size: &Arc<AtomicUsize>) {
        size.store(letter.estimated_heap_bytes(), Ordering::Relaxed);
    }

    let size = Arc::<AtomicUsize>::default();
    let mut t = TopologyBuilder::new();
    let tuples = t.spout_iter("large", [Local { field: text() }]).output();
    let letters = t.retry(&tuples, Retry::times(1));
    t.bolt("refuse", refuse()).shuffle(&tuples);
    t.bolt("measure", measure(size.clone())).shuffle(&letters);
    t.build().unwrap().run().await.unwrap();
    assert_large(size.load(Ordering::Relaxed));
}

#[test]
fn a_table_that_tuples_share_does_not_count() {
    let table = Arc::new(text());
    let _others = [table.clone(), table.clone()];
    assert_eq!(size!(Arc<String> = table), 0);
}

#[test]
fn no_lock_is_taken() {
    type Locked = Arc<Mutex<String>>;
    let locked = Locked::default();
    let _guard = locked.lock().unwrap();
    assert_eq!(size!(Locked = locked.clone()), 0);
    assert!(size!(Vec<(u8, Locked)> = vec![(1, locked.clone())]) < 100);
}

#[test]
fn a_long_collection_is_sampled() {
    static VISITS: AtomicUsize = AtomicUsize::new(0);

    #[derive(Clone)]
    struct Counted;

    impl Serialize for Counted {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            VISITS.fetch_add(1, Ordering::Relaxed);
            serializer.serialize_u8(0)
        }
    }

    assert_large(size!(#[tuple(local)] Vec<Counted> = vec![Counted; LARGE]));
    assert!(VISITS.load(Ordering::Relaxed) <= 1024);
}
