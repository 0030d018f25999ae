//! The configuration that Storm is given, which is not quite the user's.

use serde_json::Value as Json;
use storm_core::internal::{ComponentSpec, Role, Settings};
use storm_core::{Config, Topology};

use super::PlanError;
use crate::foreign;
use crate::process::{BATCH_SIZES, Tuning, TuningError};

/// Tasks get these keys from the manifest. They keep their own timers, so Storm is told of no ticks.
pub(super) const TASKS_OWN_KEYS: [&str; 2] = [Config::MAX_SPOUT_PENDING, Config::TICK];

/// Storm drops most of its own keys from a component's configuration, so `ComponentConf.java` takes them from here.
const COMPONENT_KEYS: &str = "rust.component.keys";
/// The executable, its threads and a pack in each direction.
const PROCESS_MEGABYTES: usize = 32;
/// What a source reads ahead or a writer has yet to send, and a start for state and windows.
const BUFFER_MEGABYTES: usize = 64;

const PARK: &str = "org.apache.storm.policy.WaitStrategyPark";

pub(super) fn of_topology(topology: &Topology) -> Result<Config, PlanError> {
    let own = topology.config();
    let mut conf = defaults(&Tuning::read(own)?);
    // To us a null means "not set", but in Storm it would replace the cluster's default.
    for (key, value) in own.iter() {
        if !value.is_null() && key != Config::TICK {
            conf.set(key, value.clone());
        }
    }
    for key in BATCH_SIZES {
        if own.get::<u64>(key)?.is_some_and(|size| size != 1) {
            let problem = "must be 1, or the last tuples of a Rust bolt would never leave".into();
            return Err(TuningError::Refused { key, problem }.into());
        }
        conf.set(key, 1);
    }
    // A cluster's own default may be to have none.
    if topology
        .components()
        .iter()
        .any(ComponentSpec::serves_remote_callers)
        && own.get::<u64>(Config::ACKERS)?.is_none()
    {
        conf.set(Config::ACKERS, own.get(Config::WORKERS)?.unwrap_or(1_u64));
    }
    foreign::register_json_classes(topology, &mut conf)?;
    if let Some(seconds) = message_timeout(topology)? {
        conf.set(Config::MESSAGE_TIMEOUT, seconds);
    }
    Ok(conf)
}

fn defaults(tuning: &Tuning) -> Config {
    // Storm's queues count tuples however large, and a pack is a large one.
    let queue = if tuning.pack_records > 1 { 256 } else { 1024 };
    let mut conf = Config::new();
    conf.set("topology.executor.receive.buffer.size", queue)
        .set("topology.transfer.buffer.size", queue)
        .set("topology.backpressure.check.millis", 20)
        // The watermarks are low, because what is on its way when a task becomes full must fit in
        // its worker's heap.
        .set("storm.messaging.netty.buffer.high.watermark", 2 << 20)
        .set("storm.messaging.netty.buffer.low.watermark", 1 << 20);
    // Storm's default wait strategy spins before it sleeps, which takes the CPU from the Rust
    // processes. Parking costs no latency, since the bridge wakes a parked thread.
    for waiter in ["spout", "bolt", "backpressure"] {
        conf.set(format!("topology.{waiter}.wait.strategy"), PARK)
            .set(format!("topology.{waiter}.wait.park.microsec"), 1000);
    }
    conf
}

/// Storm has one timeout for all spouts, in whole seconds. It is the longest that any asks for.
fn message_timeout(topology: &Topology) -> Result<Option<u64>, PlanError> {
    let (mut longest, mut is_set) = (0, false);
    for spout in (topology.components().iter()).filter(|spec| spec.role == Role::Spout) {
        let settings = Settings::of(topology.graph(), spout)?;
        is_set |= (settings.config.get::<f64>(Config::MESSAGE_TIMEOUT)?).is_some();
        longest = longest.max(settings.message_timeout.as_secs_f64().ceil() as u64);
    }
    Ok(is_set.then_some(longest))
}

/// A component's `json_conf`.
pub(super) fn of_component(topology: &Topology, spec: &ComponentSpec) -> Result<String, PlanError> {
    let settings = Settings::of(topology.graph(), spec)?;
    Tuning::read(&settings.config)?;
    let mut conf = spec.config.clone();
    conf.remove(Config::MESSAGE_TIMEOUT);
    conf.set(Config::TASKS, settings.tasks);
    conf.set(Config::TICK, Json::Null);
    if !foreign::runs_in_the_jvm(spec) && settings.config.get::<f64>(Config::OFF_HEAP_MB)?.is_none()
    {
        conf.set(
            Config::OFF_HEAP_MB,
            process_megabytes(spec, &settings) * settings.tasks.div_ceil(spec.parallelism.max(1)),
        );
    }
    let is_dropped = |key: &str| {
        key.starts_with("topology.")
            && !TASKS_OWN_KEYS.contains(&key)
            && key != Config::MESSAGE_TIMEOUT
    };
    let dropped = serde_json::Map::from_iter(
        (spec.config.iter())
            .filter(|(key, _)| is_dropped(key))
            .map(|(key, value)| (key.to_owned(), value.clone())),
    );
    if !dropped.is_empty() {
        conf.set(COMPONENT_KEYS, dropped);
    }
    foreign::configure(topology, spec, &settings, &mut conf)
        .map_err(|problem| PlanError::at(spec, problem))?;
    serde_json::to_string(&conf).map_err(|error| PlanError::at(spec, error))
}

/// What a task's process takes with its budgets used up. Nothing here can know its state.
fn process_megabytes(spec: &ComponentSpec, settings: &Settings) -> usize {
    let queue = settings.queue_bytes.div_ceil(1 << 20);
    let copies = 4 * spec
        .streams
        .iter()
        .filter(|stream| stream.is_retried())
        .count();
    let has_buffers = spec.role == Role::Spout
        || spec.has_tickets
        || spec.store.is_some()
        || spec.keeps_state
        || spec.keeps_tuples_in_windows();
    PROCESS_MEGABYTES + queue * (2 + copies) + usize::from(has_buffers) * BUFFER_MEGABYTES
}
