//! The store in a real Redis server, that of `scripts/with-redis`.

use std::process::Command;

use ::redis::{Client, Commands, Connection};
use storm_core::state::StoreErrorKind::{Damaged, NewerFormat, Unavailable, WrongType};
use storm_core::testing::Fed;
use tokio::sync::{Mutex, MutexGuard};

use super::proxy::Proxy;
use super::*;
use crate::batches::faults::{Faults, assert_exact, counting};
use crate::support::millis;

/// The server, emptied. Tests take turns, as some of them kill it.
pub(crate) struct Server {
    pub(super) url: String,
    _turn: MutexGuard<'static, ()>,
}

type Hash = std::collections::BTreeMap<Vec<u8>, Vec<u8>>;

const KEY: &str = "storm-state:test:count";

impl Server {
    pub(super) async fn take() -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        // `REDIS_URL` alone may be the developer's own server.
        std::env::var_os("REDIS_DIR").expect("this test runs under scripts/with-redis");
        let server = Self {
            url: std::env::var("REDIS_URL").unwrap(),
            _turn: TURN.lock().await,
        };
        let ours: Vec<String> = server.connect().keys("storm-state:test*").unwrap();
        for key in ours {
            let () = server.connect().del(key).unwrap();
        }
        server
    }

    pub(super) fn store(&self, name: &str) -> Store {
        Store::redis(&self.url, name).unwrap()
    }

    fn connect(&self) -> Connection {
        Client::open(&*self.url).unwrap().get_connection().unwrap()
    }

    pub(super) fn hash(&self, key: &str) -> Hash {
        self.connect().hgetall(key).unwrap()
    }

    /// Every key of the tests' stores, with its content.
    pub(super) fn all(&self) -> std::collections::BTreeMap<String, Hash> {
        let mut connection = self.connect();
        let keys: Vec<String> = connection.keys("storm-state:test*").unwrap();
        // The pages that a task has staged are no part of the state.
        let keys = keys.into_iter().filter(|key| !key.contains(":__staged-"));
        let with_content = |key: String| {
            let content = match key.contains(":__journal:") {
                true => {
                    let pages: Vec<Vec<u8>> = connection.lrange(&key, 0, -1).unwrap();
                    Hash::from([(Vec::new(), pages.concat())])
                }
                false => connection.hgetall(&key).unwrap(),
            };
            (key, content)
        };
        keys.map(with_content).collect()
    }

    async fn control(&self, flag: &'static str) {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/with-redis");
        let status = tokio::task::spawn_blocking(move || Command::new(script).arg(flag).status());
        assert!(status.await.unwrap().unwrap().success());
    }
}

async fn until(mut condition: impl AsyncFnMut() -> bool) {
    for _ in 0..12_000 {
        if condition().await {
            return;
        }
        tokio::time::sleep(millis(5)).await;
    }
    panic!("gave up waiting");
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn redis_keeps_the_promises_of_all_stores() {
    let server = Server::take().await;
    check_changes_of_parallelism(&server.store("test-1")).await;
    check_removal(&server.store("test-2")).await;
    check_fencing(&server.store("test-3")).await;

    // More than one scan brings.
    let store = server.store("test:many");
    let text = String::from_iter((0..10_000).map(|n| format!("{n} ")));
    run_over(Count, &store, 2, &text).await.unwrap();
    let counts = store.read::<Text, u64>("count").await.unwrap();
    assert_eq!(counts.len(), 10_000);
    assert!(!server.hash("storm-state:test%3Amany:count").is_empty());
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn nothing_is_acked_while_redis_is_down() {
    let server = Server::take().await;
    let store = server.store("test");
    let mut test = counter(&store, 1).await;
    test.feed(word("a")).await.outcome().await.unwrap();

    server.control("--stop").await;
    let mut fed = test.feed_all(words("a b")).await;
    until(async || test.stats().errors >= 3).await;
    fed.push(test.enqueue(word("c")));
    assert_refused(&store, Unavailable, "of Redis at 127.0.0.1:").await;
    let were_pending = fed.iter().all(Fed::is_pending);
    server.control("--start").await;

    assert!(were_pending);
    for fed in fed {
        fed.outcome().await.unwrap();
    }
    assert_eq!(counts(&store).await, "a=2 b=1 c=1");
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn inputs_are_counted_once_although_redis_is_away_for_longer_than_the_timeout() {
    let server = Server::take().await;
    let (mut t, store) = (TopologyBuilder::new(), server.store("test"));
    t.store(store.clone());
    t.config_mut().set_message_timeout(millis(3_000));
    let endless = (0_u64..).map(|n| word(&(n % 100).to_string()));
    let words = t.spout_iter("words", endless).output();
    t.retry(&words, Retry::forever());
    t.bolt("count", Count)
        .parallelism(2)
        .fields(&words, Word::TEXT);
    let handle = t.build().unwrap().start().await.unwrap();
    let acked = || handle.stats().component("words").unwrap().acked();
    until(async || acked() >= 10_000).await;
    server.control("--stop").await;
    tokio::time::sleep(millis(7_000)).await;
    server.control("--start").await;
    let goal = acked() + 10_000;
    until(async || acked() >= goal).await;
    let summary = handle.shutdown(millis(60_000)).await.unwrap();
    let counts = store.read::<Text, u64>("count").await.unwrap();
    assert_eq!(counts.values().sum::<u64>(), acked());
    assert_eq!(summary.stats().component("words").unwrap().failed(), 0);
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn transactional_counts_stay_exact_while_redis_is_killed() {
    let server = Server::take().await;
    let (store, faults) = (server.store("test"), Faults::none());
    let mut t = counting::<true>(&store, &faults, u64::MAX, [2, 2, 2]);
    t.config_mut().set_message_timeout(millis(500));
    let handle = t.build().unwrap().start().await.unwrap();
    let acked = || (handle.stats().component("numbers-coordinator").unwrap()).acked();
    for kills in 0.. {
        // More than the open batches can bring, so work has resumed.
        let goal = acked() + 20;
        until(async || acked() >= goal).await;
        if kills == 3 {
            break;
        }
        server.control("--stop").await;
        server.control("--start").await;
    }
    let summary = handle.shutdown(millis(0)).await.unwrap();
    assert!(
        summary
            .errors()
            .iter()
            .any(|error| error.message.contains("is unavailable"))
    );

    // A run that ends settles the batch that was cut short.
    let stored = store.read::<u64, Vec<u64>>("list").await.unwrap();
    let end = stored.into_values().flatten().max().unwrap() + 100;
    let rest = counting::<true>(&store, &faults, end, [1, 1, 3]).build();
    rest.unwrap().run().await.unwrap();
    assert_exact(&store, end).await;
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn a_server_that_comes_back_without_some_commits_stops_the_task() {
    let server = Server::take().await;
    let mut test = counter(&server.store("test"), 1).await;
    test.feed(word("a")).await.outcome().await.unwrap();
    let older = server.hash(KEY);
    test.feed(word("a")).await.outcome().await.unwrap();

    let rows = Vec::from_iter(&older);
    let () = server.connect().hset_multiple(KEY, &rows).unwrap();
    server.control("--stop").await;
    server.control("--start").await;
    assert!(test.feed(word("b")).await.outcome().await.is_err());
    let error = test.finish().await.unwrap_err().to_string();
    assert!(error.contains("only 1 of a task's 2 commits"), "{error}");
    assert_eq!(server.hash(KEY), older);
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn commits_that_are_lost_without_an_error_stop_the_task() {
    let server = Server::take().await;
    let mut test = counter(&server.store("test"), 1).await;
    test.feed(word("a")).await.outcome().await.unwrap();
    let older = Vec::from_iter(server.hash(KEY));
    test.feed(word("a")).await.outcome().await.unwrap();

    let () = server.connect().hset_multiple(KEY, &older).unwrap();
    assert!(test.feed(word("b")).await.outcome().await.is_err());
    let error = test.finish().await.unwrap_err().to_string();
    assert!(error.contains("only 1 of a task's 2 commits"), "{error}");
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn a_start_fetches_each_key_once_with_any_number_of_tasks() {
    let server = Server::take().await;
    let proxy = Proxy::to(&server).await;
    let store = proxy.store("test");
    run_over(Count, &store, 1, &numbered(10_000)).await.unwrap();
    proxy.take_bytes();
    store.read::<Text, u64>("count").await.unwrap();
    let once = proxy.take_bytes();
    for tasks in [1, 7, 8] {
        run_over(Count, &store, tasks, "").await.unwrap();
        let bytes = proxy.take_bytes();
        assert!(bytes < once * 21 / 20, "{tasks}: {bytes} of {once} bytes");
    }
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn a_retried_commit_fetches_no_keys() {
    let server = Server::take().await;
    let proxy = Proxy::to(&server).await;
    let store = proxy.store("test");
    run_over(Count, &store, 1, &numbered(1_000)).await.unwrap();
    let mut test = counter(&store, 1).await;
    proxy.take_bytes();

    proxy.break_after(0);
    let fed = test.feed(word("w1")).await;
    until(async || test.stats().errors > 0).await;
    proxy.mend();
    fed.outcome().await.unwrap();
    let bytes = proxy.take_bytes();
    assert!(bytes < 1_000, "{bytes} bytes");
    test.feed(word("w1")).await.outcome().await.unwrap();
    assert_eq!(store.read::<Text, u64>("count").await.unwrap()["w1"], 3);
}

/// 40 words, whose rows are over a megabyte together.
fn long_words() -> Vec<Word> {
    Vec::from_iter((0..40).map(|n| word(&format!("{n}{}", "x".repeat(16_000)))))
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn a_commit_may_be_larger_than_any_request() {
    let server = Server::take().await;
    let set_limit = |bytes: &str| {
        let mut set = ::redis::cmd("CONFIG");
        set.arg("SET").arg("client-query-buffer-limit").arg(bytes);
        set.exec(&mut server.connect()).unwrap();
    };
    let store = server.store("test");
    let mut test = counter(&store, 1).await;
    set_limit("1mb");
    let mut fed = test.feed_all(long_words()).await;
    fed.push(test.feed(word(&"y".repeat(300_000))).await);
    until(async || test.stats().errors > 0 || !fed.iter().any(Fed::is_pending)).await;
    set_limit("1gb");
    assert!(fed.iter().all(Fed::is_acked));
    assert_eq!(store.read::<Text, u64>("count").await.unwrap().len(), 41);
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn a_large_commit_is_whole_or_absent_wherever_its_task_dies() {
    let server = Server::take().await;
    let (proxy, store) = (Proxy::to(&server).await, server.store("test"));
    let stored = async || {
        let counts = store.read::<Text, u64>("count").await.unwrap();
        let all = Vec::from_iter(counts.into_values());
        assert!(all.is_empty() || all == [all[0]; 40], "{all:?}");
        all.first().copied().unwrap_or(0)
    };
    let text = String::from_iter(long_words().iter().map(|word| format!("{} ", word.text)));
    let (mut absent, mut whole) = (0, 0);
    for answers in 0.. {
        let before = stored().await;
        proxy.mend();
        let mut test = counter(&proxy.store("test"), 1).await;
        proxy.break_after(answers);
        let fed = test.feed_all(long_words()).await;
        until(async || test.stats().errors > 0 || fed[39].is_acked()).await;
        if fed[39].is_acked() {
            break;
        }
        test.stop().await.unwrap();
        let after = stored().await;
        *(if after == before {
            &mut absent
        } else {
            &mut whole
        }) += 1;
        // Other tasks take over, and find the same.
        run_over(Count, &store, 3, &text).await.unwrap();
        assert_eq!(stored().await, after + 1);
    }
    assert!(absent > 1 && whole > 1, "{absent} and {whole}");
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn a_large_commit_of_a_stale_task_is_not_written() {
    let server = Server::take().await;
    let store = server.store("test");
    let mut stale = counter(&store, 1).await;
    run_over(Count, &store, 1, "a").await.unwrap();
    let before = server.all();
    assert!(
        stale.feed_all(long_words()).await[39]
            .outcome()
            .await
            .is_err()
    );
    assert_eq!(server.all(), before);
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn format_1_is_migrated_whole_wherever_a_start_dies() {
    let words = &long_words()[..8];
    let text = String::from_iter(words.iter().map(|word| format!("{} ", word.text)));
    for answers in 1.. {
        let server = Server::take().await;
        let (proxy, store) = (Proxy::to(&server).await, server.store("test"));
        let assert_all = async |count| {
            let before = server.all();
            let counts = store.read::<Text, u64>("count").await.unwrap();
            assert_eq!(Vec::from_iter(counts.into_values()), [count; 8]);
            assert!(server.all() == before);
        };
        let () = (server.connect().hset_multiple(KEY, &in_format_1(words))).unwrap();
        proxy.break_after(answers);
        let started = run_over(Count, &proxy.store("test"), 1, "").await;
        assert_all(1).await;

        start_apart(&store).await;
        run_over(Count, &store, 3, &text).await.unwrap();
        assert_all(2).await;
        // Release 0.1.0 looks here, and refuses any format but 1.
        let root = server.hash(KEY);
        assert!(root[&Vec::new()].starts_with(br#"{"format":2,"#));
        assert!(root.keys().all(|key| key.first().is_none_or(|&it| it == 0)));
        if started.is_ok() {
            break;
        }
    }
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn state_that_is_deleted_in_use_stops_the_task() {
    let server = Server::take().await;
    let mut test = counter(&server.store("test"), 1).await;
    let () = server.connect().del(KEY).unwrap();
    assert!(test.feed(word("a")).await.outcome().await.is_err());
    let error = test.finish().await.unwrap_err().to_string();
    assert!(error.contains("vanished while in use"), "{error}");
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn what_cannot_be_used_in_redis_is_left_untouched() {
    let server = Server::take().await;
    let (store, mut connection) = (server.store("test"), server.connect());
    let assert_kept = async |kind, cause| {
        let before = server.hash(KEY);
        assert_refused(&store, kind, cause).await;
        assert_eq!(server.hash(KEY), before);
    };
    run_over(Spell, &store, 1, "a").await.unwrap();
    assert_kept(WrongType, "Vec<char>").await;
    let () = connection.hset(KEY, "", r#"{"format":3}"#).unwrap();
    assert_kept(NewerFormat, "has format 3").await;
    let () = connection.hdel(KEY, "").unwrap();
    assert_kept(Damaged, "it has no header").await;

    let () = connection.set(KEY, "my notes").unwrap();
    assert_refused(&store, Damaged, "not a hash").await;
    assert_eq!(connection.get::<_, String>(KEY).unwrap(), "my notes");
}

#[test]
fn a_password_is_never_shown() {
    let store = Store::redis("redis://:secret@127.0.0.1:1/2", "name").unwrap();
    assert_eq!(
        format!("{store:?}"),
        "Store(`name` of Redis at 127.0.0.1:1)"
    );
    let error = Store::redis("http://:secret@127.0.0.1", "name").unwrap_err();
    let message = error.to_string();
    assert!(
        message.contains("URL") && !message.contains("secret"),
        "{message}"
    );
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn it_conforms() {
    let server = Server::take().await;
    storm_core::testing::check_store(&server.store("test"))
        .await
        .unwrap();
}
