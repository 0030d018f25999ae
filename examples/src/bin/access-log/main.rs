//! Counts a web server's responses by minute and status, in event time.

mod entry;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat};
use serde::{Deserialize, Serialize};
use storm_cluster::CommandLine;
use storm_core::Summary;
use storm_core::file::{self, BadLine};
use storm_core::prelude::*;

use crate::entry::Request;

const MINUTE: Duration = Duration::from_secs(60);

/// Prints `minute<TAB>status<TAB>count` for a web server's log, with minutes in UTC.
///
/// A line that is more than 60 seconds behind the latest so far is late. Late and unparsable lines
/// are left out, and counted on standard error.
#[derive(Clone, clap::Args, Serialize, Deserialize)]
struct Args {
    /// A log in the common or the combined format. `-` is standard input.
    file: PathBuf,
}

#[derive(Clone, Tuple)]
struct Count {
    minute: String,
    status: u16,
    count: u64,
}

/// A window alone would also take a late line whose minute is still open.
#[bolt]
async fn leave_out_late(request: Request, out: &mut Output<Request>) {
    if out.event_time() >= out.watermark() {
        out.emit(request).await;
    }
}

/// One window holds all statuses, so that they come out in order.
#[bolt(output = Count)]
struct CountStatuses;

type Counts = BTreeMap<u16, u64>;

impl FoldBolt for CountStatuses {
    type Input = Request;
    type Key = ();
    type Accumulator = Counts;

    fn fold(&mut self, counts: &mut Counts, request: &Request) -> Result<()> {
        *counts.entry(request.status).or_default() += 1;
        Ok(())
    }

    fn merge(&mut self, counts: &mut Counts, later: &Counts) {
        for (&status, count) in later {
            *counts.entry(status).or_default() += count;
        }
    }

    async fn finish(
        &mut self,
        (): &(),
        bounds: Bounds,
        counts: Counts,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let start = DateTime::from_timestamp_millis(bounds.start()).ok_or("no such minute")?;
        for (status, count) in counts {
            let minute = start.to_rfc3339_opts(SecondsFormat::Secs, true);
            out.emit(Count {
                minute,
                status,
                count,
            })
            .await;
        }
        Ok(())
    }
}

#[bolt]
async fn print(row: Count) -> Result<()> {
    match writeln!(
        io::stdout(),
        "{}\t{:03}\t{}",
        row.minute,
        row.status,
        row.count
    ) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Error::from(error).fatal()),
        _ => Ok(()),
    }
}

#[bolt]
async fn complain(line: BadLine) {
    let BadLine {
        number, problem, ..
    } = line;
    // With standard error closed, there is nobody to tell.
    let _ = writeln!(io::stderr(), "line {number} is unparsable: {problem}");
}

fn topology(Args { file }: Args) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    // Time is declared at a source, so the source parses.
    let read = file::parsed_lines(file, |text| Ok(entry::parse(text)?));
    let lines = t.spout("lines", read.lossy()).outputs();
    t.event_time(&lines.records, |request| request.millis)
        .lag(MINUTE);
    let requests = t
        .bolt("in-time", leave_out_late())
        .global(&lines.records)
        .output();
    let counts = t
        .bolt("count", CountStatuses)
        .tumbling_window(MINUTE)
        .global(&requests)
        .output();
    t.bolt("print", print()).global(&counts);
    t.bolt("unparsable", complain()).global(&lines.bad);
    Ok(t.build()?)
}

fn report(summary: &Summary) -> Result<()> {
    let executed = |bolt| {
        summary
            .stats()
            .component(bolt)
            .map_or(0, |bolt| bolt.executed())
    };
    let [requests, counted, unparsable] = ["in-time", "count", "unparsable"].map(executed);
    let (lines, late) = (requests + unparsable, requests.saturating_sub(counted));
    let _ = writeln!(
        io::stderr(),
        "{lines} lines, {late} late, {unparsable} unparsable"
    );
    match requests == 0 && unparsable > 0 {
        true => Err("no line is in the common or the combined log format".into()),
        false => Ok(()),
    }
}

fn main() -> ExitCode {
    CommandLine::new(topology)
        .before_submit(|Args { file }| match file.is_absolute() {
            true => Ok(()),
            false => Err(format!("{file:?} must be an absolute path on the workers' host").into()),
        })
        .after_run(|_, summary| report(summary))
        .main()
}
