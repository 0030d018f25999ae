//! The macros of `storm-core`. Use them through that crate, where they are documented.

mod support;
mod tuple;

use proc_macro::TokenStream;

#[allow(missing_docs, reason = "documented on the re-export")]
#[proc_macro_derive(Tuple, attributes(tuple))]
pub fn derive_tuple(item: TokenStream) -> TokenStream {
    tuple::derive(&syn::parse_macro_input!(item)).into()
}
