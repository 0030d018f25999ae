use renoir::prelude::*;

fn main() {
    let context = StreamContext::new(RuntimeConfig::local(2).unwrap());
    context
        .stream_iter(["calm before the storm".to_owned()].into_iter())
        .flat_map(|line| Vec::from_iter(line.split_whitespace().map(String::from)))
        .group_by(String::clone)
        .fold(0, |count, _| *count += 1)
        .for_each(|(word, count)| println!("{word} {count}"));
    context.execute_blocking();
}
