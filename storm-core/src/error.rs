//! The error that components return.

use std::fmt;
use std::sync::Arc;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What a component's methods return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error that a component returns. `?` makes one from every standard error, and from text.
///
/// Returned from `execute`, it fails that input and is reported, and the task goes on.
///
/// ```
/// use storm_core::{Error, Result};
///
/// fn port(text: &str) -> Result<u16> {
///     text.parse().map_err(|error| Error::from(error).context("reading the port"))
/// }
/// assert_eq!(
///     port("x").unwrap_err().to_string(),
///     "reading the port: invalid digit found in string",
/// );
/// ```
#[doc(alias = "FailedException", alias = "ReportedFailedException")]
pub struct Error(Box<Details>);

struct Details {
    cause: BoxError,
    context: String,
    fatal: bool,
    restarts: bool,
}

impl Error {
    /// Marks an error that no later tuple can get past, such as an unreadable input file.
    /// Embedded, it stops the topology and becomes its result.
    #[must_use]
    pub fn fatal(mut self) -> Self {
        self.0.fatal = true;
        self
    }

    /// Says what was being done, in front of the message.
    #[must_use]
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.0.context.insert_str(0, &format!("{doing}: "));
        self
    }

    /// The error that this one was made from, if it is an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.cause.downcast_ref()
    }

    /// This as a standard error, which it cannot be itself and still be made from any other.
    ///
    /// ```
    /// fn serve() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    ///     let built: storm_core::Result<()> = Err("no spout".into());
    ///     Ok(built.map_err(storm_core::Error::into_std)?)
    /// }
    /// assert_eq!(serve().unwrap_err().to_string(), "no spout");
    /// ```
    pub fn into_std(self) -> impl std::error::Error + Send + Sync + 'static {
        Standard(self)
    }

    /// Has the task restarted, as after a panic. Part of the unstable [`internal`](crate::internal).
    #[doc(hidden)]
    #[must_use]
    pub fn with_restart(mut self) -> Self {
        self.0.restarts = true;
        self
    }

    pub(crate) fn restarts(&self) -> bool {
        self.0.restarts
    }

    pub(crate) fn is_fatal(&self) -> bool {
        self.0.fatal
    }
}

impl<E: Into<BoxError>> From<E> for Error {
    #[cold]
    fn from(cause: E) -> Self {
        Self(Box::new(Details {
            cause: cause.into(),
            context: String::new(),
            fatal: false,
            restarts: false,
        }))
    }
}

impl From<Error> for Box<dyn std::error::Error> {
    fn from(error: Error) -> Self {
        Box::new(error.into_std())
    }
}

/// It names no source, as its message has the causes already.
#[derive(thiserror::Error)]
#[error("{0}")]
struct Standard(Error);

impl fmt::Debug for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Shows the whole chain of causes.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.0.context, self.0.cause)?;
        std::iter::successors(self.0.cause.source(), |cause| cause.source())
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}

/// The same as `Display`, so that an error returned from `main` is readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Reports an error of a task without failing anything.
pub(crate) type ReportError = Arc<dyn Fn(&Error) + Send + Sync>;
