//! The macros of `storm-core`. Use them through that crate, where they are documented.

#![allow(missing_docs, reason = "the macros are documented on their re-exports")]

mod component;
mod prototype;
mod support;
mod tuple;

use proc_macro::TokenStream;

use component::Kind;

#[proc_macro_attribute]
pub fn bolt(options: TokenStream, item: TokenStream) -> TokenStream {
    component::attribute(Kind::Bolt, options.into(), item.into()).into()
}

#[proc_macro_attribute]
pub fn spout(options: TokenStream, item: TokenStream) -> TokenStream {
    component::attribute(Kind::Spout, options.into(), item.into()).into()
}

#[proc_macro_derive(Tuple, attributes(tuple, serde))]
pub fn derive_tuple(item: TokenStream) -> TokenStream {
    tuple::derive(&syn::parse_macro_input!(item)).into()
}

#[doc(hidden)]
#[proc_macro_derive(Prototype, attributes(shared, transient))]
pub fn derive_prototype(item: TokenStream) -> TokenStream {
    prototype::derive(&syn::parse_macro_input!(item)).into()
}
