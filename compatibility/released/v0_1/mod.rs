//! The examples and the manual of release 0.1.0, commit 8c171f8. They differ from the originals
//! only in paths of modules, and in that each entry point is a `pub fn main`.

mod checks;
mod examples;
mod manual;

use std::process::{ExitCode, Termination};

pub use checks::CHECKS;

macro_rules! programs {
    ($($group:ident: $($name:ident)*;)*) => {
        /// Runs the program called `name`, if there is one.
        pub fn run(name: &str) -> Option<ExitCode> {
            match name {
                $($(stringify!($name) => Some($group::$name::main().report()),)*)*
                _ => None,
            }
        }
    };
}

programs! {
    examples: access_log classify exclamation join kafka_word_count rolling_top_words
        transactional_count web_service word_count;
    manual: readme_1 components_2 configuration_1 kafka_1 kafka_2 kafka_3 reliability_1 services_1
        services_2 state_1 state_2 storm_1 testing_1 testing_2 testing_3 windows_4 wiring_1;
}
