//! How a component's fields reach its tasks. `#[bolt]` and `#[spout]` leave this to a
//! derive, because only a derive sees the fields after `#[cfg]` has been applied.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Ident, ItemStruct, Member, parse_quote, parse_quote_spanned};

use crate::support::{Core, Errors};

/// How one field gets to a task.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Travel {
    Plain,
    Shared,
    Transient,
}

impl Travel {
    pub(crate) fn named_by(attr: &Attribute) -> Option<Self> {
        match attr.path().get_ident()?.to_string().as_str() {
            "shared" => Some(Self::Shared),
            "transient" => Some(Self::Transient),
            _ => None,
        }
    }

    fn of(attrs: &[Attribute], errors: &mut Errors) -> Self {
        let mut marks = attrs
            .iter()
            .filter_map(|attr| Some((attr, Self::named_by(attr)?)));
        let Some((attr, travel)) = marks.next() else {
            return Self::Plain;
        };
        if attr.meta.require_path_only().is_err() {
            errors.add(attr, "this attribute takes no arguments");
        }
        if let Some((second, _)) = marks.next() {
            errors.add(
                second,
                "keep one: a field is either `#[shared]` (cloned for each task) or `#[transient]` (`Default` for each task)",
            );
        }
        travel
    }
}

pub(crate) fn derive(item: &ItemStruct) -> TokenStream {
    let core = Core::find();
    let mut errors = Errors::default();
    let mut generics = item.generics.clone();
    let bounds = &mut generics.make_where_clause().predicates;
    if !item.generics.params.is_empty() {
        bounds.push(parse_quote!(Self: #core::Component));
    }

    let (mut copies, mut saves, mut restores) = (Vec::new(), Vec::new(), Vec::new());
    for (field, member) in item.fields.iter().zip(item.fields.members()) {
        let ty = &field.ty;
        let span = ty.span();
        let travel = Travel::of(&field.attrs, &mut errors);
        let (needs, copy) = match travel {
            Travel::Plain => ("Plain", quote!(::core::clone::Clone::clone(&self.#member))),
            Travel::Shared => ("Shared", quote!(::core::clone::Clone::clone(&self.#member))),
            Travel::Transient => ("Transient", quote!(::core::default::Default::default())),
        };
        // `for<'__late>` defers the check until the impl is used, so a component that comes from a
        // factory may have any fields.
        let needs = Ident::new(needs, span);
        let late = quote!('__late);
        let core_here = core.at(span);
        bounds.push(parse_quote_spanned!(span=> for<#late> #ty: #core_here::__private::#needs));
        copies.push(quote!(#member: #copy));
        if travel == Travel::Plain {
            let name = match &member {
                Member::Named(ident) => ident.unraw().to_string(),
                Member::Unnamed(position) => position.index.to_string(),
            };
            let codec = core.codec_of(ty, &name);
            saves.push(quote!(#codec.encode(&self.#member, __out)));
            restores.push(quote!(self.#member = #codec.decode(__input)));
        }
    }

    let ident = &item.ident;
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let result = quote!(::core::result::Result);
    let choices = quote!(use #core::__private::{ViaPostcard as _, ViaValue as _};);
    let methods = quote! {
        fn duplicate(&self) -> Self {
            Self { #(#copies),* }
        }

        fn save(&self, __out: &mut ::std::vec::Vec<u8>) -> #result<(), #core::ValueError> {
            #choices
            #(#saves?;)*
            #result::Ok(())
        }

        fn restore(&mut self, __input: &mut &[u8]) -> #result<(), #core::ValueError> {
            #choices
            #(#restores?;)*
            #result::Ok(())
        }
    };
    // The impl has the user's span: if it looked derived, a failed bound would make the compiler
    // advise writing it by hand.
    let core_here = core.at(ident.span());
    quote_spanned! {ident.span()=>
        #errors

        #[allow(clippy::trait_duplication_in_bounds, clippy::type_repetition_in_bounds)]
        impl #impl_generics #core_here::Prototype for #ident #type_generics #where_clause {
            #methods
        }
    }
}
