//! The command line that all examples share, as far as it needs no cluster.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

pub(crate) const CLASSIFY: &str = env!("CARGO_BIN_EXE_classify");
pub(crate) const DRPC_EXCLAIM: &str = env!("CARGO_BIN_EXE_drpc-exclaim");
pub(crate) const EXCLAMATION: &str = env!("CARGO_BIN_EXE_exclamation");
/// It is a package of its own, which `cargo test` builds too unless `-p` leaves it out.
pub(crate) static WORD_COUNT: LazyLock<String> = LazyLock::new(|| {
    Path::new(CLASSIFY)
        .with_file_name("word-count")
        .display()
        .to_string()
});

/// A program that sees no `storm.yaml` of this machine's user.
pub(crate) fn command(program: &str, words: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(words).env("HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// Gives standard output.
#[track_caller]
pub(crate) fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub(crate) fn fails(command: &mut Command, expected: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{command:?}: {message}");
    assert!(message.contains(expected), "{command:?}: {message}");
}

fn send(signal: &str, child: &Child) {
    let script = format!("kill -{signal} {}", child.id());
    succeeds(Command::new("sh").args(["-c", &script]));
}

#[test]
fn a_signal_drains_the_topology_although_its_source_blocks() {
    for signal in ["INT", "TERM"] {
        let mut child = command(&WORD_COUNT, &["/dev/stdin", "--live"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut input = child.stdin.take().unwrap();
        input.write_all(b"b a b\n").unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
        let mut await_line = |start| assert!(log.any(|line| line.unwrap().starts_with(start)));
        await_line("COMPONENT");
        send(signal, &child);
        await_line("Draining");
        drop(input);
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!(output.stdout, b"2\tb\n1\ta\n");
    }
}

#[test]
fn a_second_signal_stops_at_once() {
    let mut child = command(&WORD_COUNT, &["/dev/stdin", "--live"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // Nothing reads the counts, which are more than a pipe holds.
    let mut input = child.stdin.take().unwrap();
    let words = String::from_iter((0..5_000).map(|n| format!("{n:0100}\n")));
    input.write_all(words.as_bytes()).unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    for start in ["COMPONENT", "Draining"] {
        assert!(log.any(|line| line.unwrap().starts_with(start)));
        send("INT", &child);
    }
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn multilang_serves_the_component_that_storm_names() {
    let folder = tempfile::tempdir().unwrap();
    let context = serde_json::json!({
        "taskid": 2,
        "componentid": "exclaim1",
        "stream->outputfields": {"default": ["word"]},
        "source->stream->fields": {"theirs": {"default": ["word"]}},
    });
    let handshake = serde_json::json!({"conf": {}, "pidDir": folder.path(), "context": context});
    let tuple = r#"{"id":"7","comp":"theirs","stream":"default","task":1,"tuple":["hail"]}"#;
    let mut child = command(EXCLAMATION, &["multilang"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    write!(stdin, "{handshake}\nend\n{tuple}\nend\n").unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    let emit = r#""anchors":["7"],"tuple":["hail!!!"]}"#;
    for wanted in [emit, r#"{"command":"ack","id":"7"}"#] {
        assert!(
            lines.any(|line| line.unwrap().ends_with(wanted)),
            "no {wanted}"
        );
    }
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn graph_names_streams_and_groupings() {
    let mermaid = succeeds(&mut command(CLASSIFY, &["graph"]));
    assert!(
        mermaid.contains(r#"n1 -->|"geThan, global"| n2"#),
        "{mermaid}"
    );
    let dot = succeeds(&mut command(
        &WORD_COUNT,
        &["graph", "a", "--format", "dot"],
    ));
    assert!(dot.contains(r#"n2 -> n3 [label="by word"];"#), "{dot}");
}

#[test]
fn package_writes_the_same_jar_each_time() {
    let folder = tempfile::tempdir().unwrap();
    for words in [&["package"][..], &["package", "--jar", "again.jar"]] {
        succeeds(command(EXCLAMATION, words).current_dir(&folder));
    }
    let read = |name| fs::read(folder.path().join(name)).unwrap();
    assert!(read("exclamation.jar").starts_with(b"PK"));
    assert!(read("exclamation.jar") == read("again.jar"));
}

#[test]
fn mistakes_are_named_before_nimbus_is_called() {
    let nimbus = TcpListener::bind("127.0.0.1:0").unwrap();
    nimbus.set_nonblocking(true).unwrap();
    let port = nimbus.local_addr().unwrap().port();
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write(
        "storm.yaml",
        &format!("nimbus.seeds: [127.0.0.1]\nnimbus.thrift.port: {port}"),
    );
    write("broken.yaml", "a: 1\n b: 2\n");
    write("program.exe", "MZ");
    for (program, line, expected) in [
        (
            EXCLAMATION,
            "submit x --executable program.exe",
            "is a Windows program",
        ),
        (
            EXCLAMATION,
            "submit x --executable missing",
            "cannot read missing",
        ),
        (EXCLAMATION, "list --config broken.yaml", "broken.yaml:2:"),
        (EXCLAMATION, "list -c workers", "key=value"),
        (
            EXCLAMATION,
            "-c topology.max.spout.pending=many",
            "topology.max.spout.pending",
        ),
        (&WORD_COUNT, "submit x /book", "--out"),
        (&WORD_COUNT, "submit x book --out /counts", "absolute"),
    ] {
        let mut command = command(program, &Vec::from_iter(line.split(' ')));
        command
            .current_dir(&folder)
            .env("STORM_CONF_DIR", folder.path());
        fails(&mut command, expected);
    }
    assert!(nimbus.accept().is_err());
}

#[test]
fn a_drpc_function_answers_embedded_too() {
    assert_eq!(
        succeeds(&mut command(DRPC_EXCLAIM, &["calm", "é"])),
        "calm!\né!\n"
    );
}
