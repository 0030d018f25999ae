//! What every back end must do.

use std::sync::Arc;

use futures_util::future::join_all;

use super::error::StoreError;
use super::layout::{self, Section, hashed_key};
use super::rows::Rows;
use super::table::Table;
use super::{Refusal, Store, Swap, Written};

const KIND: u8 = b'e';

/// Tests the [`Backend`](crate::state::backend::Backend) of an empty store: the order and bounds of
/// reads, conditional and concurrent writes, deletions, large rows and large writes. It leaves rows
/// behind, and cannot tell whether they are durable.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> storm_core::Result<()> {
/// storm_core::testing::check_store(&storm_core::state::Store::memory()).await?;
/// # Ok(())
/// # }
/// ```
///
/// # Errors
/// Those of the back end.
///
/// # Panics
/// If it gives a wrong answer.
pub async fn check_store(store: &Store) -> Result<(), StoreError> {
    check_reads(store).await?;
    check_conditions(store).await?;
    check_sizes(store).await?;
    check_concurrent_writes(store).await
}

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

async fn read(table: &mut Table, section: Section) -> Result<Pairs, StoreError> {
    let rows = table.read(section).await?;
    Ok(rows
        .iter()
        .map(|(key, content)| (key.to_vec(), content.to_vec()))
        .collect())
}

async fn write(
    table: &mut Table,
    header: &str,
    count: Option<Swap>,
    rows: &[(Vec<u8>, Vec<u8>)],
) -> Result<Written, StoreError> {
    let changes = Rows::from_iter(rows.iter().map(|(key, content)| (key, content)));
    table.write(header.into(), count, Arc::new(changes)).await
}

fn count(expected: &str, content: &str) -> Option<Swap> {
    Some(Swap {
        key: layout::count_key(0, 1),
        expected: expected.into(),
        content: content.into(),
    })
}

async fn check_reads(store: &Store) -> Result<(), StoreError> {
    let mut table = Table::new(store, "it's \"reads\" %_:é");
    assert_eq!(
        read(&mut table, Section::all_entries()).await?,
        [],
        "a new table has rows"
    );
    let hashes = [0, 1, 0xff, u64::MAX / 2, u64::MAX / 2 + 1, u64::MAX];
    let rests = [&b""[..], b"\0", b"A", b"a", b"a\0", b"\xff"];
    let keys = hashes
        .iter()
        .flat_map(|&hash| rests.map(|rest| hashed_key(KIND, hash, rest)));
    let rows = Vec::from_iter(keys.map(|key| (key.clone(), key)));
    let others = [KIND - 1, KIND + 1].map(|kind| (hashed_key(kind, 0, b""), vec![0]));
    let shuffled = Vec::from_iter(rows.iter().rev().chain(&others).cloned());
    write(&mut table, "first", None, &shuffled).await?;
    assert_eq!(
        read(&mut table, Section::all_entries()).await?,
        rows,
        "rows are not in the order of their bytes"
    );
    let (low, high) = rows.split_at(4 * rests.len());
    assert_eq!(
        read(&mut table, Section::entries_of(0, 2)).await?,
        low,
        "a range has a wrong end"
    );
    assert_eq!(
        read(&mut table, Section::entries_of(1, 2)).await?,
        high,
        "a range has a wrong start"
    );
    assert_eq!(
        read(&mut table, Section::Row(rows[3].0.clone())).await?,
        rows[3..4],
        "a single row is wrong"
    );
    assert_eq!(
        read(&mut table, Section::Root).await?,
        [(vec![], b"first".to_vec())],
        "the empty key is not kept"
    );
    assert_eq!(
        read(&mut Table::new(store, "it"), Section::all_entries()).await?,
        [],
        "tables share their rows"
    );

    let changes = [
        (rows[0].0.clone(), vec![]),
        (rows[1].0.clone(), vec![7]),
        (hashed_key(KIND, 9, b"absent"), vec![]),
    ];
    write(&mut table, "first", None, &changes).await?;
    let expected = [&changes[1..2], &rows[2..]].concat();
    assert_eq!(
        read(&mut table, Section::all_entries()).await?,
        expected,
        "a deletion or a replacement is wrong"
    );
    Ok(())
}

async fn check_conditions(store: &Store) -> Result<(), StoreError> {
    let (mut table, mut stale) = (
        Table::new(store, "conditions"),
        Table::new(store, "conditions"),
    );
    let row = |content: u8| [(hashed_key(KIND, 0, b"row"), vec![content])];
    let written = write(&mut table, "first", count("", "1"), &row(1)).await?;
    assert!(matches!(written, Written::Done), "a first write is refused");
    for (header, count) in [
        ("second", None),
        ("first", count("0", "1")),
        ("first", count("", "1")),
    ] {
        let expects_count = count.is_some();
        let Written::Refused(Refusal { header, count }) =
            write(&mut stale, header, count, &row(2)).await?
        else {
            panic!("a write has passed although a row was not as expected");
        };
        assert_eq!(
            (&*header, count == b"1"),
            (&b"first"[..], expects_count),
            "a refusal has wrong rows"
        );
    }
    assert_eq!(
        read(&mut stale, Section::all_entries()).await?,
        row(1),
        "a refused write has changed a row"
    );
    write(&mut stale, "second", count("1", "2"), &row(3)).await?;
    assert_eq!(
        read(&mut table, Section::all_entries()).await?,
        row(3),
        "connections do not see each other's writes"
    );
    Ok(())
}

async fn check_sizes(store: &Store) -> Result<(), StoreError> {
    let mut table = Table::new(store, "sizes");
    let small = (0..20_000_u64).map(|index| (hashed_key(KIND, index << 48, b""), vec![1; 40]));
    // These bytes do not compress.
    let noise = |bytes: u64| {
        (0..bytes / 8).flat_map(|at| xxhash_rust::xxh3::xxh3_64(&at.to_le_bytes()).to_le_bytes())
    };
    let long_key = hashed_key(KIND, u64::MAX, &Vec::from_iter(noise(20_000)));
    let rows = Vec::from_iter(small.chain([(long_key, noise(3 << 20).collect())]));
    write(&mut table, "first", None, &rows).await?;
    assert!(
        read(&mut table, Section::all_entries()).await? == rows,
        "a large write is not read back"
    );
    Ok(())
}

async fn check_concurrent_writes(store: &Store) -> Result<(), StoreError> {
    for round in 0..8 {
        let writes = (0..4).map(async |writer| {
            let mut table = Table::new(store, "races");
            table.header = if round == 0 {
                Vec::new()
            } else {
                format!("{}", round - 1).into()
            };
            write(
                &mut table,
                &round.to_string(),
                None,
                &[(hashed_key(KIND, round, &[writer]), vec![1])],
            )
            .await
        });
        let written = join_all(writes)
            .await
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?;
        let winners = written
            .iter()
            .filter(|it| matches!(it, Written::Done))
            .count();
        assert_eq!(
            winners, 1,
            "of several writes with one condition, exactly one must pass"
        );
    }
    let rows = read(&mut Table::new(store, "races"), Section::all_entries()).await?;
    assert_eq!(rows.len(), 8, "a write that lost a race has left rows");
    Ok(())
}
