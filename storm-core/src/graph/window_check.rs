//! The mistakes in declaring windows that `build`, a start and a submission refuse.

use std::time::Duration;

use super::Graph;
use super::error::BuildError;
use super::error::BuildErrorKind::InvalidSetting;
use super::grouping::Grouping;
use super::layout::Layout;
use super::settings::Settings;
use super::spec::Role;
use super::time_spec::Timing;
use super::window_spec::{Purpose, Shape, Span, WindowSpec};

/// Keeps all arithmetic on times far from overflowing.
const LONGEST: Duration = Duration::from_secs(1_000 * 365 * 24 * 3600);

pub(crate) fn check(graph: &Graph, layout: &Layout) -> Result<(), BuildError> {
    for (index, bolt) in graph.components().iter().enumerate() {
        let Some(windows) = &bolt.windows else {
            continue;
        };
        let spouts = Spouts::above(graph, layout, index)?;
        let is_dealt = (bolt.inputs.iter())
            .all(|input| matches!(input.grouping, Grouping::Shuffle | Grouping::None));
        let splitting_tasks = if is_dealt {
            layout.tasks(index).len()
        } else {
            1
        };
        check_spans(windows)
            .and_then(|()| check_options(windows, bolt.timing))
            .and_then(|()| match graph.has_checkpoints() {
                true => Ok(()),
                false => check_fit(windows, splitting_tasks, &spouts),
            })
            .map_err(|problem| BuildError::at(InvalidSetting, &bolt.id, problem))?;
    }
    Ok(())
}

fn check_spans(windows: &WindowSpec) -> Result<(), String> {
    let mut spans = match windows.shape {
        Some(Shape::Sliding { length, slide }) => {
            vec![("a window length", length), ("a slide", slide)]
        }
        Some(Shape::Session { gap }) => vec![("a session gap", gap.into())],
        None => {
            let ways = "`tumbling_window`, `sliding_window` or `session_window`";
            return Err(format!("has no windows: declare them with {ways}"));
        }
    };
    let lag = windows.lag.filter(|lag| !lag.is_zero());
    spans.extend(lag.map(|lag| ("a lag", lag.into())));
    spans.extend((windows.idle_timeout).map(|silence| ("an idle timeout", silence.into())));
    let lateness = windows.allowed_lateness.filter(|span| !span.is_zero());
    spans.extend(lateness.map(|span| ("an allowed lateness", span.into())));
    spans.extend(
        windows
            .quiet_span
            .map(|span| ("a `close_when_quiet`", span.into())),
    );
    let offset = windows.offset.filter(|span| !span.is_zero());
    spans.extend(offset.map(|span| ("an offset", span.into())));
    (spans.into_iter()).try_for_each(|(what, span)| check_span(what, span))
}

pub(super) fn check_span(what: &str, span: Span) -> Result<(), String> {
    let problem = match span {
        Span::Count(0) | Span::Time(Duration::ZERO) => "zero".to_owned(),
        Span::Time(time) if time > LONGEST => "more than 1,000 years".to_owned(),
        Span::Time(time) if time.subsec_nanos() % 1_000_000 != 0 => {
            format!("{time:?}, which is not a whole number of milliseconds")
        }
        _ => return Ok(()),
    };
    Err(format!("has {what} of {problem}"))
}

fn check_options(windows: &WindowSpec, timing: Timing) -> Result<(), String> {
    let of_event_time = [
        ("a `lag`", windows.lag.is_some()),
        ("an `idle_timeout`", windows.idle_timeout.is_some()),
        ("`include_start`", windows.includes_start),
        ("a late stream", windows.has_late_stream),
        ("a `max_time_jump`", windows.max_jump.is_some()),
        ("an `allowed_lateness`", windows.allowed_lateness.is_some()),
        ("`close_when_quiet`", windows.quiet_span.is_some()),
    ];
    let is_event_time = timing != Timing::None;
    if let Some((option, _)) = (of_event_time.iter()).find(|(_, is_set)| *is_set && !is_event_time)
    {
        return Err(format!("has {option}, which needs an `event_time`"));
    }
    if timing == Timing::Source && (windows.lag.is_some() || windows.max_jump.is_some()) {
        let advice = "its time comes from a spout: set it where that time is declared";
        return Err(format!("has a `lag` or a `max_time_jump`, but {advice}"));
    }
    if windows.allowed_lateness.is_some() && windows.has_counts() {
        return Err("has an `allowed_lateness`, which windows by count cannot have".to_owned());
    }
    let has_slide_of_time = matches!(
        windows.shape,
        Some(Shape::Sliding {
            slide: Span::Time(_),
            ..
        })
    );
    if windows.offset.is_some() && !has_slide_of_time {
        return Err("has an `offset`, which needs windows that slide by time".to_owned());
    }
    if is_event_time && windows.is_aligned {
        return Err("has `align_to_clock`, which is for processing time only".to_owned());
    }
    match windows.shape {
        Some(Shape::Sliding { length, slide }) if windows.purpose == Purpose::Fold => {
            match (length, slide) {
                (Span::Time(_), Span::Time(_)) => Ok(()),
                (Span::Count(_), Span::Count(_)) if !is_event_time => Ok(()),
                (Span::Count(_), Span::Count(_)) if timing == Timing::Source => Err(
                    "is a fold by count behind a spout with event time: give it `processing_time`"
                        .to_owned(),
                ),
                _ => Err(
                    "is a fold, which keeps no tuples, so it cannot have windows by count \
                     together with time: implement `WindowedBolt` instead"
                        .to_owned(),
                ),
            }
        }
        _ => Ok(()),
    }
}

/// Checks that max pending lets a window by count fill. Where that depends on the data, the bolt's
/// tasks watch for starvation as they run.
fn check_fit(windows: &WindowSpec, splitting_tasks: usize, spouts: &Spouts) -> Result<(), String> {
    let (Some(Shape::Sliding { length, slide }), Some(limit)) = (windows.shape, spouts.total_limit)
    else {
        return Ok(());
    };
    let held = match (length, slide) {
        _ if windows.purpose == Purpose::Fold => return Ok(()),
        (Span::Count(length), Span::Count(slide)) => length.max(slide) - 1,
        (Span::Count(length), Span::Time(_)) => length,
        (Span::Time(_), _) => return Ok(()),
    };
    let needed = u64::from(held) * splitting_tasks as u64 + 1;
    if needed <= limit {
        return Ok(());
    }
    Err(format!(
        "needs {needed} tuples in flight to fill its windows, but max pending allows its spouts \
         {limit}: raise max pending, or implement `FoldBolt`, which holds no tuples"
    ))
}

/// The settings of the spouts whose tuples can reach a bolt.
pub(crate) struct Spouts {
    /// The most trees that all of their tasks have in flight, if each has a limit.
    pub(crate) total_limit: Option<u64>,
    /// The lowest limit of one task.
    pub(crate) lowest_limit: Option<u64>,
    pub(crate) shortest_timeout: Duration,
}

impl Spouts {
    pub(crate) fn above(graph: &Graph, layout: &Layout, bolt: usize) -> Result<Self, BuildError> {
        let components = graph.components();
        let mut spouts = Self {
            total_limit: Some(0),
            lowest_limit: None,
            shortest_timeout: Duration::MAX,
        };
        let mut is_seen = vec![false; components.len()];
        let mut to_visit = vec![bolt];
        while let Some(index) = to_visit.pop() {
            let component = &components[index];
            if std::mem::replace(&mut is_seen[index], true) {
                continue;
            }
            to_visit.extend(component.inputs.iter().map(|input| input.source));
            if component.role == Role::Spout || (index != bolt && component.starts_trees()) {
                let timeout = Settings::of(graph, component)?.message_timeout;
                spouts.shortest_timeout = spouts.shortest_timeout.min(timeout);
            }
            if component.role == Role::Spout {
                let settings = Settings::of(graph, component)?;
                spouts.add(&settings, layout.tasks(index).len());
            } else if index != bolt && component.is_fold() {
                // A fold's results are in no spout's tree, so max pending does not limit them.
                spouts.total_limit = None;
            }
        }
        Ok(spouts)
    }

    fn add(&mut self, settings: &Settings, tasks: usize) {
        let limit = settings.pending_limit().map(|limit| limit as u64);
        self.total_limit =
            (self.total_limit.zip(limit)).map(|(sum, each)| sum + each * tasks as u64);
        self.lowest_limit = self.lowest_limit.into_iter().chain(limit).min();
    }
}
