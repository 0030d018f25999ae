//! State that format 1 wrote. A new format gets new fixtures, and these stay as they are.
//!
//! Both hold what [`topology`] leaves when it is stopped in the commit of its second batch: `count`
//! has stored that batch, and the coordinator has not heard so.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::redis::Server;
use super::*;
use crate::batches::{Total, scripted};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

#[derive(Clone, Tuple)]
struct Sale {
    shop: String,
    till: i32,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Takings {
    sales: u64,
    mean: f64,
    note: Option<String>,
    flags: BTreeMap<String, Vec<bool>>,
}

fn takings(sales: u64) -> Takings {
    Takings {
        sales,
        mean: 2.5,
        note: None,
        flags: [("é".into(), vec![true, false])].into(),
    }
}

#[bolt]
struct Book;

impl StatefulBolt for Book {
    type Input = Sale;
    type Key = (String, i32);
    type Value = Takings;

    async fn execute(
        &mut self,
        _: Sale,
        entry: &mut Entry<'_, (String, i32), Takings>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        entry.or_insert_with(|| takings(0)).sales += 1;
        Ok(())
    }
}

const TILLS: [(&str, i32); 3] = [("north", 1), ("north", -300), ("", 0)];

fn topology(store: &Store, batches: &[&str]) -> TopologyBuilder {
    let (mut t, words) = scripted::<true>(batches);
    t.store(store.clone());
    let count = t.bolt("count", Total::<false>).parallelism(2);
    count.fields(&words, Word::TEXT);
    let sale = |(shop, till): (&str, i32)| Sale {
        shop: shop.into(),
        till,
    };
    let sales = t.spout_iter("sales", TILLS.map(sale)).output();
    let book = t.bolt("book", Book).parallelism(2);
    book.fields(&sales, (Sale::SHOP, Sale::TILL));
    t
}

async fn read_and_resume(store: &Store) {
    let assert_sales = async |sales| {
        let expected = TILLS.map(|(shop, till)| ((shop.to_owned(), till), takings(sales)));
        assert_eq!(store.read("book").await.unwrap(), HashMap::from(expected));
    };
    assert_sales(1).await;
    assert_eq!(counts(store).await, "a=3 b=2 c=1");

    // The second batch was "a b c".
    let t = topology(store, &["a b a", "b", "d"]);
    t.build().unwrap().run().await.unwrap();
    assert_sales(2).await;
    assert_eq!(counts(store).await, "a=2 b=2 d=1");
}

/// A store that is a copy of the fixture `name`, for as long as the folder is kept.
pub(crate) fn file_fixture(name: &str) -> (Store, TempDir) {
    let folder = TempDir::new().unwrap();
    let copy = folder.path().join("state");
    fs::copy(Path::new(FIXTURES).join(name), &copy).unwrap();
    (Store::redb(copy), folder)
}

/// A store that the commands of the fixture `name` have filled.
pub(crate) async fn redis_fixture(name: &str) -> (Store, Server) {
    let server = Server::take().await;
    let commands = File::open(Path::new(FIXTURES).join(name)).unwrap();
    let mut client = Command::new("redis-cli");
    let loaded = client.args(["-u", &server.url]).stdin(commands).output();
    assert!(loaded.unwrap().status.success());
    (server.store("test-fixture"), server)
}

#[tokio::test]
async fn a_file_of_format_1_is_resumed() {
    let (store, _folder) = file_fixture("state-1.redb");
    read_and_resume(&store).await;
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn redis_hashes_of_format_1_are_resumed() {
    let (store, _server) = redis_fixture("state-1.redis").await;
    read_and_resume(&store).await;
}
