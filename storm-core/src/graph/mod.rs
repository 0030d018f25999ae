//! A topology as data: its components, streams and settings, and the checks of `build`.

mod batch_spec;
#[cfg(feature = "time-zones")]
mod calendar;
mod checkpoints;
mod conversion;
mod endpoint;
mod error;
mod grouping;
mod keys;
mod layout;
mod operators;
mod results;
mod retry;
mod settings;
mod sink_spec;
mod spec;
mod time_spec;
mod unknown_keys;
mod validate;
mod window_check;
mod window_spec;

use std::sync::Arc;
use std::time::Duration;

pub use batch_spec::BatchSpec;
pub(crate) use batch_spec::MAX_BATCHES;
#[cfg(feature = "time-zones")]
pub(crate) use calendar::Calendar;
#[cfg(feature = "time-zones")]
pub use calendar::CalendarUnit;
pub(crate) use conversion::Conversion;
pub(crate) use endpoint::{Endpoint, EndpointQueue};
pub use error::{BuildError, BuildErrorKind};
pub(crate) use grouping::{ChooseTasks, MakeGrouping};
pub use grouping::{CustomGrouping, Grouping};
pub(crate) use keys::{InputKey, KeyBytes, KeyOf, ReadKeys};
pub use layout::Layout;
pub(crate) use operators::OperatorSpec;
pub use retry::{DeadLetter, Retry};
pub use settings::Settings;
pub(crate) use sink_spec::SinkSpec;
pub use spec::{ComponentSpec, InputSpec, Role, StreamSpec};
pub(crate) use spec::{ErasedPrototype, Expiry, IntoLetters, StreamRetry};
pub(crate) use time_spec::{SourceTime, Timing, WatermarkRules};
pub(crate) use window_check::Spouts;
pub use window_spec::Span;
pub(crate) use window_spec::{EventTime, Purpose, Shape, Timestamp, WindowSpec};

use crate::config::Config;
use crate::store::Store;

/// The checked components of a topology, with its configuration. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Graph {
    components: Arc<[ComponentSpec]>,
    pub(crate) config: Config,
    pub(crate) checkpoint_interval: Option<Duration>,
}

impl Graph {
    pub(crate) fn new(
        mut components: Vec<ComponentSpec>,
        config: Config,
        store: Option<&Store>,
        checkpoint_interval: Option<Duration>,
    ) -> Result<Self, BuildError> {
        components
            .iter_mut()
            .for_each(retry::name_fields_of_dead_letters);
        batch_spec::wire(&mut components)?;
        let has_checkpoints = checkpoint_interval.is_some();
        for component in &mut components {
            if component.keeps_state || (has_checkpoints && component.is_in_checkpoints()) {
                component.store = store.cloned();
            }
        }
        let order = validate::check_wiring(&components)?;
        time_spec::wire(&mut components, &order, has_checkpoints)?;
        results::wire(&mut components, &order, has_checkpoints);
        operators::wire(&mut components, &order);
        let graph = Self {
            components: components.into(),
            config,
            checkpoint_interval,
        };
        if let Some(interval) = checkpoint_interval {
            checkpoints::check(&graph, interval)?;
        }
        operators::check(&graph)?;
        validate::check_tasks(&graph)?;
        Ok(graph)
    }

    /// The indices of the bolts that the tuples of the component at `index` can reach.
    pub(crate) fn downstream_of(&self, index: usize) -> Vec<usize> {
        let (mut reached, mut next) = (vec![index], 0);
        while let Some(&source) = reached.get(next) {
            next += 1;
            for (bolt, spec) in self.components.iter().enumerate() {
                if spec.inputs.iter().any(|input| input.source == source)
                    && !reached.contains(&bolt)
                {
                    reached.push(bolt);
                }
            }
        }
        reached.split_off(1)
    }

    /// Whether the component at `index`, or a bolt after it, may hold inputs until their end: one
    /// with windows, or a user's rich bolt.
    pub(crate) fn leads_to_holder(&self, index: usize) -> bool {
        let mut reached = self.downstream_of(index).into_iter().chain([index]);
        reached.any(|bolt| {
            let spec = &self.components[bolt];
            spec.windows.is_some() || (spec.is_rich && spec.endpoint.is_none())
        })
    }

    /// The components in the order of declaration.
    pub fn components(&self) -> &[ComponentSpec] {
        &self.components
    }
}
