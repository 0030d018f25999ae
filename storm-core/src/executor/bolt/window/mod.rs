//! Running a bolt with windows.
//!
//! One [`Operator`](super::Operator), in `windowing`, gives each input its time and moves the clock.
//! What a window keeps is up to its [`OpenWindows`]: `tuples`, for a windowed bolt or a join,
//! or `fold`.

mod agenda;
mod buffer;
mod clock;
mod execute;
mod fold;
mod holds;
mod join;
mod late;
mod open;
mod panes;
mod rules;
mod starvation;
mod table;
mod tuples;
mod watermark;
mod windowing;

use open::{Arrival, OpenWindows, Stage};
