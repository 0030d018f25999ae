//! Counts a web server's responses by minute and status, in event time.

mod entry;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat};
use serde::{Deserialize, Serialize};
use storm_cluster::CommandLine;
use storm_core::Summary;
use storm_core::prelude::*;
use storm_examples::lines;

use crate::entry::Request;

const MINUTE: Duration = Duration::from_secs(60);

/// Prints `minute<TAB>status<TAB>count` for a web server's log, with minutes in UTC.
///
/// A line that is more than 60 seconds behind the latest so far is late. Late and unparsable lines
/// are left out, and counted on standard error.
#[derive(Clone, clap::Args, Serialize, Deserialize)]
struct Args {
    /// A log in the common or the combined format.
    file: PathBuf,
}

#[derive(Clone, Tuple)]
struct Line {
    number: u64,
    text: String,
}

#[derive(Clone, Tuple)]
struct Unparsable {
    line: u64,
    problem: Text,
}

#[derive(Clone, Tuple)]
struct Count {
    minute: String,
    status: u16,
    count: u64,
}

#[spout(blocking)]
async fn read(out: &mut SpoutOutput<Line>, file: &Path) -> Result<()> {
    for (number, text) in (1..).zip(lines::read_lossy(file)?) {
        let text = text?;
        if !text.trim().is_empty() {
            out.emit_tracked(Line { number, text }, ()).await;
        }
    }
    Ok(())
}

#[bolt(streams(requests = Request, unparsable = Unparsable))]
struct Parse;

impl BasicBolt for Parse {
    type Input = Line;

    async fn execute(&mut self, line: Line, out: &mut Collector<Self>) -> Result<()> {
        match entry::parse(&line.text) {
            Ok(request) => out.requests.emit(request).await,
            Err(problem) => {
                let (line, problem) = (line.number, problem.into());
                out.unparsable.emit(Unparsable { line, problem }).await;
            }
        }
        Ok(())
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
async fn complain(unparsable: Unparsable) {
    let Unparsable { line, problem } = unparsable;
    // With standard error closed, there is nobody to tell.
    let _ = writeln!(io::stderr(), "line {line} is unparsable: {problem}");
}

/// The topology's statistics do the counting.
#[bolt]
async fn discard(_: Request) {}

/// Every component has one task. With several parsers, what is late would vary from run to run.
fn topology(args: Args) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    let lines = t.spout("lines", read(args.file)).output();
    let parsed = t.bolt("parse", Parse).shuffle(&lines).outputs();
    let mut count = t
        .bolt("count", CountStatuses)
        .tumbling_window(MINUTE)
        .include_start()
        .event_time(|request| request.millis)
        .lag(MINUTE)
        .global(&parsed.requests);
    let (late, counts) = (count.late(), count.output());
    t.bolt("print", print()).global(&counts);
    t.bolt("late", discard()).global(&late);
    t.bolt("unparsable", complain()).global(&parsed.unparsable);
    Ok(t.build()?)
}

fn report(summary: &Summary) {
    let executed = |bolt| {
        summary
            .stats()
            .component(bolt)
            .map_or(0, |bolt| bolt.executed())
    };
    let [lines, late, unparsable] = ["parse", "late", "unparsable"].map(executed);
    let _ = writeln!(
        io::stderr(),
        "{lines} lines, {late} late, {unparsable} unparsable"
    );
}

fn main() -> ExitCode {
    CommandLine::new(topology)
        .before_submit(|Args { file }| match file.is_absolute() {
            true => Ok(()),
            false => Err(format!("{file:?} must be an absolute path on the workers' host").into()),
        })
        .after_run(|_, summary| {
            report(summary);
            Ok(())
        })
        .main()
}
