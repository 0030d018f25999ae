//! The operators that await a closure.

use std::future::ready;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use quick_cache::sync::Cache;
use tokio::time::Instant;

use super::chain::{Label, Operators};
use super::data_stream::{DataStream, Headed};
use super::records::Data;
use super::stage::{Head, Inputs, Stage};
use super::subscription::Stateless;
use super::tail::{Ports, Tail};
use super::wire::Item;
use crate::builder::Address;
use crate::error::Result;
use crate::graph::Role;
use crate::runtime::{AsyncMap, Factory, StartCall};
use crate::unwind::catch_async;

/// What a [`lookup`](DataStream::lookup) remembers.
#[derive(Clone, Debug)]
pub struct LookupCache {
    answers: usize,
    lifetime: Duration,
}

impl LookupCache {
    /// Each process keeps about this many `answers`, each for `lifetime`.
    pub fn new(answers: usize, lifetime: Duration) -> Self {
        Self { answers, lifetime }
    }
}

/// The head of such a stage. Each result keeps the position of its record.
struct Calls<T: Data, U> {
    inputs: Inputs<Item<T>>,
    start: Box<dyn Fn() -> StartCall<Item<T>, (U, u64)> + Send + Sync>,
    concurrency: usize,
    keeps_order: bool,
}

impl<T: Data, U: Send + 'static> Head for Calls<T, U> {
    type Output = (U, u64);
    type Record = U;

    #[inline(always)]
    fn open(output: (U, u64)) -> (U, u64) {
        output
    }

    fn declare<P: Ports>(self, stage: &mut Stage, tail: Tail<(U, u64), P>) -> Address {
        let (
            Self {
                inputs,
                start,
                concurrency,
                keeps_order,
            },
            tails,
        ) = (self, tail.into_factory());
        let factory = Factory::new(move |_| {
            ready(Ok(AsyncMap::new(
                start(),
                Stateless {
                    tail: tails(),
                    pace: None,
                },
                keeps_order,
            )))
        });
        stage.declare(Box::new(move |builder, id, index| {
            builder.add::<P>(id, Role::Bolt, AsyncMap::launcher(factory), None);
            let spec = &mut builder.components[index];
            (spec.concurrency, spec.can_be_concurrent) = (concurrency, true);
            inputs.subscribe(builder, index);
        }))
    }
}

fn start_call<T: Data, U: Send + 'static, Call>(
    map: Arc<impl Fn(T) -> Call + Send + Sync + 'static>,
    label: Label,
) -> StartCall<Item<T>, (U, u64)>
where
    Call: Future<Output = Result<U>> + Send + 'static,
{
    Box::new(move |Item { value, position }| {
        let (map, label) = (map.clone(), label.clone());
        Box::pin(async move {
            match catch_async(async { map(value).await }).await {
                Ok(Ok(mapped)) => Ok((mapped, position)),
                Ok(Err(error)) => Err(label.blame(error)),
                Err(panic) => Err(label.blame_panic(&panic.0)),
            }
        })
    })
}

impl<T: Data, S: Operators<T>> DataStream<T, S> {
    /// Makes one record of each with an async closure, of which each task has up to `concurrency` calls under
    /// way. The results keep the order of their records. An error fails the record.
    #[doc(alias = "orderedWait", alias = "buffered")]
    #[track_caller]
    pub fn map_async<U: Send + 'static, Call>(
        self,
        concurrency: usize,
        map: impl Fn(T) -> Call + Send + Sync + 'static,
    ) -> DataStream<U, impl Operators<U>>
    where
        Call: Future<Output = Result<U>> + Send + 'static,
    {
        self.call_each("map_async", concurrency, true, map)
    }

    /// Like [`map_async`](Self::map_async), but each result goes on as soon as it is there.
    #[doc(alias = "unorderedWait", alias = "buffer_unordered")]
    #[track_caller]
    pub fn map_async_unordered<U: Send + 'static, Call>(
        self,
        concurrency: usize,
        map: impl Fn(T) -> Call + Send + Sync + 'static,
    ) -> DataStream<U, impl Operators<U>>
    where
        Call: Future<Output = Result<U>> + Send + 'static,
    {
        self.call_each("map_async_unordered", concurrency, false, map)
    }

    /// Pairs each record with what `find` gives for its key, in order and with up to `concurrency` records under
    /// way in each task. An error fails the record.
    ///
    /// Calls for one key share one answer, which `cache` then keeps.
    #[track_caller]
    pub fn lookup<K, V, Call>(
        self,
        concurrency: usize,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
        cache: LookupCache,
        find: impl Fn(K) -> Call + Send + Sync + 'static,
    ) -> DataStream<(T, V), impl Operators<(T, V)>>
    where
        K: Clone + Eq + Hash + Send + Sync + 'static,
        V: Clone + Send + Sync + 'static,
        Call: Future<Output = Result<V>> + Send + 'static,
    {
        let LookupCache { answers, lifetime } = cache;
        let shared = Arc::new((Cache::<K, (Instant, V)>::new(answers), find));
        self.call_each("lookup", concurrency, true, move |record| {
            let (key, shared) = (key(&record), shared.clone());
            async move {
                let (cache, find) = &*shared;
                if cache
                    .peek(&key)
                    .is_some_and(|(since, _)| since.elapsed() >= lifetime)
                {
                    cache.remove(&key);
                }
                let ask = async { find(key.clone()).await.map(|found| (Instant::now(), found)) };
                Ok((record, cache.get_or_insert_async(&key, ask).await?.1))
            }
        })
    }

    #[track_caller]
    fn call_each<U: Send + 'static, Call>(
        self,
        kind: &'static str,
        concurrency: usize,
        keeps_order: bool,
        map: impl Fn(T) -> Call + Send + Sync + 'static,
    ) -> Headed<Calls<T, U>>
    where
        Call: Future<Output = Result<U>> + Send + 'static,
    {
        let DataStream {
            head, mut stage, ..
        } = self.into_subscription();
        let (map, label) = (Arc::new(map), stage.add_operator(kind));
        let start = Box::new(move || start_call(map.clone(), label.clone()));
        DataStream::of(
            Calls {
                inputs: head.into_inputs(),
                start,
                concurrency,
                keeps_order,
            },
            stage,
        )
    }
}
