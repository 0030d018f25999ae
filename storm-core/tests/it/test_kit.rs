//! The test kit, used as a user would.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use storm_core::prelude::*;
use storm_core::testing::{BoltTest, SpoutTest, stand_in};
use tokio::time::{Instant, sleep};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Number {
    value: u64,
}

fn n(value: u64) -> Number {
    Number { value }
}

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Line {
    text: String,
}

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Count {
    word: String,
    count: u64,
}

#[bolt(streams(counts = Count, distinct = Number), tick = "5s")]
#[derive(Default)]
struct WordCount {
    #[transient]
    counts: BTreeMap<String, u64>,
}

impl BasicBolt for WordCount {
    type Input = Line;

    async fn execute(&mut self, line: Line, out: &mut Collector<Self>) -> Result<()> {
        for word in line.text.split(' ') {
            *self.counts.entry(word.to_owned()).or_default() += 1;
        }
        for (word, count) in self.counts.clone() {
            out.counts.emit(Count { word, count }).await;
        }
        Ok(())
    }

    async fn tick(&mut self, out: &mut Collector<Self>) -> Result<()> {
        out.distinct.emit(n(self.counts.len() as u64)).await;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn word_count_gives_counts_one_ack_and_ticks() -> Result<()> {
    let start = Instant::now();
    let mut test = BoltTest::start(WordCount::default()).await?;
    let text = "a b a".to_owned();
    let line = test.feed(Line { text }).await;

    let counts = test.out.counts.take_emits();
    let pairs = Vec::from_iter(counts.iter().map(|c| (&*c.tuple.word, c.tuple.count)));
    assert_eq!(pairs, [("a", 2), ("b", 1)]);
    assert!(counts.iter().all(|count| count.anchors() == [&line]));
    assert!(line.is_acked());
    assert_eq!(test.stats().acked(), 1);
    assert_eq!(start.elapsed(), Duration::ZERO);

    test.advance(4 * SECOND).await;
    assert!(test.out.distinct.is_empty());
    test.advance(11 * SECOND).await;
    assert_eq!(test.out.distinct.take(), [n(2), n(2), n(2)]);
    test.tick().await;
    assert!(!test.out.distinct.next().await.is_tracked());
    assert_eq!(start.elapsed(), 20 * SECOND);
    Ok(())
}

#[bolt]
async fn fussy(number: Number, out: &mut Output<Number>) -> Result<()> {
    match number.value {
        1 => Err("one is refused".into()),
        2 => panic!("two"),
        3 => Err(Error::from("three is the end").fatal()),
        many => {
            for value in 0..many {
                out.emit(n(value)).await;
            }
            Ok(())
        }
    }
}

#[tokio::test(start_paused = true)]
async fn errors_panics_and_fatal_errors_show() -> Result<()> {
    let mut test = BoltTest::start(fussy()).await?;
    let fed = test.feed_all([n(1), n(2), n(0)]).await;
    assert_eq!(fed[0].failure().unwrap().message(), Some("one is refused"));
    assert_eq!(fed[1].failure().unwrap().kind(), FailureKind::Panicked);
    assert!(fed[2].is_acked());
    assert_eq!(test.errors(), ["one is refused", "panicked: two"]);
    assert_eq!(test.stats().restarts, 1);

    assert!(test.feed(n(3)).await.failure().is_some());
    let error = test.finish().await.unwrap_err();
    assert_eq!(error.to_string(), "three is the end");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_output_is_whole_on_a_real_clock_and_many_threads() -> Result<()> {
    let mut test = BoltTest::start_with(fussy(), |bolt| bolt.blocking()).await?;
    for _ in 0..20 {
        assert!(test.feed(n(10_000)).await.is_acked());
        assert_eq!(test.out.take().len(), 10_000);
    }
    Ok(())
}

#[bolt]
async fn slow(number: Number, out: &mut Output<Number>) {
    sleep(2 * SECOND).await;
    out.reset_timeout();
    out.emit(number).await;
}

#[tokio::test(start_paused = true)]
async fn feeding_waits_for_concurrent_calls() -> Result<()> {
    let mut test = BoltTest::start_with(slow(), |bolt| bolt.concurrency(50)).await?;
    let start = Instant::now();
    let fed = test.feed_all((0..100).map(n)).await;
    assert_eq!(start.elapsed(), 4 * SECOND);
    let emits = test.out.take_emits();
    assert_eq!(emits.len(), 100);
    for emit in emits {
        assert_eq!(emit.anchors(), [&fed[emit.tuple.value as usize]]);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_call_can_be_watched_while_it_runs() -> Result<()> {
    let mut test = BoltTest::start(slow()).await?;
    let fed = test.enqueue(n(1));
    test.advance(SECOND).await;
    assert!(fed.is_pending() && test.out.is_empty());
    fed.outcome().await?;
    assert_eq!(fed.timeout_resets(), 1);
    Ok(())
}

#[bolt]
async fn stuck(_: Number) {
    std::future::pending::<()>().await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "for the bolt's calls to return")]
async fn a_call_that_never_returns_fails_the_test() {
    BoltTest::start(stuck()).await.unwrap().feed(n(1)).await;
}

/// Not a tuple.
struct Amount(u64);

impl From<Number> for Amount {
    fn from(number: Number) -> Self {
        Self(number.value)
    }
}

impl From<Line> for Amount {
    fn from(line: Line) -> Self {
        Self(line.text.len() as u64)
    }
}

#[bolt(output = Number)]
#[derive(Default)]
struct Total {
    #[transient]
    sum: u64,
    #[transient]
    tickets: Vec<Ticket>,
}

impl RichBolt for Total {
    type Input = Amount;

    async fn execute(&mut self, by: Amount, t: Ticket, _: &mut RichCollector<Self>) -> Result<()> {
        self.sum += by.0;
        self.tickets.push(t);
        Ok(())
    }

    async fn exhausted(&mut self, out: &mut RichCollector<Self>) -> Result<()> {
        out.emit(&self.tickets, n(self.sum)).await;
        self.tickets.drain(..).for_each(Ticket::ack);
        Ok(())
    }

    async fn cleanup(&mut self, out: &mut RichCollector<Self>) -> Result<()> {
        out.emit_unanchored(n(0)).await;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn held_inputs_are_pending_until_the_end() -> Result<()> {
    let mut test = BoltTest::start(Total::default()).await?;
    let (a, b) = (test.feed(Amount(1)).await, test.feed(Amount(2)).await);
    test.feed_untracked(Amount(4)).await;
    assert!(a.is_pending() && b.is_pending());
    test.finish().await?;
    assert!(a.is_acked() && b.is_acked());
    let total = test.out.next().await;
    assert_eq!(total.anchors(), [&a, &b]);
    assert_eq!((total.tuple, test.out.take()), (n(7), vec![n(0)]));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn inputs_come_from_a_chosen_stream_and_task() -> Result<()> {
    let mut t = TopologyBuilder::new();
    let numbers = stand_in::<Number>(&mut t, "n").parallelism(2).output();
    let lines = stand_in::<Line>(&mut t, "lines").output();
    let total = t.bolt_with("total", |_| async { Ok(Total::default()) });
    let total = total.global(&numbers).global(&lines).bolt_ref();
    let mut test = BoltTest::start_in(t, &total).await?;

    test.feed_from(&numbers, 1, n(10)).await;
    test.feed_from(&lines, 0, Line { text: "abc".into() }).await;
    test.exhaust_from(&numbers, 1).await;
    test.exhaust_from(&lines, 0).await;
    assert!(test.out.is_empty());
    test.exhaust_from(&numbers, 0).await;
    assert_eq!(test.out.take(), [n(13)]);
    Ok(())
}

#[bolt]
async fn aim(number: Number, out: &mut Output<Number>) {
    out.emit_direct((number.value as u32).into(), number).await;
}

#[tokio::test(start_paused = true)]
async fn direct_emits_name_their_task() -> Result<()> {
    let mut t = TopologyBuilder::new();
    let numbers = stand_in::<Number>(&mut t, "a").output();
    let bolt = t.bolt("b", aim()).shuffle(&numbers);
    let (aimed, bolt) = (bolt.output(), bolt.bolt_ref());
    t.bolt("c", stuck()).parallelism(2).direct(&aimed);
    let mut test = BoltTest::start_in(t, &bolt).await?;
    assert!(test.feed(n(4)).await.is_acked());
    assert_eq!(test.out.next().await.direct_task(), Some(4.into()));
    assert!(test.feed(n(9)).await.failure().is_some());
    Ok(())
}

#[spout(output = Number)]
#[derive(Clone, Default)]
struct Numbers {
    limit: u64,
    #[shared]
    heard: Arc<Mutex<Vec<String>>>,
}

impl Numbers {
    fn up_to(limit: u64) -> Self {
        let heard = Arc::default();
        Self { limit, heard }
    }

    fn note(&self, event: impl Into<String>) -> Result<()> {
        self.heard.lock().unwrap().push(event.into());
        Ok(())
    }

    fn heard(&self) -> Vec<String> {
        std::mem::take(&mut self.heard.lock().unwrap())
    }
}

impl Spout for Numbers {
    type Item = u64;
    type Id = u64;

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = u64> + 'static> {
        match self.limit {
            0 => Err("nothing to count".into()),
            limit => Ok(source::iter(0..limit)),
        }
    }

    async fn next(&mut self, value: u64, out: &mut SpoutCollector<Self>) -> Result<()> {
        out.emit_tracked(n(value), value).await;
        Ok(())
    }

    async fn ack(&mut self, id: u64, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.note(format!("{id} acked"))
    }

    async fn fail(&mut self, id: u64, why: Failure, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.note(format!("{id} {why}"))
    }

    async fn close(&mut self) -> Result<()> {
        self.note("closed")
    }
}

#[tokio::test(start_paused = true)]
async fn a_spout_hears_what_the_test_decides() -> Result<()> {
    let spout = Numbers::up_to(3);
    let mut test = SpoutTest::start_with(spout.clone(), |spout| spout.max_pending(1)).await?;
    let first = test.out.next().await;
    assert!(test.out.is_empty());
    test.deactivate().await;
    test.ack(&first).await;
    assert_eq!(spout.heard(), ["0 acked"]);
    assert!(test.out.is_empty());

    test.activate().await;
    let second = test.out.next().await;
    test.fail(&second).await;
    assert_eq!(test.out.take(), [n(2)]);
    assert!(!test.has_ended());
    test.advance(40 * SECOND).await;
    assert_eq!(spout.heard(), ["1 failed", "2 timed out", "closed"]);
    assert!(test.has_ended());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_endless_spout_waits_for_its_reader() -> Result<()> {
    let spout = Numbers::up_to(u64::MAX);
    let mut test = SpoutTest::start(spout.clone()).await?;
    for value in 0..5_000 {
        assert_eq!(test.out.next().await.tuple, n(value));
    }
    assert!(test.stats().emitted() < 10_000);
    test.stop().await?;
    assert_eq!(spout.heard()[0], "0 stopped with the topology");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn starting_gives_the_error_of_open() {
    let error = SpoutTest::start(Numbers::up_to(0)).await.unwrap_err();
    assert_eq!(error.to_string(), "nothing to count");
}

#[tokio::test(start_paused = true)]
async fn retries_and_dead_letters_can_be_driven() -> Result<()> {
    let mut t = TopologyBuilder::new();
    let numbers = t.spout_iter("numbers", [n(7)]).output();
    let dead = t.retry(&numbers, Retry::times(1));
    t.bolt("dead", stuck()).global(&dead.map(|dead| dead.tuple));
    let mut test = SpoutTest::start_in(t, &numbers).await?;
    for _ in 0..2 {
        let attempt = test.out.next().await;
        test.fail(&attempt).await;
    }
    let letter = test.stream(&dead).next().await;
    assert_eq!((&letter.tuple.tuple, letter.tuple.attempts), (&n(7), 2));
    test.ack(&letter).await;
    assert!(test.has_ended());
    Ok(())
}
