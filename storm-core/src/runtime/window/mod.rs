//! Running a bolt with windows.
//!
//! The one operator, in `operator`, gives each input its time and moves the clock. What a window
//! keeps is up to its [`OpenWindows`](open::OpenWindows): `tuples` for a windowed bolt or a join,
//! or `fold`.

mod buffer;
mod clock;
mod execute;
mod fold;

mod join;
mod late;
mod merged_panes;
mod open;
mod operator;
mod panes;
mod rules;
mod shared_anchors;
mod starvation;
mod table;
mod timer_queue;
mod tuples;
mod watermark;

pub(crate) use late::LateStream;
