//! Running a bolt with windows.
//!
//! The one operator, in `operator`, gives each input its time and moves the clock. What a window
//! keeps is up to its [`OpenWindows`](open::OpenWindows): `tuples` for a windowed bolt or a join,
//! or `fold`.
//!
//! In event time a window that has fired is *retained* until it is *closed*: until neither a late
//! record nor a replay can come for it. One that does come makes it fire again, as an *update*.

mod agenda;
mod buffer;
mod clock;
mod delivery;
mod execute;
mod firings;
mod fold;
mod join;
mod journal;
mod late;
mod merged_panes;
mod open;
mod operator;
mod panes;
mod restore;
mod retained;
mod revision;
mod rules;
mod shared_anchors;
mod starvation;
mod table;
mod timer_queue;
mod tuples;
mod updates;

pub(crate) use late::LateStream;
