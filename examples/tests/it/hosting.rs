//! A topology beside the libraries that services use.

use std::sync::Arc;
use std::time::Duration;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use storm_core::prelude::*;
use storm_core::service::Inlet;
use storm_core::{Health, TopologyHandle};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Tuple)]
struct Job {
    millis: u64,
}

#[bolt]
async fn work(job: Job) -> Result<()> {
    if job.millis == 0 {
        return Err("an empty job".into());
    }
    sleep(Duration::from_millis(job.millis)).await;
    Ok(())
}

async fn start() -> Result<(Inlet<Job>, TopologyHandle)> {
    let inlet = Inlet::new(10);
    let mut t = TopologyBuilder::new();
    let jobs = t.inlet("jobs", &inlet).output();
    t.bolt("work", work()).shuffle(&jobs);
    Ok((inlet, t.build()?.start().await?))
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_token_drains_it_from_another_task() -> Result<()> {
    let (inlet, handle) = start().await?;
    let token = CancellationToken::new();
    let (own, cancelled) = (handle.clone(), token.clone().cancelled_owned());
    let ended = tokio::spawn(async move { own.shutdown_on(cancelled, MINUTE).await });
    sleep(MINUTE).await;
    assert_eq!(handle.health(), Health::Running);

    let receipt = inlet.send(Job { millis: 5_000 }).await?;
    token.cancel();
    assert!(ended.await??.is_drained());
    assert_eq!((receipt.await, handle.health()), (Ok(()), Health::Ended));
    Ok(())
}

#[bolt]
async fn wait_for(_: Job, #[shared] begun: &CancellationToken, #[shared] go: &Arc<Semaphore>) {
    begun.cancel();
    go.acquire().await.unwrap().forget();
}

#[tokio::test]
async fn its_end_shuts_axum_down_after_the_last_response() -> Result<()> {
    let (begun, go) = (CancellationToken::new(), Arc::new(Semaphore::new(0)));
    let inlet = Inlet::new(1);
    let mut t = TopologyBuilder::new();
    let jobs = t.inlet("jobs", &inlet).output();
    (t.bolt("wait", wait_for(begun.clone(), go.clone()))).shuffle(&jobs);
    let handle = t.build()?.start().await?;

    let submit = move || async move {
        let receipt = inlet.send(Job { millis: 0 }).await.unwrap();
        format!("{:?}", receipt.await)
    };
    let routes = axum::Router::new().route("/", axum::routing::get(submit));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut client = TcpStream::connect(listener.local_addr()?).await?;
    let own = handle.clone();
    let server = axum::serve(listener, routes);
    let server = server.with_graceful_shutdown(async move { _ = own.wait().await });
    let server = tokio::spawn(server.into_future());

    client
        .write_all(b"GET / HTTP/1.1\r\nHost: test\r\n\r\n")
        .await?;
    begun.cancelled().await;
    let (ended, ()) = tokio::join!(biased; handle.shutdown(MINUTE), async { go.add_permits(1) });
    assert!(ended?.is_drained());
    server.await??;
    let mut response = String::new();
    client.read_to_string(&mut response).await?;
    assert!(response.ends_with("Ok(())"), "{response}");
    Ok(())
}

/// The value of the one series of this name that has all of `labels`.
fn value(prometheus: &PrometheusHandle, name: &str, labels: &[&str]) -> f64 {
    let text = prometheus.render();
    let series: Vec<_> = (text.lines())
        .filter(|line| line.starts_with(&format!("{name}{{")))
        .filter(|line| labels.iter().all(|label| line.contains(label)))
        .collect();
    assert_eq!(series.len(), 1, "{name} {labels:?} in\n{text}");
    series[0].rsplit(' ').next().unwrap().parse().unwrap()
}

#[tokio::test(start_paused = true)]
async fn metrics_follow_by_themselves_and_add_up_over_runs() -> Result<()> {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let value = |name, labels: &[&str]| value(&recorder.handle(), name, labels);

    let (inlet, handle) = start().await?;
    let jobs = [0, 20, 400, 5_000].map(|millis| Job { millis });
    inlet.try_send_all(jobs.into())?;
    sleep(Duration::from_secs(3)).await;
    assert_eq!(value("storm_pending_trees", &["jobs"]), 1.0);
    sleep(MINUTE).await;
    assert_eq!(value("storm_pending_trees", &["jobs"]), 0.0);
    assert_eq!(value("storm_executed_total", &[r#"source="jobs""#]), 4.0);
    assert_eq!(value("storm_acked_total", &[]), 3.0);
    assert_eq!(value("storm_failed_total", &[r#"reason="failed""#]), 1.0);
    assert_eq!(value("storm_trees_failed_total", &["timed_out"]), 0.0);
    assert_eq!(value("storm_busy_microseconds_total", &["work"]), 5.42e6);
    let bucket = "storm_complete_latency_seconds_bucket";
    for (bound, count) in [("0.01", 0.0), ("0.025", 1.0), ("0.5", 2.0), ("+Inf", 3.0)] {
        assert_eq!(value(bucket, &[&format!(r#"le="{bound}""#)]), count);
    }
    let sum = value("storm_complete_latency_seconds_sum", &[]);
    assert!((sum / 5.86 - 1.0).abs() < 0.01, "{sum}");
    handle.shutdown(MINUTE).await?;

    let (inlet, handle) = start().await?;
    inlet.try_send(Job { millis: 1 })?;
    handle.shutdown(MINUTE).await?;
    assert_eq!(value("storm_trees_acked_total", &[]), 4.0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn metrics_leave_no_timer_running_in_an_idle_topology() -> Result<()> {
    let (inlet, _handle) = start().await?;
    inlet.send(Job { millis: 1 }).await?.await?;
    sleep(MINUTE).await;
    // A paused clock jumps to the next timer whenever the runtime waits for this thread.
    let (start, (sender, receiver)) = (Instant::now(), tokio::sync::oneshot::channel());
    std::thread::spawn(|| {
        std::thread::sleep(Duration::from_millis(50));
        sender.send(())
    });
    receiver.await?;
    assert_eq!(start.elapsed(), Duration::ZERO);
    Ok(())
}

#[bolt(concurrency = 2)]
async fn chatter(job: Job) -> Result<()> {
    tracing::info!("at work");
    Err(format!("job {} went wrong", job.millis).into())
}

#[tokio::test(start_paused = true)]
async fn tracing_events_name_component_and_task() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let subscriber = tracing_subscriber::fmt().with_writer(Arc::new(file.reopen()?));
    let _installed = tracing::subscriber::set_default(subscriber.with_ansi(false).finish());
    let mut t = TopologyBuilder::new();
    let jobs = t.spout_iter("jobs", [Job { millis: 7 }]).output();
    t.bolt("chatter", chatter()).parallelism(2).all(&jobs);
    t.build()?.run().await?;

    let log = std::fs::read_to_string(file.path())?;
    for event in ["at work", "job 7 went wrong"] {
        for task in [1, 2] {
            let names = format!(r#"component="chatter" task={task}"#);
            let is_named = |line: &str| line.contains(event) && line.contains(&names);
            assert!(log.lines().any(is_named), "{event}, {names} in\n{log}");
        }
    }
    Ok(())
}
