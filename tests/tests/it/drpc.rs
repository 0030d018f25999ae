//! DRPC on Storm's own server: Storm's reach example, failures, a restart, and what `status` sees of it.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use storm_cluster::{DrpcClient, DrpcError, DrpcFunction};
use storm_core::prelude::*;
use storm_tests::{Case, Journal, Process, Run, client_config, folder};

pub(crate) fn cases() -> Vec<Case> {
    vec![
        Case::on_storm("drpc", topology, check),
        Case::on_storm("drpc_checkpoints", counting, check_checkpoints),
    ]
}

#[derive(Clone, Tuple, Serialize, Deserialize)]
struct Id {
    number: u32,
}

/// The link `n` was posted by the users below `n`.
#[bolt]
async fn posters(link: Id, out: &mut Output<Id>) -> Result<()> {
    if link.number == 13 {
        return Err("no such link".into());
    }
    for number in 0..link.number {
        out.emit(Id { number }).await;
    }
    Ok(())
}

/// Each user has three followers, of whom the next user has two as well.
#[bolt]
async fn followers(user: Id, out: &mut Output<Id>) {
    for number in user.number..user.number + 3 {
        out.emit(Id { number }).await;
    }
}

fn topology(_: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.config_mut()
        .set_workers(2)
        .set_message_timeout(Duration::from_secs(120));
    let reach = DrpcFunction::new(
        "reach",
        |link| {
            Ok(Id {
                number: link.parse()?,
            })
        },
        |all: Vec<Id>| match BTreeSet::from_iter(all.iter().map(|it| it.number)).len() {
            16 => Ok("x".repeat(2 << 20)),
            reached => Ok(reached.to_string()),
        },
    );
    let links = t
        .requests("links", reach.requester())
        .parallelism(2)
        .output();
    // The two functions share a bolt, and each must get only its own answers.
    let first = DrpcFunction::<Id, Id>::json("first-follower");
    let asked = t.requests("users", first.requester()).output();
    let users = t.bolt("posters", posters()).shuffle(&links).output();
    let all = t
        .bolt("followers", followers())
        .parallelism(2)
        .shuffle(&users)
        .shuffle(&asked)
        .output();
    t.replies("reached", reach.requester())
        .parallelism(2)
        .fields(&all, Id::NUMBER);
    t.replies("first", first.requester()).global(&all);
    Ok(t.build()?)
}

fn check(run: &Run) {
    let (storm, runtime) = (
        run.storm().unwrap(),
        tokio::runtime::Runtime::new().unwrap(),
    );
    let mut config = client_config();
    config.set("drpc.request.timeout.secs", 180);
    let client = DrpcClient::new(&config.merged()).unwrap();
    let reach = |link: &str| runtime.block_on(client.execute("reach", link));
    assert_eq!(reach("2000").unwrap(), "2002");
    assert_eq!(reach("0").unwrap(), "0");
    let first: Id = runtime
        .block_on(client.call("first-follower", &Id { number: 7 }))
        .unwrap();
    assert_eq!(first.number, 7);
    let links = Vec::from_iter((20..70).map(|link: u32| link.to_string()));
    let all = runtime.block_on(join_all(
        links.iter().map(|link| client.execute("reach", link)),
    ));
    assert!(
        all.into_iter()
            .map(Result::unwrap)
            .eq((22..72).map(|reached: u32| reached.to_string()))
    );
    for (link, expected) in [
        ("13", "the request failed by posters: no such link"),
        ("many", "the arguments of `reach`: invalid digit"),
        ("14", "`drpc.max_buffer_size` allows"),
    ] {
        let error = reach(link).unwrap_err();
        assert!(
            matches!(error, DrpcError::Failed { .. }) && error.to_string().contains(expected),
            "{error}"
        );
    }

    let users = 2_000 + (20..70).sum::<u64>() + 14;
    run.until("`status` has every record, and the failure", || {
        let all = storm.info().components;
        let failures = all["links"]
            .load
            .as_ref()
            .and_then(|load| load.failures.get("failed").copied());
        (
            all["posters"].emitted.get("default"),
            all["reached"].executed,
            failures,
        ) == (Some(&users), (users + 1) * 3, Some(1))
    });
    storm.assert_tasks_use_at_most(64 << 20);

    let path = format!(
        "{}/lib/*:{}",
        folder("STORM_HOME").display(),
        folder("STORM_CONF_DIR").display()
    );
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/java/Caller.java");
    let mut java = Command::new("java");
    java.args([
        "-XX:TieredStopAtLevel=1",
        "-cp",
        &path,
        source,
        &storm.info().id,
        "posters",
        "reach",
        "5",
        "13",
    ]);
    let output = java.output().unwrap();
    for expected in [
        "result 7\n",
        "FAILED_REQUEST the request failed by posters",
        "the page has our report: false",
    ] {
        assert!(
            String::from_utf8_lossy(&output.stdout).contains(expected),
            "{output:?}"
        );
    }

    let server = std::fs::read_to_string(folder("STORM_LOCAL_DIR").join("drpc.pid")).unwrap();
    let server = Process::new(server.parse().unwrap());
    server.signal("KILL");
    run.until("the server is gone", || !server.is_alive());
    run.until("the function is served again", || {
        reach("1").is_ok_and(|reached| reached == "3")
    });
    storm.await_error("links", "cannot reach the DRPC server");
}

/// Counts the numbers below 1,000. A request for a larger one reads the count, or fails at 1,013.
#[bolt(output = Id)]
struct CountOrRead;

impl StatefulBolt for CountOrRead {
    type Input = Id;
    type Key = ();
    type Value = u32;

    async fn execute(
        &mut self,
        id: Id,
        count: &mut Entry<'_, (), u32>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let number = count.get().copied().unwrap_or(0);
        match id.number {
            ..1_000 => _ = count.insert(number + 1),
            1_013 => return Err("no such count".into()),
            _ => out.emit(Id { number }).await,
        }
        Ok(())
    }
}

fn counting(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.store(crate::transactions::store(journal, "drpc")?);
    t.checkpoints(Duration::from_millis(200));
    let function = DrpcFunction::<Id, Id>::json("count");
    let asked = t.requests("ask", function.requester()).output();
    let all = (0..1_000).map(|number| Id { number });
    let numbers = t.spout_iter("numbers", all).output();
    let count = t.bolt("count", CountOrRead).global(&numbers);
    let counts = count.global(&asked).output();
    t.replies("tell", function.requester()).global(&counts);
    Ok(t.build()?)
}

fn check_checkpoints(run: &Run) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let client = DrpcClient::new(&client_config().merged()).unwrap();
    let ask = |number| {
        let count = runtime.block_on(client.call("count", &Id { number }));
        count.map(|count: Id| count.number)
    };
    run.until("all is counted", || ask(1_000).is_ok_and(|it| it == 1_000));
    let error = ask(1_013).unwrap_err().to_string();
    assert!(error.contains("no such count"), "{error}");
    assert_eq!(ask(1_000).unwrap(), 1_000);
}
