//! Round trips to a function that appends `!`, through Storm's DRPC server. One client calls every contender.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use storm_benches::harness::Run;
use storm_benches::on_tokio;
use storm_cluster::{DrpcClient, DrpcFunction};
use storm_core::prelude::*;

use crate::cluster::{Job, Kind, client_config};

const CALLERS: usize = 32;

#[derive(Clone, Tuple, Serialize, Deserialize)]
struct Phrase {
    text: String,
}

#[bolt]
async fn exclaim(phrase: Phrase, out: &mut Output<Phrase>) {
    out.emit(Phrase {
        text: phrase.text + "!",
    })
    .await;
}

pub fn topology(mut t: TopologyBuilder) -> Result<Topology> {
    let function = DrpcFunction::new(
        "exclaim",
        |argument| {
            Ok(Phrase {
                text: argument.into(),
            })
        },
        |answers: Vec<Phrase>| Ok(answers.into_iter().map(|it| it.text).collect()),
    );
    let requests = t.requests("requests", function.requester()).output();
    let answers = t.bolt("exclaim", exclaim()).shuffle(&requests).output();
    t.replies("replies", function.requester()).shuffle(&answers);
    Ok(t.build()?)
}

/// The times of the calls that so many callers make within `span`, each one after the other.
async fn call(client: &DrpcClient, callers: usize, span: Duration) -> Result<Vec<Duration>> {
    let end = Instant::now() + span;
    let each = (0..callers).map(async |caller| {
        let mut times = Vec::new();
        while Instant::now() < end {
            let (argument, start) = (format!("{caller} {}", times.len()), Instant::now());
            if client.execute("exclaim", &argument).await? != argument + "!" {
                return Err("an answer is wrong".into());
            }
            times.push(start.elapsed());
        }
        Result::<_>::Ok(times)
    });
    Ok(try_join_all(each).await?.concat())
}

pub fn run(submit: impl Fn(&Job) -> Result<()>) -> Result<Run> {
    let folder = tempfile::tempdir()?;
    let job = Job::new(folder.path(), 1, Kind::Drpc, 0)?;
    let [warm, measured] = [job.warm_secs, job.measured_secs].map(Duration::from_secs);
    job.run(submit, |_| {
        on_tokio(async {
            let client = DrpcClient::new(&client_config()?.merged())?;
            client.execute("exclaim", "").await?;
            call(&client, CALLERS, warm).await?;
            let rate =
                call(&client, CALLERS, measured).await?.len() as f64 / measured.as_secs_f64();
            let mut alone = call(&client, 1, measured).await?;
            alone.sort_unstable();
            let micros = |share: usize| alone[alone.len() * share / 100].as_secs_f64() * 1e6;
            Ok(Run::new(rate, ())
                .note("median µs of one caller", micros(50))
                .note("p99", micros(99)))
        })
    })
}
