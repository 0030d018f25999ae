//! The answers that the programs gave in their release.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use tempfile::{NamedTempFile, TempDir};

use crate::program;

macro_rules! checks {
    ($($name:ident)*; $($asserting:ident)*) => {
        pub const CHECKS: &[(&str, fn())] = &[
            $((stringify!($name), $name),)*
            $((stringify!($asserting), || drop(printed(&mut program(stringify!($asserting))))),)*
        ];
    };
}

checks! {
    access_log classify exclamation join kafka_word_count rolling_top_words transactional_count
    web_service word_count readme_1 reliability_1 storm_1 wiring_1;
    // These check their own answers, or only build something.
    components_2 configuration_1 kafka_1 kafka_2 kafka_3 services_1 services_2 state_1 state_2
    testing_1 testing_2 testing_3 windows_4
}

/// Standard output and standard error, of a run that must succeed.
fn both(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn printed(command: &mut Command) -> String {
    both(command).0
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

fn file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

fn access_log() {
    let line = |(time, status)| format!("192.0.2.7 - - [31/Jan/2026:{time} +0000] \"GET / HTTP/1.1\" {status} 12\n");
    let lines = [("09:06:30", 200), ("09:05:30", 404), ("09:05:29", 200), ("09:06:31", 200), ("09:09:00", 500)];
    let log = file(&(lines.map(line).concat() + "nonsense\n"));
    let (counts, messages) = both(program("access_log").arg(log.path()));
    assert_eq!(counts, "2026-01-31T09:05:00Z\t404\t1\n2026-01-31T09:06:00Z\t200\t2\n2026-01-31T09:09:00Z\t500\t1\n");
    assert!(messages.contains("6 lines, 1 late, 1 unparsable"), "{messages}");
}

fn classify() {
    let printed = printed(program("classify").args(["--seconds", "1"]));
    let last = Vec::from_iter(printed.lines().rev().take(2).map(|line| line.split_once('\t').unwrap()));
    assert_eq!([last[0].0, last[1].0], ["lessThan", "geThan"]);
    assert!(last.iter().any(|(_, count)| count.parse::<u64>().unwrap() > 0), "{printed}");
}

fn exclamation() {
    let printed = printed(program("exclamation").args(["--seconds", "1"]));
    assert!(!printed.is_empty());
    for line in printed.lines() {
        let word = line.strip_suffix("!!!!!!").unwrap();
        assert!(["thunder", "lightning", "hail", "gale", "squall"].contains(&word), "{line}");
    }
}

fn join() {
    let printed = printed(program("join").args(["--orders", "300"]));
    let expected = (1..=300).map(|id| match id % 5 == 0 || id % 7 == 0 {
        true => format!("order {id}\tunpaid"),
        false => format!("order {id}\tpaid after {} min", id % 7),
    });
    assert_eq!(sorted(printed.lines()), sorted(expected));
}

/// Counting needs a broker, but the command line does not.
fn kafka_word_count() {
    let help = printed(program("kafka_word_count").arg("--help"));
    for word in ["--brokers", "--from", "--to", "--group", "submit"] {
        assert!(help.contains(word), "{help}");
    }
}

fn rolling_top_words() {
    let printed = printed(program("rolling_top_words").args(["--seconds", "1", "--window", "3", "--top", "2"]));
    assert!(printed.lines().count() >= 3, "each word is in three windows: {printed}");
    for line in printed.lines() {
        let counts = line.split('\t').map(|entry| entry.split_once(' ').unwrap().1.parse::<u64>().unwrap());
        let counts = Vec::from_iter(counts);
        assert!(counts.len() <= 2 && counts.iter().rev().is_sorted(), "{printed}");
    }
}

fn transactional_count() {
    let folder = TempDir::new().unwrap();
    let count = |text: &str| {
        let text = file(text);
        let mut command = program("transactional_count");
        command.arg(text.path()).args(["--batch-lines", "1", "--state"]);
        printed(command.arg(folder.path().join("state")))
    };
    assert_eq!(count("b a\nb\n"), "2\tb\n1\ta\n");
    assert_eq!(count("b a\nb\nc b a\n"), "3\tb\n2\ta\n1\tc\n");
}

fn web_service() {
    struct Server(Child);

    impl Drop for Server {
        fn drop(&mut self) {
            _ = self.0.kill();
            _ = self.0.wait();
        }
    }

    let mut server = Server(program("web_service").args(["--port", "0"]).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let address = lines.next().unwrap().strip_prefix("listening on http://").unwrap().to_owned();
    let ask = |request: &str, body: &str| {
        let mut socket = TcpStream::connect(&address).unwrap();
        let length = body.len();
        write!(socket, "{request} HTTP/1.0\r\nContent-Length: {length}\r\n\r\n{body}").unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        assert!(head.contains(" 200 OK"), "{response}");
        body.trim().to_owned()
    };
    assert_eq!(ask("POST /events", "a b a\nc a\n"), "2");
    assert_eq!(ask("GET /count/a", ""), "3");
    assert!(ask("GET /metrics", "").contains("component=\"events\""));

    let terminate = format!("kill -TERM {}", server.0.id());
    printed(Command::new("sh").args(["-c", &terminate]));
    assert_eq!(lines.next().unwrap(), "processed 2 events");
    assert!(server.0.wait().unwrap().success());
}

fn word_count() {
    let text = file("b a\nb B é b a\n");
    assert_eq!(printed(program("word_count").arg(text.path())), "3\tb\n2\ta\n1\tB\n1\té\n");
    assert_eq!(printed(program("word_count").arg(text.path()).args(["--top", "1"])), "3\tb\n");
}

fn readme_1() {
    let printed = printed(&mut program("readme_1"));
    let words = printed.lines().map(|line| line.split_once(" has ").unwrap().1);
    assert_eq!(sorted(words), ["before", "calm", "storm", "the"]);
}

fn reliability_1() {
    let (_, messages) = both(&mut program("reliability_1"));
    assert!(messages.contains("\"two\" after 4 attempts: "), "{messages}");
    assert!(messages.contains("invalid digit") && !messages.contains("\"1\""), "{messages}");
}

fn storm_1() {
    assert_eq!(printed(program("storm_1").args(["--count", "3"])), "0\n1\n2\n");
}

fn wiring_1() {
    assert_eq!(printed(&mut program("wiring_1")), "c1 spent 50000\n");
}
