//! A topology as Nimbus takes it: `StormTopology` of `storm.thrift`.

use std::collections::BTreeMap;

use serde_json::json;
use storm_core::Config;

use crate::rpc::thrift::{Struct, ThriftValue, tag};

/// The one spout that Storm sees for all Rust spouts, which are bolts to it: see `IdleSpout.java`.
/// Its id sorts last, so the user's tasks are numbered and placed as if it were not there.
pub(crate) const IDLE_SPOUT: &str = "~trees";
/// The bolt that passes outcomes on to the bolts which start trees: see `OutcomeRelay.java`.
pub(crate) const RELAY: &str = "~trees-relay";
/// Carries the orders and replies of checkpoints. The bridge knows packs by its ending.
pub(crate) const CONTROL_STREAM: &str = "#control#packs";
/// The stream on which it does so.
pub(crate) const OUTCOME_STREAM: &str = "#outcomes";
/// The stream from Rust bolts back to Rust spouts. `RustSpout.java` knows it too.
pub(crate) const NOTICE_STREAM: &str = "#notices";

/// The stream of that spout, which has no tuples.
pub(crate) const IDLE_STREAM: &str = "trees";
pub(crate) const ACKER: &str = "__acker";

/// Components by id.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Definition {
    pub(crate) spouts: BTreeMap<String, StormComponent>,
    pub(crate) bolts: BTreeMap<String, StormComponent>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StormComponent {
    /// The Java class that a worker makes it from, with no arguments.
    pub(crate) class: &'static str,
    pub(crate) inputs: BTreeMap<StreamId, StormGrouping>,
    /// Output streams by id.
    pub(crate) streams: BTreeMap<String, StormStream>,
    pub(crate) parallelism_hint: u32,
    /// The component's own configuration, as a JSON object.
    pub(crate) json_conf: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StreamId {
    pub(crate) component: String,
    pub(crate) stream: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StormStream {
    pub(crate) fields: Vec<String>,
    pub(crate) direct: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StormGrouping {
    /// With no fields, this is the global grouping.
    Fields(Vec<String>),
    Shuffle,
    All,
    None,
    Direct,
    LocalOrShuffle,
}

const BY_NAME: (u8, u8) = (tag::BYTES, tag::STRUCT);

/// Clamps a count to `i32`, as Thrift has no unsigned numbers. Storm can use no count that large.
pub(super) fn saturate(count: impl TryInto<i32>) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

fn names(names: &[String]) -> ThriftValue {
    ThriftValue::list(tag::BYTES, names.iter().map(String::as_str))
}

impl Definition {
    /// The same, for a scheduler that cannot place a bolt which subscribes to the ackers. They then report to the
    /// idle spout, which has a task for each task of those bolts.
    pub(crate) fn with_forwarded_reports(&self) -> Self {
        let (mut own, mut tasks) = (self.clone(), 0);
        let conf_of = |it: &StormComponent| {
            serde_json::from_str::<Config>(it.json_conf.as_deref().unwrap_or_default())
                .unwrap_or_default()
        };
        for bolt in own.bolts.values_mut() {
            if bolt
                .inputs
                .extract_if(.., |source, _| source.component == ACKER)
                .count()
                > 0
            {
                let idle = StreamId {
                    component: IDLE_SPOUT.into(),
                    stream: IDLE_STREAM.into(),
                };
                bolt.inputs.insert(idle, StormGrouping::None);
                tasks += conf_of(bolt)
                    .get::<u64>(Config::TASKS)
                    .ok()
                    .flatten()
                    .unwrap_or(1);
            }
        }
        if let Some(idle) = own.spouts.get_mut(IDLE_SPOUT) {
            let mut conf = conf_of(idle);
            idle.json_conf = Some(
                json!(
                    conf.set(Config::TASKS, tasks)
                        .set(Config::MAX_TASK_PARALLELISM, tasks)
                )
                .to_string(),
            );
        }
        own
    }

    pub(super) fn encode(&self) -> Struct {
        let encode = |components: &BTreeMap<String, StormComponent>| {
            let entries = components.iter().map(|(id, each)| (&**id, each.encode()));
            ThriftValue::map(BY_NAME, entries)
        };
        Struct::new()
            .with(1, encode(&self.spouts))
            .with(2, encode(&self.bolts))
            // State spouts were never implemented, but their field is required.
            .with(3, encode(&BTreeMap::new()))
    }
}

impl StormComponent {
    fn encode(&self) -> Struct {
        let inputs = self.inputs.iter().map(|(source, grouping)| {
            let id = Struct::new().with(1, &*source.component);
            (id.with(2, &*source.stream), grouping.encode())
        });
        let streams = self.streams.iter().map(|(id, stream)| {
            let info = Struct::new().with(1, names(&stream.fields));
            (&**id, info.with(2, stream.direct))
        });
        let common = Struct::new()
            .with(1, ThriftValue::map((tag::STRUCT, tag::STRUCT), inputs))
            .with(2, ThriftValue::map(BY_NAME, streams))
            .with(3, saturate(self.parallelism_hint))
            .with_some(4, self.json_conf.as_deref());
        let no_arguments = ThriftValue::list(tag::STRUCT, Vec::<Struct>::new());
        let java_object = Struct::new().with(1, self.class).with(2, no_arguments);
        let object = Struct::new().with(3, java_object);
        Struct::new().with(1, object).with(2, common)
    }
}

impl StormGrouping {
    fn encode(&self) -> Struct {
        let union = Struct::new();
        match self {
            Self::Fields(fields) => union.with(1, names(fields)),
            Self::Shuffle => union.with(2, Struct::new()),
            Self::All => union.with(3, Struct::new()),
            Self::None => union.with(4, Struct::new()),
            Self::Direct => union.with(5, Struct::new()),
            Self::LocalOrShuffle => union.with(8, Struct::new()),
        }
    }
}
