//! What stream operators ask of the components around them.

use super::error::BuildError;
use super::error::BuildErrorKind::{InvalidId, InvalidSetting};
use super::spec::{ComponentSpec, Role};
use super::time_spec::Timing;
use super::window_spec::{Shape, Span};
use super::{Graph, Grouping, Settings};

/// A component's part in a chain of operators.
#[derive(Debug, Default)]
pub(crate) struct OperatorSpec {
    /// Whether it is a bolt that a stream has made.
    pub(crate) is_stage: bool,
    /// The operators that are fused in it, in order.
    pub(crate) names: Vec<String>,
    /// Its first operator, if its id was made up.
    pub(crate) unnamed: Option<String>,
    pub(crate) needs_event_time: bool,
    /// Whether it would take a replay for a duplicate.
    pub(crate) lacks_positions: bool,
    /// Whether its keys expire in the time that its inputs have, and only once no replay needs them.
    pub(crate) expires_behind_replays: bool,
    pub(crate) combines: bool,
    /// Whether it merges partial aggregates, so that it cannot take an input back.
    pub(crate) aggregates: bool,
    /// How many of its first inputs keep a table that the others are looked up in.
    pub(crate) table_inputs: usize,
    /// `wire` sets the rest. The first includes a combiner itself.
    pub(crate) leads_to_combiner: bool,
    pub(crate) follows_combiner: bool,
    /// Whether each key's records come from one of its tasks, in an order that a `Forward` must keep.
    pub(crate) has_key_order: bool,
    /// Whether some of its records lack the event time of a source.
    pub(crate) has_untimed: bool,
    pub(crate) leads_to_table: bool,
    /// Whether some of its records go anywhere but into a table.
    pub(crate) leads_elsewhere: bool,
    /// It includes the join itself.
    pub(crate) leads_to_lookup: bool,
}

impl ComponentSpec {
    /// The names of the stream operators that are fused in it.
    pub fn operators(&self) -> &[String] {
        &self.operators.names
    }

    /// Whether a join waits for it to say that it has caught up.
    pub fn feeds_table(&self) -> bool {
        self.operators.leads_to_table
    }

    /// Whether reading its source again would do nothing but fill tables.
    pub fn feeds_only_tables(&self) -> bool {
        self.feeds_table() && !self.operators.leads_elsewhere
    }

    /// Whether it is a `join_table`.
    pub fn keeps_table(&self) -> bool {
        self.operators.table_inputs > 0
    }

    /// Whether it is a spout that reads nothing until tables are loaded. One that feeds a table itself
    /// could wait for ever.
    pub(crate) fn awaits_tables(&self) -> bool {
        self.role == Role::Spout && self.operators.leads_to_lookup && !self.feeds_table()
    }
}

/// `order` has every component after its sources. The components have their timing.
pub(super) fn wire(components: &mut [ComponentSpec], order: &[usize]) {
    let sources = |bolt: &ComponentSpec| Vec::from_iter(bolt.inputs.iter().map(|it| it.source));
    for &index in order {
        let follows = sources(&components[index]).into_iter().any(|source| {
            let source = &components[source].operators;
            source.combines || source.follows_combiner
        });
        let own = &components[index];
        let is_operator = own.operators.is_stage;
        let has_key_order = is_operator && (own.is_stateful() || own.windows.is_some())
            || own.inputs.iter().any(|input| {
                input.grouping == Grouping::Forward
                    && components[input.source].operators.has_key_order
            });
        // An annotated bolt may emit for only some of its inputs, but an operator passes all on.
        let has_untimed = own.inputs[own.operators.table_inputs..]
            .iter()
            .any(|input| {
                let source = &components[input.source];
                !source.streams[input.stream].has_source_time() || source.operators.has_untimed
            });
        let own = &mut components[index];
        own.operators.follows_combiner = follows;
        own.operators.has_key_order = has_key_order;
        own.operators.has_untimed = has_untimed && own.operators.is_stage;
        if let Some(expiry) = own
            .expiry
            .as_mut()
            .filter(|_| own.operators.expires_behind_replays)
        {
            expiry.in_event_time = own.timing == Timing::Source;
        }
        // The tasks of an operator agree on their windows.
        if let Some(windows) = own.windows.as_mut().filter(|_| own.operators.is_stage) {
            let slides_by_time = matches!(
                windows.shape,
                Some(Shape::Sliding {
                    slide: Span::Time(_),
                    ..
                })
            );
            windows.is_aligned = own.timing == Timing::None && slides_by_time;
        }
    }
    for &index in order.iter().rev() {
        let own = &mut components[index].operators;
        own.leads_to_combiner |= own.combines;
        let (tables, to_combiner, to_table, to_lookup) = (
            own.table_inputs,
            own.leads_to_combiner,
            own.leads_to_table,
            own.leads_to_lookup,
        );
        own.leads_to_lookup |= tables > 0;
        let elsewhere = own.leads_elsewhere || !to_table;
        for (input, source) in sources(&components[index]).into_iter().enumerate() {
            let source = &mut components[source].operators;
            source.leads_to_combiner |= to_combiner;
            source.leads_to_table |= to_table || input < tables;
            source.leads_elsewhere |= elsewhere && input >= tables;
            source.leads_to_lookup |= to_lookup || (tables > 0 && input >= tables);
        }
    }
}

pub(super) fn check(graph: &Graph) -> Result<(), BuildError> {
    for (index, spec) in graph.components().iter().enumerate() {
        let (own, refuse) = (&spec.operators, |problem: &str| {
            Err(BuildError::at(InvalidSetting, &spec.id, problem))
        });
        if let Some(operator) = own.unnamed.as_ref().filter(|_| spec.store.is_some()) {
            let problem = format!(
                "keeps the state of {operator} in the topology's store, so it needs a name that stays: \
                 add `.named(\"...\")` after it"
            );
            return Err(BuildError::at(InvalidId, &spec.id, problem));
        }
        let goes_by_time = own.expires_behind_replays || spec.windows.is_some();
        let is_mixed = own.has_untimed && spec.has_source_time() && goes_by_time;
        if is_mixed || own.needs_event_time && !spec.has_source_time() {
            return refuse("needs event time: declare `event_time` on each source before it");
        }
        if spec.awaits_tables() && (spec.foreign().is_some() || !Settings::of(graph, spec)?.tracks)
        {
            return refuse(
                "must wait until a table is loaded, which takes a Rust spout and ackers",
            );
        }
        let is_checked = own.lacks_positions && !graph.has_checkpoints();
        if let Some(source) = is_checked.then(|| replaying_before(graph, index)).flatten() {
            return refuse(&format!(
                "would take a replay from `{}` for a duplicate: give the records positions with `position_by`, or turn \
                 on `checkpoints`",
                source.id
            ));
        }
    }
    Ok(())
}

/// A component that may send a record to `bolt` a second time.
fn replaying_before(graph: &Graph, bolt: usize) -> Option<&ComponentSpec> {
    let mut all = graph.components().iter().enumerate();
    let found = all.find(|(index, spec)| {
        let replays = spec.hears_outcomes && spec.endpoint.is_none()
            || spec.foreign().is_some()
            || spec.batch.is_some()
            || spec.streams.iter().any(|stream| stream.is_retried());
        replays && graph.downstream_of(*index).contains(&bolt)
    });
    found.map(|(_, spec)| spec)
}
