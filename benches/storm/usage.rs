//! What the processes of a topology have used: its workers, their log writers and their children.

use std::fs;
use std::path::Path;
use std::time::Duration;

/// Linux reports CPU time in these on every platform.
const CLOCK_TICK: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Usage {
    pub processes: usize,
    pub cpu: Duration,
    /// The sum of each one's peak of resident memory.
    pub peak_bytes: u64,
}

impl Usage {
    pub fn of(topology_id: &str) -> Self {
        let mut usage = Self::default();
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            if let Some((cpu, peak_bytes)) = of_process(&entry.path(), topology_id) {
                usage.processes += 1;
                usage.cpu += cpu;
                usage.peak_bytes += peak_bytes;
            }
        }
        usage
    }
}

fn of_process(process: &Path, topology_id: &str) -> Option<(Duration, u64)> {
    let read = |file| fs::read_to_string(process.join(file)).ok();
    // A JVM has the id among its options, and a child runs in the topology's folder.
    let folder = fs::read_link(process.join("cwd")).ok()?;
    if !(read("cmdline")? + folder.to_str()?).contains(topology_id) {
        return None;
    }
    let stat = read("stat")?;
    let user_and_system = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    let ticks = user_and_system.map(|ticks| ticks.parse::<u32>().ok());
    let status = read("status")?;
    let peak = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some((
        CLOCK_TICK * ticks.sum::<Option<u32>>()?,
        peak.parse::<u64>().ok()? << 10,
    ))
}
