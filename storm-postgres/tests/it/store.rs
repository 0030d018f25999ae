//! State in Postgres.

use super::*;

#[tokio::test]
#[ignore = "needs Postgres; scripts/test runs it"]
async fn it_conforms() {
    storm_core::testing::check_store(&database().store("conformance"))
        .await
        .unwrap();
}

#[bolt]
struct Add;

impl StatefulBolt for Add {
    type Input = Stock;
    type Key = String;
    type Value = i64;

    async fn execute(
        &mut self,
        stock: Stock,
        sum: &mut Entry<'_, String, i64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        *sum.or_default() += stock.left;
        Ok(())
    }
}

async fn add(store: &Store, tasks: usize) -> Option<i64> {
    let mut t = builder(None);
    t.store(store.clone());
    let all = t
        .spout_iter("rows", stock(&[("a", 1), ("b", 2), ("a", 3)]))
        .output();
    t.bolt("add", Add)
        .parallelism(tasks)
        .fields(&all, Stock::ITEM);
    t.build().unwrap().run().await.unwrap();
    store.get("add", &"a".to_owned()).await.unwrap()
}

#[tokio::test]
#[ignore = "needs Postgres; scripts/test runs it"]
async fn state_is_kept_between_runs_and_apart_from_other_names() {
    let (ours, theirs) = (database().store("ours"), database().store("their's"));
    assert_eq!(
        [
            add(&ours, 3).await,
            add(&theirs, 1).await,
            add(&ours, 2).await
        ],
        [4, 4, 8].map(Some)
    );
}
