//! Each module lists its cases. See the library of this package for how to write one.

mod crashes;
mod failures;
mod flood;
mod packs;
mod parts;
mod routing;
mod startup;
mod timeouts;
mod transactions;
mod values;
mod windows;

fn main() -> std::process::ExitCode {
    storm_tests::main(&[
        crashes::cases,
        failures::cases,
        flood::cases,
        packs::cases,
        routing::cases,
        startup::cases,
        timeouts::cases,
        windows::cases,
        transactions::cases,
    ])
}
