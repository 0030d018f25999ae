//! Runs contenders in turns, checks their answers and prints medians.

use std::fmt::Debug;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use storm_core::Result;

/// The command line of every benchmark binary.
#[derive(Parser)]
struct Args {
    workload: String,
    /// Print one JSON object, from contender to its figure.
    #[arg(long)]
    json: bool,
    /// How often each contender runs.
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// Run only these contenders.
    #[arg(long, value_name = "CONTENDER")]
    only: Vec<String>,
}

/// One run of one contender.
pub struct Run {
    /// In the workload's unit.
    pub figure: f64,
    /// All runs of a workload must give the same.
    pub answer: String,
    /// Further figures, each with its name and unit. Their medians are printed beside the main one.
    pub notes: Vec<(&'static str, f64)>,
}

impl Run {
    pub fn new(figure: f64, answer: impl Debug) -> Self {
        Self {
            figure,
            answer: format!("{answer:?}"),
            notes: Vec::new(),
        }
    }

    /// Times `work`, which handles `items` items and gives the answer. The figure is their rate.
    pub fn timed<A: Debug>(items: u64, work: impl FnOnce() -> Result<A>) -> Result<Self> {
        let start = Instant::now();
        let answer = work()?;
        Ok(Self::new(
            items as f64 / start.elapsed().as_secs_f64(),
            answer,
        ))
    }

    /// The figure is the 99th percentile of `delays`, in microseconds.
    pub fn p99(mut delays: Vec<Duration>, answer: impl Debug) -> Self {
        delays.sort_unstable();
        let micros = |share: usize| delays[delays.len() * share / 100].as_secs_f64() * 1e6;
        Self::new(micros(99), (delays.len(), answer)).note("median", micros(50))
    }

    pub fn note(mut self, name: &'static str, figure: f64) -> Self {
        self.notes.push((name, figure));
        self
    }
}

type Contender = (&'static str, Box<dyn Fn() -> Result<Run>>);

/// One job, and those who compete at it. Ratios are of the first contender to each other one.
pub struct Workload {
    unit: &'static str,
    rounds: u32,
    contenders: Vec<Contender>,
}

impl Workload {
    pub fn new(unit: &'static str) -> Self {
        Self {
            unit,
            rounds: 5,
            contenders: Vec::new(),
        }
    }

    pub fn rounds(mut self, rounds: u32) -> Self {
        self.rounds = rounds;
        self
    }

    pub fn contender(
        mut self,
        name: &'static str,
        run: impl Fn() -> Result<Run> + 'static,
    ) -> Self {
        self.contenders.push((name, Box::new(run)));
        self
    }

    fn compete(&self, rounds: u32) -> Result<Vec<Vec<Run>>> {
        let mut runs: Vec<Vec<Run>> = self.contenders.iter().map(|_| Vec::new()).collect();
        let mut expected = None;
        for round in 1..=rounds {
            for ((name, contender), runs) in self.contenders.iter().zip(&mut runs) {
                let run = contender().map_err(|error| error.context(name))?;
                eprintln!("round {round}: {name} {}", readable(run.figure));
                let (first, answer) = expected.get_or_insert_with(|| (name, run.answer.clone()));
                if run.answer != *answer {
                    return Err(
                        format!("{name} answers {}, but {first} {answer}", run.answer).into(),
                    );
                }
                runs.push(run);
            }
        }
        Ok(runs)
    }
}

/// The `main` of a benchmark binary. `workload` sets up the one with a given name.
pub fn main(workload: impl FnOnce(&str) -> Result<Workload>) -> ExitCode {
    let args = Args::parse();
    match workload(&args.workload).and_then(|workload| measure(workload, &args)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn measure(mut workload: Workload, args: &Args) -> Result<()> {
    let names: Vec<_> = workload.contenders.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = args
        .only
        .iter()
        .find(|name| !names.contains(&name.as_str()))
    {
        return Err(format!("no contender is called `{unknown}`; there are {names:?}").into());
    }
    (workload.contenders)
        .retain(|(name, _)| args.only.is_empty() || args.only.iter().any(|only| only == name));
    let runs = workload.compete(args.rounds.unwrap_or(workload.rounds))?;
    let names = workload.contenders.iter().map(|(name, _)| *name);
    let figure = |runs: &[Run]| median(runs.iter().map(|run| run.figure));
    if args.json {
        let figures = names
            .zip(&runs)
            .map(|(name, runs)| (name.to_owned(), figure(runs).into()));
        println!("{}", serde_json::Value::Object(figures.collect()));
        return Ok(());
    }
    let (first, base) = (workload.contenders[0].0, figure(&runs[0]));
    println!(
        "{}: {}, median of {}",
        args.workload,
        workload.unit,
        runs[0].len()
    );
    for (name, runs) in names.zip(&runs) {
        print!("{name:<18}{:>12}", readable(figure(runs)));
        if name != first {
            print!("   {first} is {:.2} times that", base / figure(runs));
        }
        for (index, (note, _)) in runs[0].notes.iter().enumerate() {
            print!(
                "   {note}: {}",
                readable(median(runs.iter().map(|run| run.notes[index].1)))
            );
        }
        println!();
    }
    Ok(())
}

fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    f64::midpoint(figures[(figures.len() - 1) / 2], figures[figures.len() / 2])
}

fn readable(figure: f64) -> String {
    match figure {
        1e5.. => format!("{:.2} M", figure / 1e6),
        100.0.. => format!("{figure:.0}"),
        _ => format!("{figure:.2}"),
    }
}
