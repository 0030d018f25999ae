//! The same pipeline on the cluster of `scripts/with-storm`.

use storm_tests::{Process, Storm, until};

use crate::program::command;
use crate::servers::Places;

fn submit(name: &'static str, places: &Places, options: &str) -> Storm {
    // Anywhere else, the defaults could lead to somebody's own cluster.
    std::env::var("STORM_LOG_DIR").expect("this test runs under scripts/with-storm");
    let line = format!("submit {name} -c topology.worker.timeout.secs=300 {options}");
    let arguments = Vec::from_iter(line.split(' ').map(String::from).chain(places.arguments()));
    let output = command(&arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    Storm::adopt(name)
}

#[test]
#[ignore = "needs Storm, Kafka and Postgres; scripts/test runs it"]
fn killed_and_frozen_processes_change_nothing() {
    let places = Places::fill("cluster", 16_000);
    let await_progress = || {
        // Each of two sink tasks may yet publish a checkpoint from before.
        for _ in 0..3 {
            let before = places.count_totals();
            until("more totals are written", || places.count_totals() > before);
        }
    };
    let first = submit("payments", &places, "-c topology.workers=2 --rate 100");
    let mut random = fastrand::Rng::with_seed(17);
    for kill in 0..6 {
        await_progress();
        let task = random.choice(first.tasks()).unwrap();
        if kill == 3 { task.parent() } else { task }.signal("KILL");
    }
    await_progress();

    // One machine cannot give a frozen worker's port to its successor, so that is another topology.
    let mut frozen = first.tasks();
    frozen.extend(first.tasks().iter().map(Process::parent));
    frozen.iter().for_each(|process| process.signal("STOP"));
    let successor = submit("successor", &places, "--tasks 1 --rate 100");
    await_progress();
    frozen
        .iter()
        .filter(|process| process.is_alive())
        .for_each(|process| process.signal("CONT"));
    until("a frozen task finds that it has been replaced", || {
        first.log().contains("taken over by a newer task")
    });
    places.assert_unfinished();
    drop((first, successor));

    let last = submit("last", &places, "--tasks 3 --interval 3000");
    places.await_all();
    drop(last);
    places.assert_exact();
}
