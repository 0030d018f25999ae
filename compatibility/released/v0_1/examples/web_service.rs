//! A word count inside an axum server.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::num::NonZeroU32;
use std::process::ExitCode;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use clap::Parser;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use storm_core::TopologyHandle;
use storm_core::prelude::*;
use storm_core::service::{Inlet, RequestError, Requester, TrySendError};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

const LARGEST_BODY: usize = 1 << 20;
const DRAIN_DEADLINE: Duration = Duration::from_secs(30);
/// How long clients get, after the drain, to take their responses.
const LAST_RESPONSES: Duration = Duration::from_secs(5);

/// Counts the words of lines that are posted to it, on 127.0.0.1.
///
/// POST /events takes lines of UTF-8 text, and answers once all are counted. It takes all or none:
/// 429 means that there is no room for now, and 413 that the body is over 1 MiB or has more lines
/// than --queue.
///
/// GET /count/WORD gives how often WORD has come. GET /metrics gives Prometheus text.
///
/// On SIGTERM or Ctrl-C it processes the lines that it has accepted, and exits.
#[derive(Parser)]
struct Args {
    /// The port to listen on; 0 picks a free one.
    #[arg(long, value_name = "N", default_value_t = 3000)]
    port: u16,
    /// How many lines may wait.
    #[arg(long, value_name = "LINES", default_value = "100000")]
    queue: NonZeroU32,
    /// Spend this long on each line, to see back-pressure and draining at work.
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 0)]
    delay: u64,
}

#[derive(Clone, Tuple)]
struct Line {
    text: String,
}

#[derive(Clone, Tuple)]
struct Word {
    word: Text,
}

#[derive(Clone, Tuple)]
struct Total {
    count: u64,
}

#[bolt]
async fn split(line: Line, out: &mut Output<Word>, delay: &Duration) {
    if !delay.is_zero() {
        tokio::time::sleep(*delay).await;
    }
    for word in line.text.split_whitespace() {
        out.emit(Word { word: word.into() }).await;
    }
}

enum Order {
    Add(Word),
    Tell(Word),
}

#[bolt(output = Total)]
#[derive(Default)]
struct Count {
    #[transient]
    counts: HashMap<Text, u64>,
}

impl BasicBolt for Count {
    type Input = Order;

    async fn execute(&mut self, order: Order, out: &mut Collector<Self>) -> Result<()> {
        match order {
            Order::Add(Word { word }) => *self.counts.entry(word).or_default() += 1,
            Order::Tell(Word { word }) => {
                let count = self.counts.get(&word).copied().unwrap_or(0);
                out.emit(Total { count }).await;
            }
        }
        Ok(())
    }
}

fn topology(
    events: &Inlet<Line>,
    queries: &Requester<Word, Total>,
    delay: Duration,
) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    // The backlog stays in the inlet, where it neither times out nor goes unnoticed.
    let in_flight = if delay.is_zero() { 1024 } else { 2 };
    let lines = t.inlet("events", events).max_pending(in_flight).output();
    let asked = t.requests("queries", queries).output();
    let split = t.bolt("split", split(delay)).parallelism(2);
    let words = split.shuffle(&lines).output();
    let totals = t
        .bolt("count", Count::default())
        .parallelism(2)
        .fields(&words.map(Order::Add), Word::WORD)
        .fields(&asked.map(Order::Tell), Word::WORD)
        .output();
    t.replies("answers", queries).shuffle(&totals);
    Ok(t.build()?)
}

#[derive(Clone)]
struct App {
    events: Inlet<Line>,
    queries: Requester<Word, Total>,
    topology: TopologyHandle,
    prometheus: PrometheusHandle,
}

fn plain(status: StatusCode, text: impl std::fmt::Display) -> Response {
    (status, format!("{text}\n")).into_response()
}

async fn post_events(State(app): State<App>, body: String) -> Response {
    let most = app.events.capacity();
    let lines: Vec<_> = (body.trim_start_matches('\u{feff}').lines())
        .filter(|text| !text.trim().is_empty())
        .take(most + 1)
        .map(|text| Line { text: text.into() })
        .collect();
    let count = lines.len();
    if count > most {
        let problem = format!("a request can have at most {most} lines");
        return plain(StatusCode::PAYLOAD_TOO_LARGE, problem);
    }
    let receipts = match app.events.try_send_all(lines) {
        Ok(receipts) => receipts,
        Err(full @ TrySendError::Full(_)) => return plain(StatusCode::TOO_MANY_REQUESTS, full),
        Err(closed) => return plain(StatusCode::SERVICE_UNAVAILABLE, closed),
    };
    for receipt in receipts {
        if let Err(failure) = receipt.await {
            return plain(
                StatusCode::INTERNAL_SERVER_ERROR,
                format!("a line {failure}"),
            );
        }
    }
    plain(StatusCode::OK, count)
}

async fn get_count(State(app): State<App>, Path(word): Path<Text>) -> Response {
    match app.queries.try_request(Word { word }).await {
        Ok(total) => plain(StatusCode::OK, total.count),
        Err(error @ RequestError::Full) => plain(StatusCode::TOO_MANY_REQUESTS, error),
        Err(error @ RequestError::Closed) => plain(StatusCode::SERVICE_UNAVAILABLE, error),
        Err(error) => plain(StatusCode::INTERNAL_SERVER_ERROR, error),
    }
}

async fn get_metrics(State(app): State<App>) -> impl IntoResponse {
    app.topology.publish_metrics();
    let format = [(header::CONTENT_TYPE, "text/plain; version=0.0.4")];
    (format, app.prometheus.render())
}

fn cancelled_by_signals() -> Result<CancellationToken> {
    let token = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, token) = (signal(kind)?, token.clone());
        tokio::spawn(async move {
            signals.recv().await;
            token.cancel();
        });
    }
    Ok(token)
}

async fn run(args: Args) -> Result<()> {
    let stop = cancelled_by_signals()?;
    let prometheus = PrometheusBuilder::new().install_recorder()?;
    let listener = (TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await)
        .map_err(|error| Error::from(error).context(format!("port {}", args.port)))?;

    let (events, queries) = (Inlet::new(args.queue.get() as usize), Requester::new(1024));
    let topology = topology(&events, &queries, Duration::from_millis(args.delay))?;
    let topology = topology.start().await?;
    let routes = Router::new()
        .route("/events", post(post_events))
        .route("/count/{word}", get(get_count))
        .route("/metrics", get(get_metrics))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .with_state(App {
            events,
            queries,
            topology: topology.clone(),
            prometheus,
        });
    println!("listening on http://{}", listener.local_addr()?);
    let server =
        axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned());
    let server = tokio::spawn(server.into_future());

    let ended = topology.shutdown_on(stop.cancelled(), DRAIN_DEADLINE).await;
    // If the topology has failed, the server goes too.
    stop.cancel();
    if let Ok(served) = tokio::time::timeout(LAST_RESPONSES, server).await {
        served??;
    }
    let summary = ended?;
    let processed = summary.stats().component("events").map_or(0, |c| c.acked());
    println!("processed {processed} events");
    if !summary.is_drained() {
        return Err(format!("could not drain within {DRAIN_DEADLINE:?}").into());
    }
    Ok(())
}

#[tokio::main]
pub async fn main() -> ExitCode {
    run(Args::parse()).await.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
