//! The contenders whose every component is a child of Storm's `ShellSpout` or `ShellBolt`. They
//! share one topology, in `Shells.java`, and each child gets the job and its id as arguments.

use std::env;

use storm_core::Result;

use crate::cluster::Job;
use crate::{java, ours};

pub fn serve_if_asked() {
    if let [_, command, job, id] = &*Vec::from_iter(env::args())
        && command == "multilang"
    {
        storm_cluster::serve_multilang(Some(id), || ours::topology(serde_json::from_str(job)?));
    }
}

pub fn submit_ours(job: &Job) -> Result<()> {
    submit(&env::current_exe()?.to_string_lossy(), "multilang", job)
}

pub fn submit_pystorm(job: &Job) -> Result<()> {
    let python = env::var("PYSTORM_PYTHON").map_err(|_| "this runs under scripts/bench")?;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/storm/python/word_count.py");
    submit(&python, script, job)
}

fn submit(program: &str, argument: &str, job: &Job) -> Result<()> {
    let style = ["shells", program, argument, &serde_json::to_string(job)?];
    java::submit(&style, job)
}
