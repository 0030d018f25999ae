use std::collections::HashSet;

use proc_macro2::TokenStream;
use quote::{format_ident, quote_spanned};
use syn::spanned::Spanned;
use syn::{Generics, ItemStruct, Type, parse_quote};

use super::Kind;
use super::options::Options;
use crate::support::{Core, Errors, may_borrow};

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

/// An `Rc` would give an error at each use of the component. The name alone proves nothing, as it may be an
/// alias, so the field's type gets a check that fails once.
pub(super) fn guard_rc_fields(kind: Kind, item: &mut ItemStruct, core: &Core) -> TokenStream {
    let mut guards = TokenStream::new();
    for (index, field) in item.fields.iter_mut().enumerate() {
        let ty = &field.ty;
        let is_rc = matches!(ty, Type::Path(it) if it.path.segments.last().is_some_and(|last| last.ident == "Rc"));
        let is_conditional = (field.attrs.iter())
            .any(|it| it.path().is_ident("cfg") || it.path().is_ident("cfg_attr"));
        if is_rc && !is_conditional && !may_borrow(ty, &item.generics) {
            let message =
                format!("a {kind} may run on any thread, so it cannot have an `Rc`: write `Arc`");
            let core = core.at(ty.span());
            let guard = format_ident!("__{}_{index}_IS_SEND", item.ident);
            guards.extend(quote_spanned! {ty.span()=>
                #[allow(non_upper_case_globals, unused_imports)]
                const #guard: usize = {
                    use #core::__private::NotSend as _;
                    ::core::assert!(#core::__private::SendCheck::<#ty>::IS_SEND, #message);
                    0
                };
            });
            field.ty = parse_quote!(<[(); #guard] as #core::__private::Checked<#ty>>::Field);
        }
    }
    guards
}
