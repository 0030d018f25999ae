//! Starting, pausing, restarting and ending.

use std::sync::Arc;

use storm_core::prelude::*;
use storm_core::{Health, RunError};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Emits a number each second, and notes every call.
#[spout(output = N)]
struct Diarist(#[shared] Log<String>);

impl Spout for Diarist {
    type Item = ();
    type Id = ();

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = ()> + 'static> {
        self.0.push("open".into());
        Ok(source::every(secs(1)))
    }

    async fn next(&mut self, (): (), out: &mut SpoutCollector<Self>) -> Result<()> {
        self.0.push("next".into());
        out.emit_tracked(N { n: 0 }, ()).await;
        Ok(())
    }

    async fn ack(&mut self, (): (), _: &mut SpoutCollector<Self>) -> Result<()> {
        self.0.push("ack".into());
        Ok(())
    }

    async fn fail(&mut self, (): (), failure: Failure, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.0.push(failure.to_string());
        Ok(())
    }

    async fn activate(&mut self, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.0.push("activate".into());
        Ok(())
    }

    async fn deactivate(&mut self, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.0.push("deactivate".into());
        Ok(())
    }

    async fn close(&mut self) -> Result<()> {
        self.0.push("close".into());
        Ok(())
    }
}

fn diary(delay_millis: u64) -> (Topology, Log<String>) {
    let (mut t, calls) = (TopologyBuilder::new(), Log::default());
    let stream = t.spout("diarist", Diarist(calls.clone())).output();
    t.bolt("slow", slow(millis(delay_millis))).shuffle(&stream);
    (t.build().unwrap(), calls)
}

#[tokio::test(start_paused = true)]
async fn a_cluster_pauses_resumes_and_drains_by_name() {
    let cluster = LocalCluster::new();
    let (topology, calls) = diary(300);
    cluster.submit("a", topology.clone()).await.unwrap();
    assert!(matches!(
        cluster.submit("a", topology).await,
        Err(RunError::NameInUse(_))
    ));
    cluster.submit("b", diary(1).0).await.unwrap();
    sleep(millis(100)).await;
    cluster.deactivate("a").unwrap();
    sleep(millis(5_400)).await;
    let health = |name| cluster.handle(name).unwrap().health();
    assert_eq!(
        (health("a"), health("b")),
        (Health::Inactive, Health::Running)
    );
    cluster.activate("a").unwrap();
    sleep(millis(100)).await;
    assert!(cluster.kill("a", secs(5)).await.unwrap().is_drained());
    let cycle = "activate next deactivate ack";
    assert_eq!(calls.all().join(" "), format!("open {cycle} {cycle} close"));

    assert!(matches!(cluster.activate("a"), Err(RunError::NotAlive(_))));
    cluster.submit("a", diary(1).0).await.unwrap();
    let ends = cluster.shutdown(secs(5)).await;
    assert!(ends.len() == 2 && ends.values().all(Result::is_ok) && cluster.names().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_missed_deadline_reports_what_was_left() {
    let (topology, calls) = diary(20_000);
    let handle = topology.start().await.unwrap();
    sleep(millis(2_500)).await;
    let start = Instant::now();
    let summary = handle.shutdown(secs(1)).await.unwrap();
    assert_eq!(start.elapsed(), secs(1));
    assert_eq!(
        (
            summary.is_drained(),
            summary.trees_left(),
            summary.tuples_left()
        ),
        (false, 3, 2)
    );
    let stopped = "stopped with the topology";
    assert_eq!(
        calls.all()[5..],
        ["deactivate", stopped, stopped, stopped, "close"]
    );
    assert_eq!(handle.health(), Health::Ended);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_stops_the_topology() {
    let (topology, calls) = diary(1);
    let handle = topology.start().await.unwrap();
    drop(handle.clone());
    sleep(millis(1_500)).await;
    drop(handle);
    sleep(secs(10)).await;
    assert_eq!(
        calls.all().join(" "),
        "open activate next ack next ack close"
    );
    assert_eq!(
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks(),
        0
    );
}

#[tokio::test(start_paused = true)]
async fn what_prepare_and_cleanup_emit_arrives_in_order() {
    #[bolt(output = N)]
    struct Bracket(u64);
    impl BasicBolt for Bracket {
        type Input = N;
        async fn prepare(&mut self, _: &TaskContext, out: &mut Collector<Self>) -> Result<()> {
            out.emit(N { n: self.0 }).await;
            Ok(())
        }
        async fn execute(&mut self, input: N, out: &mut Collector<Self>) -> Result<()> {
            out.emit(input).await;
            Ok(())
        }
        async fn cleanup(&mut self, out: &mut Collector<Self>) -> Result<()> {
            sleep(secs(60)).await;
            out.emit(N { n: self.0 + 1 }).await;
            Ok(())
        }
    }
    let (mut t, numbers, _) = numbers(2);
    let log = Log::default();
    t.config_mut().set_queue_size(1);
    let inner = t.bolt("inner", Bracket(10)).shuffle(&numbers).output();
    let outer = t.bolt("outer", Bracket(20)).shuffle(&inner).output();
    t.bolt("record", record(log.clone())).shuffle(&outer);
    assert!(run(t).await.is_drained());
    assert_eq!(log.all(), [20, 10, 0, 1, 11, 21]);
}

#[tokio::test(start_paused = true)]
async fn a_bolt_releases_again_after_a_replay() {
    #[bolt]
    struct FailFirstRound(#[transient] Vec<Ticket>, #[transient] bool);
    impl RichBolt for FailFirstRound {
        type Input = N;
        async fn execute(
            &mut self,
            _: N,
            ticket: Ticket,
            _: &mut RichCollector<Self>,
        ) -> Result<()> {
            self.0.push(ticket);
            Ok(())
        }
        async fn exhausted(&mut self, _: &mut RichCollector<Self>) -> Result<()> {
            let settle = if std::mem::replace(&mut self.1, true) {
                Ticket::ack
            } else {
                Ticket::fail
            };
            self.0.drain(..).for_each(settle);
            Ok(())
        }
    }
    let (mut t, numbers, heard) = numbers(3);
    t.retry(&numbers, Retry::times(1));
    t.bolt("hold", FailFirstRound(Vec::new(), false))
        .shuffle(&numbers);
    let start = Instant::now();
    run(t).await;
    assert_eq!(
        (heard.acked(), start.elapsed()),
        (vec![0, 1, 2], millis(100))
    );
}

#[tokio::test(start_paused = true)]
async fn starting_returns_the_error_of_a_factory_and_closes_the_rest() {
    let (mut t, calls) = (TopologyBuilder::new(), Log::default());
    let stream = t.spout("diarist", Diarist(calls.clone())).output();
    let connect = async |cx: TaskContext| -> Result<ForwardFn> {
        sleep(secs(1)).await;
        Err(format!("no route to {}", cx.config().get::<String>("db")?.unwrap()).into())
    };
    t.bolt_with("store", connect)
        .config("db", "primary")
        .shuffle(&stream);
    let cluster = LocalCluster::new();
    let error = cluster.submit("a", t.build().unwrap()).await.unwrap_err();
    assert_eq!(error.to_string(), "store (task 2): no route to primary");
    assert_eq!(
        (calls.all().join(" "), cluster.names()),
        ("open close".to_owned(), vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn restarts_back_off_up_to_their_limit() {
    #[bolt]
    async fn hopeless(_: N) {
        crash();
    }
    let (mut t, numbers, heard) = numbers(10);
    t.config_mut()
        .set_restart_limit(3)
        .set_max_spout_pending(10);
    t.bolt("hopeless", hopeless()).shuffle(&numbers);
    let start = Instant::now();
    let handle = t.build().unwrap().start().await.unwrap();
    sleep(millis(5)).await;
    assert_eq!(handle.health(), Health::Recovering);
    let error = handle.wait().await.unwrap_err().to_string();
    assert!(
        error.contains("hopeless (task 1): passed its limit of 3 restarts"),
        "{error}"
    );
    let times: Vec<_> = heard
        .all()
        .iter()
        .map(|heard| (heard.at - start).as_millis())
        .collect();
    assert_eq!((&times[..4], times.len()), (&[0, 10, 30, 70][..], 10));
    assert_eq!(handle.health(), Health::Failed);
}

#[tokio::test(start_paused = true)]
async fn a_spout_that_panics_is_opened_again_and_its_trees_go_on() {
    #[spout]
    async fn shaky(out: &mut SpoutOutput<N>, #[shared] lives: &Log<()>) {
        lives.push(());
        out.emit_tracked(N { n: 0 }, ()).await;
        if lives.len() < 3 {
            crash();
        }
    }
    let mut t = TopologyBuilder::new();
    let stream = t.spout("shaky", shaky(Log::default())).output();
    t.bolt("slow", slow(secs(1))).shuffle(&stream);
    let summary = run(t).await;
    let spout = summary.stats().component("shaky").unwrap();
    assert_eq!((spout.restarts, spout.acked()), (2, 3));
}

#[tokio::test(start_paused = true)]
async fn an_endless_function_spout_pauses_and_drains() {
    #[spout]
    async fn metronome(out: &mut SpoutOutput<N>) {
        loop {
            out.emit_tracked(N { n: 0 }, ()).await;
            sleep(secs(1)).await;
        }
    }
    let (mut t, log) = (TopologyBuilder::new(), Log::default());
    let stream = t.spout("metronome", metronome()).output();
    t.bolt("record", record(log.clone())).shuffle(&stream);
    let handle = t.build().unwrap().start().await.unwrap();
    sleep(millis(1_500)).await;
    handle.deactivate();
    sleep(secs(10)).await;
    assert_eq!(log.len(), 2);
    handle.activate();
    let summary = handle
        .shutdown_on(sleep(millis(500)), secs(1))
        .await
        .unwrap();
    assert!(summary.is_drained() && log.len() == 3);
}

#[tokio::test(start_paused = true)]
async fn debug_mode_logs_emits_and_acks_and_no_ackers_warns() {
    let file = Arc::new(tempfile::NamedTempFile::new().unwrap());
    let writer = Arc::new(file.reopen().unwrap());
    let subscriber = tracing_subscriber::fmt()
        .with_writer(writer)
        .with_ansi(false)
        .finish();
    let _guard = tracing::subscriber::set_default(subscriber);
    for ackers in [1, 0] {
        let (mut t, numbers, _) = numbers(2);
        t.config_mut().set_debug(ackers == 1).set_ackers(ackers);
        t.bolt("sink", record(Log::default())).shuffle(&numbers);
        run(t).await;
    }
    let log = std::fs::read_to_string(file.path()).unwrap();
    for (event, times) in [
        (r#"emit component="numbers" stream="default" tuple=[1]"#, 1),
        (r#"ack component="sink""#, 2),
        (r#"ack component="numbers""#, 2),
        ("there are no ackers", 1),
    ] {
        assert_eq!(log.matches(event).count(), times, "{event} in\n{log}");
    }
}
