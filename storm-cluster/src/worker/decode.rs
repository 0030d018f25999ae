//! Turns a bolt's Storm tuples into messages for its executor.

use storm_core::internal::{BatchWriter, Body, Message, Root};
use storm_core::{Error, Result, TaskId};

use super::assignment::Assignment;
use super::wire::frame::Received;
use super::wire::pack::{Pack, PackContent};
use super::wire::values;

/// One Storm tuple, decoded.
pub(super) struct DecodedTuple {
    pub message: Message,
    /// Whether the descendants of its records must keep to themselves.
    pub alone: bool,
}

pub(super) fn of_pack(
    to: &Assignment,
    tuple: Received,
    bytes: &[u8],
) -> Result<Option<DecodedTuple>> {
    let Pack { input, content } = Pack::parse(bytes)?;
    match content {
        PackContent::Filler => Ok(None),
        PackContent::Signal(signal) => Ok(Some(decoded(tuple, input, Body::Signal(signal), false))),
        PackContent::Records {
            alone,
            count,
            mut encoded,
        } => {
            let body = batch(to, input, count, |batch| {
                batch.push_encoded(&mut encoded, count, tuple.id.map(Root::new))?;
                match encoded.len() {
                    0 => Ok(()),
                    left => Err(format!("{left} bytes belong to no record").into()),
                }
            })?;
            Ok(Some(decoded(tuple, input, body, alone)))
        }
    }
}

/// A plain tuple has no room for the mark, and its spout may know nothing of packs: so it is alone.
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
    let body = batch(to, input, 1, |batch| {
        Ok(batch.push_values(values::take_all(encoded)?, tuple.id.map(Root::new))?)
    })?;
    Ok(decoded(tuple, input, body, true))
}

fn batch(
    to: &Assignment,
    input: usize,
    count: usize,
    fill: impl FnOnce(&mut dyn BatchWriter) -> Result<()>,
) -> Result<Body> {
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
    Ok(Body::Batch(batch.finish()))
}

fn decoded(tuple: Received, input: usize, body: Body, alone: bool) -> DecodedTuple {
    let sender = TaskId::from(tuple.sender);
    let message = Message {
        sender,
        input,
        body,
    };
    DecodedTuple { message, alone }
}
