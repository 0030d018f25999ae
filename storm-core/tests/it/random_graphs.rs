//! Over random graphs, groupings and mishaps: each tracked emit gets exactly one outcome, and an ack
//! only once its whole tree is done.
//!
//! The test keeps its own account. A tuple names its trees and carries a token that counts itself
//! in each of them until it is dropped or released. At an ack no token of the tree may count, and
//! none may be made afterwards.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config as Cases, RngSeed};
use storm_core::prelude::*;
use storm_core::{Bolt, BoltDeclarer};

use crate::support::{Log, crash, millis, run, secs};

const TREES: u64 = 60;
/// The period of ticks and commits, and the slide of windows.
const STEP: Duration = millis(5);

#[derive(Default)]
struct Tree {
    tokens: AtomicI64,
    is_spoilt: AtomicBool,
    outcomes: AtomicU64,
    was_acked: AtomicBool,
    grew_after_ack: AtomicBool,
}

struct Token {
    trees: Vec<Arc<Tree>>,
    counts: AtomicBool,
}

impl Token {
    fn new(trees: Vec<Arc<Tree>>) -> Self {
        for tree in &trees {
            tree.tokens.fetch_add(1, SeqCst);
            (tree.grew_after_ack).fetch_or(tree.was_acked.load(SeqCst), SeqCst);
        }
        let counts = AtomicBool::new(true);
        Self { trees, counts }
    }

    /// Stops counting. A window may keep a tuple after its ack, to show it as expired.
    fn release(&self) {
        if self.counts.swap(false, SeqCst) {
            (self.trees.iter()).for_each(|tree| _ = tree.tokens.fetch_sub(1, SeqCst));
        }
    }

    fn spoil(&self) {
        (self.trees.iter()).for_each(|tree| tree.is_spoilt.store(true, SeqCst));
    }

    /// Once one tree is spoilt the tuple must fail, which takes its other trees too.
    fn check(&self) -> Result<()> {
        if self.trees.iter().any(|tree| tree.is_spoilt.load(SeqCst)) {
            self.spoil();
            return Err("spoilt".into());
        }
        Ok(())
    }
}

impl Clone for Token {
    fn clone(&self) -> Self {
        Self::new(self.trees.clone())
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.release();
    }
}

/// What may go wrong in one graph.
#[derive(Clone)]
struct Mishaps {
    errors: bool,
    panics_left: Arc<AtomicI64>,
}

#[derive(Clone, Tuple)]
#[tuple(local)]
struct Item {
    dice: u64,
    token: Token,
}

impl Item {
    fn untracked(dice: u64) -> Self {
        let token = Token::new(Vec::new());
        Self { dice, token }
    }

    /// An item of all the trees of `items`, whose own tokens are released.
    fn merged<'a>(items: impl IntoIterator<Item = &'a Item>) -> Self {
        let items = Vec::from_iter(items);
        let mut distinct = BTreeSet::new();
        let trees = items.iter().flat_map(|item| &item.token.trees);
        let trees = trees.filter(|tree| distinct.insert(Arc::as_ptr(tree)));
        let token = Token::new(trees.cloned().collect());
        items.iter().for_each(|item| item.token.release());
        let dice = items
            .iter()
            .fold(0, |dice, item| item.dice.wrapping_add(dice));
        Self { dice, token }
    }

    fn roll(&mut self, sides: u64) -> u64 {
        self.dice = self
            .dice
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.dice >> 33) % sides
    }

    /// Spoils its trees or panics, if the dice say so.
    fn risk(&mut self, mishaps: &Mishaps) {
        match self.roll(40) {
            0 if mishaps.errors => self.token.spoil(),
            1 if mishaps.errors && mishaps.panics_left.fetch_sub(1, SeqCst) > 0 => {
                self.token.spoil();
                crash();
            }
            _ => {}
        }
    }

    /// Does what the dice say: waits, goes wrong, or gives children to emit.
    async fn behave(&mut self, mishaps: &Mishaps) -> Result<Vec<Item>> {
        self.risk(mishaps);
        match self.roll(10) {
            0 => tokio::time::sleep(millis(self.roll(3))).await,
            1 => tokio::task::yield_now().await,
            _ => {}
        }
        if self.roll(2) == 0 {
            self.token.check()?;
        }
        let children = [0, 1, 1, 1, 2][self.roll(5) as usize];
        Ok((0..children)
            .map(|_| Item {
                dice: self.roll(u64::MAX),
                token: self.token.clone(),
            })
            .collect())
    }

    /// The whole of a call whose emits are anchored for it.
    async fn pass(mut self, out: &mut Output<Item>, mishaps: &Mishaps) -> Result<()> {
        for child in self.behave(mishaps).await? {
            out.emit(child).await;
        }
        if self.roll(8) == 0 {
            tokio::task::yield_now().await;
        }
        self.token.check()
    }
}

#[spout(output = Item)]
struct Planter {
    seed: u64,
    #[shared]
    trees: Log<Arc<Tree>>,
    #[shared]
    faults: Log<String>,
}

impl Spout for Planter {
    type Item = u64;
    type Id = Arc<Tree>;

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = u64> + 'static> {
        let first = self.seed / 2 + u64::from(u32::from(cx.task_id())) * TREES;
        Ok(source::iter(first..first + TREES))
    }

    async fn next(&mut self, dice: u64, out: &mut SpoutCollector<Self>) -> Result<()> {
        let tree = Arc::new(Tree::default());
        self.trees.push(tree.clone());
        out.emit_tracked(
            Item {
                dice,
                token: Token::new(vec![tree.clone()]),
            },
            tree,
        )
        .await;
        Ok(())
    }

    async fn ack(&mut self, tree: Arc<Tree>, _: &mut SpoutCollector<Self>) -> Result<()> {
        tree.outcomes.fetch_add(1, SeqCst);
        tree.was_acked.store(true, SeqCst);
        if tree.tokens.load(SeqCst) != 0 {
            self.faults
                .push("a tree was acked while a tuple of it lived".into());
        }
        Ok(())
    }

    async fn fail(
        &mut self,
        tree: Arc<Tree>,
        failure: Failure,
        _: &mut SpoutCollector<Self>,
    ) -> Result<()> {
        tree.outcomes.fetch_add(1, SeqCst);
        // A panic also takes the other inputs that its bolt held.
        if failure.kind() != FailureKind::Panicked
            && (failure.kind() != FailureKind::Failed || !tree.is_spoilt.load(SeqCst))
        {
            self.faults.push(format!("a sound tree {failure}"));
        }
        Ok(())
    }
}

#[bolt]
async fn concurrent(item: Item, out: &mut Output<Item>, #[shared] mishaps: &Mishaps) -> Result<()> {
    item.pass(out, mishaps).await
}

/// Emits an untracked item the first few times that it is asked to.
#[derive(Default)]
struct Extras(u64);

impl Extras {
    async fn emit(&mut self, out: &mut Output<Item>) -> Result<()> {
        self.0 += 1;
        if self.0 <= 6 {
            out.emit(Item::untracked(self.0)).await;
        }
        Ok(())
    }
}

#[bolt(output = Item)]
struct Basic(#[shared] Mishaps, #[transient] Extras);

impl BasicBolt for Basic {
    type Input = Item;

    async fn prepare(&mut self, _: &TaskContext, out: &mut Collector<Self>) -> Result<()> {
        self.1.emit(out).await
    }

    async fn execute(&mut self, item: Item, out: &mut Collector<Self>) -> Result<()> {
        item.pass(out, &self.0).await
    }

    async fn tick(&mut self, out: &mut Collector<Self>) -> Result<()> {
        self.1.emit(out).await
    }

    async fn cleanup(&mut self, out: &mut Collector<Self>) -> Result<()> {
        Extras::default().emit(out).await
    }
}

#[bolt(output = Item)]
struct Stateful(#[shared] Mishaps, #[transient] Extras);

impl StatefulBolt for Stateful {
    type Input = Item;
    type Key = u64;
    type Value = u64;

    async fn execute(
        &mut self,
        item: Item,
        count: &mut Entry<'_, u64, u64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        *count.or_default() += 1;
        item.pass(out, &self.0).await
    }

    async fn tick(&mut self, _: &mut State<u64, u64>, out: &mut Collector<Self>) -> Result<()> {
        self.1.emit(out).await
    }
}

#[bolt(output = Item)]
struct Windowed(#[shared] Mishaps, #[transient] Extras);

impl WindowedBolt for Windowed {
    type Input = Item;
    type Key = ();

    async fn execute(&mut self, window: Window<'_, Item>, out: &mut Collector<Self>) -> Result<()> {
        Item::merged(window.iter()).pass(out, &self.0).await
    }

    async fn tick(&mut self, out: &mut Collector<Self>) -> Result<()> {
        self.1.emit(out).await
    }
}

#[bolt(output = Item)]
struct Fold(#[shared] Mishaps, #[transient] Extras);

impl FoldBolt for Fold {
    type Input = Item;
    type Key = u64;
    type Accumulator = u64;

    fn fold(&mut self, dice: &mut u64, item: &Item) -> Result<()> {
        let mut item = Item::merged([item]);
        item.risk(&self.0);
        *dice ^= item.dice;
        item.token.check()
    }

    fn merge(&mut self, dice: &mut u64, later: &u64) {
        *dice ^= later;
    }

    async fn finish(
        &mut self,
        _: &u64,
        _: Bounds,
        dice: u64,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        out.emit(Item::untracked(dice)).await;
        Ok(())
    }

    async fn tick(&mut self, out: &mut Collector<Self>) -> Result<()> {
        self.1.emit(out).await
    }
}

/// Makes one side of a join. Its token is released here, as a tuple with no match is never seen again.
#[bolt]
async fn side(mut item: Item, out: &mut Output<Item>) {
    item.dice = item.roll(200);
    item.token.release();
    out.emit(item).await;
}

/// Holds a few inputs, and anchors one child to them all.
#[bolt(output = Item)]
struct Merge(#[shared] Mishaps, #[transient] Vec<(Item, Ticket)>);

impl RichBolt for Merge {
    type Input = Item;

    async fn execute(
        &mut self,
        mut item: Item,
        ticket: Ticket,
        out: &mut RichCollector<Self>,
    ) -> Result<()> {
        for child in item.behave(&self.0).await? {
            out.emit(&ticket, child).await;
        }
        let is_enough = item.roll(3) == 0;
        self.1.push((item, ticket));
        if is_enough {
            self.tick(out).await
        } else {
            Ok(())
        }
    }

    async fn tick(&mut self, out: &mut RichCollector<Self>) -> Result<()> {
        let (items, tickets): (Vec<_>, Vec<_>) = self.1.drain(..).unzip();
        if items.is_empty() {
            return Ok(());
        }
        let mut merged = Item::merged(&items);
        if merged.token.check().is_err() {
            tickets.into_iter().for_each(Ticket::fail);
        } else if merged.roll(3) == 0 {
            let emitter = out.emitter();
            tokio::spawn(async move {
                // If the topology has ended, the trees of these tickets have too.
                let _ = emitter.emit(&tickets, merged).await;
                tickets.into_iter().for_each(Ticket::ack);
            });
        } else {
            out.emit(&tickets, merged).await;
            tickets.into_iter().for_each(Ticket::ack);
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Basic,
    Concurrent(usize),
    Merge,
    Stateful,
    /// A window of this many steps.
    Windowed(u32),
    Fold(u32),
    Join(u32),
}

const KINDS: [Kind; 12] = [
    Kind::Basic,
    Kind::Concurrent(1),
    Kind::Concurrent(4),
    Kind::Merge,
    Kind::Merge,
    Kind::Stateful,
    Kind::Windowed(1),
    Kind::Windowed(3),
    Kind::Fold(1),
    Kind::Fold(2),
    Kind::Join(1),
    Kind::Join(2),
];

#[derive(Clone, Debug)]
struct Node {
    kind: Kind,
    tasks: usize,
    /// A choice among the earlier components, and a grouping.
    inputs: Vec<(usize, u8)>,
}

#[derive(Clone, Debug)]
struct Graph {
    seed: u64,
    spouts: Vec<usize>,
    bolts: Vec<Node>,
    queue_size: u32,
    max_pending: u32,
    mishaps: bool,
}

fn graphs() -> impl Strategy<Value = Graph> {
    use prop::collection::vec;
    let node = (
        prop::sample::select(&KINDS[..]),
        1..4_usize,
        vec((0..9_usize, 0..6_u8), 1..3),
    );
    let node = node.prop_map(|(kind, tasks, inputs)| Node {
        kind,
        tasks,
        inputs,
    });
    (
        any::<u64>(),
        vec(1..3_usize, 1..3),
        vec(node, 1..5),
        1..40_u32,
        1..80_u32,
        any::<bool>(),
    )
        .prop_map(
            |(seed, spouts, bolts, queue_size, max_pending, mishaps)| Graph {
                seed,
                spouts,
                bolts,
                queue_size,
                max_pending,
                mishaps,
            },
        )
}

fn wire<B: Bolt<K, Input = Item>, K>(
    mut bolt: BoltDeclarer<'_, B, K>,
    node: &Node,
    streams: &[StreamRef<Item>],
) {
    let is_keyed = matches!(node.kind, Kind::Stateful | Kind::Fold(_));
    let mut taken = BTreeSet::new();
    for (source, grouping) in node
        .inputs
        .iter()
        .map(|(source, grouping)| (source % streams.len(), grouping))
    {
        let stream = &streams[source];
        bolt = match grouping {
            _ if !taken.insert(source) => bolt,
            _ if is_keyed => bolt.fields(stream, Item::DICE),
            0 => bolt.shuffle(stream),
            1 => bolt.fields(stream, Item::DICE),
            2 => bolt.partial_key(stream, Item::DICE),
            3 => bolt.all(stream),
            4 => bolt.global(stream),
            _ => bolt.custom(
                stream,
                |item: &Item, tasks: usize, chosen: &mut Vec<usize>| {
                    chosen.extend((0..tasks).filter(|task| item.dice >> (task + 8) & 1 == 1));
                },
            ),
        };
    }
    bolt.parallelism(node.tasks);
}

fn add_bolt(
    t: &mut TopologyBuilder,
    node: &Node,
    streams: &[StreamRef<Item>],
    mishaps: Mishaps,
) -> StreamRef<Item> {
    let (id, extras) = (format!("bolt{}", streams.len()), Extras::default());
    macro_rules! wired {
        ($declarer:expr) => {{
            let bolt = $declarer;
            (bolt.output(), wire(bolt, node, streams)).0
        }};
    }
    match node.kind {
        Kind::Basic => wired!(t.bolt(id, Basic(mishaps, extras)).tick(STEP)),
        Kind::Concurrent(calls) => wired!(t.bolt(id, concurrent(mishaps)).concurrency(calls)),
        Kind::Merge => wired!(t.bolt(id, Merge(mishaps, Vec::new())).tick(STEP)),
        Kind::Stateful => wired!(t.bolt(id, Stateful(mishaps, extras)).tick(STEP)),
        Kind::Windowed(steps) => {
            let bolt = t.bolt(id, Windowed(mishaps, extras)).tick(STEP);
            wired!(bolt.sliding_window(steps * STEP, STEP))
        }
        Kind::Fold(steps) => {
            let bolt = t.bolt(id, Fold(mishaps, extras)).tick(STEP);
            wired!(bolt.sliding_window(steps * STEP, STEP))
        }
        Kind::Join(steps) => {
            let left = wired!(t.bolt(format!("{id}-left"), side()));
            let right = t.bolt(format!("{id}-right"), side());
            let right = right.shuffle(streams.last().unwrap()).output();
            let join = t.join(id, &left, Item::DICE).inner(&right, Item::DICE);
            let join = join.select(|left, right| Item::merged([left, right]));
            let join = join.sliding_window(steps * STEP, STEP);
            join.parallelism(node.tasks).output()
        }
    }
}

async fn check(graph: Graph, most_panics: i64, timeout: Duration) {
    let (trees, faults) = (Log::default(), Log::default());
    let mishaps = Mishaps {
        errors: graph.mishaps,
        panics_left: Arc::new(most_panics.into()),
    };
    let mut t = TopologyBuilder::new();
    t.config_mut()
        .set_queue_size(graph.queue_size)
        .set_max_spout_pending(graph.max_pending)
        .set_commit_interval(STEP)
        .set_message_timeout(timeout);
    let mut streams = Vec::new();
    for (index, &tasks) in graph.spouts.iter().enumerate() {
        let planter = Planter {
            seed: graph.seed,
            trees: trees.clone(),
            faults: faults.clone(),
        };
        streams.push(
            t.spout(format!("spout{index}"), planter)
                .parallelism(tasks)
                .output(),
        );
    }
    for node in &graph.bolts {
        streams.push(add_bolt(&mut t, node, &streams, mishaps.clone()));
    }
    run(t).await;
    assert_eq!(faults.all(), [""; 0]);
    assert_eq!(
        trees.len(),
        graph.spouts.iter().sum::<usize>() * TREES as usize
    );
    for tree in trees.all() {
        assert_eq!(tree.outcomes.load(SeqCst), 1);
        assert!(!tree.grew_after_ack.load(SeqCst));
        let (was_acked, is_spoilt) = (tree.was_acked.load(SeqCst), tree.is_spoilt.load(SeqCst));
        assert!(if graph.mishaps {
            !(was_acked && is_spoilt)
        } else {
            was_acked
        });
    }
}

fn cases(cases: u32) -> Cases {
    Cases {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 100,
        max_shrink_time: 20_000,
        ..Cases::default()
    }
}

proptest! {
    #![proptest_config(cases(150))]
    #[test]
    fn on_one_thread(graph in graphs()) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(check(graph, 12, secs(60)));
    }
}

proptest! {
    #![proptest_config(cases(40))]
    /// Restarts back off in real time, so these graphs have few panics.
    #[test]
    fn on_four_threads(graph in graphs()) {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let graph = Graph { max_pending: graph.max_pending + 20, ..graph };
        let runtime = runtime.worker_threads(4).enable_time().build().unwrap();
        runtime.block_on(check(graph, 3, secs(60)));
    }
}
