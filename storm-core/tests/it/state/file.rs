//! The store in a redb file.

use std::fs;
use std::path::{Path, PathBuf};

use redb::{Database, TableDefinition};
use storm_core::state::StoreErrorKind::{Damaged, Locked, NewerFormat, Unavailable, WrongType};
use tempfile::TempDir;

use super::*;

fn place() -> (PathBuf, TempDir) {
    let folder = TempDir::new().unwrap();
    (folder.path().join("state"), folder)
}

async fn with_counts(text: &str) -> (PathBuf, TempDir) {
    let (path, folder) = place();
    run_over(Count, &Store::redb(&path), 1, text).await.unwrap();
    (path, folder)
}

fn put(path: &Path, table: &str, key: &[u8], row: &[u8]) {
    let database = Database::create(path).unwrap();
    let transaction = database.begin_write().unwrap();
    let table = TableDefinition::<&[u8], &[u8]>::new(table);
    (transaction.open_table(table).unwrap().insert(key, row)).unwrap();
    transaction.commit().unwrap();
}

async fn assert_refused_untouched(path: &Path, kind: StoreErrorKind, cause: &str) {
    let before = fs::read(path).unwrap();
    assert_refused(&Store::redb(path), kind, cause).await;
    assert!(fs::read(path).unwrap() == before, "{cause}: it has changed");
}

#[tokio::test]
async fn a_file_keeps_the_promises_of_all_stores() {
    let (path, _folder) = place();
    check_changes_of_parallelism(&Store::redb(path.with_extension("1"))).await;
    check_removal(&Store::redb(path.with_extension("2"))).await;
    check_fencing(&Store::redb(path.with_extension("3"))).await;
}

#[tokio::test]
async fn reading_makes_no_file_and_an_empty_file_is_an_empty_store() {
    let (path, _folder) = place();
    assert_eq!(counts(&Store::redb(&path)).await, "");
    assert!(!path.exists());
    fs::write(&path, "").unwrap();
    run_over(Count, &Store::redb(&path), 2, "a").await.unwrap();
    assert_eq!(counts(&Store::redb(&path)).await, "a=1");
}

#[tokio::test]
async fn a_file_is_locked_for_as_long_as_it_is_used() {
    let (path, _folder) = with_counts("a").await;
    let store = Store::redb(&path);
    let mut user = counter(&store, 1).await;
    assert_refused_untouched(&path, Locked, "is locked").await;
    user.feed(word("a")).await.outcome().await.unwrap();
    user.finish().await.unwrap();
    assert_eq!(counts(&Store::redb(&path)).await, "a=2");
}

#[tokio::test]
async fn a_damaged_file_is_left_untouched() {
    let (path, _folder) = with_counts("needle").await;
    let whole = fs::read(&path).unwrap();
    let mut changed = whole.clone();
    for at in (0..whole.len()).filter(|&at| whole[at..].starts_with(b"needle")) {
        changed[at] = b'N';
    }
    let halved = &whole[..whole.len() / 2];
    for bytes in [b"my notes", &whole[..100], halved, &[0; 8192], &changed] {
        fs::write(&path, bytes).unwrap();
        assert_refused_untouched(&path, Damaged, "is damaged").await;
    }
}

#[tokio::test]
async fn rows_that_we_did_not_write_are_left_untouched() {
    let ours = "storm-state/count";
    for (table, key, row, kind, cause) in [
        ("orders", "", "", Damaged, "another program's"),
        (ours, "", "{", Damaged, "its header"),
        (ours, "\t\x01b", "\x04\x01b\x63", Damaged, "unknown kind"),
        (ours, "", r#"{"format":3}"#, NewerFormat, "has format 3"),
    ] {
        let (path, _folder) = with_counts("a").await;
        put(&path, table, key.as_bytes(), row.as_bytes());
        assert_refused_untouched(&path, kind, cause).await;
    }
}

#[tokio::test]
async fn a_file_of_another_type_is_left_untouched() {
    let (path, _folder) = place();
    run_over(Spell, &Store::redb(&path), 1, "a").await.unwrap();
    assert_refused_untouched(&path, WrongType, "Vec<char>").await;
}

#[tokio::test]
async fn a_row_that_one_task_refuses_keeps_its_siblings_from_writing() {
    let (path, _folder) = with_counts("a b c d e f").await;
    put(&path, "storm-state/count", b"e\xff2345678\t\x01z", b"\x63");
    assert_refused_untouched(&path, Damaged, "unknown kind").await;
}

#[tokio::test]
async fn format_1_is_migrated_only_by_a_start_that_accepts_it() {
    let (path, _folder) = place();
    for (key, row) in in_format_1(&words("a b c")) {
        put(&path, "storm-state/count", &key, &row);
    }
    let (store, before) = (Store::redb(&path), fs::read(&path).unwrap());
    assert_eq!(counts(&store).await, "a=1 b=1 c=1");
    run_over(Spell, &store, 2, "a").await.unwrap_err();
    assert!(fs::read(&path).unwrap() == before);

    start_apart(&store).await;
    run_over(Count, &store, 3, "a c").await.unwrap();
    assert_eq!(counts(&store).await, "a=2 b=1 c=2");
}

#[tokio::test]
async fn a_path_that_cannot_be_a_file_is_named() {
    let (path, folder) = place();
    let name = folder.path().to_str().unwrap();
    assert_refused(&Store::redb(name), Unavailable, name).await;
    let store = Store::redb(path.join("below"));
    let error = run_over(Count, &store, 1, "a").await.unwrap_err();
    assert!(
        error.to_string().contains("below is unavailable"),
        "{error}"
    );
}

#[tokio::test]
async fn it_conforms() {
    let folder = tempfile::tempdir().unwrap();
    storm_core::testing::check_store(&Store::redb(folder.path().join("state")))
        .await
        .unwrap();
}
