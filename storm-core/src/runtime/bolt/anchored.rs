//! The one place that calls user code with an anchor, and counts what it emits.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use super::outputs::BoltOutbox;
use crate::ack::{Anchor, HOLD, Record};
use crate::api::{Basic, Component, Output, Port, Rich, VisitPort};
use crate::channel::Stamp;
use crate::error::{Error, Result};
use crate::tuple::Tuple;
use crate::unwind::{Panic, catch_async};

/// The outputs that a [`Handler`] emits through.
pub(crate) type Outputs<H, Input> =
    <<H as Handler<Input>>::Bolt as Component>::Streams<<H as Handler<Input>>::Port>;

/// What one kind of bolt does with an input.
pub(crate) trait Handler<Input>: Send + Sized {
    type Bolt: Component;
    type Port: Anchoring;

    fn call(
        &mut self,
        input: Input,
        anchor: Anchor,
        out: &mut Outputs<Self, Input>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Hears the event time of the inputs that follow.
    fn set_stamp(&mut self, _stamp: Stamp) {}

    /// Follows a call that has succeeded, and gives what becomes of the input's own count: -1 acks
    /// it, and 0 leaves it open.
    #[inline(always)]
    fn settle(&mut self, _anchor: Anchor) -> i64 {
        -1
    }
}

/// Where the counts of calls go, and what happens while one waits.
pub(crate) trait CallSite: Send {
    /// The waker of each call's first poll.
    fn waker(&self) -> Waker;

    fn count(&mut self, anchor: Anchor, delta: i64);

    /// Sees a call to its end whose first poll was `Pending`.
    fn finish<'a>(
        &'a mut self,
        call: Pin<&'a mut (dyn Future<Output = Result<()>> + Send + 'a)>,
    ) -> impl Future<Output = Result<()>> + Send;
}

impl CallSite for BoltOutbox {
    fn waker(&self) -> Waker {
        self.sends.task.waker.clone()
    }

    #[inline(always)]
    fn count(&mut self, anchor: Anchor, delta: i64) {
        self.sends.deltas.add_to(anchor, delta);
    }

    fn finish<'a>(
        &'a mut self,
        call: Pin<&'a mut (dyn Future<Output = Result<()>> + Send + 'a)>,
    ) -> impl Future<Output = Result<()>> + Send {
        self.finish_call(call)
    }
}

/// A call that returned an error or panicked. Its input has been neither acked nor failed.
pub(crate) struct FailedCall {
    pub(crate) anchor: Anchor,
    pub(crate) cause: Result<Error, Panic>,
}

/// Calls `handler` for each input, with its emits anchored to that input, and counts them.
///
/// It stops after a call that fails, or that has waited. However it ends, even by being dropped,
/// it leaves `out` without an anchor.
pub(crate) async fn call_anchored<Input: Send, H: Handler<Input>>(
    handler: &mut H,
    inputs: impl Iterator<Item = Record<Input>> + Send,
    out: &mut Outputs<H, Input>,
    site: &mut impl CallSite,
) -> Result<(), FailedCall> {
    let mut anchored = Anchored::<H::Bolt, H::Port> {
        out,
        current: Anchor::NONE,
    };
    let cause = match catch_async(call_each(handler, inputs, &mut anchored, site)).await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => Ok(error),
        Err(panic) => Err(panic),
    };
    let anchor = anchored.current;
    Err(FailedCall { anchor, cause })
}

/// The hot loop. It makes each call's first poll itself. The compiler then knows the state of the
/// future, and a call that never waits costs what a plain function would.
async fn call_each<Input: Send, H: Handler<Input>>(
    handler: &mut H,
    mut inputs: impl Iterator<Item = Record<Input>> + Send,
    Anchored { out, current }: &mut Anchored<'_, H::Bolt, H::Port>,
    site: &mut impl CallSite,
) -> Result<()> {
    let (out, waker) = (&mut **out, site.waker());
    loop {
        // Unlike `while let`, this leaves no `Option` to be stored in the future.
        let Some((input, anchor)) = inputs.next() else {
            return Ok(());
        };
        *current = anchor;
        H::Port::swap_anchor::<H::Bolt>(out, anchor);
        let hold = {
            let mut call = pin!(handler.call(input, anchor, out));
            let first_poll = call.as_mut().poll(&mut Context::from_waker(&waker));
            if let Poll::Ready(result) = first_poll {
                result.map(|()| 0)?
            } else {
                // The wait pumps, which sends children that are counted only below. Without `HOLD`
                // their acks could complete the tree.
                site.count(*current, HOLD);
                site.finish(call).await.map(|()| HOLD)?
            }
        };
        let children = H::Port::swap_anchor::<H::Bolt>(out, Anchor::NONE);
        site.count(*current, children + handler.settle(*current) - hold);
        if hold != 0 {
            return Ok(());
        }
    }
}

struct Anchored<'a, C: Component, P: Anchoring> {
    out: &'a mut C::Streams<P>,
    current: Anchor,
}

impl<C: Component, P: Anchoring> Drop for Anchored<'_, C, P> {
    fn drop(&mut self) {
        P::swap_anchor::<C>(self.out, Anchor::NONE);
    }
}

/// A kind of output that a bolt can have.
pub(crate) trait Anchoring: Port + Sized {
    /// Anchors the emits that follow, and gives the number of those since the last call.
    fn swap_anchor<C: Component>(out: &mut C::Streams<Self>, anchor: Anchor) -> i64;
}

impl Anchoring for Basic {
    #[inline(always)]
    fn swap_anchor<C: Component>(out: &mut C::Streams<Self>, anchor: Anchor) -> i64 {
        struct Swap(Anchor, i64);
        impl VisitPort<Basic> for Swap {
            #[inline(always)]
            fn visit<T: Tuple>(&mut self, output: &mut Output<T>) {
                self.1 += output.swap_anchor(self.0);
            }
        }
        let mut swap = Swap(anchor, 0);
        C::visit_streams(out, &mut swap);
        swap.1
    }
}

/// A rich bolt names its anchors, and its tickets count their own children.
impl Anchoring for Rich {
    #[inline(always)]
    fn swap_anchor<C: Component>(_: &mut C::Streams<Self>, _: Anchor) -> i64 {
        0
    }
}

/// Emits its input, for tuples that the executor makes itself.
pub(crate) struct EmitInput;

impl<T: Tuple> Handler<T> for EmitInput {
    type Bolt = OneStream<T>;
    type Port = Basic;

    async fn call(&mut self, tuple: T, _: Anchor, out: &mut Output<T>) -> Result<()> {
        out.emit(tuple).await;
        Ok(())
    }
}

pub(crate) struct OneStream<T>(std::marker::PhantomData<fn() -> T>);

crate::api::one_stream_component!(OneStream<T: Tuple>, "default": T);
