//! The example on the cluster of `scripts/with-storm`.

use std::collections::HashMap;
use std::env;

use rdkafka::Message;
use serde_json::Value as Json;

use crate::broker::{Topic, text};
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

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-storm scripts/with-kafka; scripts/test runs it"]
async fn words_are_counted_exactly_and_their_lines_committed() {
    let (from, mut to) = (Topic::new("lines", 4).await, Topic::new("counts", 2).await);
    for number in 0..10_000 {
        let line = format!("line {} of the storm\r\n", number % 10);
        from.send(
            from.record()
                .partition(number % 4)
                .key(b"\xff")
                .payload(line.as_bytes()),
        );
    }
    from.send(from.record().payload(b"not \xff text"));
    from.flush();

    // JVMs that start on a busy machine must not make the first lines time out.
    let submit = "submit kafka -c topology.workers=2 -c topology.message.timeout.secs=180";
    storm(submit, &topic_arguments(&from, &to));
    let mut counts = HashMap::new();
    for count in to.read(50_000) {
        counts.insert(
            text(count.key()).to_owned(),
            text(count.payload()).to_owned(),
        );
    }
    let words = ["line", "of", "the", "storm"].map(|word| (word.to_owned(), "10000".to_owned()));
    let digits = (0..10).map(|digit| (digit.to_string(), "1000".to_owned()));
    assert_eq!(counts, digits.chain(words).collect());

    from.await_commit(10_001).await;
    let status: Json = serde_json::from_str(&storm("status kafka --json", &[])).unwrap();
    let errors = status["components"]["lines"]["errors"].to_string();
    assert!(errors.contains("the value does not decode"), "{status}");
    storm("kill kafka --wait 0", &[]);
}
