//! The names of trees, and how a tuple carries one.

/// Names one tree. Its meaning belongs to whoever made it: a spout task, or a transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Root(u64);

impl Root {
    const PROXY_FLAG: u64 = 1 << 62;

    /// A root from the low 62 bits of `number`.
    #[inline]
    pub const fn new(number: u64) -> Self {
        Self(number & (Self::PROXY_FLAG - 1))
    }

    /// The number that it was made from.
    #[inline]
    pub const fn number(self) -> u64 {
        self.0
    }

    pub(super) const fn proxy(serial: u64) -> Self {
        Self(Self::PROXY_FLAG | serial)
    }

    /// A proxy without parents, which only the task that made it knows.
    pub(crate) const fn local_proxy(serial: u64) -> Self {
        Self::proxy(Self::PROXY_FLAG >> 1 | serial)
    }

    /// Whether it stands for several other roots.
    #[inline]
    pub const fn is_proxy(self) -> bool {
        self.0 & Self::PROXY_FLAG != 0
    }

    /// The root that comes `steps` after this one.
    #[inline]
    pub const fn plus(self, steps: u64) -> Self {
        Self(self.0 + steps)
    }
}

/// An `Option<Root>` in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Anchor(Root);

/// A tuple in transit, with the tree that it is in.
pub(crate) type Record<T> = (T, Anchor);

impl Anchor {
    pub(crate) const NONE: Self = Self(Root(u64::MAX));

    #[inline]
    pub(crate) const fn one(root: Root) -> Self {
        Self(root)
    }

    /// The anchor of the root that comes `steps` after its own.
    #[inline]
    pub(crate) const fn plus(self, steps: u64) -> Self {
        Self(self.0.plus(steps))
    }

    #[inline]
    pub(crate) fn root(self) -> Option<Root> {
        (self != Self::NONE).then_some(self.0)
    }
}

impl From<Option<Root>> for Anchor {
    #[inline]
    fn from(root: Option<Root>) -> Self {
        root.map_or(Self::NONE, Self)
    }
}
