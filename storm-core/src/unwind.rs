//! Keeps a panic in user code from spreading.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The message of a caught panic.
#[derive(Debug)]
pub(crate) struct Panic(pub(crate) String);

/// Runs user code. Whoever gets the `Panic` discards the state that the code was changing.
#[inline(always)]
pub(crate) fn catch<T>(user_code: impl FnOnce() -> T) -> Result<T, Panic> {
    catch_unwind(AssertUnwindSafe(user_code)).map_err(Panic::from)
}

impl From<Box<dyn Any + Send>> for Panic {
    #[cold]
    fn from(payload: Box<dyn Any + Send>) -> Self {
        let message = match payload.downcast::<String>() {
            Ok(message) => *message,
            Err(other) => (*other.downcast_ref::<&str>().unwrap_or(&"no message")).to_owned(),
        };
        Self(message)
    }
}

/// Like [`catch`], for each poll of a future.
pub(crate) async fn catch_async<T>(user_code: impl Future<Output = T>) -> Result<T, Panic> {
    let caught = futures_util::FutureExt::catch_unwind(AssertUnwindSafe(user_code));
    caught.await.map_err(Panic::from)
}
