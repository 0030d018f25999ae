//! Fetching the requests that wait at one DRPC server, and returning their results.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use storm_core::Result;
use storm_core::service::RequestError;
use tokio::sync::{Mutex, Notify, oneshot};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::DrpcError;
use super::servers::Servers;
use crate::rpc::thrift::Struct;
use crate::rpc::{Address, Connection};

/// The server has no long poll. Storm's own spout asks as often.
const POLL_PAUSE: Duration = Duration::from_millis(1);
const IDLE_POLL_PAUSE: Duration = Duration::from_millis(5);
const IDLE_AFTER: Duration = Duration::from_secs(10);
/// A caller that has its result often asks again at once, so there is no pause for this long.
const EAGER_FOR: Duration = Duration::from_micros(500);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
/// A request that was fetched as the spout paused fails after this, so that its caller can try again.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Requests that are fetched together share their packs, and so the cost of each hop.
const MOST_TOGETHER: usize = 16;
/// Of Storm's `DRPCExceptionType`.
const FAILED_REQUEST: i32 = 3;
const MAX_REASON_BYTES: usize = 8 << 10;

type Report = dyn Fn(DrpcError) + Send + Sync;

struct Server {
    servers: Arc<Servers>,
    address: Address,
    function: String,
    report: Box<Report>,
    concluded: Notify,
    /// The results since the last fetch. Each has left room in the topology for another request.
    room: AtomicUsize,
}

/// Connections to one run of a server. The next run uses the same ids again, so a result must never reach it.
struct Session {
    server: Arc<Server>,
    fetching: Mutex<Option<Connection>>,
    returning: Mutex<Option<Connection>>,
}

/// A request whose caller is waiting.
pub(super) struct Invocation {
    pub(super) arguments: String,
    id: String,
    session: Arc<Session>,
}

/// Fetches only while the stream is polled, so a spout that is paused leaves the requests to others.
pub(super) fn fetch(
    servers: Arc<Servers>,
    address: Address,
    function: &str,
    report: impl Fn(DrpcError) + Send + Sync + 'static,
) -> BoxStream<'static, Invocation> {
    let server = Arc::new(Server {
        servers,
        address,
        function: function.to_owned(),
        report: Box::new(report),
        concluded: Notify::new(),
        room: AtomicUsize::new(0),
    });
    let poller = Poller {
        server,
        session: None,
        offered: Vec::new().into_iter(),
        last_result: Instant::now(),
        has_reported: false,
    };
    stream::unfold(poller, |mut poller| async {
        Some((poller.next().await, poller))
    })
    .boxed()
}

/// A reply to a fetch, and the way to tell that it was taken in time.
type Offer = (Result<Option<Invocation>, DrpcError>, oneshot::Sender<()>);

struct Poller {
    server: Arc<Server>,
    session: Option<Arc<Session>>,
    offered: std::vec::IntoIter<Offer>,
    last_result: Instant,
    /// An outage is reported once.
    has_reported: bool,
}

impl Poller {
    async fn next(&mut self) -> Invocation {
        loop {
            let fetched = self.poll().await;
            let has_reported = std::mem::replace(&mut self.has_reported, fetched.is_err());
            match fetched {
                Ok(Some(invocation)) => return invocation,
                Ok(None) => self.pause().await,
                Err(error) => {
                    self.session = None;
                    if !has_reported {
                        (self.server.report)(error);
                    }
                    sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
    }

    async fn pause(&mut self) {
        let quiet = self.last_result.elapsed();
        if quiet < EAGER_FOR {
            return;
        }
        let pause = if quiet < IDLE_AFTER {
            POLL_PAUSE
        } else {
            IDLE_POLL_PAUSE
        };
        if timeout(pause, self.server.concluded.notified())
            .await
            .is_ok()
        {
            self.last_result = Instant::now();
        }
    }

    async fn poll(&mut self) -> Result<Option<Invocation>, DrpcError> {
        if self.offered.len() == 0 {
            self.offered = self.fetch_some().await?.into_iter();
        }
        self.offered.next().map_or(Ok(None), |(fetched, take)| {
            fetched.map(|invocation| invocation.filter(|_| take.send(()).is_ok()))
        })
    }

    async fn fetch_some(&mut self) -> Result<Vec<Offer>, DrpcError> {
        let session = match &self.session {
            Some(session) => session.clone(),
            None => {
                let fetching = Some(self.server.connect().await?).into();
                self.session
                    .insert(Arc::new(Session {
                        server: self.server.clone(),
                        fetching,
                        returning: Mutex::default(),
                    }))
                    .clone()
            }
        };
        let most = self.server.room.swap(0, Relaxed).clamp(1, MOST_TOGETHER);
        // The stream may not be polled again for long, so a task of its own sees the calls through.
        let (offer, offered) = oneshot::channel();
        tokio::spawn(session.offer(most, offer));
        Ok(offered.await.unwrap_or_default())
    }
}

impl Server {
    async fn connect(&self) -> Result<Connection, DrpcError> {
        self.servers.connect(&self.address).await
    }

    /// A connection that has failed is taken out of its place.
    async fn call(
        &self,
        place: &mut Option<Connection>,
        method: &str,
        arguments: Struct,
    ) -> Result<Struct, DrpcError> {
        let lost = || {
            self.address
                .blame(std::io::Error::from(std::io::ErrorKind::ConnectionAborted))
        };
        let mut connection = place.take().ok_or_else(lost)?;
        let reply = self
            .servers
            .call(&mut connection, method, arguments, 1)
            .await;
        if matches!(reply, Ok(_) | Err(DrpcError::TooLarge { .. })) {
            *place = Some(connection);
        }
        reply
    }
}

impl Session {
    /// Fetches up to `most` requests, and fails those that are not taken in time.
    async fn offer(self: Arc<Self>, most: usize, to: oneshot::Sender<Vec<Offer>>) {
        let (mut offers, mut waiting) = (Vec::new(), Vec::new());
        while offers.len() < most && offers.len() == waiting.len() {
            let (fetched, (take, taken)) = (self.fetch().await, oneshot::channel());
            if let Ok(Some(invocation)) = &fetched {
                waiting.push((invocation.id.clone(), taken));
            }
            offers.push((fetched, take));
        }
        let _ = to.send(offers);
        let deadline = Instant::now() + LONGEST_WAIT;
        for (id, taken) in waiting {
            if !matches!(timeout_at(deadline, taken).await, Ok(Ok(()))) {
                self.conclude(&id, Err(RequestError::Full.into())).await;
            }
        }
    }

    async fn fetch(self: &Arc<Self>) -> Result<Option<Invocation>, DrpcError> {
        let arguments = Struct::new().with(1, &*self.server.function);
        let reply = self
            .server
            .call(&mut *self.fetching.lock().await, "fetchRequest", arguments)
            .await?;
        let text = |id| reply.field(0)?.as_struct()?.field(id)?.as_text();
        let (arguments, id) = text(1)
            .and_then(|arguments| Ok((arguments, text(2)?)))
            .map_err(|error| self.server.address.blame(error))?;
        Ok((!id.is_empty()).then(|| Invocation {
            arguments,
            id,
            session: self.clone(),
        }))
    }

    async fn conclude(&self, id: &str, result: Result<String>) {
        let request = || Struct::new().with(1, id);
        let fail = |reason: String| {
            let reason = &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)];
            self.send(
                "failRequestV2",
                request().with(2, Struct::new().with(1, reason).with(2, FAILED_REQUEST)),
            )
        };
        let sent = match result {
            Ok(result) => match self.send("result", request().with(2, &*result)).await {
                Err(error @ DrpcError::TooLarge { .. }) => {
                    fail(format!("the result cannot be returned: {error}")).await
                }
                sent => sent,
            },
            Err(error) => fail(error.to_string()).await,
        };
        self.server.concluded.notify_one();
        if let Err(error) = sent {
            (self.server.report)(error);
        }
    }

    async fn send(&self, method: &str, arguments: Struct) -> Result<(), DrpcError> {
        let mut returning = self.returning.lock().await;
        // A server or a firewall may have closed it for being idle.
        if returning.is_some() {
            match self
                .server
                .call(&mut returning, method, arguments.clone())
                .await
            {
                Err(DrpcError::Unreachable { .. } | DrpcError::TimedOut { .. }) => {}
                sent => return sent.map(drop),
            }
        }
        let connection = self.server.connect().await?;
        // If the older connection still works, the new one is to the same run. No request has an empty id.
        self.server
            .call(
                &mut *self.fetching.lock().await,
                "failRequest",
                Struct::new().with(1, ""),
            )
            .await?;
        *returning = Some(connection);
        self.server
            .call(&mut returning, method, arguments)
            .await
            .map(drop)
    }
}

impl Invocation {
    pub(super) async fn conclude(self, result: Result<String>) {
        self.session.server.room.fetch_add(1, Relaxed);
        self.session.conclude(&self.id, result).await;
    }
}
