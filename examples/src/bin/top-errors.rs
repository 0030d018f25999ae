//! The three paths with the most errors in each minute, from lines of `{"ts", "path", "status"}`.
use std::{env, io, time::Duration};
use storm_core::{file, prelude::*};

#[derive(Clone, Tuple, serde::Deserialize)]
struct Hit {
    ts: i64,
    path: String,
    status: u16,
}

#[tokio::main]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    let path = env::args_os().nth(1).ok_or("usage: top-errors FILE")?;
    let (mut t, minute) = (TopologyBuilder::new(), Duration::from_secs(60));
    let hits = t.stream("hits", file::json_lines::<Hit>(path));
    let hits = hits.event_time(|hit| hit.ts).lag(minute);
    let errors = hits.filter(|hit| hit.status >= 500);
    let paths = errors.key_by(|hit| hit.path.to_lowercase());
    paths.tumbling(minute).count().top(3).print();
    t.build()?.run().await?;
    Ok(())
}
