//! Roots that stand for several others, so that a tuple with many anchors still has one root.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};

use super::{AckDeltas, Root, Sum};

/// A proxy is counted like any tree, and is one child of each of its parents. Parents can be
/// proxies, in chains of any length, so nothing here recurses.
#[derive(Debug, Default)]
pub struct Proxies {
    open: HashMap<Root, Proxy>,
    made: u64,
}

#[derive(Debug)]
struct Proxy {
    count: i64,
    /// The sums that its completion causes: -1 for each parent.
    parents: Box<[Sum]>,
}

impl Proxy {
    fn parents(&self) -> impl Iterator<Item = Root> {
        self.parents.iter().flat_map(|sum| sum.roots())
    }
}

impl Proxies {
    /// See [`Transport::proxy`](crate::task::Transport::proxy).
    pub fn insert(&mut self, parents: &[Root]) -> Root {
        let mut release = AckDeltas::default();
        parents.iter().for_each(|&parent| release.add(parent, -1));
        self.made += 1;
        let (root, parents) = (Root::proxy(self.made), release.sums.into());
        self.open.insert(root, Proxy { count: 1, parents });
        root
    }

    /// Replaces the entries for proxies by what follows from them for other roots.
    pub fn resolve(&mut self, deltas: AckDeltas) -> AckDeltas {
        let mut resolved = AckDeltas::default();
        for (root, failure) in deltas.failures {
            let mut failed = vec![root];
            while let Some(root) = failed.pop() {
                if !root.is_proxy() {
                    resolved.fail(Some(root), &failure);
                } else if let Some(proxy) = self.open.remove(&root) {
                    failed.extend(proxy.parents());
                }
            }
        }
        let mut sums = deltas.sums;
        sums.reverse();
        while let Some(sum) = sums.pop() {
            if !sum.first.is_proxy() {
                resolved.sums.push(sum);
                continue;
            }
            for root in sum.roots() {
                if let Entry::Occupied(mut proxy) = self.open.entry(root) {
                    proxy.get_mut().count = proxy.get().count.wrapping_add(sum.delta);
                    if proxy.get().count == 0 {
                        sums.extend(proxy.remove().parents.iter().rev());
                    }
                }
            }
        }
        resolved
    }

    /// The distinct roots that `roots` are or stand for, in ascending order. None is a proxy.
    pub fn expand(&self, roots: impl IntoIterator<Item = Root>) -> Vec<Root> {
        let (mut roots, mut seen) = (Vec::from_iter(roots), HashSet::default());
        let mut next = 0;
        while let Some(&root) = roots.get(next) {
            next += 1;
            if root.is_proxy() && seen.insert(root) {
                roots.extend(self.open.get(&root).into_iter().flat_map(Proxy::parents));
            }
        }
        roots.retain(|root| !root.is_proxy());
        roots.sort_unstable();
        roots.dedup();
        roots
    }
}
