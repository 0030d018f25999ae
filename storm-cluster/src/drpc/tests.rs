//! Both ends against scripted servers.

use std::sync::Arc;

use futures_util::StreamExt;
use parking_lot::Mutex;
use storm_core::Config;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::servers::Servers;
use super::*;
use crate::rpc::thrift::{REPLY, Struct, ThriftMessage};

/// A change of `restarts` closes all connections.
async fn serve(
    restarts: watch::Receiver<()>,
    answer: impl Fn(&ThriftMessage) -> Struct + Clone + Send + 'static,
) -> Config {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (mut config, port) = (Config::new(), listener.local_addr().unwrap().port());
    config
        .set("drpc.servers", ["127.0.0.1"])
        .set("drpc.port", port);
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let (answer, mut restarts) = (answer.clone(), restarts.clone());
            restarts.mark_unchanged();
            tokio::spawn(async move {
                while tokio::select! { biased; _ = restarts.changed() => false, length = socket.read_u32() => length.is_ok() }
                {
                    let Ok(call) = ThriftMessage::decode(&mut socket).await else {
                        return;
                    };
                    let reply = ThriftMessage {
                        kind: REPLY,
                        body: answer(&call),
                        method: call.method,
                    }
                    .encode();
                    socket
                        .write_all(&[&(reply.len() as u32).to_be_bytes()[..], &reply].concat())
                        .await
                        .unwrap();
                }
            });
        }
    });
    config
}

fn text(call: &ThriftMessage, id: i16) -> String {
    call.body.field(id).unwrap().as_text().unwrap()
}

#[tokio::test]
async fn each_reply_becomes_its_own_error() {
    let (_restart, restarts) = watch::channel(());
    let config = serve(restarts, |call| match &*text(call, 1) {
        "echo" => Struct::new().with(0, &*text(call, 2)),
        "slow" => Struct::new().with(1, Struct::new().with(1, "Timed Out").with(2, 2)),
        "bad" => Struct::new().with(1, Struct::new().with(1, "it is bad").with(2, 3)),
        "secret" => Struct::new().with(2, Struct::new().with(1, "not you")),
        _ => Struct::new().with(0, 7),
    });
    let client = DrpcClient::new(&config.await).unwrap();
    assert_eq!(
        client
            .call::<(u8, String)>("echo", &(1, "é"))
            .await
            .unwrap(),
        (1, "é".into())
    );
    for (function, arguments, expected) in [
        ("slow", "", "has timed out"),
        ("bad", "", "it is bad"),
        ("secret", "", "refused: not you"),
        (
            "other",
            "",
            "does not answer like a DRPC server: expected a string",
        ),
        (
            "echo",
            &"x".repeat(1 << 20),
            "`drpc.max_buffer_size` allows",
        ),
    ] {
        let error = client
            .execute(function, arguments)
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains(expected), "{error}");
    }
    let error = DrpcClient::new(&Config::new()).unwrap_err().to_string();
    assert!(
        error.contains("`drpc.servers`: it names no host"),
        "{error}"
    );
}

#[tokio::test]
async fn a_result_never_reaches_a_later_run_of_its_server() {
    let ((restart, restarts), results) = (watch::channel(()), Arc::new(Mutex::new(Vec::new())));
    let seen = results.clone();
    let config = serve(restarts, move |call| {
        seen.lock()
            .extend((call.method == "result").then(|| text(call, 2)));
        Struct::new().with(0, Struct::new().with(1, "arguments").with(2, "1"))
    });
    let servers = Arc::new(Servers::new(&config.await, "drpc", 0).unwrap());
    let mut requests = invocations::fetch(servers.clone(), servers.addresses[0].clone(), "f", drop);
    requests
        .next()
        .await
        .unwrap()
        .conclude(Ok("first".into()))
        .await;
    let stale = requests.next().await.unwrap();
    restart.send(()).unwrap();
    stale.conclude(Ok("stale".into())).await;
    requests
        .next()
        .await
        .unwrap()
        .conclude(Ok("fresh".into()))
        .await;
    assert_eq!(*results.lock(), ["first", "fresh"]);
}

#[tokio::test]
async fn requests_are_fetched_ahead_only_for_the_room_that_results_have_left() {
    let ((_restart, restarts), calls) = (watch::channel(()), Arc::new(Mutex::new(Vec::new())));
    let seen = calls.clone();
    let config = serve(restarts, move |call| {
        let mut seen = seen.lock();
        seen.push(call.method.clone());
        let id = seen.iter().filter(|it| *it == "fetchRequest").count();
        let request = Struct::new().with(1, &*id.to_string());
        Struct::new().with(0, request.with(2, &*id.to_string()))
    });
    let count = |method: &str| calls.lock().iter().filter(|it| *it == method).count();
    let servers = Arc::new(Servers::new(&config.await, "drpc", 0).unwrap());
    let mut requests = invocations::fetch(servers.clone(), servers.addresses[0].clone(), "f", drop);

    let first = requests.by_ref().take(4).collect::<Vec<_>>().await;
    assert_eq!(count("fetchRequest"), 4);
    for request in first {
        request.conclude(Ok(String::new())).await;
    }
    for expected in ["5", "6"] {
        assert_eq!(requests.next().await.unwrap().arguments, expected);
        assert_eq!(count("fetchRequest"), 8);
    }

    // The callers of the two that nobody has taken must not be left waiting.
    drop(requests);
    let told = async {
        while count("failRequestV2") < 2 {
            tokio::task::yield_now().await;
        }
    };
    let limit = std::time::Duration::from_secs(30);
    tokio::time::timeout(limit, told).await.unwrap();
    assert_eq!((count("failRequestV2"), count("fetchRequest")), (2, 8));
}
