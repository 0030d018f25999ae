//! `#[bolt]` and `#[spout]`.

mod expand;
mod function;
mod options;
mod validate;

use std::fmt;

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, ItemStruct, Signature, Token, Visibility};

use self::options::Options;
use crate::support::{Core, Errors};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Bolt,
    Spout,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bolt => "bolt",
            Self::Spout => "spout",
        })
    }
}

pub(crate) fn attribute(kind: Kind, options: TokenStream, item: TokenStream) -> TokenStream {
    let core = Core::find();
    let mut errors = Errors::default();
    let mut options = Options::parse(kind, options, &mut errors);
    validate::streams(&mut options, &mut errors);
    let expansion = match errors.keep(syn::parse2(item.clone())) {
        Some(Item::Struct(mut item)) => {
            let guards = validate::guard_rc_fields(kind, &mut item, &core);
            validate::generics(kind, &item.generics, &mut errors);
            let component = expand::component(kind, &item, &options, &core);
            quote!(#guards #component)
        }
        Some(Item::Function(source)) => {
            function::component(kind, *source, options, &core, &mut errors)
        }
        Some(Item::Other) => {
            let message = format!("`#[{kind}]` goes on a struct or on a free `async fn`");
            errors.keep::<()>(Err(syn::Error::new(Span::call_site(), message)));
            item
        }
        None => item,
    };
    quote!(#errors #expansion)
}

enum Item {
    Struct(Box<ItemStruct>),
    Function(Box<Function>),
    Other,
}

/// A function with its body unparsed, so that half-typed code reaches the compiler and the IDE.
struct Function {
    attrs: Vec<Attribute>,
    vis: Visibility,
    signature: Signature,
    body: TokenStream,
}

impl Parse for Item {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let attrs = input.call(Attribute::parse_outer)?;
        let vis: Visibility = input.parse()?;
        if input.peek(Token![struct]) {
            let rest: TokenStream = input.parse()?;
            return syn::parse2(quote!(#(#attrs)* #vis #rest)).map(Self::Struct);
        }
        let is_function = input.peek(Token![async]) || input.peek(Token![fn]);
        let signature = is_function
            .then(|| input.parse::<Signature>())
            .transpose()?;
        let body = input.parse()?;
        Ok(
            match signature.filter(|signature| signature.receiver().is_none()) {
                Some(signature) => Self::Function(Box::new(Function {
                    attrs,
                    vis,
                    signature,
                    body,
                })),
                None => Self::Other,
            },
        )
    }
}
