//! Running a bolt. `life` is the loop, and each kind of bolt is an [`Operator`] inside it.

mod basic;
mod batch;
mod concurrent;
mod guest;
mod inputs;
mod keeper;
mod life;
mod operator;
mod outputs;
mod rich;
mod stateful;
mod upstream;
mod window;

use inputs::Inputs;
use operator::Operator;
use outputs::BoltOutbox;
