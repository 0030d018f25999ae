//! Where event time is declared, and which streams and windows it reaches.

use std::time::Duration;

use super::error::BuildError;
use super::error::BuildErrorKind::{InvalidSetting, InvalidStream};
use super::spec::{ComponentSpec, Role, StreamSpec};
use super::window_check::check_span;
use crate::channel::{Batch, Stamp};
use crate::unwind::{Panic, catch};

/// Takes the index of a record whose time cannot be read, and the reason.
type Reject<'a> = &'a mut dyn FnMut(usize, String);
type ReadStamps = dyn Fn(&Batch, Reject<'_>) -> Vec<Stamp> + Send + Sync;

/// The event time of a spout's stream.
pub(crate) struct SourceTime {
    read: Box<ReadStamps>,
    pub(crate) rules: WatermarkRules,
}

impl SourceTime {
    pub(crate) fn new<T: 'static>(
        timestamp: impl Fn(&T) -> Option<i64> + Send + Sync + 'static,
    ) -> Self {
        let read = move |batch: &Batch, reject: Reject<'_>| {
            let each = batch.records::<T>().iter().enumerate();
            Vec::from_iter(
                each.map(|(index, (tuple, _))| match catch(|| timestamp(tuple)) {
                    Ok(None) => Stamp::NONE,
                    Ok(Some(time)) if Stamp::at(time) != Stamp::NONE => Stamp::at(time),
                    unusable => refuse(index, unusable, reject),
                }),
            )
        };
        Self {
            read: Box::new(read),
            rules: WatermarkRules::default(),
        }
    }

    pub(crate) fn stamps(&self, batch: &Batch, reject: Reject<'_>) -> Vec<Stamp> {
        (self.read)(batch, reject)
    }
}

#[cold]
fn refuse(index: usize, read: Result<Option<i64>, Panic>, reject: Reject<'_>) -> Stamp {
    let problem = match read {
        Ok(time) => format!(
            "its timestamp {} is beyond 2^60 milliseconds",
            time.unwrap_or_default()
        ),
        Err(panic) => format!("reading its timestamp panicked: {}", panic.0),
    };
    reject(index, problem);
    Stamp::NONE
}

/// How timestamps move a watermark.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WatermarkRules {
    pub(crate) lag: Duration,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) max_jump: Duration,
    /// Whether only the spout's own watermarks count.
    pub(crate) is_manual: bool,
}

impl Default for WatermarkRules {
    fn default() -> Self {
        Self {
            lag: Duration::ZERO,
            idle_timeout: None,
            max_jump: Duration::from_secs(24 * 3600),
            is_manual: false,
        }
    }
}

/// Which event time the records of a stream carry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timing {
    #[default]
    None,
    /// That of windows which declare their own. Later windows are not placed by it.
    Window,
    /// That of a spout.
    Source,
}

impl ComponentSpec {
    /// Whether its results depend on event time that a spout has declared.
    pub fn needs_source_time(&self) -> bool {
        self.timing == Timing::Source && (self.windows.is_some() || self.is_stateful())
    }

    /// Whether it has windows that such a time places its inputs in.
    pub fn has_windows_in_source_time(&self) -> bool {
        self.has_source_time() && self.windows.is_some()
    }

    /// Whether its inputs carry event time that a spout has declared.
    pub fn has_source_time(&self) -> bool {
        self.timing == Timing::Source
    }
}

impl StreamSpec {
    /// Whether its tuples carry event time that a spout has declared.
    pub fn has_source_time(&self) -> bool {
        self.timing == Timing::Source
    }
}

/// Gives each bolt and stream its timing. `order` has every component after its sources.
pub(super) fn wire(
    components: &mut [ComponentSpec],
    order: &[usize],
    has_checkpoints: bool,
) -> Result<(), BuildError> {
    for &index in order {
        let timing = timing_of(&components[index], components)?;
        let component = &mut components[index];
        component.timing = timing;
        // Under checkpoints, windows store their inputs and do not hold them.
        if let Some(windows) = component.windows.as_ref().filter(|_| !has_checkpoints) {
            component.holds_inputs |= windows.holds_indefinitely(timing != Timing::None);
        }
        let own_streams = component.declared_streams;
        for (position, stream) in component.streams.iter_mut().enumerate() {
            stream.timing = match &stream.time {
                Some(_) if component.role == Role::Bolt || position >= own_streams => {
                    let problem = format!(
                        "cannot declare the event time of stream `{}`: declare it on a spout's \
                         own stream, and all that follows inherits it",
                        stream.id
                    );
                    return Err(BuildError::at(InvalidStream, &component.id, problem));
                }
                Some(time) => {
                    check(&time.rules)
                        .map_err(|it| BuildError::at(InvalidSetting, &component.id, it))?;
                    Timing::Source
                }
                // Late tuples and dead letters would be late for any window.
                None if position >= own_streams => Timing::None,
                None => timing,
            };
        }
    }
    Ok(())
}

fn check(rules: &WatermarkRules) -> Result<(), String> {
    if !rules.lag.is_zero() {
        check_span("a lag", rules.lag.into())?;
    }
    (rules.idle_timeout).map_or(Ok(()), |silence| {
        check_span("an idle timeout", silence.into())
    })
}

fn timing_of(bolt: &ComponentSpec, components: &[ComponentSpec]) -> Result<Timing, BuildError> {
    // The updates of a table give no records, so their time is of no account.
    let inputs = bolt.inputs[bolt.operators.table_inputs..]
        .iter()
        .map(|input| {
            let source = &components[input.source];
            (&source.id, source.streams[input.stream].timing)
        });
    let Some(windows) = &bolt.windows else {
        return Ok(inputs.map(|(_, timing)| timing).max().unwrap_or_default());
    };
    let timed = inputs.clone().find(|(_, timing)| *timing == Timing::Source);
    let untimed = inputs.clone().find(|(_, timing)| *timing != Timing::Source);
    let problem = match (timed, untimed, &windows.event_time) {
        (_, _, Some(_)) if windows.in_processing_time => {
            "has both an `event_time` and `processing_time`".to_owned()
        }
        (None, _, Some(_)) => return Ok(Timing::Window),
        (None, _, None) => return Ok(Timing::None),
        _ if windows.in_processing_time => return Ok(Timing::None),
        (Some(_), None, None) => return Ok(Timing::Source),
        (Some((timed, _)), _, Some(_)) => format!(
            "has an `event_time`, but the tuples of `{timed}` bring theirs from a spout: remove one of the two"
        ),
        (Some((timed, _)), Some((untimed, _)), None) => format!(
            "takes tuples with event time from `{timed}` and without from `{untimed}`: declare it \
             for both, or give the windows `processing_time`"
        ),
    };
    Err(BuildError::at(InvalidSetting, &bolt.id, problem))
}
