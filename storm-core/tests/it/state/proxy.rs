//! A way to the tests' Redis server that counts its answers, and can break.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use storm_core::prelude::*;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::redis::Server;

pub(super) struct Proxy {
    url: String,
    counts: Arc<Counts>,
}

struct Counts {
    bytes: AtomicU64,
    /// How many more answers pass. The server's next one ends its connection instead.
    answers_left: AtomicU64,
}

impl Proxy {
    pub(super) async fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("redis://{}", listener.local_addr().unwrap());
        let address = server.url.trim_start_matches("redis://").to_owned();
        let counts = Arc::new(Counts {
            bytes: AtomicU64::new(0),
            answers_left: AtomicU64::new(u64::MAX),
        });
        let shared = counts.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = TcpStream::connect(&address).await.unwrap();
                tokio::spawn(forward(client, server, shared.clone()));
            }
        });
        Self { url, counts }
    }

    pub(super) fn store(&self, name: &str) -> Store {
        Store::redis(&self.url, name).unwrap()
    }

    /// How many bytes the server has sent since this was last called.
    pub(super) fn take_bytes(&self) -> u64 {
        self.counts.bytes.swap(0, SeqCst)
    }

    /// Lets so many answers pass. Later requests are carried out, and their answers lost.
    pub(super) fn break_after(&self, answers: u64) {
        self.counts.answers_left.store(answers, SeqCst);
    }

    pub(super) fn mend(&self) {
        self.break_after(u64::MAX);
    }
}

async fn forward(mut client: TcpStream, mut server: TcpStream, counts: Arc<Counts>) {
    client.set_nodelay(true).unwrap();
    server.set_nodelay(true).unwrap();
    let ((mut requests, mut to_client), (mut answers, mut to_server)) =
        (client.split(), server.split());
    let answer = async {
        let mut buffer = vec![0; 1 << 20];
        while let Ok(length @ 1..) = answers.read(&mut buffer).await {
            let spent = (counts.answers_left).fetch_update(SeqCst, SeqCst, |n| n.checked_sub(1));
            counts.bytes.fetch_add(length as u64, SeqCst);
            if spent.is_err() || to_client.write_all(&buffer[..length]).await.is_err() {
                break;
            }
        }
    };
    tokio::select! {
        _ = io::copy(&mut requests, &mut to_server) => {}
        () = answer => {}
    }
}
