use storm_core::prelude::*;

#[derive(Clone)]
struct Url;

#[derive(Clone, Tuple)]
struct Visit {
    #[serde(with = "as_text")]
    url: Url,
}

fn main() {}
