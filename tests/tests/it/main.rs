//! Each module lists its cases. See the library of this package for how to write one.

mod crashes;
mod drpc;
mod event_time;
mod failures;
mod flood;
mod languages;
mod outcomes;
mod packs;
mod parts;
mod routing;
mod startup;
mod streams;
mod timeouts;
mod transactions;
mod values;
mod windows;

fn main() -> std::process::ExitCode {
    languages::serve_if_asked();
    let modules = [
        // These mostly wait, and would hold up the end.
        timeouts::cases,
        crashes::cases,
        drpc::cases,
        event_time::cases,
        failures::cases,
        flood::cases,
        languages::cases,
        outcomes::cases,
        packs::cases,
        routing::cases,
        startup::cases,
        streams::cases,
        transactions::cases,
        windows::cases,
    ];
    storm_tests::main(&modules, languages::trials())
}
