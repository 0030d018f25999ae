//! Calling a [`WindowedBolt`], with its emits anchored to the whole window.

use std::pin::pin;
use std::task::Poll;

use tokio::task::coop::consume_budget;

use super::open::WindowContext;
use super::operator::{describe, launcher};
use super::tuples::{Tuples, WindowHandler};
use crate::ack::{HOLD, Roots};
use crate::api::{Collector, Window, WindowedBolt, WindowedKind};
use crate::error::Result;
use crate::graph::{ComponentSpec, Purpose};
use crate::runtime::bolt::outputs::{anchor_to, take_children};
use crate::runtime::launcher::{Bolt, Factory, Launcher};
use crate::runtime::task::{Task, TaskResult};
use crate::unwind::catch_async;

impl<B: WindowedBolt> Bolt<WindowedKind> for B {
    type Input = B::Input;

    fn describe(spec: &mut ComponentSpec) {
        describe::<B::Key>(spec, Purpose::Execute);
    }

    fn launcher(factory: Factory<Self>) -> Launcher {
        launcher(factory, |bolt, rules| {
            Tuples::new(Execute { bolt, emits: true }, rules)
        })
    }
}

struct Execute<B> {
    bolt: B,
    /// Without a stream there is nothing to anchor, and no need to gather a window's trees.
    emits: bool,
}

impl<B: WindowedBolt> WindowHandler for Execute<B> {
    type Bolt = B;
    type Key = B::Key;
    type Input = B::Input;

    async fn view(
        &mut self,
        window: Window<'_, B::Input, B::Key>,
        context: &mut WindowContext<'_, B>,
    ) -> TaskResult {
        let WindowContext { out, outbox, holds } = context;
        let inside = window.entries.range(window.cut.inside.clone());
        let held = inside.map(|entry| entry.hold);
        let roots = match self.emits {
            true => holds.roots(held.clone()),
            false => Roots::None,
        };
        anchor_to::<B>(out, &roots);
        let mut hold = 0;
        let called = catch_async(async {
            let mut call = pin!(async {
                // Many keys can be due at once.
                consume_budget().await;
                match window.is_empty() {
                    false => self.bolt.execute(window, out).await,
                    true => self.bolt.emptied(window, out).await,
                }
            });
            let first_poll = call.as_mut().poll(&mut outbox.sends.task.poll_context());
            if let Poll::Ready(result) = first_poll {
                return result;
            }
            // The pump lets children go, and they may be done before they have been counted.
            hold = HOLD;
            outbox.sends.deltas.add_each(&roots, HOLD);
            outbox.finish(call).await
        })
        .await;
        let delta = take_children::<B>(out) - hold;
        anchor_to::<B>(out, &Roots::None);
        let sends = &mut outbox.sends;
        match sends.task.split_result(called) {
            Ok(()) if delta != 0 => sends.deltas.add_each(&roots, delta),
            Ok(()) => {}
            Err((failure, step)) => {
                holds.fail(held, &failure, &mut sends.deltas);
                return step;
            }
        }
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
        // A halt may have cut `execute` short.
        anchor_to::<B>(out, &Roots::None);
        self.bolt.cleanup(out).await
    }
}
