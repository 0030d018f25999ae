//! The client against scripted servers.

use std::sync::Mutex;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

use super::definition::Definition;
use super::*;
use crate::rpc::thrift::{EXCEPTION, REPLY, ThriftMessage, tag};

/// Answers each call with the bytes that `answer` makes of it and of the server's own port.
async fn serve(answer: impl Fn(ThriftMessage, u16) -> Vec<u8> + Clone + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let answer = answer.clone();
            tokio::spawn(async move {
                while socket.read_u32().await.is_ok() {
                    let call = ThriftMessage::decode(&mut socket).await.unwrap();
                    let bytes = answer(call, port);
                    socket.write_all(&bytes).await.unwrap();
                }
            });
        }
    });
    port
}

fn frame(kind: u16, method: String, body: Struct) -> Vec<u8> {
    let message = ThriftMessage { kind, method, body }.encode();
    [&(message.len() as u32).to_be_bytes()[..], &message].concat()
}

fn leader_at(port: u16, version: &str) -> Struct {
    let leader = Struct::new().with(1, "127.0.0.1").with(2, i32::from(port));
    Struct::new().with(0, leader.with(5, version))
}

fn cluster_of(name_and_status: Option<(&str, &str)>) -> Struct {
    let topologies = name_and_status.map(|(name, status)| {
        let summary = Struct::new().with(1, "id-1").with(2, name).with(7, status);
        (3..=6).fold(summary, |summary, id| summary.with(id, 1))
    });
    let cluster = Struct::new().with(1, ThriftValue::List(tag::STRUCT, Vec::new()));
    Struct::new().with(
        0,
        cluster.with(3, ThriftValue::list(tag::STRUCT, topologies)),
    )
}

/// A leader that leaves all other calls to `answer`.
async fn leader(answer: impl Fn(&ThriftMessage) -> (u16, Struct) + Clone + Send + 'static) -> u16 {
    serve(move |call, port| {
        let (kind, body) = match &*call.method {
            "getLeader" => (REPLY, leader_at(port, "2.8.3")),
            _ => answer(&call),
        };
        frame(kind, call.method, body)
    })
    .await
}

fn config(port: u16) -> Config {
    let mut config = Config::new();
    config.set("nimbus.seeds", ["127.0.0.1"]);
    config.set("nimbus.thrift.port", port);
    config
}

fn client(port: u16) -> Nimbus {
    Nimbus::new(&config(port)).unwrap()
}

async fn submit(nimbus: &Nimbus, name: &str, conf: &Config) -> Result<Vec<u64>, NimbusError> {
    let submission = Submission {
        name,
        definition: &Definition::default(),
        conf,
        jar: &[7; 700_000],
        active: true,
        replacement: None,
    };
    let steps = Mutex::new(Vec::new());
    let progress = |step: UploadProgress| steps.lock().unwrap().push(step.sent);
    nimbus.submit(submission, &progress).await?;
    Ok(steps.into_inner().unwrap())
}

#[tokio::test]
async fn a_closed_port_is_unreachable() {
    let unused = TcpSocket::new_v4().unwrap();
    unused.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = unused.local_addr().unwrap().port();
    let error = client(port).list().await.unwrap_err();
    assert!(matches!(error, NimbusError::Unreachable { .. }), "{error}");
    assert!(error.to_string().contains(&format!("127.0.0.1:{port}")));
}

#[tokio::test(start_paused = true)]
async fn a_silent_server_is_given_up_after_ten_seconds() {
    let port = serve(|_, _| Vec::new()).await;
    let error = client(port).list().await.unwrap_err();
    assert!(error.to_string().ends_with("within 10s"), "{error}");
}

#[tokio::test]
async fn a_later_call_times_out_too() {
    let port = serve(|call, port| match &*call.method {
        "getLeader" => frame(REPLY, call.method, leader_at(port, "2.8.3")),
        _ => Vec::new(),
    });
    let mut leader = client(port.await).leader().await.unwrap();
    tokio::time::pause();
    let error = leader.cluster().await.unwrap_err();
    assert!(error.to_string().ends_with("within 600s"), "{error}");
}

#[tokio::test]
async fn other_protocols_and_oversized_replies_are_named() {
    let cases: [(&[u8], &str); 5] = [
        (b"HTTP/1.1 400 Bad Request\r\n", "starts with `HTTP`"),
        (b"\x15\x03\x03\x00\x02\x02\x50", "it speaks TLS"),
        (b"\0\0\0\x08whatever", "not Thrift's binary protocol"),
        (b"\x7f\xff\xff\xff", "larger than 64 MiB"),
        (b"\0\0\0\x08\x80\x01\0\x02\x7f\0\0\0", "larger than 64 MiB"),
    ];
    for (reply, expected) in cases {
        let port = serve(|_, _| reply.to_vec()).await;
        let error = client(port).list().await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_server_that_hangs_up_is_asked_whether_it_wants_sasl() {
    for (refusal, expected) in [
        (&b"\x03\0\0\0\x02no"[..], "wants SASL or Kerberos"),
        (b"", "closed the connection without an answer"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let nimbus = client(listener.local_addr().unwrap().port());
        let server = async {
            drop(listener.accept().await.unwrap());
            let (mut socket, _) = listener.accept().await.unwrap();
            socket.read_exact(&mut [0; 9]).await.unwrap();
            socket.write_all(refusal).await.unwrap();
        };
        let error = tokio::join!(nimbus.list(), server).0.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_seed_leads_to_the_leader_past_a_dead_one() {
    let leader = leader(|_| (REPLY, cluster_of(Some(("words", "ACTIVE"))))).await;
    let seed = serve(move |call, _| frame(REPLY, call.method, leader_at(leader, "2.8.3"))).await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut settings =
        ConnectionSettings::new(&config(silent.local_addr().unwrap().port())).unwrap();
    settings.seeds.extend(client(seed).settings.seeds.clone());
    let settings = Arc::new(settings);
    assert_eq!(Nimbus { settings }.list().await.unwrap()[0].name, "words");
}

#[tokio::test]
async fn an_election_in_progress_is_no_leader() {
    let port = serve(|call, _| frame(REPLY, call.method, Struct::new())).await;
    let error = client(port).list().await.unwrap_err();
    assert!(matches!(error, NimbusError::NoLeader { .. }), "{error}");
}

#[tokio::test]
async fn exceptions_are_typed() {
    let port = leader(|call| match &*call.method {
        "activate" => (REPLY, Struct::new().with(1, Struct::new().with(1, "x"))),
        "rebalance" => (REPLY, Struct::new().with(3, Struct::new().with(1, "no"))),
        "deactivate" => (EXCEPTION, Struct::new().with(1, "Internal error")),
        _ => (REPLY, cluster_of(Some(("dying", "KILLED")))),
    });
    let nimbus = client(port.await);
    let error = nimbus.activate("a").await.unwrap_err();
    assert!(matches!(error, NimbusError::NotAlive { name } if name == "a"));
    let error = nimbus.rebalance("a", &Rebalance::new()).await.unwrap_err();
    assert!(matches!(error, NimbusError::Refused { reason } if reason == "no"));
    let error = nimbus.deactivate("a").await.unwrap_err();
    assert!(matches!(error, NimbusError::Internal { .. }), "{error}");
    let error = nimbus.deactivate("dying").await.unwrap_err();
    assert!(matches!(error, NimbusError::Busy { .. }), "{error}");
}

#[tokio::test]
async fn a_jar_goes_up_in_chunks() {
    let calls = Arc::new(Mutex::new(Vec::<Struct>::new()));
    let seen = calls.clone();
    let port = leader(move |call| {
        let mut seen = seen.lock().unwrap();
        let body = match &*call.method {
            "getClusterInfo" => cluster_of(seen.first().map(|_| ("words", "ACTIVE"))),
            "beginFileUpload" => Struct::new().with(0, "/inbox/a.jar"),
            _ => {
                seen.push(call.body.clone());
                Struct::new()
            }
        };
        (REPLY, body)
    });
    let steps = submit(&client(port.await), "words", &Config::new()).await;
    assert_eq!(steps.unwrap(), [0, 307_200, 614_400, 700_000]);
    let calls = calls.lock().unwrap();
    let text = |call: usize, id| calls[call].field(id).unwrap().as_text().unwrap();
    assert_eq!([text(0, 2), text(1, 2), text(2, 2)].concat().len(), 700_000);
    assert_eq!(text(4, 2), "/inbox/a.jar");
    assert!(text(4, 3).contains("storm.zookeeper.topology.auth.payload"));
}

#[tokio::test]
async fn a_replacement_is_uploaded_before_the_old_version_is_killed() {
    let calls = Arc::new(Mutex::new(Vec::<String>::new()));
    let seen = calls.clone();
    let port = leader(move |call| {
        let mut seen = seen.lock().unwrap();
        let is_removed = seen
            .last()
            .is_some_and(|last| last == "killTopologyWithOpts");
        match &*call.method {
            "getClusterInfo" => {
                return (
                    REPLY,
                    cluster_of((!is_removed).then_some(("words", "ACTIVE"))),
                );
            }
            method => seen.push(method.to_owned()),
        }
        (REPLY, Struct::new().with(0, "/inbox/a.jar"))
    });
    let (definition, conf, replacement) = (
        &Definition::default(),
        &Config::new(),
        Some(Replacement { wait: None }),
    );
    let submission = Submission {
        name: "words",
        definition,
        conf,
        jar: &[7],
        active: true,
        replacement,
    };
    client(port.await).submit(submission, &drop).await.unwrap();
    let expected = [
        "beginFileUpload",
        "uploadChunk",
        "finishFileUpload",
        "killTopologyWithOpts",
        "submitTopologyWithOpts",
    ];
    assert_eq!(*calls.lock().unwrap(), expected);
}

#[tokio::test]
async fn a_hopeless_submission_uploads_nothing() {
    let server = |version: &'static str| {
        serve(move |call, port| match &*call.method {
            "getLeader" => frame(REPLY, call.method, leader_at(port, version)),
            "getClusterInfo" => frame(REPLY, call.method, cluster_of(Some(("used", "ACTIVE")))),
            other => panic!("{other} was called"),
        })
    };
    let (small, mut large) = (Config::new(), Config::new());
    large.set("table", "x".repeat(1 << 20));
    for (version, name, conf, expected) in [
        ("2.8.3", "used", &small, "already on the cluster"),
        ("2.8.3", "a.b", &small, "must not be blank or hold"),
        ("2.8.3", "top(1)", &small, "must not be blank or hold"),
        ("2.8.3", "new", &large, "nimbus.thrift.max_buffer_size"),
        ("1.2.3", "new", &small, "runs Storm 1.2.3"),
    ] {
        let error = submit(&client(server(version).await), name, conf).await;
        let error = error.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn unusable_settings_name_their_key() {
    let digest = "org.apache.storm.security.auth.digest.DigestSaslTransportPlugin";
    for (key, value) in [
        ("nimbus.thrift.port", serde_json::json!(70_000)),
        ("nimbus.thrift.port", "high".into()),
        ("nimbus.seeds", serde_json::json!([])),
        ("nimbus.seeds", ["nimbus:6627"].into()),
        ("storm.thrift.transport", digest.into()),
    ] {
        let error = Nimbus::new(Config::new().set(key, value)).unwrap_err();
        assert!(error.to_string().contains(key), "{error}");
    }
    let quoted = Nimbus::new(Config::new().set("nimbus.thrift.port", "7000")).unwrap();
    assert_eq!(quoted.settings.seeds[0].port, 7000);
}
