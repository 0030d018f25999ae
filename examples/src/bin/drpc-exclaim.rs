//! Serves the DRPC function `exclaim`. Without `submit`, it asks itself.

use std::io::Write;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use storm_cluster::{CommandLine, DrpcFunction};
use storm_core::prelude::*;

/// Answers each argument followed by `!`.
#[derive(clap::Args, Serialize, Deserialize)]
struct Args {
    /// What to ask the topology in this process
    arguments: Vec<String>,
}

#[derive(Clone, Tuple, Serialize, Deserialize)]
struct Phrase {
    text: String,
}

#[bolt]
async fn exclaim(phrase: Phrase, out: &mut Output<Phrase>) {
    out.emit(Phrase {
        text: phrase.text + "!",
    })
    .await;
}

fn topology(args: Args) -> Result<Topology> {
    let function = DrpcFunction::new(
        "exclaim",
        |argument| {
            Ok(Phrase {
                text: argument.into(),
            })
        },
        |answers: Vec<Phrase>| Ok(answers.into_iter().map(|it| it.text).collect()),
    );
    let mut t = TopologyBuilder::new();
    let requests = t.requests("requests", function.requester()).output();
    let answers = t.bolt("exclaim", exclaim()).shuffle(&requests).output();
    t.replies("replies", function.requester()).shuffle(&answers);

    // An embedded topology ends when the function is dropped.
    tokio::spawn(async move {
        for argument in args.arguments {
            let Ok(answer) = function.execute(&argument).await else {
                return;
            };
            let _ = writeln!(std::io::stdout(), "{answer}");
        }
    });
    Ok(t.build()?)
}

fn main() -> ExitCode {
    CommandLine::new(topology)
        .before_submit(|args: &mut Args| match args.arguments.is_empty() {
            true => Ok(()),
            false => Err("on Storm, the arguments come from a DRPC client".into()),
        })
        .main()
}
