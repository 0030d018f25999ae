//! The names of trees, and how a tuple carries them.

use std::ops::Deref;
use std::slice;
use std::sync::Arc;

const GROUP_FLAG: u64 = 1 << 63;

/// Names one tree. Its meaning belongs to whoever made it: a spout task, or a transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Root(u64);

impl Root {
    /// A root from the low 63 bits of `number`.
    #[inline]
    pub const fn new(number: u64) -> Self {
        Self(number & !GROUP_FLAG)
    }

    /// The number that it was made from.
    #[inline]
    pub const fn number(self) -> u64 {
        self.0
    }
}

/// The distinct trees that a tuple belongs to.
#[derive(Clone, Debug, Default)]
pub enum Roots {
    /// The tuple is untracked.
    #[default]
    None,
    /// The common case.
    One(Root),
    /// The tuple has several anchors, or descends from one that has.
    Many(Arc<[Root]>),
}

impl Deref for Roots {
    type Target = [Root];

    #[inline]
    fn deref(&self) -> &[Root] {
        match self {
            Self::None => &[],
            Self::One(root) => slice::from_ref(root),
            Self::Many(roots) => roots,
        }
    }
}

impl FromIterator<Root> for Roots {
    fn from_iter<I: IntoIterator<Item = Root>>(roots: I) -> Self {
        let mut roots = Vec::from_iter(roots);
        roots.sort_unstable();
        roots.dedup();
        match *roots {
            [] => Self::None,
            [root] => Self::One(root),
            _ => Self::Many(roots.into()),
        }
    }
}

/// [`Roots`] in one word: none, one root, or an index into the [`Groups`] of the tuple's batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Anchor(Root);

/// A tuple on its way.
pub(crate) type Record<T> = (T, Anchor);

impl Anchor {
    pub(crate) const NONE: Self = Self(Root(u64::MAX));

    #[inline]
    pub(crate) const fn one(root: Root) -> Self {
        Self(root)
    }

    /// The anchor for `roots`, which go into `groups` if there are several.
    pub(crate) fn of(roots: Roots, groups: &mut Vec<Roots>) -> Self {
        match roots {
            Roots::None => Self::NONE,
            Roots::One(root) => Self(root),
            many => {
                groups.push(many);
                Self(Root(GROUP_FLAG | (groups.len() - 1) as u64))
            }
        }
    }

    #[inline]
    pub(crate) const fn root(self) -> Option<Root> {
        match self.0.0 & GROUP_FLAG {
            0 => Some(self.0),
            _ => None,
        }
    }

    /// Beyond every table for [`NONE`](Self::NONE).
    #[inline]
    fn group_index(self) -> usize {
        usize::try_from(self.0.0 & !GROUP_FLAG).unwrap_or(usize::MAX)
    }
}

/// The sets of several roots that the tuples of one batch point to. Most batches have none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Groups(Option<Arc<[Roots]>>);

impl Groups {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub(crate) fn roots<'a>(&'a self, anchor: &'a Anchor) -> &'a [Root] {
        match anchor.root() {
            Some(_) => slice::from_ref(&anchor.0),
            None => self.group(*anchor).map_or(&[], Deref::deref),
        }
    }

    #[inline]
    pub(crate) fn owned_roots(&self, anchor: Anchor) -> Roots {
        match anchor.root() {
            Some(root) => Roots::One(root),
            None => self.group(anchor).cloned().unwrap_or_default(),
        }
    }

    #[inline]
    fn group(&self, anchor: Anchor) -> Option<&Roots> {
        self.0.as_ref()?.get(anchor.group_index())
    }
}

impl From<Vec<Roots>> for Groups {
    fn from(groups: Vec<Roots>) -> Self {
        Self((!groups.is_empty()).then(|| groups.into()))
    }
}
