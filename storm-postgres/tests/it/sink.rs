//! Inserts and upserts, under acks and under checkpoints.

use std::sync::{Arc, Mutex};

use super::*;

#[derive(Clone, Tuple)]
struct Mixed {
    text: String,
    maybe: Option<i32>,
    real: f64,
    bytes: Vec<u8>,
    at: i64,
    list: Vec<i16>,
    yes: bool,
    large: u64,
}

#[tokio::test]
#[ignore = "needs Postgres; scripts/test runs it"]
async fn values_and_names_stay_what_they_are() {
    let client = prepared(
        r#"CREATE SCHEMA "Odd"; CREATE TABLE "Odd"."a""; DROP TABLE b" (id serial, text text, maybe int,
           real float8, bytes bytea, at timestamptz, list int2[], yes bool, large numeric); SET TIME ZONE 'UTC'"#,
    )
    .await;
    let row = Mixed {
        text: "'); é\\".into(),
        maybe: None,
        real: f64::NEG_INFINITY,
        bytes: vec![0, 255],
        at: 1_700_000_000_123,
        list: vec![1, -2],
        yes: true,
        large: u64::MAX,
    };
    write(
        None,
        PostgresSink::insert(&database(), r#"Odd.a"; DROP TABLE b"#),
        vec![row],
    )
    .await
    .unwrap();
    let found = client
        .query_one(
            r#"SELECT to_json(it)::text FROM "Odd"."a""; DROP TABLE b" AS it"#,
            &[],
        )
        .await;
    let expected = r#"{"id":1,"text":"'); é\\","maybe":null,"real":"-Infinity","bytes":"\\x00ff","at":"2023-11-14T22:13:20.123+00:00","list":[1,-2],"yes":true,"large":18446744073709551615}"#;
    assert_eq!(found.unwrap().get::<_, &str>(0), expected);
}

#[tokio::test]
#[ignore = "needs Postgres; scripts/test runs it"]
async fn the_last_row_of_a_key_wins_an_upsert() {
    for (table, store) in [
        ("latest_acked", None),
        ("latest_once", Some(Store::memory())),
    ] {
        let client = prepared(&format!(r#"CREATE TABLE {table} (item text PRIMARY KEY, "left" int); INSERT INTO {table} VALUES ('b', 0)"#)).await;
        let sink = PostgresSink::upsert(&database(), table, Stock::ITEM);
        write(
            store.as_ref(),
            sink,
            stock(&[("a", 1), ("b", 2), ("a", 9), ("a", 3)]),
        )
        .await
        .unwrap();
        assert_eq!(
            rows(&client, &format!("TABLE {table}")).await,
            ["(a,3)", "(b,2)"]
        );
    }
}

#[tokio::test]
#[ignore = "needs Postgres; scripts/test runs it"]
async fn a_table_that_does_not_fit_is_named_at_the_start() {
    prepared(
        r#"CREATE TABLE narrow (item text); CREATE TABLE unkeyed (item text, "left" int);
           CREATE TABLE wide (item text, "left" int, shelf int NOT NULL)"#,
    )
    .await;
    for (table, cause) in [
        ("missing", "no such table"),
        ("narrow", "no column `left`"),
        ("wide", "`shelf` needs a value"),
        ("unkeyed", "no unique or exclusion constraint"),
    ] {
        let error = write(
            None,
            PostgresSink::upsert(&database(), table, Stock::ITEM),
            Vec::new(),
        )
        .await;
        let error = error.unwrap_err().to_string();
        assert!(
            error.contains(&format!("`{table}` in Postgres")) && error.contains(cause),
            "{error}"
        );
    }
}

#[bolt]
async fn note(letter: DeadLetter<Stock>, #[shared] refused: &Arc<Mutex<Vec<String>>>) {
    refused
        .lock()
        .unwrap()
        .push(format!("{}: {}", letter.tuple.left, letter.failure));
}

#[tokio::test]
#[ignore = "needs Postgres; scripts/test runs it"]
async fn a_row_that_the_table_does_not_take_is_refused_alone() {
    for (table, store) in [("picky_acked", None), ("picky_once", Some(Store::memory()))] {
        let client = prepared(&format!(
            r#"CREATE TABLE {table} (item text UNIQUE, "left" int2 CHECK ("left" >= 0))"#
        ))
        .await;
        let (mut t, refused) = (
            builder(store.as_ref()),
            Arc::<Mutex<Vec<String>>>::default(),
        );
        let all = stock(&[
            ("a", 1),
            ("b", -2),
            ("a", 3),
            ("c", 4),
            ("d", 99_999),
            ("e\0", 6),
            ("f", 7),
        ]);
        let all = t.spout_iter("rows", all).output();
        let letters = t
            .bolt("save", PostgresSink::<Stock>::insert(&database(), table))
            .global(&all)
            .refused();
        t.bolt("note", note(refused.clone())).global(&letters);
        t.build().unwrap().run().await.unwrap();
        assert_eq!(
            rows(&client, &format!("TABLE {table}")).await,
            ["(a,1)", "(c,4)", "(f,7)"]
        );
        let refused = refused.lock().unwrap().clone();
        assert_eq!(refused.len(), 4);
        for (start, cause) in [
            ("-2", "check constraint"),
            ("3", "unique"),
            ("99999", "out of range"),
            ("6", "Unicode"),
        ] {
            assert!(
                refused
                    .iter()
                    .any(|it| it.starts_with(start) && it.contains(cause)),
                "{refused:?}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs Postgres; scripts/test runs it"]
async fn a_table_and_a_store_belong_together() {
    let create = r#"CREATE TABLE paired (item text, "left" int)"#;
    let (client, store) = (prepared(create).await, database().store("paired"));
    let run = |store, count| {
        write(
            Some(store),
            PostgresSink::insert(&database(), "paired"),
            stock(&[("a", 1), ("b", 2), ("c", 3)][..count]),
        )
    };
    for count in [1, 2, 2] {
        run(&store, count).await.unwrap();
    }
    let other = Store::memory();
    assert_fails(run(&other, 3).await, "another store");
    assert_eq!(rows(&client, "TABLE paired").await, ["(a,1)", "(b,2)"]);
    prepared(&format!("DROP TABLE paired; {create}")).await;
    assert_fails(run(&store, 3).await, "may be missing");
}

#[tokio::test]
#[ignore = "needs Postgres; scripts/test runs it"]
async fn under_acks_a_row_is_in_the_table_before_its_ack_also_after_a_lost_connection() {
    let client =
        prepared("DROP TABLE IF EXISTS cut_off; CREATE TABLE cut_off (item text, \"left\" bigint)")
            .await;
    let database = Database::new(format!("{}?application_name=cut_off", url())).unwrap();
    let (mut t, inlet) = (builder(None), storm_core::service::Inlet::new(1));
    let all = t.inlet("rows", &inlet).output();
    t.bolt("save", PostgresSink::<Stock>::insert(&database, "cut_off"))
        .global(&all);
    let _running = t.build().unwrap().start().await.unwrap();
    for (count, row) in (1..).zip(stock(&[("a", 1), ("b", 2)])) {
        inlet.send(row).await.unwrap().await.unwrap();
        assert_eq!(rows(&client, "SELECT item FROM cut_off").await.len(), count);
        let cut = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'cut_off'";
        assert!(rows(&client, cut).await.contains(&"(t)".to_owned()));
    }
}
