//! Against the cluster of `scripts/with-storm --kerberos --drpc`, with the resource-aware scheduler.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::{Value as Json, json};
use storm_cluster::{ClientConfig, DrpcClient};

use crate::command_line::{DRPC_EXCLAIM, command, fails, succeeds};

fn folder(variable: &str) -> PathBuf {
    env::var_os(variable)
        .expect("this test runs under scripts/with-storm --kerberos")
        .into()
}

fn file(name: &str) -> PathBuf {
    folder("STORM_KERBEROS_DIR").join(name)
}

/// A client without a ticket.
fn client(jaas: &Path, line: &str) -> Command {
    let mut command = command(DRPC_EXCLAIM, &Vec::from_iter(line.split(' ')));
    command
        .arg(format!(
            "-cjava.security.auth.login.config={}",
            jaas.display()
        ))
        .env("KRB5CCNAME", "MEMORY:");
    command
}

fn with_keytab(user: &str, jaas: &Path, line: &str) -> Command {
    let mut command = client(jaas, line);
    command.env("KRB5_CLIENT_KTNAME", file(&format!("{user}.keytab")));
    command
}

fn kinit(cache: &Path, lifetime: &str) {
    succeeds(
        Command::new("kinit")
            .args(["-l", lifetime, "-k", "-t"])
            .arg(file("root.keytab"))
            .arg("-c")
            .arg(cache)
            .arg("root"),
    );
}

#[test]
#[ignore = "needs scripts/with-storm --kerberos; scripts/test runs it"]
fn each_cause_of_a_refusal_is_named() {
    let (own, jaas) = (tempfile::tempdir().unwrap(), file("client.jaas"));
    fails(&mut client(&jaas, "list"), "there is no valid ticket");
    fails(
        &mut client(&file("daemons.jaas"), "list"),
        "set KRB5_CLIENT_KTNAME=",
    );
    fails(
        &mut with_keytab("refused", &jaas, "list"),
        "not authorized (for `refused@STORM.TEST`)",
    );
    let plain =
        "list -c storm.thrift.transport=org.apache.storm.security.auth.SimpleTransportPlugin";
    fails(&mut client(&jaas, plain), "wants SASL or Kerberos");
    for (service, expected) in [
        ("absent", "not found in Kerberos database"),
        ("other", "is `serviceName` that of the server"),
    ] {
        let wrong = own.path().join(service);
        fs::write(
            &wrong,
            fs::read_to_string(&jaas)
                .unwrap()
                .replace("\"storm\"", service),
        )
        .unwrap();
        fails(&mut with_keytab("root", &wrong, "list"), expected);
    }

    let cache = own.path().join("tickets");
    kinit(&cache, "1h");
    succeeds(client(&jaas, "list").env("KRB5CCNAME", &cache));
    kinit(&cache, "1s");
    thread::sleep(Duration::from_secs(2));
    fails(client(&jaas, "list").env("KRB5CCNAME", &cache), "expired");
}

#[tokio::test]
#[ignore = "needs scripts/with-storm --kerberos --drpc; scripts/test runs it"]
async fn a_function_is_served_and_replaced_within_its_resources() {
    let jaas = file("client.jaas");
    let run = |line: &str| succeeds(&mut with_keytab("root", &jaas, line));
    let environment = json!({"KRB5_CLIENT_KTNAME": file("root.keytab"), "KRB5CCNAME": "MEMORY:"});
    let submit = format!(
        "submit exclaim --replace --wait 1 -c topology.environment={environment} -c rust.drpc.login.config={}",
        jaas.display()
    );
    let status = || serde_json::from_str::<Json>(&run("status exclaim --json")).unwrap();

    kinit(&folder("KRB5CCNAME"), "1h");
    let mut config = ClientConfig::from_file(folder("STORM_CONF_DIR").join("storm.yaml")).unwrap();
    config
        .set("java.security.auth.login.config", jaas.to_str())
        .set("drpc.request.timeout.secs", 120);
    let caller = DrpcClient::new(&config.merged()).unwrap();
    run(&submit);
    assert_eq!(caller.execute("exclaim", "calm").await.unwrap(), "calm!");
    let first = status();
    // The spout and the reply bolt have buffers, and the other bolt has none.
    assert_eq!(
        first["assigned"]["off_heap_mb"],
        128.0 + 64.0 + 128.0,
        "{first}"
    );

    // A version that fails its checks leaves the old one running.
    fails(
        &mut with_keytab(
            "root",
            &jaas,
            &format!("{submit} -c topology.acker.executors=0"),
        ),
        "needs ackers",
    );
    assert_eq!(status()["status"], "active");
    run(&format!(
        "{submit} -c topology.component.resources.offheap.memory.mb=50"
    ));
    let await_spout = |is_ready: fn(&Json) -> bool| {
        let deadline = Instant::now() + Duration::from_secs(180);
        while !is_ready(&status()["components"]["requests"]) {
            assert!(Instant::now() < deadline, "{}", run("status exclaim"));
            thread::sleep(Duration::from_millis(300));
        }
    };
    // The old worker outlives its topology for a moment, and could take the request.
    await_spout(|spout| spout["load"].is_object());
    assert_eq!(caller.execute("exclaim", "again").await.unwrap(), "again!");
    await_spout(|spout| spout["acked"] == 1);
    let second = status();
    assert_ne!(second["id"], first["id"]);
    assert!(
        second["assigned"]["off_heap_mb"].as_f64() < Some(320.0),
        "{second}"
    );

    let rebalanced = with_keytab("root", &jaas, "rebalance exclaim --workers 2")
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&rebalanced.stderr)
            .contains("chooses the number of workers itself"),
        "{rebalanced:?}"
    );
    config.set("storm.thrift.transport", Json::Null);
    let error = DrpcClient::new(&config.merged())
        .unwrap()
        .execute("exclaim", "")
        .await
        .unwrap_err();
    assert!(error.to_string().contains("it wants SASL"), "{error}");
}
