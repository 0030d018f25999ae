//! The examples and their command line, against the cluster of `scripts/with-storm --tls`.

use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::Value as Json;

use crate::command_line::{CLASSIFY, EXCLAMATION, WORD_COUNT, command, fails, succeeds};
use crate::counts::{bible, saved_counts};

fn tls_folder() -> String {
    env::var("STORM_TLS_DIR").expect("this test runs under scripts/with-storm --tls")
}

/// A command line whose words hold no spaces.
fn storm(program: &str, line: &str) -> Command {
    // Anywhere else, the defaults could lead to somebody's own cluster.
    tls_folder();
    command(program, &Vec::from_iter(line.split(' ')))
}

fn run(line: &str) -> String {
    succeeds(&mut storm(EXCLAMATION, line))
}

fn status(name: &str) -> Json {
    serde_json::from_str(&run(&format!("status {name} --json"))).unwrap()
}

fn listed(name: &str) -> Json {
    let all: Vec<Json> = serde_json::from_str(&run("list --json")).unwrap();
    let found = all.into_iter().find(|topology| topology["name"] == name);
    found.unwrap_or_default()
}

#[track_caller]
fn await_that(name: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !condition() {
        assert!(
            Instant::now() < deadline,
            "{}",
            run(&format!("status {name}"))
        );
        thread::sleep(Duration::from_millis(500));
    }
}

fn has_acks(name: &str, spout: &str) -> bool {
    status(name)["components"][spout]["acked"].as_u64() > Some(0)
}

#[test]
#[ignore = "needs scripts/with-storm --tls; scripts/test runs it"]
fn the_king_james_bible_is_counted_exactly_on_two_workers() {
    let folder = tempfile::tempdir().unwrap();
    let mut expected: Vec<_> = bible(folder.path()).lines().map(String::from).collect();
    expected.sort();
    let (book, out) = (folder.path().join("kjv.txt"), folder.path().join("counts"));
    // JVMs that start on a busy machine must not make the first lines time out.
    let line = "submit bible -c topology.message.timeout.secs=180";
    succeeds(storm(&WORD_COUNT, line).arg(book).arg("--out").arg(&out));

    await_that("bible", || saved_counts(&out) == expected);
    await_that("bible", || has_acks("bible", "lines"));
    assert_eq!(listed("bible")["workers"], 2);
    for (id, component) in status("bible")["components"].as_object().unwrap() {
        assert_eq!(component["failed"], 0, "{id}");
        assert_eq!(component["errors"], Json::Array(Vec::new()), "{id}");
    }
    assert!(saved_counts(&out) == expected);
    let count = |line: &String| {
        line.split_whitespace()
            .find_map(|it| it.parse::<u64>().ok())
    };
    let words: u64 = expected.iter().filter_map(count).sum();
    await_that("bible", || {
        status("bible")["components"]["count"]["executed"] == words
    });
    run("kill bible --wait 0");
}

#[test]
#[ignore = "needs scripts/with-storm --tls; scripts/test runs it"]
fn a_topology_is_managed_from_submission_to_removal() {
    let submitted = run("submit shout --inactive");
    let id = listed("shout")["id"].as_str().unwrap().to_owned();
    assert_eq!(submitted, format!("Submitted shout as {id}.\n"));
    assert_eq!(status("shout")["status"], "inactive");
    fails(
        &mut storm(EXCLAMATION, "submit shout"),
        "already on the cluster",
    );

    run("activate shout");
    await_that("shout", || has_acks("shout", "word"));
    assert_eq!(listed("shout")["workers"], 3);
    let table = run("status shout");
    let row = table.lines().find(|line| line.starts_with("exclaim1"));
    assert!(
        row.unwrap()
            .split_whitespace()
            .take(3)
            .eq(["exclaim1", "3", "3"]),
        "{table}"
    );
    let logs = format!(
        "{}/workers-artifacts/{id}",
        env::var("STORM_LOG_DIR").unwrap()
    );
    await_that("shout", || {
        let workers = fs::read_dir(&logs).unwrap().flatten();
        let mut logs = workers.flat_map(|port| fs::read_to_string(port.path().join("worker.log")));
        logs.any(|log| log.contains("thunder!!!!!!"))
    });

    run("deactivate shout");
    let list = run("list");
    let is_row = |line: &str| line.split_whitespace().take(2).eq(["shout", "inactive"]);
    assert!(list.lines().any(is_row), "{list}");

    let line = "rebalance shout --wait 0 --workers 1 --executors word=2 --executors exclaim1=9";
    let warned = storm(EXCLAMATION, line).output().unwrap();
    assert!(
        String::from_utf8_lossy(&warned.stderr).contains("`exclaim1` gets 3 executors, not 9"),
        "{warned:?}"
    );
    await_that("shout", || {
        let executors = &status("shout")["components"]["word"]["executors"];
        listed("shout")["workers"] == 1 && executors.as_array().map(Vec::len) == Some(2)
    });

    run("kill shout --wait 5");
    run("submit shout --inactive -c topology.workers=1");
    let next = listed("shout")["id"].as_str().unwrap().to_owned();
    assert_ne!(next, id);
    // A supervisor halts if a topology is killed while it is being unpacked.
    await_that("shout", || fs::exists(logs.replace(&id, &next)).unwrap());
    run("kill shout --wait 0");
    await_that("shout", || listed("shout").is_null());
    for verb in ["status", "activate", "deactivate", "rebalance", "kill"] {
        fails(
            &mut storm(EXCLAMATION, &format!("{verb} shout")),
            "no topology named `shout`",
        );
    }
}

#[test]
#[ignore = "needs scripts/with-storm --tls; scripts/test runs it"]
fn another_build_is_shipped_over_tls() {
    let over_tls = |line: &str| {
        let mut command = storm(CLASSIFY, line);
        command.current_dir(tls_folder()).args([
            "--set=nimbus.thrift.client.use.tls=true",
            "--set=nimbus.thrift.tls.client.truststore.path=ca.pem",
            "--set=nimbus.thrift.tls.client.key.path=client.key",
        ]);
        command
    };
    let certified = |line: &str| {
        over_tls(&format!(
            "{line} -c nimbus.thrift.tls.client.cert.path=client.pem"
        ))
    };
    succeeds(certified("submit secure").args(["--executable", CLASSIFY]));
    await_that("secure", || has_acks("secure", "numbers"));
    assert!(succeeds(&mut certified("status secure")).contains("classify"));
    succeeds(&mut certified("kill secure --wait 0"));

    fails(
        &mut certified("list -c rust.nimbus.tls.server.name=other"),
        "not valid for name",
    );
    fails(
        &mut certified("list -c rust.nimbus.tls.ca.path=client.pem"),
        "UnknownIssuer",
    );
    let anonymous = "list -c nimbus.thrift.tls.client.auth.required=false";
    fails(&mut over_tls(anonymous), "client certificate");
    fails(
        &mut storm(CLASSIFY, "list -c nimbus.thrift.port=6629"),
        "it speaks TLS",
    );
}

#[test]
#[ignore = "needs scripts/with-storm --tls; scripts/test runs it"]
fn what_goes_wrong_on_the_cluster_is_shown() {
    let invalid = "submit invalid -c topology.worker.childopts=7";
    fails(&mut storm(CLASSIFY, invalid), "invalid topology");

    // Another program, as when a stale build is shipped.
    succeeds(storm(CLASSIFY, "submit stale --executable").arg(EXCLAMATION));
    await_that("stale", || run("status stale").contains("Error in "));

    // This is the supervisor's port. Another test's kill can restart the supervisor meanwhile.
    await_that("stale", || TcpStream::connect("127.0.0.1:6628").is_ok());
    fails(
        &mut storm(CLASSIFY, "list -c nimbus.thrift.port=6628"),
        "another Thrift service",
    );

    run("kill stale --wait 60");
    fails(&mut storm(CLASSIFY, "activate stale"), "`stale` is killed");
    run("kill stale --wait 0");
}
