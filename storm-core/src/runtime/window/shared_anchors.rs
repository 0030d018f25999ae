//! Proxies that successive windows of one key share, so that each needs only a few parents.
//!
//! They form a queue of two stacks. A proxy is released with the first of its tuples and stands
//! only for later ones, so it delays no ack.

use std::ops::Range;

use super::buffer::KeyIndex;
use super::open::WindowContext;
use super::tuples::releaser;
use crate::ack::Anchor;
use crate::api::Component;

/// How many tuples one proxy adds to the next. Fewer than this are parents themselves.
const STEP: u64 = 16;
/// Proxies pay only for a window that is this many times as long as what it adds.
const LEAST_OVERLAP: u64 = 4;

struct Proxy {
    positions: Range<u64>,
    /// Its key among the pending inputs.
    key: usize,
}

#[derive(Default)]
struct Stacks {
    /// They all end where `newer` starts. The longest is last.
    suffixes: Vec<Proxy>,
    newer: Option<Proxy>,
}

/// Most keys have short windows, and take one word.
#[derive(Default)]
pub(super) struct SharedAnchors(Option<Box<Stacks>>);

impl KeyIndex for SharedAnchors {
    #[inline]
    fn release_before(&mut self, position: u64, mut release: impl FnMut(usize)) {
        let Some(stacks) = &mut self.0 else { return };
        let is_spent = |proxy: &mut Proxy| proxy.positions.start < position;
        while let Some(proxy) = stacks.suffixes.pop_if(is_spent) {
            release(proxy.key);
        }
        if let Some(proxy) = stacks.newer.take_if(is_spent) {
            release(proxy.key);
        }
    }
}

impl SharedAnchors {
    /// Makes the anchor of the tuples at `window`, of which `added` are new. `key_at` gives a
    /// tuple's key among the pending inputs.
    pub(super) fn anchor<B: Component>(
        &mut self,
        window: Range<u64>,
        added: usize,
        key_at: impl Fn(u64) -> Option<usize> + Copy,
        context: &mut WindowContext<'_, B>,
    ) -> Anchor {
        if window.end - window.start < LEAST_OVERLAP * STEP.max(added as u64) {
            return context.start_firing(window.filter_map(key_at));
        }
        self.release_before(window.start, releaser(context));
        let Stacks { suffixes, newer } = &mut **self.0.get_or_insert_default();
        let mut keep = |keys: &mut dyn Iterator<Item = usize>| {
            let anchor = context.anchor_for(keys);
            context.pending.add_proxy(anchor)
        };

        if suffixes.is_empty() && newer.is_none() {
            for start in (1..=(window.end - window.start) / STEP).map(|n| window.end - n * STEP) {
                let later = suffixes.last().map(|proxy| proxy.key);
                let key = keep(&mut (start..start + STEP).filter_map(key_at).chain(later));
                let positions = start..window.end;
                suffixes.push(Proxy { positions, key });
            }
        }
        let mut end =
            (newer.as_ref().or(suffixes.last())).map_or(window.start, |proxy| proxy.positions.end);
        if window.end - end >= STEP {
            let earlier = newer.take();
            let earlier_key = earlier.as_ref().map(|proxy| proxy.key);
            let key = keep(
                &mut earlier_key
                    .into_iter()
                    .chain((end..window.end).filter_map(key_at)),
            );
            let positions = earlier.map_or(end, |proxy| proxy.positions.start)..window.end;
            *newer = Some(Proxy { positions, key });
            earlier_key.into_iter().for_each(releaser(context));
            end = window.end;
        }

        let proxies = || suffixes.last().into_iter().chain(&*newer);
        let start = proxies().next().map_or(end, |proxy| proxy.positions.start);
        let loose = (window.start..start)
            .chain(end..window.end)
            .filter_map(key_at);
        context.start_firing(loose.chain(proxies().map(|proxy| proxy.key)))
    }
}
