//! What stands between the parentheses of `#[bolt(..)]` and `#[spout(..)]`.

use std::collections::HashSet;

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Error, Expr, ExprLit, Ident, Lit, LitStr, Token, Type, parenthesized, token};

use super::Kind;
use crate::support::Errors;

#[derive(Default)]
pub(super) struct Options {
    pub(super) output: Option<Type>,
    pub(super) streams: Vec<Stream>,
    /// Method calls on the component's `Defaults`.
    pub(super) defaults: Vec<TokenStream>,
}

pub(super) struct Stream {
    pub(super) name: Ident,
    /// The id that Storm sees, spanned on where it was given.
    pub(super) id: LitStr,
    pub(super) ty: Type,
}

impl Options {
    pub(super) fn parse(kind: Kind, tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut options = Self::default();
        let mut seen = HashSet::new();
        let parser = |input: ParseStream<'_>| {
            while !input.is_empty() {
                let parsed = options.parse_one(kind, input, &mut seen).and_then(|()| {
                    let ended = input.is_empty() || input.peek(Token![,]);
                    ended
                        .then_some(())
                        .ok_or_else(|| input.error("expected `,`"))
                });
                errors.keep(parsed);
                // Go on after a mistake: the other options keep the rest of the code compiling.
                while !input.is_empty() && input.parse::<Option<Token![,]>>()?.is_none() {
                    input.parse::<TokenTree>()?;
                }
            }
            Ok(())
        };
        let parsed = parser.parse2(tokens);
        errors.keep(parsed);
        options
    }

    fn parse_one(
        &mut self,
        kind: Kind,
        input: ParseStream<'_>,
        seen: &mut HashSet<String>,
    ) -> syn::Result<()> {
        let key = input.call(Ident::parse_any)?;
        let name = key.to_string();
        let refuse = |message: String| Err(Error::new(key.span(), message));
        if !seen.insert(name.clone()) {
            return refuse(format!("`{name}` is given twice"));
        }
        match name.as_str() {
            "output" | "streams" if seen.contains("output") && seen.contains("streams") => {
                return refuse(
                    "give either `output` or `streams`; among `streams`, the default one is `default = Type`".into(),
                );
            }
            "tick" | "concurrency" | "holds_inputs" if kind == Kind::Spout => {
                return refuse(format!("`{name}` is an option of bolts only"));
            }
            "output" => self.output = Some(value(input, &key, "Type")?),
            "streams" => list(input, &key, "name = Type, other = Type", &mut self.streams)?,
            "tick" => self.defaults.push(tick(&value(input, &key, "\"5s\"")?)?),
            "parallelism" | "concurrency" => {
                let count = at_least_one(value(input, &key, "4")?, &key)?;
                self.defaults.push(quote!(#key(#count)));
            }
            "blocking" | "holds_inputs" => self.defaults.push(quote!(#key())),
            "config" => {
                let mut settings = Vec::new();
                list(input, &key, "\"topology.debug\" = true", &mut settings)?;
                self.defaults.extend(
                    settings
                        .iter()
                        .map(|Setting(key, value)| quote!(set(#key, #value))),
                );
            }
            _ => {
                // A misspelt `output` or `streams` should not also break every emit.
                if input.peek(token::Paren) && self.streams.is_empty() {
                    list(input, &key, "", &mut self.streams).ok();
                } else if self.output.is_none() {
                    self.output = value(input, &key, "").ok();
                }
                let of_bolts = match kind {
                    Kind::Bolt => "`tick`, `concurrency`, `holds_inputs`, ",
                    Kind::Spout => "",
                };
                return refuse(format!(
                    "unknown option `{name}`; a {kind} takes `output`, `streams`, `parallelism`, {of_bolts}`blocking` and `config`"
                ));
            }
        }
        Ok(())
    }
}

/// The `= value` after `key`.
fn value<T: Parse>(input: ParseStream<'_>, key: &Ident, example: &str) -> syn::Result<T> {
    let span = if input.parse::<Option<Token![=]>>()?.is_some() {
        match input.parse() {
            Ok(value) => return Ok(value),
            Err(error) => error.span(),
        }
    } else {
        key.span()
    };
    Err(Error::new(span, format!("write `{key} = {example}`")))
}

/// Adds the `(item, item)` after `key` to `items`, as far as they parse.
fn list<T: Parse>(
    input: ParseStream<'_>,
    key: &Ident,
    example: &str,
    items: &mut Vec<T>,
) -> syn::Result<()> {
    if input.peek(token::Paren) {
        let content;
        parenthesized!(content in input);
        let parser = |content: ParseStream<'_>| {
            while !content.is_empty() {
                items.push(content.parse()?);
                if !content.is_empty() {
                    content.parse::<Token![,]>()?;
                }
            }
            Ok(())
        };
        parser.parse2(content.parse()?)?;
    }
    if items.is_empty() {
        return Err(Error::new(key.span(), format!("write `{key}({example})`")));
    }
    Ok(())
}

fn tick(period: &LitStr) -> syn::Result<TokenStream> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Error::new(
            period.span(),
            format!("expected a period such as \"5s\", \"250ms\" or \"1m 30s\": {cause}"),
        )
    };
    let duration = humantime::parse_duration(&period.value()).map_err(|cause| refuse(&cause))?;
    if duration.is_zero() {
        return Err(refuse(&"it cannot be zero"));
    }
    let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
    Ok(quote!(tick(::core::time::Duration::new(#seconds, #nanos))))
}

fn at_least_one(count: Expr, key: &Ident) -> syn::Result<Expr> {
    match &count {
        Expr::Lit(ExprLit {
            lit: Lit::Int(int), ..
        }) if int.base10_digits() == "0" => Err(Error::new(
            int.span(),
            format!("`{key}` must be at least 1"),
        )),
        _ => Ok(count),
    }
}

impl Parse for Stream {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let name: Ident = input.parse()?;
        let mut id = LitStr::new(&name.unraw().to_string(), name.span());
        if input.peek(token::Paren) {
            let content;
            parenthesized!(content in input);
            let key: Ident = content.parse()?;
            if key != "id" {
                return Err(Error::new(
                    key.span(),
                    format!("write `{name}(id = \"streamId\") = Type`"),
                ));
            }
            id = value(&content, &key, "\"streamId\"")?;
        }
        let ty = value(input, &name, "Type")?;
        Ok(Self { name, id, ty })
    }
}

struct Setting(LitStr, Expr);

impl Parse for Setting {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let key = input.parse().map_err(|error| {
            Error::new(
                error.span(),
                "expected a key in quotes, as in `\"topology.debug\" = true`",
            )
        })?;
        input.parse::<Token![=]>()?;
        Ok(Self(key, input.parse()?))
    }
}
