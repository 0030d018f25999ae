//! Every form of the macros compiles under the lints of a strict user.

#![forbid(unsafe_code)]
#![deny(
    clippy::pedantic,
    clippy::nursery,
    missing_debug_implementations,
    missing_docs,
    rust_2018_idioms,
    trivial_casts,
    unreachable_pub,
    unused,
    unused_lifetimes,
    unused_qualifications
)]

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use storm_core::{
    Collector, Output, Result, SpoutCollector, SpoutOutput, TaskContext, Text, Tuple, bolt, spout,
};

/// A public tuple.
#[derive(Clone, Debug, Tuple)]
pub struct Word {
    /// A public field.
    pub text: Text,
    r#type: u8,
}

/// A generic tuple.
#[derive(Clone, Debug, Tuple)]
pub struct Batch<T, const N: usize = 2> {
    items: Vec<T>,
}

/// A tuple without fields.
#[derive(Clone, Debug, Tuple)]
pub struct Ping;

/// A local tuple.
#[derive(Clone, Debug, Tuple)]
#[tuple(local)]
pub struct Local {
    counter: Arc<AtomicU64>,
}

/// A unit struct.
#[bolt]
#[derive(Debug)]
pub struct Unit;

/// A tuple struct.
#[derive(Debug)]
#[spout(output = Word, parallelism = 2, blocking, config("a.b" = 1, "c" = "d"))]
pub struct Positional(
    u8,
    #[transient] pub Option<std::fs::File>,
    #[shared] Arc<AtomicU64>,
);

/// A generic struct with several streams.
#[bolt(streams(batches(id = "allBatches") = Batch<T>, r#loop = Ping), tick = "1m 30s", concurrency = 2, holds_inputs)]
#[derive(Debug)]
pub struct Generic<T, U = u8>
where
    U: Copy,
{
    first: T,
    second: Vec<U>,
    #[cfg(any())]
    absent: NoSuchType,
}

/// A function without output.
#[bolt]
pub async fn sink(_: Word) {}

/// A function with every kind of parameter.
///
/// # Errors
/// If the word is no number.
#[bolt(concurrency = 4)]
#[expect(clippy::too_many_arguments, reason = "one of each kind")]
pub async fn everything(
    Word { text, .. }: Word,
    out: &mut Output<Ping>,
    _: &TaskContext,
    limit: &u64,
    prefix: &str,
    allowed: &[u64],
    #[shared] seen: &Arc<AtomicU64>,
    #[transient] calls: &AtomicU64,
) -> Result<(), std::num::ParseIntError> {
    let number = text.trim_start_matches(prefix).parse()?;
    seen.fetch_add(calls.fetch_add(1, Ordering::Relaxed), Ordering::Relaxed);
    if number < *limit && allowed.contains(&number) {
        out.emit(Ping).await;
    }
    Ok(())
}

/// A generic function with several streams.
#[bolt(streams(same = T, other = T))]
pub async fn compare<T: Tuple + PartialEq>(input: T, out: &mut Collector<Self>, wanted: &T) {
    out.reset_timeout();
    if input == *wanted {
        out.same.emit(input).await;
    } else {
        out.other.emit(input).await;
    }
}

/// A spout function.
///
/// # Errors
/// If the file is missing.
#[spout]
pub async fn watch(out: &mut SpoutOutput<Ping>, path: &Path, _: &TaskContext) -> Result<()> {
    path.metadata()?;
    out.emit(Ping).await;
    Ok(())
}

/// A spout function with several streams.
#[spout(streams(pings = Ping, words = Word))]
pub async fn both(out: &mut SpoutCollector<Self>) {
    out.pings.emit(Ping).await;
}

#[test]
fn every_form_is_a_prototype() -> Result<()> {
    fn saved(component: &impl storm_core::Prototype) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        component.duplicate().save(&mut bytes)?;
        Ok(bytes)
    }
    assert_eq!(saved(&Unit)?, [0; 0]);
    assert_eq!(saved(&Positional(7, None, Arc::default()))?, [7]);
    assert_eq!(
        saved(&Generic {
            first: true,
            second: vec![9_u8]
        })?,
        [1, 1, 1, 9]
    );
    assert_eq!(saved(&sink())?, [0; 0]);
    assert_eq!(
        saved(&everything(5, "a", [1], Arc::default()))?,
        [5, 1, b'a', 1, 1]
    );
    assert_eq!(saved(&watch("f"))?, [4, 1, b'f']);
    assert_eq!(saved(&both())?, [0; 0]);
    Ok(())
}
