use std::collections::HashSet;

use syn::Generics;

use super::Kind;
use super::options::Options;
use crate::support::Errors;

/// Checks the streams' names and ids, and drops a stream whose name is taken.
pub(super) fn streams(options: &mut Options, errors: &mut Errors) {
    let (mut names, mut ids) = (HashSet::new(), HashSet::new());
    options.streams.retain(|stream| {
        if !names.insert(stream.name.clone()) {
            errors.add(
                &stream.name,
                format!("another stream is already called `{}`", stream.name),
            );
            return false;
        }
        let id = stream.id.value();
        if id.is_empty() {
            errors.add(&stream.id, "a stream's id cannot be empty");
        } else if id.starts_with("__") {
            errors.add(
                &stream.id,
                "stream ids that start with `__` are reserved for Storm",
            );
        } else if !ids.insert(id.clone()) {
            errors.add(
                &stream.id,
                format!("another stream already has the id `{id}`"),
            );
        }
        true
    });
}

pub(super) fn generics(kind: Kind, generics: &Generics, errors: &mut Errors) {
    if let Some(lifetime) = generics.lifetimes().next() {
        errors.add(
            lifetime,
            format!("a {kind} runs as a task of its own, so it cannot borrow: own the data, or share it in an `Arc`"),
        );
    }
}
