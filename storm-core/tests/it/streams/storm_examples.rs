//! What each of the nine Streams examples of storm-starter does.

use std::collections::BTreeMap;

use super::*;

const SENTENCES: [&str; 3] = ["the wind rises", "the rain falls", "the wind drops"];

fn words(
    t: &mut TopologyBuilder,
) -> KeyedStream<String, String, impl Operators<(String, String)> + use<>> {
    let sentences = t
        .stream(
            "sentences",
            SENTENCES.map(String::from).into_iter().zip(0_i64..),
        )
        .event_time(|it| it.1 * 1_000);
    sentences
        .flat_map_into(|(text, _), words| words.extend(text.split(' ').map(String::from)))
        .key_by(String::clone)
}

fn count_of(counts: &BTreeMap<String, u64>) -> [u64; 3] {
    ["the", "wind", "rain"].map(|word| counts[word])
}

fn numbers(t: &mut TopologyBuilder, id: &str, value: fn(i64) -> i64) -> DataStream<Event> {
    events(
        t,
        id,
        &Vec::from_iter((1..=6).map(|n| (n as u8, n * 1_000, value(n)))),
    )
}

#[tokio::test(start_paused = true)]
async fn aggregate() {
    let mut t = TopologyBuilder::new();
    let averages = (numbers(&mut t, "numbers", |n| n)
        .key_by(|_| ())
        .tumbling(secs(5)))
    .aggregate(
        (0, 0),
        |all, it| *all = (all.0 + it.2, all.1 + 1),
        |all, more| *all = (all.0 + more.0, all.1 + more.1),
    )
    .map(|window| window.value.0 as f64 / f64::from(window.value.1))
    .collect();
    run(t).await;
    assert_eq!(averages.take(), [2.5, 5.5]);
}

#[tokio::test(start_paused = true)]
async fn branch() {
    let mut t = TopologyBuilder::new();
    let (even, odd) = numbers(&mut t, "numbers", |n| n)
        .map(|it| it.2)
        .branch(|n| n % 2 == 0);
    let (even, odd) = (even.collect(), odd.collect());
    run(t).await;
    assert_eq!((even.take(), odd.take()), (vec![2, 4, 6], vec![1, 3, 5]));
}

#[tokio::test(start_paused = true)]
async fn group_by_key_and_window() {
    let mut t = TopologyBuilder::new();
    let quotes = events(
        &mut t,
        "quotes",
        &[(1, 0, 10), (2, 0, 50), (1, 0, 12), (1, 0, 11), (1, 0, 9)],
    );
    let latest = by_key(quotes.clone())
        .sliding(Span::Count(3), Span::Count(2))
        .group();
    let latest = latest.map(|it| (it.key, it.value)).collect();
    let highest = by_key(quotes)
        .sliding(Span::Count(3), Span::Count(2))
        .reduce(|a, b| *a = b.max(*a));
    let highest = highest.map(|it| (it.key, it.value)).collect();
    run(t).await;
    assert_eq!(
        sorted(&latest),
        [(1, vec![10, 12]), (1, vec![12, 11, 9]), (2, vec![50])]
    );
    assert_eq!(sorted(&highest), [(1, 12), (1, 12), (2, 50)]);
}

#[tokio::test(start_paused = true)]
async fn join() {
    let mut t = TopologyBuilder::new();
    let (squares, cubes) = (
        numbers(&mut t, "squares", |n| n * n),
        numbers(&mut t, "cubes", |n| n * n * n),
    );
    let rows = by_key(squares)
        .connect(by_key(cubes))
        .tumbling(secs(5))
        .inner_join()
        .map(|it| it.value)
        .collect();
    run(t).await;
    assert_eq!(
        sorted(&rows),
        Vec::from_iter((1..=6).map(|n| (n * n, n * n * n)))
    );
}

#[tokio::test(start_paused = true)]
async fn stateful_word_count() {
    let mut t = TopologyBuilder::new();
    let parts = words(&mut t)
        .tumbling(secs(2))
        .count()
        .map(|window| (window.key, window.value));
    let totals = parts.keyed().sum(|part| *part).collect();
    run(t).await;
    assert_eq!(count_of(&totals.take().into_iter().collect()), [3, 2, 1]);
}

#[tokio::test(start_paused = true)]
async fn state_query() {
    let mut t = TopologyBuilder::new();
    let counts = words(&mut t).count().keyed().map_values(Some);
    let queries = t.stream("queries", ["wind", "snow"].map(String::from));
    let answers = queries.key_by(String::clone).join_table(counts).collect();
    run(t).await;
    assert_eq!(
        sorted(&answers),
        [("snow".into(), None), ("wind".into(), Some(2))]
    );
}

#[tokio::test(start_paused = true)]
async fn typed_tuple() {
    let mut t = TopologyBuilder::new();
    let groups = numbers(&mut t, "numbers", |n| -n)
        .key_by(|it| it.2 % 2)
        .tumbling(secs(10))
        .group();
    let times = groups
        .map(|window| Vec::from_iter(window.value.iter().map(|it| it.1)))
        .collect();
    run(t).await;
    assert_eq!(
        sorted(&times),
        [[1_000, 3_000, 5_000], [2_000, 4_000, 6_000]]
    );
}

#[tokio::test(start_paused = true)]
async fn windowed_word_count() {
    let mut t = TopologyBuilder::new();
    let frequent = words(&mut t)
        .tumbling(secs(2))
        .count()
        .filter(|window| window.value >= 2)
        .collect();
    run(t).await;
    assert_eq!(windows(&frequent), [(0, "the".into(), 2)]);
}

#[derive(Clone, Tuple)]
struct Count {
    word: String,
    count: u64,
}

#[bolt]
async fn save(count: Count, #[shared] saved: &Log<(String, u64)>) {
    saved.push((count.word, count.count));
}

#[tokio::test(start_paused = true)]
async fn word_count_to_bolt() {
    let (mut t, saved) = (TopologyBuilder::new(), Log::default());
    words(&mut t)
        .count()
        .map(|(word, count)| Count { word, count })
        .to("save", save(saved.clone()));
    run(t).await;
    assert_eq!(count_of(&saved.all().into_iter().collect()), [3, 2, 1]);
}
