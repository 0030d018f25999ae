//! What several of the example programs share.

pub mod lines;
pub mod timed;

#[cfg(doctest)]
#[doc = include_str!("../../docs/storm.md")]
struct DeployingToStorm;

#[cfg(doctest)]
#[doc = include_str!("../../docs/services.md")]
struct ServicesManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct TestingManual;
