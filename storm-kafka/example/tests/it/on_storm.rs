//! The example on the cluster of `scripts/with-storm`.

use std::collections::HashMap;
use std::time::{Duration, Instant};
use std::{env, thread};

use rdkafka::Message;
use rdkafka::message::{Header, OwnedHeaders, OwnedMessage};
use serde_json::Value as Json;

use crate::broker::{Topic, client, text};
use crate::{program, topic_arguments};

fn storm(line: &str, arguments: &[String]) -> String {
    // Anywhere else, the defaults could lead to somebody's own cluster.
    env::var("STORM_LOG_DIR").expect("this test runs under scripts/with-storm");
    let output = program()
        .args(line.split(' '))
        .args(arguments)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Writes a line that is too large for Storm, 10,000 of five words of which the first is huge, and
/// one that is not text. Gives the count of each word.
fn write_lines(from: &mut Topic) -> HashMap<String, String> {
    // A broker limits only the compressed size.
    from.producer = (client().set("compression.type", "zstd"))
        .set("message.max.bytes", "100000000")
        .set("enable.idempotence", "true")
        .create()
        .unwrap();
    from.send(from.record().partition(0).payload(&vec![b'x'; 33 << 20]));
    from.flush();
    for number in 0..10_000 {
        let line = format!("line {} of the storm\r\n", number % 10);
        let mut record = from.record().partition(number % 4).key(b"\xff");
        if number == 0 {
            let (key, value) = ("padding", Some(&vec![0_u8; 30 << 20]));
            record = record.headers(OwnedHeaders::new().insert(Header { key, value }));
        }
        from.send(record.payload(line.as_bytes()));
    }
    from.send(from.record().payload(b"not \xff text"));
    from.flush();

    let words = ["line", "of", "the", "storm"].map(|word| (word.to_owned(), "10000".to_owned()));
    let digits = (0..10).map(|digit| (digit.to_string(), "1000".to_owned()));
    digits.chain(words).collect()
}

fn entry(count: &OwnedMessage) -> (String, String) {
    (text(count.key()).into(), text(count.payload()).into())
}

/// An error goes through ZooKeeper, and can arrive after the commit of its record.
fn assert_skips_are_reported(topology: &str, topic: &str) {
    let too_large = format!("offset 0 of {topic} partition 0: the record cannot be sent");
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let status = storm(&format!("status {topology} --json"), &[]);
        let status: Json = serde_json::from_str(&status).unwrap();
        let errors = status["components"]["lines"]["errors"].to_string();
        if errors.contains("the value does not decode") && errors.contains(&too_large) {
            return;
        }
        assert!(Instant::now() < deadline, "{status}");
        thread::sleep(Duration::from_millis(300));
    }
}

/// JVMs that start on a busy machine must not make the first lines time out.
const OPTIONS: &str = "-c topology.workers=2 -c topology.message.timeout.secs=180";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-storm scripts/with-kafka scripts/with-redis; scripts/test runs it"]
async fn words_are_counted_and_their_lines_committed_by_either_spout() {
    let (mut from, mut to) = (Topic::new("lines", 4).await, Topic::new("counts", 2).await);
    let expected = write_lines(&mut from);
    storm(
        &format!("submit kafka {OPTIONS}"),
        &topic_arguments(&from, &to),
    );
    let counts: HashMap<_, _> = to.read(50_000).iter().map(entry).collect();
    assert_eq!(counts, expected);
    from.await_commit(10_002).await;
    assert_skips_are_reported("kafka", from.name);
    storm("kill kafka --wait 0", &[]);

    let (mut from, mut to) = (
        Topic::new("batches", 4).await,
        Topic::new("totals", 1).await,
    );
    write_lines(&mut from);
    let mut arguments = topic_arguments(&from, &to);
    let redis = env::var("REDIS_URL").expect("this test runs under scripts/with-redis");
    arguments.push(format!("--state={redis}"));
    storm(&format!("submit kafka-exact {OPTIONS}"), &arguments);
    from.await_commit(10_002).await;
    from.send(from.record().payload(b"end"));
    from.flush();
    let mut totals = HashMap::new();
    to.read_until(|total| {
        totals.extend([entry(&total)]);
        totals.remove("end").is_some()
    });
    assert_eq!(totals, expected);
    assert_skips_are_reported("kafka-exact", from.name);
    storm("kill kafka-exact --wait 0", &[]);
}
