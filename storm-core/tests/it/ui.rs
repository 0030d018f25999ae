//! Each mistake in `tests/ui` gives one helpful message. `TRYBUILD=overwrite` renews the messages.

use std::fs;

#[test]
fn mistakes_give_the_expected_messages() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}

/// Cases of a missing impl, which the compiler reports at each place that needs it.
const REPEATED: [&str; 2] = ["component_without_attribute", "stream_of_no_tuple"];

#[test]
fn each_mistake_gives_one_message() {
    let mut repeated = Vec::new();
    for entry in fs::read_dir("tests/ui").unwrap() {
        let path = entry.unwrap().path();
        if path
            .extension()
            .is_some_and(|extension| extension == "stderr")
        {
            let output = fs::read_to_string(&path).unwrap();
            let is_message = |line: &&str| line.starts_with("error") || line.starts_with("warning");
            if output.lines().filter(is_message).count() != 1 {
                repeated.push(path.file_stem().unwrap().to_owned());
            }
        }
    }
    repeated.sort();
    assert_eq!(repeated, REPEATED);
}
