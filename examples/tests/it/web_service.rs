//! The web service, over real HTTP on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

const PROGRAM: &str = env!("CARGO_BIN_EXE_web-service");
const PATIENCE: Duration = Duration::from_secs(60);

struct Service {
    child: Child,
    stdout: BufReader<ChildStdout>,
    address: String,
}

impl Service {
    fn start(args: &[&str]) -> Self {
        let mut command = Command::new(PROGRAM);
        command.args(["--port", "0"]).args(args);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        let mut line = String::new();
        stdout.read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("listening on http://").unwrap();
        Self {
            address: address.to_owned(),
            child,
            stdout,
        }
    }

    /// Sends a request, and leaves the response to be read or abandoned.
    fn begin(&self, request: &str, body: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let head = format!(
            "{request} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
            self.address,
            body.len()
        );
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        stream
    }

    fn post(&self, body: impl AsRef<[u8]>) -> (u16, String) {
        response(self.begin("POST /events", body.as_ref()))
    }

    fn get(&self, path: &str) -> String {
        let (status, body) = response(self.begin(&format!("GET {path}"), b""));
        assert_eq!(status, 200, "{body}");
        body
    }

    fn wait_until_counting(&self, word: &str) {
        let start = Instant::now();
        while self.get(&format!("/count/{word}")) == "0" {
            assert!(start.elapsed() < PATIENCE, "`{word}` was never counted");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Sends SIGTERM, and gives the rest of the output.
    fn terminate(&mut self) -> String {
        let id = self.child.id().to_string();
        let kill = Command::new("kill").args(["-s", "TERM", &id]).status();
        assert!(kill.unwrap().success());
        let mut rest = String::new();
        self.stdout.read_to_string(&mut rest).unwrap();
        assert!(self.child.wait().unwrap().success(), "{rest}");
        rest
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn response(mut stream: TcpStream) -> (u16, String) {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    let status = head.split(' ').nth(1).unwrap().parse().unwrap();
    (status, body.trim_end().to_owned())
}

#[test]
fn events_are_counted_by_the_time_of_the_answer() {
    let service = Service::start(&[]);
    let answer = service.post("\u{feff}a b a\r\n\r\ncafé a\r\n");
    assert_eq!(answer, (200, "2".to_owned()));
    for (word, count) in [("a", "3"), ("b", "1"), ("caf%C3%A9", "1"), ("c", "0")] {
        assert_eq!(service.get(&format!("/count/{word}")), count);
    }
    assert_eq!(service.post(""), (200, "0".to_owned()));

    let metrics = service.get("/metrics");
    for line in [
        "# TYPE storm_emitted_total counter",
        r#"storm_emitted_total{topology="topology",component="split",stream="default"} 5"#,
        r#"storm_trees_acked_total{topology="topology",component="queries",stream="default"} 4"#,
    ] {
        assert!(metrics.lines().any(|own| own == line), "{line}\n{metrics}");
    }
}

#[test]
fn a_body_that_is_too_large_or_not_text_counts_for_nothing() {
    let service = Service::start(&["--queue", "3"]);
    let largest = format!("a{}", " ".repeat((1 << 20) - 1));
    assert_eq!(service.post(format!("{largest} ")).0, 413);
    assert_eq!(service.post("a\n".repeat(4)).0, 413);
    assert_eq!(service.post(b"a \xff").0, 400);
    assert_eq!(service.post(largest).0, 200);
    assert_eq!(service.get("/count/a"), "1");
}

#[test]
fn a_full_service_says_429_and_takes_none_of_the_lines() {
    let service = Service::start(&["--queue", "10000", "--delay", "50"]);
    let _slow = service.begin("POST /events", "a\n".repeat(10_000).as_bytes());
    service.wait_until_counting("a");
    assert_eq!(service.post("b\n".repeat(9_000)).0, 429);
    assert_eq!(service.get("/count/b"), "0");
}

#[test]
fn sigterm_drains_every_accepted_event() {
    let mut service = Service::start(&["--delay", "50"]);
    let gone = service.begin("POST /events", "a\n".repeat(20).as_bytes());
    service.wait_until_counting("a");
    drop(gone);
    let waiting = service.begin("POST /events", "b\n".repeat(60).as_bytes());
    service.wait_until_counting("b");
    assert_eq!(service.terminate(), "processed 80 events\n");
    assert_eq!(response(waiting), (200, "60".to_owned()));
}

#[test]
fn a_port_in_use_is_a_plain_error() {
    let service = Service::start(&[]);
    let (_, port) = service.address.split_once(':').unwrap();
    let output = Command::new(PROGRAM)
        .args(["--port", port])
        .output()
        .unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        message.starts_with(&format!("error: port {port}: ")),
        "{message}"
    );
    assert!(!output.status.success());
}
