//! Asking a topology a question.

use std::fmt;
use std::sync::Arc;

use futures_core::Stream;
use futures_core::stream::BoxStream;
use futures_util::future::Either;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::RequestError;
use super::answers::{Answers, Call, Caller};
use super::queue::{Places, Queue, QueueWriter};
use super::remote::{Remote, is_distributed};
use crate::ack::{Failure, FailureKind, Root};
use crate::api::{
    RichBolt, RichCollector, Spout, SpoutCollector, TaskContext, one_stream_component,
};
use crate::builder::{BoltDeclarer, SpoutDeclarer, TopologyBuilder};
use crate::config::Config;
use crate::error::Result;
use crate::graph::{Endpoint, Role};
use crate::runtime::RichKind;
use crate::task::Ticket;
use crate::tuple::{NoOutput, Tuple};

type Request<Q, A> = (Q, Caller<A>);

impl TopologyBuilder {
    /// Adds a spout that emits the requests of `requester`. They are tracked even if the topology
    /// has no ackers.
    #[doc(alias = "DRPCSpout")]
    pub fn requests<Q: Tuple, A: Send + 'static>(
        &mut self,
        id: impl Into<String>,
        requester: &Requester<Q, A>,
    ) -> SpoutDeclarer<'_, RequestSpout<Q, A>> {
        let (queue, answers) = (requester.writer.queue.clone(), requester.answers.clone());
        let remote = requester.remote.clone();
        let mut endpoint = requester.endpoint("a source of requests", Role::Spout);
        endpoint
            .iter_mut()
            .for_each(|endpoint| endpoint.has_replies = true);
        self.spout_with(id, move |_| {
            let (queue, answers, remote) = (queue.clone(), answers.clone(), remote.clone());
            std::future::ready(Ok(RequestSpout {
                queue,
                answers,
                remote,
            }))
        })
        .config(Config::ACKERS, 1)
        .change(|spec| spec.endpoint = endpoint)
    }

    /// Adds a bolt that gives each input to the requests that it descends from. Subscribe it like
    /// any other. Inputs that belong to no request are acked and dropped.
    #[doc(alias = "ReturnResults")]
    pub fn replies<Q: Tuple, A: Clone + Send + 'static>(
        &mut self,
        id: impl Into<String>,
        requester: &Requester<Q, A>,
    ) -> BoltDeclarer<'_, ReplyBolt<A>, RichKind> {
        let endpoint = requester.endpoint("a sink of replies", Role::Bolt);
        let (answers, remote) = (requester.answers.clone(), requester.remote.clone());
        self.bolt_with(id, move |cx| {
            let remote = remote.clone().filter(|_| is_distributed(&cx));
            let encode =
                remote.map(|remote| Box::new(move |answer: &A| remote.encode(answer)) as _);
            std::future::ready(Ok(ReplyBolt {
                answers: answers.clone(),
                encode,
            }))
        })
        .change(|spec| spec.endpoint = endpoint)
    }
}

/// Sends a topology requests `Q` and awaits their answers `A`. An answer finds its request through
/// its anchors, so tuples need no request id.
///
/// A call returns when the request's whole tree is done. A caller may go away at any time: an
/// accepted request is still processed, and then forgotten. Clones, capacity and shutdown work as
/// for an [`Inlet`](super::Inlet).
///
/// ```
/// use storm_core::prelude::*;
/// use storm_core::service::Requester;
///
/// #[derive(Clone, Tuple)]
/// struct Word {
///     text: String,
/// }
///
/// #[derive(Clone, Tuple)]
/// struct Length {
///     bytes: usize,
/// }
///
/// #[bolt]
/// async fn measure(word: Word, out: &mut Output<Length>) {
///     out.emit(Length { bytes: word.text.len() }).await;
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<()> {
/// let lengths = Requester::<Word, Length>::new(100);
/// let mut t = TopologyBuilder::new();
/// let words = t.requests("words", &lengths).output();
/// let measured = t.bolt("measure", measure()).shuffle(&words).output();
/// t.replies("lengths", &lengths).shuffle(&measured);
/// let handle = t.build()?.start().await?;
///
/// assert_eq!(lengths.request(Word { text: "calm".into() }).await?.bytes, 4);
/// # Ok(())
/// # }
/// ```
#[doc(alias = "DRPCClient", alias = "LocalDRPC")]
pub struct Requester<Q, A> {
    writer: QueueWriter<Request<Q, A>>,
    answers: Arc<Answers<A>>,
    remote: Option<Arc<Remote<Q, A>>>,
}

impl<Q: Tuple, A: Send + 'static> Requester<Q, A> {
    /// One whose spout reads what `open` gives instead, where tasks are in several processes. Part of the
    /// unstable [`internal`](crate::internal).
    #[doc(hidden)]
    pub fn with_remote(
        capacity: usize,
        name: &str,
        open: impl Fn(&TaskContext) -> Result<BoxStream<'static, (Q, Caller<A>)>>
        + Send
        + Sync
        + 'static,
    ) -> Self
    where
        A: Serialize + DeserializeOwned,
    {
        Self {
            remote: Some(Arc::new(Remote::new(name, Box::new(open)))),
            ..Self::new(capacity)
        }
    }

    fn endpoint(&self, kind: &'static str, role: Role) -> Option<Endpoint> {
        let (mut endpoint, answers) = (
            self.writer.queue.endpoint(kind, role)?,
            self.answers.clone(),
        );
        endpoint.remote = self.remote.clone().map(|remote| {
            Box::new(move |root, bytes: &[u8]| {
                remote
                    .decode(bytes)?
                    .into_iter()
                    .for_each(|answer| answers.push(root, answer));
                Ok(())
            }) as _
        });
        Some(endpoint)
    }
}

impl<Q: Tuple, A> Requester<Q, A> {
    /// A requester where `capacity` requests, and at least one, can wait for the spout.
    pub fn new(capacity: usize) -> Self {
        Self {
            writer: QueueWriter::of(Queue::new(capacity)),
            answers: Answers::new(),
            remote: None,
        }
    }

    /// Waits for room, sends `request` and gives its answer: the first, if there are several.
    ///
    /// # Errors
    /// If the topology takes no more requests, or the tree fails, times out or has no answer.
    #[doc(alias = "execute")]
    pub async fn request(&self, request: Q) -> Result<A, RequestError> {
        first(self.request_all(request).await?)
    }

    /// Like [`request`](Self::request), but does not wait for room.
    ///
    /// # Errors
    /// As [`request`](Self::request), or if there is no room.
    pub async fn try_request(&self, request: Q) -> Result<A, RequestError> {
        let place = self.writer.queue.try_reserve(1);
        first(call(place.ok_or(RequestError::Full)?, request).await?)
    }

    /// Like [`request`](Self::request), but gives any number of answers, in the order of arrival.
    ///
    /// # Errors
    /// If the topology takes no more requests, or the tree fails or times out.
    pub async fn request_all(&self, request: Q) -> Result<Vec<A>, RequestError> {
        call(self.writer.queue.clone().reserve().await, request).await
    }
}

async fn call<Q, A>(place: Places<Request<Q, A>>, request: Q) -> Result<Vec<A>, RequestError> {
    let (caller, outcome) = oneshot::channel();
    (place.fill(request, |request| [(request, caller)])).map_err(|_| RequestError::Closed)?;
    let stopped = |_| Err(Failure::new(FailureKind::Stopped));
    (outcome.await.unwrap_or_else(stopped)).map_err(RequestError::Failed)
}

fn first<A>(answers: Vec<A>) -> Result<A, RequestError> {
    answers.into_iter().next().ok_or(RequestError::NoAnswer)
}

impl<Q, A> Clone for Requester<Q, A> {
    fn clone(&self) -> Self {
        Self {
            writer: self.writer.clone(),
            answers: self.answers.clone(),
            remote: self.remote.clone(),
        }
    }
}

impl<Q, A> fmt::Debug for Requester<Q, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Requester").finish_non_exhaustive()
    }
}

/// The spout of [`TopologyBuilder::requests`].
pub struct RequestSpout<Q, A> {
    queue: Arc<Queue<Request<Q, A>>>,
    answers: Arc<Answers<A>>,
    remote: Option<Arc<Remote<Q, A>>>,
}

one_stream_component!(RequestSpout<Q: Tuple, A: Send>, "default": Q);

#[diagnostic::do_not_recommend]
impl<Q: Tuple, A: Send + 'static> Spout for RequestSpout<Q, A> {
    type Item = Request<Q, A>;
    type Id = Call<A>;
    const ON_ATTEMPT: Option<fn(&mut Call<A>, Root)> = Some(Call::attempt);

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = Self::Item> + 'static> {
        Ok(match self.remote.as_ref().filter(|_| is_distributed(cx)) {
            Some(remote) => Either::Left((remote.open)(cx)?),
            None => Either::Right(self.queue.clone().stream()),
        })
    }

    async fn next(&mut self, entry: Self::Item, out: &mut SpoutCollector<Self>) -> Result<()> {
        let (request, caller) = entry;
        let call = Call::new(self.answers.clone(), caller);
        out.emit_tracked(request, call).await;
        Ok(())
    }

    async fn ack(&mut self, call: Call<A>, _: &mut SpoutCollector<Self>) -> Result<()> {
        call.conclude(Ok(()));
        Ok(())
    }

    async fn fail(
        &mut self,
        call: Call<A>,
        failure: Failure,
        _: &mut SpoutCollector<Self>,
    ) -> Result<()> {
        call.conclude(Err(failure));
        Ok(())
    }
}

/// The bolt of [`TopologyBuilder::replies`].
pub struct ReplyBolt<A> {
    answers: Arc<Answers<A>>,
    /// There if the spout is in another process.
    encode: Option<Box<Encode<A>>>,
}

type Encode<A> = dyn Fn(&A) -> Result<Vec<u8>> + Send + Sync;

one_stream_component!(ReplyBolt<A: Send>, "default": NoOutput);

impl<A: Clone + Send + 'static> RichBolt for ReplyBolt<A> {
    type Input = A;

    async fn execute(
        &mut self,
        answer: A,
        ticket: Ticket,
        _: &mut RichCollector<Self>,
    ) -> Result<()> {
        let sent = match &self.encode {
            Some(encode) => encode(&answer).and_then(|bytes| ticket.answer(bytes)),
            None => {
                self.answers.add(&ticket.trees(), answer);
                Ok(())
            }
        };
        match sent {
            Ok(()) => ticket.ack(),
            Err(error) => ticket.fail_with(format_args!("an answer cannot be sent: {error}")),
        }
        Ok(())
    }
}
