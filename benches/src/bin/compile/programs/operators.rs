use storm_core::prelude::*;

fn topology((): ()) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.stream("lines", ["calm before the storm".trim().len()])
        /* operators */
        .for_each(|length| println!("{}", length < 1_000));
    Ok(t.build()?)
}

fn main() -> std::process::ExitCode {
    storm_cluster::main(topology)
}
