//! What `#[spout]` and `#[bolt]` generate.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use crate::config::Config;
use crate::tuple::{Tuple, ValueError};

/// A spout or bolt with its declared streams and configuration. `#[spout]` and `#[bolt]`
/// implement it; its items are theirs alone.
#[doc(
    alias = "IComponent",
    alias = "declareOutputFields",
    alias = "getComponentConfiguration"
)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not declared as a component",
    label = "put `#[bolt]` or `#[spout]` on its definition"
)]
pub trait Component: Send + Sized + 'static {
    /// One `P::Of<T>` for each declared stream of tuples `T`.
    #[doc(hidden)]
    type Streams<P: Port>: Send + 'static;

    #[doc(hidden)]
    fn make_streams<P: Port>(maker: &mut impl MakePort<P>) -> Self::Streams<P>;

    #[doc(hidden)]
    fn visit_streams<P: Port>(streams: &mut Self::Streams<P>, visitor: &mut impl VisitPort<P>);

    #[doc(hidden)]
    fn configure(_defaults: &mut Defaults) {}
}

/// A component whose value can be given to the builder: it is copied to each task, and its plain
/// fields travel to Storm. `#[spout]` and `#[bolt]` implement it when every field is `Clone` and
/// serde, `#[transient]` or `#[shared]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not declared as a component",
    label = "put `#[bolt]` or `#[spout]` on its definition, and call it if it is a function"
)]
pub trait Prototype: Component {
    #[doc(hidden)]
    #[must_use]
    fn duplicate(&self) -> Self;

    #[doc(hidden)]
    fn save(&self, out: &mut Vec<u8>) -> Result<(), ValueError>;

    #[doc(hidden)]
    fn restore(&mut self, input: &mut &[u8]) -> Result<(), ValueError>;

    #[doc(hidden)]
    fn foreign(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        None
    }
}

/// One view of a stream: something to emit on, or to subscribe to.
pub trait Port: 'static {
    /// That view of a stream of `T`.
    type Of<T: Tuple>: Send + 'static;
}

/// Makes a component's streams, in the order of declaration.
pub trait MakePort<P: Port> {
    /// Makes the next stream.
    fn make<T: Tuple>(&mut self, stream_id: &'static str) -> P::Of<T>;
}

/// Visits a component's streams, in the order of declaration.
pub trait VisitPort<P: Port> {
    /// Visits the next stream.
    fn visit<T: Tuple>(&mut self, port: &mut P::Of<T>);
}

/// The options of a component's attribute. The builder can override each.
#[derive(Clone, Debug)]
pub struct Defaults {
    pub(crate) parallelism: usize,
    pub(crate) concurrency: usize,
    pub(crate) blocking: bool,
    pub(crate) holds_inputs: bool,
    pub(crate) config: Config,
}

impl Defaults {
    pub(crate) fn of<C: Component>() -> Self {
        let mut defaults = Self {
            parallelism: 1,
            concurrency: 1,
            blocking: false,
            holds_inputs: false,
            config: Config::new(),
        };
        C::configure(&mut defaults);
        defaults
    }

    /// The option `tick`.
    pub fn tick(&mut self, period: Duration) {
        self.config.set_seconds(Config::TICK, period);
    }

    /// The option `parallelism`.
    pub fn parallelism(&mut self, executors: usize) {
        self.parallelism = executors;
    }

    /// The option `concurrency`.
    pub fn concurrency(&mut self, calls: usize) {
        self.concurrency = calls;
    }

    /// The option `blocking`.
    pub fn blocking(&mut self) {
        self.blocking = true;
    }

    /// The option `holds_inputs`.
    pub fn holds_inputs(&mut self) {
        self.holds_inputs = true;
    }

    /// One key of the option `config`.
    pub fn set(&mut self, key: &str, value: impl Into<serde_json::Value>) {
        self.config.set(key, value);
    }
}

/// Implements `Component` for a type of this module, with one stream of `$output`.
macro_rules! one_stream_component {
    ($name:ident<$($parameter:ident: $bound:path),*>, $stream:literal: $output:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($parameter: $bound + 'static),*> $crate::api::Component for $name<$($parameter),*> {
            type Streams<P: $crate::api::Port> = P::Of<$output>;

            fn make_streams<P: $crate::api::Port>(
                maker: &mut impl $crate::api::MakePort<P>,
            ) -> P::Of<$output> {
                maker.make($stream)
            }

            #[inline(always)]
            fn visit_streams<P: $crate::api::Port>(
                stream: &mut P::Of<$output>,
                visitor: &mut impl $crate::api::VisitPort<P>,
            ) {
                visitor.visit::<$output>(stream);
            }
        }

        impl<$($parameter),*> std::fmt::Debug for $name<$($parameter),*> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use one_stream_component;

/// Implements `Component` for a type that has the streams of the component `$like`.
macro_rules! streams_like {
    ($name:ident<$($parameter:ident: $bound:path),*>, $like:ident) => {
        #[diagnostic::do_not_recommend]
        impl<$($parameter: $bound + 'static),*> $crate::api::Component for $name<$($parameter),*> {
            type Streams<View: $crate::api::Port> = $like::Streams<View>;

            fn make_streams<View: $crate::api::Port>(
                maker: &mut impl $crate::api::MakePort<View>,
            ) -> Self::Streams<View> {
                $like::make_streams(maker)
            }

            #[inline(always)]
            fn visit_streams<View: $crate::api::Port>(
                streams: &mut Self::Streams<View>,
                visitor: &mut impl $crate::api::VisitPort<View>,
            ) {
                $like::visit_streams(streams, visitor);
            }
        }
    };
}
pub(crate) use streams_like;
