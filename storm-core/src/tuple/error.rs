use std::fmt::{self, Display};

/// A value could not be converted, encoded or decoded. The message names the field and the cause.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.0)]
pub struct ValueError(Box<Message>);

/// Boxed again so that results on the hot path stay small.
#[derive(Clone, PartialEq, Eq)]
struct Message(String);

impl ValueError {
    #[cold]
    pub(crate) fn new(message: impl Display) -> Self {
        Self(Box::new(Message(message.to_string())))
    }

    #[cold]
    pub(crate) fn in_field(self, name: &str) -> Self {
        Self::new(format_args!("field `{name}`: {self}"))
    }
}

impl fmt::Debug for ValueError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ValueError").field(&self.0.0).finish()
    }
}

impl serde::ser::Error for ValueError {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl serde::de::Error for ValueError {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}
