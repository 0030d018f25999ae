//! Storm's end of the multilang protocol, by hand, with this program as the child.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value as Json, json};
use storm_tests::Journal;
use tempfile::TempDir;

pub(super) struct MockStorm {
    pub child: Child,
    pub stdin: Option<ChildStdin>,
    pub journal: Journal,
    /// The `log` and `error` messages that have been passed over.
    pub logged: Vec<String>,
    pub errors: Vec<String>,
    /// The text of the latest message.
    pub text: String,
    messages: Receiver<String>,
    open: BTreeSet<String>,
    _folder: TempDir,
}

/// A tuple as `ShellBolt` writes it. `values` need not be valid JSON.
pub(super) fn tuple(id: i64, values: &str) -> String {
    format!(
        "{{\"comp\":\"up\",\"tuple\":{values},\"stream\":\"default\",\"task\":1,\"id\":\"{id}\"}}\nend\n"
    )
}

impl MockStorm {
    /// `fields` are those of the one input stream. A spout has none.
    pub(super) fn start(component: &str, fields: &[&str], conf: Json) -> Self {
        let folder = TempDir::new().unwrap();
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["multilang", component])
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let (tell, messages) = mpsc::channel();
        std::thread::spawn(move || {
            while let Some(message) = lines.next() {
                assert_eq!(lines.next().as_deref(), Some("end"), "after {message}");
                let _ = tell.send(message);
            }
        });
        let sources = match fields {
            [] => json!({}),
            _ => json!({"up": {"default": fields}}),
        };
        let context = json!({
            "taskid": 2,
            "componentid": "theirs",
            "task->component": {"1": "up", "2": "theirs", "3": "__acker"},
            "stream->outputfields": {"default": ["value"]},
            "source->stream->fields": sources,
        });
        let handshake = json!({"conf": conf, "pidDir": folder.path(), "context": context});
        let mut storm = Self {
            stdin: child.stdin.take(),
            child,
            journal: Journal::new(folder.path(), true),
            logged: Vec::new(),
            errors: Vec::new(),
            text: String::new(),
            messages,
            open: BTreeSet::new(),
            _folder: folder,
        };
        storm.write(&format!("{handshake}\nend\n"));
        let pid = storm.child.id();
        assert_eq!(storm.read_any(), json!({"pid": pid}));
        assert!(storm.journal.folder().join(pid.to_string()).exists());
        storm
    }

    pub(super) fn write(&mut self, text: &str) {
        self.stdin
            .as_mut()
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }

    pub(super) fn send(&mut self, id: i64, values: &str) {
        self.expect_answer(id);
        self.write(&tuple(id, values));
    }

    pub(super) fn expect_answer(&mut self, id: i64) {
        self.open.insert(id.to_string());
    }

    /// The next message. It panics on whatever would kill a worker.
    pub(super) fn read_any(&mut self) -> Json {
        self.text = self
            .messages
            .recv_timeout(Duration::from_secs(120))
            .unwrap();
        let message: Json = serde_json::from_str(&self.text).unwrap();
        let text = |json: &Json| json.as_str().unwrap().to_owned();
        match message["command"].as_str() {
            Some("log") => self.logged.push(text(&message["msg"])),
            Some("error") => self.errors.push(text(&message["msg"])),
            Some("ack" | "fail") => assert!(self.open.remove(&text(&message["id"])), "{message}"),
            Some("emit") => {
                assert_eq!(message["need_task_ids"], false);
                let mut anchors = message["anchors"].as_array().into_iter().flatten();
                assert!(anchors.all(|id| self.open.contains(&text(id))), "{message}");
            }
            _ => {}
        }
        message
    }

    /// The emits, acks and fails up to the one that settles the last open tuple.
    pub(super) fn settle(&mut self) -> Vec<Json> {
        let mut messages = Vec::new();
        while !self.open.is_empty() {
            let message = self.read_any();
            if matches!(message["command"].as_str(), Some("emit" | "ack" | "fail")) {
                messages.push(message);
            }
        }
        messages
    }

    /// Gives a spout a command, and collects its emits.
    pub(super) fn ask(&mut self, command: &str, id: &Json) -> Vec<Json> {
        self.write(&format!("{}\nend\n", json!({"command": command, "id": id})));
        let answers = std::iter::repeat_with(|| self.read_any());
        let answers = answers.take_while(|message| message["command"] != "sync");
        answers
            .filter(|message| message["command"] == "emit")
            .collect()
    }

    pub(super) fn await_error(&mut self, text: &str) {
        while !self.errors.iter().any(|error| error.contains(text)) {
            self.read_any();
        }
    }
}

impl Drop for MockStorm {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
