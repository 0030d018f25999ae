//! Turns a bolt's Storm tuples into messages for its executor.

use storm_core::internal::{Batch, BatchWriter, Body, Control, Message, Probe};
use storm_core::{Error, Result, TaskId};

use super::assignment::Assignment;
use super::tracker::TupleRoots;
use super::waits::Waits;
use super::wire::frame::Received;
use super::wire::origins::{OriginRun, Origins};
use super::wire::pack::{PackHeader, PackSharing};
use super::wire::{stamps, values};

/// One Storm tuple, decoded.
pub(super) enum DecodedTuple {
    /// With its roots, if it needs an answer.
    Message(Message, Option<TupleRoots>),
    Filler,
    Control(Control),
    /// A pack whose trees have timed out, and whose records will come again.
    Overdue,
}

pub(super) fn of_pack(
    to: &Assignment,
    tuple: Received,
    mut bytes: &[u8],
    waits: &mut Waits,
) -> Result<DecodedTuple> {
    Ok(match PackHeader::take(&mut bytes)? {
        PackHeader::Filler => DecodedTuple::Filler,
        PackHeader::Control(control) => DecodedTuple::Control(control),
        PackHeader::Signal {
            input,
            attempt,
            signal,
        } => decoded(tuple, (input, attempt), Body::Signal(signal), None),
        PackHeader::Probe {
            input,
            attempt,
            origin,
        } => {
            let id = tuple.id.ok_or("a probe came without a tree")?;
            let mut roots = TupleRoots::new(id, PackSharing::Alone, false);
            let root = roots
                .add(Origins::Unknown, 1)
                .ok_or("a probe has no root")?;
            decoded(
                tuple,
                (input, attempt),
                Body::Probe(Probe { origin, root }),
                Some(roots),
            )
        }
        PackHeader::Records {
            input,
            attempt,
            sharing,
            count,
            origin_bytes,
            stamp_bytes,
            sent_at,
            has_replays,
        } => {
            if sent_at.is_some_and(|sent_at| waits.is_overdue(tuple.sender, sent_at)) {
                return Ok(DecodedTuple::Overdue);
            }
            let (origins, rest) = bytes.split_at(origin_bytes);
            let (stamps, encoded) = rest.split_at(stamp_bytes);
            let mut roots = tuple
                .id
                .map(|id| TupleRoots::new(id, sharing, sent_at.is_some()));
            let batch = batch(to, input, count, |batch| {
                fill(batch, roots.as_mut(), count, origins, encoded)
            })?;
            let batch = batch
                .with_stamps(stamps::take_all(stamps, count)?)
                .with_replays(has_replays);
            decoded(tuple, (input, attempt), Body::Batch(batch), roots)
        }
    })
}

/// Neighbouring records with the same origins get one root.
fn fill(
    batch: &mut dyn BatchWriter,
    mut roots: Option<&mut TupleRoots>,
    mut left: usize,
    origins: &[u8],
    mut encoded: &[u8],
) -> Result<()> {
    let mut push = |origins, records| {
        let root = roots.as_mut().and_then(|roots| roots.add(origins, records));
        batch.push_encoded(&mut encoded, records, root)
    };
    for run in OriginRun::all(origins) {
        let run = run?;
        left = (left.checked_sub(run.records())).ok_or("it has more origins than records")?;
        match run {
            OriginRun::Same(origins, records) => push(origins, records)?,
            OriginRun::Consecutive(mut origins) => {
                origins.try_for_each(|origin| push(Origins::One(origin), 1))?;
            }
        }
    }
    match (left, encoded.len()) {
        (0, 0) => Ok(()),
        (0, bytes) => Err(format!("{bytes} bytes belong to no record").into()),
        _ => Err("it has more records than origins".into()),
    }
}

/// A plain tuple has no room for origins, so its trees must have no other records.
pub(super) fn of_plain(
    to: &Assignment,
    tuple: Received,
    stream: &str,
    encoded: &[u8],
) -> Result<DecodedTuple> {
    let source = to.component_of(tuple.sender.into());
    let components = to.topology.components();
    let input = to.spec().inputs.iter().position(|input| {
        Some(input.source) == source && components[input.source].streams[input.stream].id == stream
    });
    let input = input.ok_or_else(|| format!("a tuple came on the unknown stream `{stream}`"))?;
    let mut roots = tuple
        .id
        .map(|id| TupleRoots::new(id, PackSharing::Alone, false));
    let root = (roots.as_mut()).and_then(|roots| roots.add(Origins::Unknown, 1));
    let batch = batch(to, input, 1, |batch| {
        Ok(batch.push_values(values::take_all(encoded)?, root)?)
    })?;
    Ok(decoded(tuple, (input, 0), Body::Batch(batch), roots))
}

fn batch(
    to: &Assignment,
    input: usize,
    count: usize,
    fill: impl FnOnce(&mut dyn BatchWriter) -> Result<()>,
) -> Result<Batch> {
    let input = (to.spec().inputs.get(input)).ok_or("a pack came for an unknown input")?;
    let source = &to.topology.components()[input.source];
    let stream = &source.streams[input.stream];
    let mut batch = stream.codec.writer(&stream.fields, count);
    fill(&mut *batch).map_err(|error: Error| {
        let (stream, source) = (&stream.id, &source.id);
        error.context(format!(
            "a tuple on stream `{stream}` from `{source}` cannot be read"
        ))
    })?;
    Ok(batch.finish())
}

fn decoded(
    tuple: Received,
    (input, attempt): (usize, u64),
    body: Body,
    roots: Option<TupleRoots>,
) -> DecodedTuple {
    let sender = TaskId::from(tuple.sender);
    let message = Message {
        sender,
        input,
        attempt,
        body,
    };
    DecodedTuple::Message(message, roots)
}
