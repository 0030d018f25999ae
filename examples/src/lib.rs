//! What several of the example programs share.

pub mod timed;

#[cfg(doctest)]
#[doc = include_str!("../../docs/configuration.md")]
struct ConfigurationPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/reliability.md")]
struct ReliabilityPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/wiring.md")]
struct WiringPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/components.md")]
struct ComponentsPage;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../docs/storm.md")]
struct DeployingToStorm;

#[cfg(doctest)]
#[doc = include_str!("../../docs/other-languages.md")]
struct OtherLanguages;

#[cfg(doctest)]
#[doc = include_str!("../../docs/services.md")]
struct ServicesManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct TestingManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/windows.md")]
struct WindowsManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/time.md")]
struct TimeManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/state.md")]
struct StateManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/checkpoints.md")]
struct CheckpointsManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/sinks-and-files.md")]
struct SinksManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/streams.md")]
struct StreamsManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/drpc.md")]
struct DrpcManual;
