//! Serving a function.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::{BoxStream, select_all};
use serde::Serialize;
use serde::de::DeserializeOwned;
use storm_core::internal::Caller;
use storm_core::service::{RequestError, Requester};
use storm_core::{Error, Result, TaskContext, Tuple};
use tokio::sync::oneshot;

use super::invocations::{self, Invocation};
use super::servers::Servers;
use crate::rpc::settings::JAAS_FILE;

/// A worker's own JAAS file is its JVM's, and names the cluster's principal.
const OWN_JAAS_FILE: &str = "rust.drpc.login.config";
/// How many requests can wait for an embedded topology.
const CAPACITY: usize = 1024;

/// A function that a topology serves: on Storm to the callers of the cluster's DRPC servers, and embedded to
/// its [`Requester`].
///
/// Wire it with [`requests`](storm_core::TopologyBuilder::requests) and
/// [`replies`](storm_core::TopologyBuilder::replies). A request may fan out, and its result is made of all its
/// answers once its whole tree is done. If the tree fails, the caller hears at once, with the reason.
///
/// ```
/// use storm_cluster::DrpcFunction;
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple, serde::Serialize, serde::Deserialize)]
/// struct Words {
///     text: String,
/// }
///
/// #[bolt]
/// async fn split(line: Words, out: &mut Output<Words>) {
///     for word in line.text.split(' ') {
///         out.emit(Words { text: word.into() }).await;
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<()> {
/// let count = DrpcFunction::new(
///     "count",
///     |arguments| Ok(Words { text: arguments.into() }),
///     |words: Vec<Words>| Ok(words.len().to_string()),
/// );
/// let mut t = TopologyBuilder::new();
/// let lines = t.requests("lines", count.requester()).output();
/// let words = t.bolt("split", split()).shuffle(&lines).output();
/// t.replies("words", count.requester()).shuffle(&words);
///
/// let _running = t.build()?.start().await?;
/// assert_eq!(count.execute("calm before the storm").await?, "4");
/// # Ok(()) }
/// ```
#[doc(
    alias = "DRPCSpout",
    alias = "LinearDRPCTopologyBuilder",
    alias = "LocalDRPC"
)]
pub struct DrpcFunction<Q, A> {
    requester: Requester<Q, A>,
    text: Arc<TextForms<Q, A>>,
}

type Parse<Q> = dyn Fn(&str) -> Result<Q> + Send + Sync;
type Gather<A> = dyn Fn(Vec<A>) -> Result<String> + Send + Sync;

struct TextForms<Q, A> {
    name: String,
    parse: Box<Parse<Q>>,
    gather: Box<Gather<A>>,
}

impl<Q: Tuple, A: Serialize + DeserializeOwned + Send + 'static> DrpcFunction<Q, A> {
    /// `parse` makes the request from a caller's arguments, and `gather` makes the result from its answers, in
    /// the order of their arrival. An error of either fails the call.
    pub fn new(
        name: impl Into<String>,
        parse: impl Fn(&str) -> Result<Q> + Send + Sync + 'static,
        gather: impl Fn(Vec<A>) -> Result<String> + Send + Sync + 'static,
    ) -> Self {
        let text = Arc::new(TextForms {
            name: name.into(),
            parse: Box::new(parse),
            gather: Box::new(gather),
        });
        let served = text.clone();
        Self {
            requester: Requester::with_remote(CAPACITY, &text.name, move |cx| {
                served.clone().requests(cx)
            }),
            text,
        }
    }

    /// A function whose arguments are a `Q` in JSON, and whose result is its first answer in JSON.
    pub fn json(name: impl Into<String>) -> Self
    where
        Q: DeserializeOwned,
    {
        Self::new(
            name,
            |arguments| Ok(serde_json::from_str(arguments)?),
            |answers| {
                Ok(serde_json::to_string(
                    answers.first().ok_or(RequestError::NoAnswer)?,
                )?)
            },
        )
    }
}

impl<Q: Tuple, A: Send + 'static> DrpcFunction<Q, A> {
    /// What the builder takes, and what asks an embedded topology without going through text.
    pub fn requester(&self) -> &Requester<Q, A> {
        &self.requester
    }

    /// Asks the embedded topology as a DRPC client would ask the submitted one.
    ///
    /// # Errors
    /// Those of `parse`, [`Requester::request_all`] and `gather`.
    pub async fn execute(&self, arguments: &str) -> Result<String> {
        let answers = self
            .requester
            .request_all(self.text.parse(arguments)?)
            .await?;
        self.text.gather(answers)
    }
}

impl<Q: Send + 'static, A: Send + 'static> TextForms<Q, A> {
    fn parse(&self, arguments: &str) -> Result<Q> {
        guarded(|| (self.parse)(arguments))
            .map_err(|error| error.context(format_args!("the arguments of `{}`", self.name)))
    }

    fn gather(&self, answers: Vec<A>) -> Result<String> {
        guarded(|| (self.gather)(answers))
    }

    /// Each task asks every server.
    fn requests(self: Arc<Self>, cx: &TaskContext) -> Result<BoxStream<'static, (Q, Caller<A>)>> {
        let mut config = cx.config().clone();
        if let Some(path) = config.get::<String>(OWN_JAAS_FILE)? {
            config.set(JAAS_FILE, path);
        }
        let servers = Arc::new(Servers::new(&config, "drpc.invocations", 3773)?);
        let each = servers.addresses.iter().map(|address| {
            let cx = cx.clone();
            invocations::fetch(servers.clone(), address.clone(), &self.name, move |error| {
                cx.report_error(error)
            })
        });
        Ok(select_all(each)
            .filter_map(move |invocation| std::future::ready(self.accept(invocation)))
            .boxed())
    }

    fn accept(self: &Arc<Self>, invocation: Invocation) -> Option<(Q, Caller<A>)> {
        let request = match self.parse(&invocation.arguments) {
            Ok(request) => request,
            Err(error) => {
                tokio::spawn(invocation.conclude(Err(error)));
                return None;
            }
        };
        let (own, (caller, outcome)) = (self.clone(), oneshot::channel());
        tokio::spawn(async move {
            let result = match outcome.await {
                Ok(Ok(answers)) => own.gather(answers),
                Ok(Err(failure)) => Err(RequestError::Failed(failure).into()),
                Err(_) => Err(RequestError::Closed.into()),
            };
            invocation.conclude(result).await;
        });
        Some((request, caller))
    }
}

/// A panic must cost only its own caller, and that one must hear of it.
fn guarded<T>(user_code: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(user_code))
        .unwrap_or_else(|_| Err(Error::from("the function has panicked")))
}

impl<Q, A> Clone for DrpcFunction<Q, A> {
    fn clone(&self) -> Self {
        Self {
            requester: self.requester.clone(),
            text: self.text.clone(),
        }
    }
}

impl<Q, A> fmt::Debug for DrpcFunction<Q, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DrpcFunction")
            .field(&self.text.name)
            .finish()
    }
}
