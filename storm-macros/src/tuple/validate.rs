use std::collections::HashSet;

use super::parse::Tuple;
use crate::support::Errors;

pub(super) fn names(tuple: &Tuple<'_>, errors: &mut Errors) {
    let mut seen = HashSet::new();
    for field in &tuple.fields {
        let name = field.name.value();
        if name.is_empty() {
            errors.add(&field.name, "a field's name cannot be empty");
        } else if !seen.insert(name.clone()) {
            errors.add(
                &field.name,
                format!("another field is already called `{name}`"),
            );
        }
    }
}
