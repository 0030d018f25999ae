//! Spouts and bolts in other languages, as components of our topologies.

mod component;
mod files;
mod java;
mod on_storm;
mod routing;
mod shell;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use storm_core::internal::ComponentSpec;

pub use self::component::{ForeignBolt, ForeignSpout};
pub(crate) use self::files::Files;
pub use self::java::JavaClass;
pub(crate) use self::on_storm::{class_of, configure, register_json_classes};
pub(crate) use self::routing::plain_inputs;
pub use self::shell::Shell;

/// What stands behind a foreign component.
#[derive(Debug)]
pub(crate) enum Foreign {
    Java(JavaClass),
    Shell(Shell),
}

impl Foreign {
    fn of(spec: &ComponentSpec) -> Option<Arc<Self>> {
        spec.foreign()?.downcast().ok()
    }

    /// The same, if on Storm the component has no Rust task.
    fn in_the_jvm(spec: &ComponentSpec) -> Option<Arc<Self>> {
        Self::of(spec).filter(|it| !matches!(&**it, Self::Shell(shell) if shell.hosted))
    }
}

pub(crate) fn is_java(spec: &ComponentSpec) -> bool {
    matches!(Foreign::of(spec).as_deref(), Some(Foreign::Java(_)))
}

/// Whether Storm's worker runs the component itself, so that it knows only plain tuples.
pub(crate) fn runs_in_the_jvm(spec: &ComponentSpec) -> bool {
    Foreign::in_the_jvm(spec).is_some()
}
