//! What all the macros need.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Generics, Type};

/// The name under which the user's crate knows `storm-core`.
pub(crate) struct Core(String);

impl Core {
    pub(crate) fn find() -> Self {
        Self(match crate_name("storm-core") {
            Ok(FoundCrate::Name(name)) => name,
            Ok(FoundCrate::Itself) | Err(_) => "storm_core".to_owned(),
        })
    }

    /// The crate's path, placed so that errors about it point at `span`.
    pub(crate) fn at(&self, span: Span) -> TokenStream {
        let name = Ident::new(&self.0, span);
        quote_spanned!(span=> ::#name)
    }

    /// The `Codec` of a field of type `ty`.
    pub(crate) fn codec_of(&self, ty: &Type, name: &str) -> TokenStream {
        let span = located_at(ty.span());
        let core = self.at(span);
        quote_spanned! {span=>
            #core::__private::Codec::<#ty>::new((&#core::__private::TypeOf::<#ty>::NEW).choose(), #name)
        }
    }
}

impl ToTokens for Core {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.at(Span::call_site()));
    }
}

/// A span that errors show at `span`, but that lints know to be generated code.
pub(crate) fn located_at(span: Span) -> Span {
    Span::call_site().located_at(span)
}

fn mentions(tokens: TokenStream, names: &[&Ident]) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => names.contains(&&ident),
        TokenTree::Group(group) => mentions(group.stream(), names),
        _ => false,
    })
}

/// Whether `ty`, in an item with these `generics`, may be other than `'static`.
pub(crate) fn may_borrow(ty: &Type, generics: &Generics) -> bool {
    let item = Ident::new("Self", Span::call_site());
    let types = generics.type_params().map(|param| &param.ident);
    let lifetimes = generics.lifetimes().map(|param| &param.lifetime.ident);
    let names = Vec::from_iter(types.chain(lifetimes).chain([&item]));
    mentions(ty.to_token_stream(), &names)
}

/// Whether `ty` names one of the parameters in `generics`.
pub(crate) fn is_generic(ty: &Type, generics: &Generics) -> bool {
    let types = generics.type_params().map(|param| &param.ident);
    let consts = generics.const_params().map(|param| &param.ident);
    mentions(
        ty.to_token_stream(),
        &types.chain(consts).collect::<Vec<_>>(),
    )
}

/// The mistakes found so far. Expansion goes on past them, so that code which uses the
/// item still compiles and each mistake gives one message.
#[derive(Default)]
pub(crate) struct Errors(Vec<syn::Error>);

impl Errors {
    pub(crate) fn add(&mut self, tokens: impl ToTokens, message: impl std::fmt::Display) {
        self.0.push(syn::Error::new_spanned(tokens, message));
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn keep<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.0.push(error)).ok()
    }
}

impl ToTokens for Errors {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.0.iter().map(syn::Error::to_compile_error));
    }
}
