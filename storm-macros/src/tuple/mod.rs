//! `#[derive(Tuple)]`.

mod expand;
mod parse;
mod validate;

use proc_macro2::TokenStream;
use quote::quote;
use syn::DeriveInput;

use crate::support::Errors;

pub(crate) fn derive(input: &DeriveInput) -> TokenStream {
    let mut errors = Errors::default();
    let tuple = parse::tuple(input, &mut errors);
    validate::names(&tuple, &mut errors);
    let expansion = expand::tuple(&tuple);
    quote!(#errors #expansion)
}
