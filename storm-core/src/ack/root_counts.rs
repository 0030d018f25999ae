//! Counting a bolt's inputs down to zero, for a transport that answers each input itself.

use std::collections::btree_map::{BTreeMap, Entry};

use super::{AckDeltas, Failure, Proxies, Root};

/// The inputs that have no outcome yet, each with what the transport keeps for it, and the proxies
/// that descend from them. A count covers an input and its children that have not been sent.
#[derive(Debug)]
pub struct RootCounts<V> {
    inputs: BTreeMap<Root, (i64, V)>,
    proxies: Proxies,
}

impl<V> Default for RootCounts<V> {
    fn default() -> Self {
        Self {
            inputs: BTreeMap::new(),
            proxies: Proxies::default(),
        }
    }
}

impl<V> RootCounts<V> {
    /// Starts to count an input of `tuples` tuples.
    pub fn insert(&mut self, root: Root, tuples: usize, value: V) {
        self.inputs.insert(root, (tuples as i64, value));
    }

    /// See [`Transport::proxy`](crate::task::Transport::proxy).
    pub fn proxy(&mut self, parents: &[Root]) -> Root {
        self.proxies.insert(parents)
    }

    /// Changes the counts. `ended` gets each input that is complete, or has failed.
    pub fn apply(&mut self, deltas: AckDeltas, mut ended: impl FnMut(Root, V, Option<Failure>)) {
        let deltas = self.proxies.resolve(deltas);
        for (root, failure) in deltas.failures {
            if let Some((_, value)) = self.inputs.remove(&root) {
                ended(root, value, Some(failure));
            }
        }
        for sum in deltas.sums {
            for root in sum.roots() {
                if let Entry::Occupied(mut input) = self.inputs.entry(root) {
                    input.get_mut().0 = input.get().0.wrapping_add(sum.delta);
                    if input.get().0 == 0 {
                        ended(root, input.remove().1, None);
                    }
                }
            }
        }
    }

    /// The distinct open inputs that tuples with these roots descend from, in ascending order.
    pub fn inputs_of(&self, roots: impl IntoIterator<Item = Root>) -> Vec<Root> {
        let mut inputs = self.proxies.expand(roots);
        inputs.retain(|root| self.inputs.contains_key(root));
        inputs
    }

    /// The inputs that a proxy stands for, whether or not they are still open.
    pub(crate) fn parents_of(&self, proxy: Root) -> Vec<Root> {
        self.proxies.expand([proxy])
    }

    /// What is kept for an open input.
    pub fn get(&self, root: Root) -> Option<&V> {
        self.inputs.get(&root).map(|(_, value)| value)
    }

    /// What is kept for an open input, to be changed.
    pub fn get_mut(&mut self, root: Root) -> Option<&mut V> {
        self.inputs.get_mut(&root).map(|(_, value)| value)
    }

    /// Every open input, in ascending order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Root, &mut V)> {
        self.inputs
            .iter_mut()
            .map(|(root, (_, value))| (*root, value))
    }

    /// Whether no input is open.
    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty()
    }
}
