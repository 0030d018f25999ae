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
    vec![Case::on_storm("drpc", topology, check)]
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
