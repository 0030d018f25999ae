//! The grammar of the command line: ours, around the program's own arguments.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use super::arguments::{Arguments, Grammar};
use super::graph::GraphFormat;
use super::state::Query;
use crate::Rebalance;

/// The spelling of `state` that no argument of a program can be taken for.
const STATE: &str = "storm-state";

/// What the user asked for.
pub(super) struct Invocation<'a> {
    pub(super) config_file: Option<PathBuf>,
    /// The words after each `-c`.
    pub(super) options: Vec<String>,
    pub(super) action: Action<'a>,
}

pub(super) enum Action<'a> {
    Run {
        args: Box<dyn Arguments + 'a>,
        live: bool,
        drain: Duration,
        suspends: bool,
    },
    Graph {
        args: Box<dyn Arguments + 'a>,
        format: GraphFormat,
    },
    Submit {
        args: Box<dyn Arguments + 'a>,
        executable: Option<PathBuf>,
        name: String,
        inactive: bool,
        replaces: bool,
        wait: Option<Duration>,
    },
    State {
        args: Box<dyn Arguments + 'a>,
        query: Query,
    },
    Package {
        args: Box<dyn Arguments + 'a>,
        executable: Option<PathBuf>,
        jar: PathBuf,
    },
    Multilang {
        args: Box<dyn Arguments + 'a>,
        component: Option<String>,
    },
    Manage(Manage),
}

/// A command that needs the cluster and not the topology.
#[derive(Debug)]
pub(super) enum Manage {
    List {
        json: bool,
    },
    Status {
        name: String,
        json: bool,
        live: bool,
    },
    Activate {
        name: String,
    },
    Deactivate {
        name: String,
    },
    Rebalance {
        name: String,
        how: Rebalance,
    },
    Kill {
        name: String,
        wait: Option<Duration>,
    },
}

/// The clap id of one of our options. Its prefix keeps it apart from the program's fields.
fn id(name: &str) -> String {
    format!("storm {name}")
}

fn flag(long: &'static str, help: &'static str) -> Arg {
    let arg = Arg::new(id(long)).long(long).help(help);
    arg.action(ArgAction::SetTrue)
}

fn option(long: &'static str, value: &'static str, help: &'static str) -> Arg {
    flag(long, help).action(ArgAction::Set).value_name(value)
}

fn path(long: &'static str, help: &'static str) -> Arg {
    option(long, "FILE", help).value_parser(value_parser!(PathBuf))
}

fn seconds(long: &'static str, help: &'static str) -> Arg {
    option(long, "SECS", help).value_parser(|text: &str| {
        let seconds = text.parse::<u32>();
        seconds.map(|seconds| Duration::from_secs(seconds.into()))
    })
}

fn executors(text: &str) -> Result<(String, u32), &'static str> {
    let parts = text.rsplit_once('=');
    let parsed = parts.and_then(|(id, count)| Some((id.to_owned(), count.parse().ok()?)));
    (parsed.filter(|(_, count)| *count > 0)).ok_or("expected a component, `=` and a count from 1")
}

fn named(command: &'static str) -> Command {
    let name = Arg::new(id("name")).value_name("NAME").required(true);
    Command::new(command).arg(name.help("The topology's name on the cluster"))
}

/// Adds our options and those that every command has. Where the program has taken a spelling, it
/// keeps it: our `--x` becomes `--storm-x`, and our `-x` goes.
fn with_options(mut command: Command, own: impl IntoIterator<Item = Arg>) -> Command {
    let set = option(
        "set",
        "KEY=VALUE",
        "Override a configuration key; the value is JSON or text",
    );
    let common = [
        path("config", "Read this storm.yaml"),
        set.short('c').action(ArgAction::Append),
    ];
    for mut arg in own.into_iter().chain(common) {
        let long = arg.get_long().unwrap_or_default().to_owned();
        if command
            .get_arguments()
            .any(|it| it.get_long() == Some(&long))
        {
            arg = arg.long(format!("storm-{long}"));
        }
        if command
            .get_arguments()
            .any(|it| it.get_short() == arg.get_short())
        {
            arg = arg.short(None);
        }
        command = command.arg(arg.help_heading("Storm options"));
    }
    command
}

/// Adds the program's arguments after any positional one of ours, and none of its other settings.
fn with_program(grammar: &dyn Grammar, command: Command) -> Command {
    let name = command.get_name().to_owned();
    let ours = command.get_positionals().count();
    grammar
        .augment(command)
        .name(name)
        .long_about(None)
        .mut_args(|arg| match arg.get_index() {
            Some(index) => arg.index(index + ours),
            None => arg,
        })
}

fn subcommands(grammar: &dyn Grammar, program: &str) -> [Command; 11] {
    let executable = || path("executable", "Ship this Linux build of the program instead");
    let inactive = flag("inactive", "Keep the spouts paused until `activate`");
    let replace = flag(
        "replace",
        "Upload it, then drain the topology with this name and take its place",
    );
    let stored = option(
        "component",
        "ID",
        "Print the keys and values of this component, as JSON lines",
    );
    let key = option(
        "key",
        "KEY",
        "Print only the value of this key, which is JSON or text",
    )
    .requires(id("component"));
    let live = flag(
        "live",
        "Redraw it until Ctrl-C; with --json, print a line each second",
    );
    let jar = path("jar", "Where to write it").default_value(format!("{program}.jar"));
    let format = option("format", "FORMAT", "The language of the drawing")
        .value_parser(value_parser!(GraphFormat))
        .default_value("mermaid");
    let component = option(
        "component",
        "ID",
        "Which one [default: the id that it has on Storm]",
    );
    let json = || flag("json", "Print JSON");
    let wait = || {
        let help = "How long tuples in flight get to finish [default: the message timeout]";
        seconds("wait", help).short('w')
    };
    let workers = option("workers", "N", "The new number of workers")
        .short('n')
        .value_parser(value_parser!(u32).range(1..));
    let executors = option(
        "executors",
        "COMPONENT=N",
        "A component's new number of executors",
    )
    .short('e')
    .action(ArgAction::Append)
    .value_parser(executors);
    [
        with_options(
            with_program(grammar, named("submit")),
            [
                executable(),
                inactive,
                replace,
                wait().requires(id("replace")),
            ],
        )
        .about("Run the topology on a Storm cluster"),
        with_options(Command::new("list"), [json()]).about("List the cluster's topologies"),
        with_options(named("status"), [json(), live])
            .about("Show a topology's rates, failures, lag and bottleneck"),
        with_options(
            with_program(grammar, Command::new(STATE)),
            [json(), stored, key],
        )
        .about("Read what the topology has in its store"),
        with_options(named("activate"), []).about("Let a topology's spouts emit"),
        with_options(named("deactivate"), []).about("Pause a topology's spouts"),
        with_options(named("rebalance"), [wait(), workers, executors])
            .about("Spread a topology's tasks anew"),
        with_options(named("kill"), [wait()]).about("Remove a topology from the cluster"),
        with_options(
            with_program(grammar, Command::new("package")),
            [jar, executable()],
        )
        .about("Write the jar that `submit` would upload"),
        with_options(with_program(grammar, Command::new("graph")), [format])
            .about("Draw the topology"),
        with_options(
            with_program(grammar, Command::new("multilang")),
            [component],
        )
        .about("Be one spout or bolt of another topology, under ShellSpout or ShellBolt"),
    ]
}

/// `state` came after the first release, so it is the name of a command only if the words need it to be.
fn command(grammar: &dyn Grammar, program: &str, has_state: bool) -> Command {
    let drain = seconds(
        "drain",
        "How long tuples in flight get to finish after Ctrl-C or SIGTERM",
    );
    let live = flag("live", "Show each component's rates and the bottleneck");
    let suspend = flag(
        "suspend",
        "After Ctrl-C or SIGTERM, leave stored windows and timers open for the next run",
    );
    let root = grammar.augment(Command::new(program.to_owned()));
    let has_notes = root.get_after_help().is_some();
    let root = with_options(root, [live, drain.default_value("30"), suspend]);
    // clap's own second line would put the program's arguments before the command.
    let bare = root.clone().bin_name(program).render_usage().to_string();
    let bare = bare.trim_start_matches("Usage: ");
    let is_free = has_state && root.find_subcommand("state").is_none();
    let ours = subcommands(grammar, program).map(|it| match it.get_name() == STATE && is_free {
        true => it.name("state").alias(STATE),
        false => it,
    });
    let root = root
        .override_usage(format!("{bare}\n       {program} <COMMAND> ..."))
        .subcommand_negates_reqs(true)
        .subcommands(ours);
    match has_notes {
        true => root,
        false => root.after_help("With no command, the topology runs in this process."),
    }
}

fn one<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> Option<T> {
    matches.get_one(&id(name)).cloned()
}

fn all<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> Vec<T> {
    let values = matches.get_many(&id(name));
    values.into_iter().flatten().cloned().collect()
}

/// Parses the words of a command line, the program's name first.
pub(super) fn parse(
    grammar: &dyn Grammar,
    words: Vec<OsString>,
) -> Result<Invocation<'_>, clap::Error> {
    let program = words
        .first()
        .and_then(|w| std::path::Path::new(w).file_stem());
    let program = program.unwrap_or_default().to_string_lossy();
    let has_state = command(grammar, &program, false)
        .try_get_matches_from(&words)
        .is_err();
    let mut command = command(grammar, &program, has_state);
    let root = command.try_get_matches_from_mut(&words)?;
    let own = grammar.augment(Command::new("own"));
    let ours = root
        .subcommand()
        .filter(|(name, _)| own.find_subcommand(name).is_none());
    let chosen = ours.and_then(|(name, matches)| {
        let action = subcommand(grammar, name, matches).transpose()?;
        Some((name, matches, action))
    });
    let mut config_file = one(&root, "config");
    let mut options = all(&root, "set");
    let action = match chosen {
        Some((name, matches, action)) => {
            refuse_strays(&mut command, &root, name)?;
            config_file = one(matches, "config").or(config_file);
            options.extend(all(matches, "set"));
            action
        }
        None => grammar.read(&root).map(|args| Action::Run {
            args,
            live: root.get_flag(&id("live")),
            drain: one(&root, "drain").unwrap_or_default(),
            suspends: root.get_flag(&id("suspend")),
        }),
    };
    Ok(Invocation {
        config_file,
        options,
        action: action.map_err(|error| error.format(&mut command))?,
    })
}

/// Refuses the embedded run's arguments in front of a command, where they would be ignored.
fn refuse_strays(command: &mut Command, root: &ArgMatches, name: &str) -> Result<(), clap::Error> {
    let stray = command.get_arguments().find(|arg| {
        let given = root.ids().any(|id| id == arg.get_id())
            && root.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine);
        let is_common = [id("config"), id("set")]
            .iter()
            .any(|id| arg.get_id() == id);
        given && !is_common && !arg.is_global_set()
    });
    match stray.map(|arg| format!("'{arg}' cannot come before '{name}'")) {
        Some(message) => Err(command.error(ErrorKind::ArgumentConflict, message)),
        None => Ok(()),
    }
}

/// Gives `None` for a subcommand of the program's own.
fn subcommand<'a>(
    grammar: &'a dyn Grammar,
    word: &str,
    matches: &ArgMatches,
) -> Result<Option<Action<'a>>, clap::Error> {
    let name = || one(matches, "name").unwrap_or_default();
    let flag = |name| matches.get_flag(&id(name));
    Ok(Some(match word {
        "submit" => Action::Submit {
            args: grammar.read(matches)?,
            executable: one(matches, "executable"),
            name: name(),
            inactive: flag("inactive"),
            replaces: flag("replace"),
            wait: one(matches, "wait"),
        },
        "state" | STATE => Action::State {
            args: grammar.read(matches)?,
            query: match one(matches, "component") {
                Some(component) => Query::Entries {
                    component,
                    key: one(matches, "key"),
                },
                None => Query::List { json: flag("json") },
            },
        },
        "package" => Action::Package {
            args: grammar.read(matches)?,
            executable: one(matches, "executable"),
            jar: one(matches, "jar").unwrap_or_default(),
        },
        "graph" => Action::Graph {
            args: grammar.read(matches)?,
            format: one(matches, "format").unwrap_or_default(),
        },
        "multilang" => Action::Multilang {
            args: grammar.read(matches)?,
            component: one(matches, "component"),
        },
        "list" => Action::Manage(Manage::List { json: flag("json") }),
        "status" => Action::Manage(Manage::Status {
            name: name(),
            json: flag("json"),
            live: flag("live"),
        }),
        "activate" => Action::Manage(Manage::Activate { name: name() }),
        "deactivate" => Action::Manage(Manage::Deactivate { name: name() }),
        "rebalance" => Action::Manage(Manage::Rebalance {
            name: name(),
            how: rebalance(matches),
        }),
        "kill" => Action::Manage(Manage::Kill {
            name: name(),
            wait: one(matches, "wait"),
        }),
        _ => return Ok(None),
    }))
}

fn rebalance(matches: &ArgMatches) -> Rebalance {
    let mut how = Rebalance::new();
    if let Some(wait) = one(matches, "wait") {
        how = how.wait(wait);
    }
    if let Some(workers) = one(matches, "workers") {
        how = how.workers(workers);
    }
    for (component, count) in all::<(String, u32)>(matches, "executors") {
        how = how.executors(component, count);
    }
    how
}

#[cfg(test)]
mod tests {
    use clap::Args;
    use serde::de::DeserializeOwned;
    use serde::{Deserialize, Serialize};

    use super::*;
    use crate::CommandLine;

    #[derive(Debug, PartialEq, clap::Parser, Serialize, Deserialize)]
    #[command(name = "other", version)]
    struct Words {
        #[arg(required = true, index = 1)]
        files: Vec<String>,
        #[arg(long, default_value_t = 1)]
        repeat: u32,
    }

    #[derive(Args, Serialize, Deserialize)]
    struct Clashing {
        #[arg(short, long)]
        config: String,
    }

    fn parse_line<A: Args + Serialize + DeserializeOwned + 'static>(
        line: &str,
    ) -> Result<Invocation<'static>, clap::Error> {
        let program = Box::leak(Box::new(CommandLine::<A>::new(|_| {
            Err("it is only parsed".into())
        })));
        let words = ["program"].into_iter().chain(line.split_whitespace());
        parse(program, words.map(Into::into).collect())
    }

    fn typed<A: DeserializeOwned>(args: &dyn Arguments) -> A {
        args.to_value().unwrap().into_serde().unwrap()
    }

    #[test]
    fn the_programs_arguments_work_bare_and_after_a_name() {
        let expected = Words {
            files: vec!["a".into(), "list".into()],
            repeat: 2,
        };
        let bare = parse_line::<Words>("--repeat 2 a list --live").unwrap();
        assert!(
            matches!(bare.action, Action::Run { args, live: true, .. } if typed::<Words>(&*args) == expected)
        );
        let submit = parse_line::<Words>("submit x a list --repeat 2").unwrap();
        assert!(
            matches!(submit.action, Action::Submit { args, name, .. } if typed::<Words>(&*args) == expected && name == "x")
        );
    }

    #[test]
    fn only_commands_that_build_the_topology_need_its_arguments() {
        assert!(parse_line::<Words>("kill x --wait 0").is_ok());
        for line in ["", "submit x", "graph", "package"] {
            let error = parse_line::<Words>(line).err().unwrap();
            assert_eq!(error.kind(), ErrorKind::MissingRequiredArgument, "{line}");
        }
    }

    #[test]
    fn the_program_keeps_a_command_that_we_have_too() {
        #[derive(Args, Serialize, Deserialize)]
        struct WithState {
            #[command(subcommand)]
            mode: Mode,
        }
        #[derive(clap::Subcommand, Serialize, Deserialize)]
        enum Mode {
            State,
        }
        assert!(matches!(
            parse_line::<WithState>("state").unwrap().action,
            Action::Run { .. }
        ));
        let is_ours = |line| {
            matches!(
                parse_line::<Words>(line).unwrap().action,
                Action::State { .. }
            )
        };
        assert_eq!(
            ["state a", "storm-state a", "state a --json"].map(is_ours),
            [false, true, true]
        );
    }

    #[test]
    fn configuration_goes_on_either_side_of_a_command() {
        let parsed = parse_line::<()>("--config f -c a=1 list -c b=2").unwrap();
        assert_eq!(parsed.options, ["a=1", "b=2"]);
        assert_eq!(parsed.config_file, Some("f".into()));
    }

    #[test]
    fn an_argument_before_a_command_is_not_ignored() {
        let error = parse_line::<Words>("--repeat 2 submit x a").err().unwrap();
        assert!(error.to_string().contains("cannot come before 'submit'"));
    }

    #[test]
    fn the_program_keeps_a_spelling_that_we_use_too() {
        let parsed = parse_line::<Clashing>("submit x -c theirs --storm-config ours --set a=1");
        let parsed = parsed.unwrap();
        assert!(
            matches!(parsed.action, Action::Submit { args, .. } if typed::<Clashing>(&*args).config == "theirs")
        );
        assert_eq!(parsed.config_file, Some("ours".into()));
        assert_eq!(parsed.options, ["a=1"]);
    }
}
