//! Stream operators, beside Flink, timely and renoir.

mod count;
mod events;
mod flink;
mod nexmark;
mod ours;
mod renoir_peer;

use std::process::ExitCode;

use storm_benches::harness;

/// One row's part in a checksum, which is the wrapping sum of them.
#[inline]
fn digest(a: u64, b: u64, c: u64) -> u64 {
    let fold = |sum: u64, next: u64| sum.wrapping_mul(1_000_003).wrapping_add(next);
    let mixed = fold(fold(a, b), c).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 29
}

/// Java's hash code of a text in ASCII.
fn digest_of(text: &str) -> u64 {
    text.bytes()
        .fold(0_u32, |hash, byte| {
            hash.wrapping_mul(31).wrapping_add(byte.into())
        })
        .into()
}

fn main() -> ExitCode {
    harness::main(|name| match name {
        "stream-count" => count::workload(),
        "nexmark" => Ok(nexmark::workload()),
        _ => Err(format!("no workload is called `{name}`").into()),
    })
}
