//! Calling a [`WindowedBolt`], with its emits anchored to the whole window.

use super::buffer::Indexed;
use super::firings::{EntrySet, Firings};
use super::open::WindowContext;
use super::operator::{describe, launcher};
use super::shared_anchors::SharedAnchors;
use super::tuples::{Tuples, WindowHandler};
use crate::ack::Anchor;
use crate::api::{Basic, Collector, Window, WindowItem, WindowedBolt, WindowedKind};
use crate::error::Result;
use crate::graph::{ComponentSpec, Purpose};
use crate::runtime::bolt::anchored::Handler;
use crate::runtime::launcher::{Bolt, Factory, Launcher};
use crate::runtime::task::{Task, TaskResult};

impl<B: WindowedBolt> Bolt<WindowedKind> for B {
    type Input = B::Input;

    fn describe(spec: &mut ComponentSpec) {
        describe::<B::Key>(spec, Purpose::Execute);
    }

    fn launcher(factory: Factory<Self>) -> Launcher {
        launcher(factory, |bolt, rules| {
            Tuples::new(WindowedCalls { bolt, emits: true }, rules)
        })
    }
}

struct WindowedCalls<B> {
    bolt: B,
    /// Without a stream there is nothing to anchor, and no need to gather a window's trees.
    emits: bool,
}

impl<B: WindowedBolt> WindowHandler for WindowedCalls<B> {
    type Bolt = B;
    type Key = B::Key;
    type Input = B::Input;
    type Index = SharedAnchors;

    async fn handle(
        &mut self,
        window: Window<'_, B::Input, B::Key>,
        Indexed {
            index,
            offset,
            released,
            arrivals,
        }: Indexed<'_, SharedAnchors>,
        firings: &mut Firings,
        context: &mut WindowContext<'_, B>,
    ) -> TaskResult {
        if context
            .outbox
            .sends
            .task
            .skips_window(window.key(), window.bounds())
        {
            return Ok(());
        }
        let (entries, inside, is_update) = (
            window.entries,
            window.range.inside.clone(),
            window.is_update(),
        );
        // The last window at the end of input can show tuples that time has already let go.
        let held = if is_update {
            inside
        } else {
            inside.start.max(released)..inside.end
        };
        let keys = || entries.range(held.clone()).filter_map(WindowItem::held);
        let anchor = match (self.emits, is_update) {
            (false, _) => Anchor::NONE,
            (true, true) => context.start_firing(keys()),
            (true, false) => {
                let positions = offset + held.start as u64..offset + held.end as u64;
                let key_at = move |position| entries[(position - offset) as usize].held();
                index.anchor(positions, window.range.added().len(), key_at, context)
            }
        };
        let inputs = || match is_update {
            true => EntrySet::each(entries.range(held.clone())),
            false => EntrySet::run(entries, held.clone(), arrivals),
        };
        if let Err(failed) = context.call(self, window, anchor).await {
            firings.note_failed(inputs);
            return context.fail(keys(), failed);
        }
        firings.note_sent(context.tracked(anchor), inputs);
        Ok(())
    }

    async fn prepare(&mut self, task: &Task, out: &mut Collector<B>) -> Result<()> {
        self.emits = !task.setup.spec().streams.is_empty();
        self.bolt.prepare(&task.context, out).await
    }

    async fn tick(&mut self, out: &mut Collector<B>) -> Result<()> {
        self.bolt.tick(out).await
    }

    async fn cleanup(&mut self, out: &mut Collector<B>) -> Result<()> {
        self.bolt.cleanup(out).await
    }
}

impl<'w, B: WindowedBolt> Handler<Window<'w, B::Input, B::Key>> for WindowedCalls<B> {
    type Bolt = B;
    type Port = Basic;

    async fn call(
        &mut self,
        window: Window<'w, B::Input, B::Key>,
        _: Anchor,
        out: &mut Collector<B>,
    ) -> Result<()> {
        match window.is_empty() {
            false => self.bolt.execute(window, out).await,
            true => self.bolt.emptied(window, out).await,
        }
    }
}
