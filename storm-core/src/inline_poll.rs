//! A `poll_fn` for the hot loops. The standard one is called, not inlined, once its closure is large.

use std::pin::Pin;
use std::task::{Context, Poll};

pub(crate) struct InlinePoll<F>(F);

/// The closure is never pinned.
impl<F> Unpin for InlinePoll<F> {}

#[inline(always)]
pub(crate) fn inline_poll<T, F: FnMut(&mut Context<'_>) -> Poll<T>>(poll: F) -> InlinePoll<F> {
    InlinePoll(poll)
}

impl<T, F: FnMut(&mut Context<'_>) -> Poll<T>> Future for InlinePoll<F> {
    type Output = T;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        (self.get_mut().0)(cx)
    }
}
