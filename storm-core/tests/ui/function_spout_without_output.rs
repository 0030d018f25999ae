use storm_core::prelude::*;

#[spout]
async fn echo() {}

fn main() {}
