//! Finding rows by key.

use storm_postgres::Lookup;

use super::*;

#[tokio::test]
#[ignore = "needs Postgres; scripts/test runs it"]
async fn answers_are_remembered_for_their_lifetime() -> Result<()> {
    let client = prepared(r#"CREATE TABLE shelves (item text, "left" int); INSERT INTO shelves VALUES ('o''clock', 1), ('b', 2), ('b', 3)"#).await;
    let open = || async { Lookup::<String, Stock>::open(&database(), "shelves", "item").await };
    let (cached, uncached) = (open().await?, open().await?.cache(10, Duration::ZERO));
    let left = async |lookup: &Lookup<String, Stock>, item: &str| {
        lookup
            .get(&item.into())
            .await
            .map(|row| row.map(|row| row.left))
    };
    for lookup in [&cached, &uncached] {
        assert_eq!(
            (left(lookup, "o'clock").await?, left(lookup, "new").await?),
            (Some(1), None)
        );
    }
    client
        .batch_execute(r#"UPDATE shelves SET "left" = 5; INSERT INTO shelves VALUES ('new', 6)"#)
        .await?;
    assert_eq!(
        (left(&cached, "o'clock").await?, left(&cached, "new").await?),
        (Some(1), None)
    );
    assert_eq!(
        (
            left(&uncached, "o'clock").await?,
            left(&uncached, "new").await?
        ),
        (Some(5), Some(6))
    );
    assert_fails(
        left(&cached, "b").await,
        "several rows have the same `item`",
    );
    assert_fails(
        Lookup::<String, Stock>::open(&database(), "shelves", "name").await,
        "no column `name`",
    );
    Ok(())
}
