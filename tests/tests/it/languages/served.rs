//! The components that this program serves as `multilang COMPONENT JOURNAL`.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use storm_core::Value;
use storm_core::prelude::*;
use storm_tests::Journal;

use crate::parts::{Number, Numbers};

pub(super) const COUNT: u64 = 1_000;
/// `noisy` waits on this number for longer than Storm waits for a silent child.
pub(super) const SLOW: u64 = 999;

pub(crate) fn serve_if_asked() {
    if let [_, command, component, folder] = &*Vec::from_iter(std::env::args())
        && command == "multilang"
    {
        let journal = Journal::new(Path::new(folder), true);
        storm_cluster::serve_multilang(Some(component), || topology(&journal));
    }
}

#[derive(Clone, Tuple)]
struct Any {
    value: Value,
}

#[bolt(output = Number)]
async fn noisy(n: Number, out: &mut Output<Number>) -> Result<()> {
    println!("printed {}", n.value);
    let mut descriptor = std::fs::OpenOptions::new()
        .append(true)
        .open("/proc/self/fd/1")?;
    descriptor.write_all(format!("written {}\nend\n", n.value).as_bytes())?;
    match n.value {
        7 => return Err("seven is unlucky".into()),
        SLOW => tokio::time::sleep(Duration::from_secs(13)).await,
        _ => {}
    }
    out.emit(n).await;
    Ok(())
}

/// Never ends, and does not even let the runtime go on.
#[bolt]
async fn stuck(_: Number) {
    std::thread::sleep(Duration::MAX);
}

#[bolt(output = Any)]
async fn echo(tuple: Any, out: &mut Output<Any>) {
    out.emit(tuple).await;
}

/// Emits 0 with no anchor, 1 anchored to itself, and 3 anchored to itself and to 2.
#[bolt(output = Number)]
struct Anchoring {
    journal: Journal,
    #[transient]
    held: Vec<Ticket>,
}

impl RichBolt for Anchoring {
    type Input = Number;

    async fn execute(
        &mut self,
        n: Number,
        ticket: Ticket,
        out: &mut RichCollector<Self>,
    ) -> Result<()> {
        match n.value {
            0 => {
                out.emit_unanchored(n).await;
                ticket.ack();
            }
            2 => self.held.push(ticket),
            1 | 3 => {
                self.held.push(ticket);
                out.emit(self.held.iter(), n).await;
                self.held.drain(..).for_each(Ticket::ack);
            }
            4 => panic!("four"),
            _ => drop(ticket),
        }
        Ok(())
    }

    async fn cleanup(&mut self, _: &mut RichCollector<Self>) -> Result<()> {
        self.journal.note("cleaned", true);
        Ok(())
    }
}

/// Sends even numbers to the first task of `chosen`, and odd ones to the second.
#[bolt(output = Number)]
async fn chooser(n: Number, cx: &TaskContext, out: &mut Output<Number>) -> Result<()> {
    let tasks = cx.tasks_of("chosen").ok_or("no such bolt")?;
    out.emit_direct(tasks[n.value as usize % 2], n).await;
    Ok(())
}

#[bolt]
async fn chosen(n: Number, cx: &TaskContext, journal: &Journal) {
    journal.note("chosen", (n.value, cx.task_index()));
}

#[bolt]
async fn refuse(_: Number) -> Result<()> {
    Err("refused".into())
}

#[spout(output = Number)]
struct Batches;

impl BatchSpout for Batches {
    type Plan = u64;

    async fn plan(&mut self, _: Option<&u64>) -> Result<NextBatch<u64>> {
        Ok(NextBatch::End)
    }

    async fn emit(
        &mut self,
        _: u64,
        _: Attempt,
        _: &TaskContext,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        Ok(())
    }
}

fn topology(journal: &Journal) -> Result<Topology> {
    println!("building");
    let mut t = TopologyBuilder::new();
    let numbers = t.spout("numbers", Numbers::new(journal, COUNT)).output();
    let anything = t.spout_iter("anything", Vec::<Any>::new()).output();
    t.spout("four", Numbers::new(journal, 4));
    t.batch_spout("batches", Batches);
    t.bolt("refuse", refuse()).shuffle(&numbers);
    t.bolt("noisy", noisy()).shuffle(&numbers);
    t.bolt("stuck", stuck()).shuffle(&numbers);
    t.bolt("echo", echo()).shuffle(&anything);
    let (journal, held) = (journal.clone(), Vec::new());
    t.bolt(
        "anchoring",
        Anchoring {
            journal: journal.clone(),
            held,
        },
    )
    .shuffle(&numbers);
    let picked = t.bolt("chooser", chooser()).shuffle(&numbers).output();
    t.bolt("chosen", chosen(journal)).direct(&picked);
    Ok(t.build()?)
}
