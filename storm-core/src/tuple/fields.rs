use std::fmt;
use std::sync::Arc;

use super::ValueError;

/// The field names of a stream, in order. Cheap to clone.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Fields(Arc<[String]>);

impl Fields {
    /// A schema with these names.
    pub fn new(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self(names.into_iter().map(Into::into).collect())
    }

    /// The names, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.0.iter().map(String::as_str)
    }

    /// How many fields there are.
    #[doc(alias = "size")]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no fields.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Where the field called `name` is.
    #[doc(alias = "fieldIndex")]
    pub fn position(&self, name: &str) -> Option<usize> {
        self.iter().position(|field| field == name)
    }

    pub(super) fn name(&self, position: usize) -> &str {
        &self.0[position]
    }

    #[cold]
    pub(super) fn wrong_arity(&self, found: usize) -> ValueError {
        ValueError::new(format_args!(
            "expected one value for each of the fields {self:?}, but found {found}"
        ))
    }
}

impl fmt::Debug for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
