//! Over random graphs, groupings and mishaps: each tracked emit gets exactly one outcome, and an ack
//! only once its whole tree is done.
//!
//! The test keeps its own account. A tuple names its trees and carries a token that counts itself
//! in each of them from its making or cloning to its drop. At an ack, no token of the tree may live.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst};

use proptest::prelude::*;
use proptest::test_runner::{Config as Cases, RngSeed};
use storm_core::prelude::*;
use storm_core::{Bolt, BoltDeclarer};

use crate::support::{Log, crash, millis, run};

const TREES: u64 = 60;

#[derive(Default)]
struct Tree {
    tokens: AtomicI64,
    is_spoilt: AtomicBool,
    outcomes: AtomicU64,
    was_acked: AtomicBool,
}

struct Token(Vec<Arc<Tree>>);

impl Token {
    fn new(trees: Vec<Arc<Tree>>) -> Self {
        trees
            .iter()
            .for_each(|tree| _ = tree.tokens.fetch_add(1, SeqCst));
        Self(trees)
    }

    fn spoil(&self) {
        self.0
            .iter()
            .for_each(|tree| tree.is_spoilt.store(true, SeqCst));
    }
}

impl Clone for Token {
    fn clone(&self) -> Self {
        Self::new(self.0.clone())
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.0
            .iter()
            .for_each(|tree| _ = tree.tokens.fetch_sub(1, SeqCst));
    }
}

#[derive(Clone, Tuple)]
#[tuple(local)]
struct Item {
    dice: u64,
    token: Token,
}

impl Item {
    fn roll(&mut self, sides: u64) -> u64 {
        self.dice = self
            .dice
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.dice >> 33) % sides
    }

    /// Does what the dice say: waits, goes wrong, or gives children to emit.
    async fn behave(&mut self, mishaps: bool) -> Result<Vec<Item>> {
        match self.roll(40) {
            0 if mishaps => self.token.spoil(),
            1 if mishaps => {
                self.token.spoil();
                crash();
            }
            2..6 => tokio::time::sleep(millis(self.roll(3))).await,
            6..10 => tokio::task::yield_now().await,
            _ => {}
        }
        if self.token.0.iter().all(|tree| tree.is_spoilt.load(SeqCst)) && self.roll(2) == 0 {
            return Err("spoilt".into());
        }
        let children = [0, 1, 1, 1, 2][self.roll(5) as usize];
        Ok((0..children)
            .map(|_| Item {
                dice: self.roll(u64::MAX),
                token: self.token.clone(),
            })
            .collect())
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
async fn automatic(mut item: Item, out: &mut Output<Item>, mishaps: &bool) -> Result<()> {
    let was_spoilt = |item: &Item| item.token.0.iter().any(|tree| tree.is_spoilt.load(SeqCst));
    let children = item.behave(*mishaps).await?;
    for child in children {
        out.emit(child).await;
    }
    if item.roll(8) == 0 {
        tokio::task::yield_now().await;
    }
    if was_spoilt(&item) {
        item.token.spoil();
        return Err("spoilt".into());
    }
    Ok(())
}

/// Holds a few inputs, and anchors one child to them all.
#[bolt(output = Item, tick = "5ms")]
struct Merge {
    mishaps: bool,
    #[transient]
    held: Vec<(Item, Ticket)>,
}

impl RichBolt for Merge {
    type Input = Item;

    async fn execute(
        &mut self,
        mut item: Item,
        ticket: Ticket,
        out: &mut RichCollector<Self>,
    ) -> Result<()> {
        for child in item.behave(self.mishaps).await? {
            out.emit(&ticket, child).await;
        }
        let is_enough = item.roll(3) == 0;
        self.held.push((item, ticket));
        if is_enough {
            self.tick(out).await
        } else {
            Ok(())
        }
    }

    async fn tick(&mut self, out: &mut RichCollector<Self>) -> Result<()> {
        let (items, tickets): (Vec<_>, Vec<_>) = self.held.drain(..).unzip();
        let mut distinct = BTreeSet::new();
        let trees = items.iter().flat_map(|item| item.token.0.clone());
        let token = Token::new(
            trees
                .filter(|tree| distinct.insert(Arc::as_ptr(tree) as usize))
                .collect(),
        );
        let Some(dice) = items.first().map(|item| item.dice) else {
            return Ok(());
        };
        drop(items);
        if token.0.iter().any(|tree| tree.is_spoilt.load(SeqCst)) {
            token.spoil();
            tickets.into_iter().for_each(Ticket::fail);
        } else {
            out.emit(&tickets, Item { dice, token }).await;
            tickets.into_iter().for_each(Ticket::ack);
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
struct Node {
    kind: u8,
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
    let node = (0..3_u8, 1..4_usize, vec((0..9_usize, 0..6_u8), 1..3));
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
    let mut taken = BTreeSet::new();
    for (source, grouping) in node
        .inputs
        .iter()
        .map(|(source, grouping)| (source % streams.len(), grouping))
    {
        let stream = &streams[source];
        bolt = match grouping {
            _ if !taken.insert(source) => bolt,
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

async fn check(graph: Graph) {
    let (trees, faults) = (Log::default(), Log::default());
    let mut t = TopologyBuilder::new();
    t.config_mut()
        .set_queue_size(graph.queue_size)
        .set_max_spout_pending(graph.max_pending);
    t.config_mut().set_message_timeout(millis(600_000));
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
    for (index, node) in graph.bolts.iter().enumerate() {
        let (id, mishaps) = (format!("bolt{index}"), graph.mishaps);
        let stream = if node.kind == 0 {
            let bolt = t.bolt(
                id,
                Merge {
                    mishaps,
                    held: Vec::new(),
                },
            );
            (bolt.output(), wire(bolt, node, &streams)).0
        } else {
            let bolt = t
                .bolt(id, automatic(mishaps))
                .concurrency(if node.kind == 1 { 1 } else { 4 });
            (bolt.output(), wire(bolt, node, &streams)).0
        };
        streams.push(stream);
    }
    run(t).await;
    assert_eq!(faults.all(), [""; 0]);
    assert_eq!(
        trees.len(),
        graph.spouts.iter().sum::<usize>() * TREES as usize
    );
    for tree in trees.all() {
        assert_eq!(tree.outcomes.load(SeqCst), 1);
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
        ..Cases::default()
    }
}

proptest! {
    #![proptest_config(cases(150))]
    #[test]
    fn on_one_thread(graph in graphs()) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(check(graph));
    }
}

proptest! {
    #![proptest_config(cases(40))]
    /// Restarts would back off in real time, so these graphs have no mishaps.
    #[test]
    fn on_four_threads(graph in graphs()) {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let graph = Graph { mishaps: false, max_pending: graph.max_pending + 20, ..graph };
        runtime.worker_threads(4).enable_time().build().unwrap().block_on(check(graph));
    }
}
