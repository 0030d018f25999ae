//! A function becomes a struct of its settings, a constructor under the function's name,
//! and a method of that struct, which is why its signature can say `Self`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{FnArg, Generics, Ident, ItemStruct, ReturnType, Signature, Type, parse_quote};

use super::parse::{Parameter, Parameters, Setting, last_segment, ungrouped};
use crate::component::options::Options;
use crate::component::{Function, Kind, expand};
use crate::prototype::Travel;
use crate::support::{Core, is_generic, located_at};

pub(super) fn component(
    kind: Kind,
    function: Function,
    parameters: &Parameters,
    options: &Options,
    core: &Core,
) -> TokenStream {
    let Function {
        attrs,
        vis,
        signature,
        body,
    } = function;
    let name = &signature.ident;
    let ident = struct_name(name);
    let generics = &signature.generics;
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let (docs, attrs): (Vec<_>, Vec<_>) = attrs
        .into_iter()
        .partition(|attr| attr.path().is_ident("doc") || attr.path().is_ident("deprecated"));

    let Storage {
        fields,
        arguments,
        values,
    } = Storage::new(parameters, generics, core);
    let doc = format!("The {kind} that `{}()` makes.", name.unraw());
    let item: ItemStruct = parse_quote! {
        #[doc = #doc]
        #vis struct #ident #generics #where_clause { #(#fields),* }
    };
    let component = expand::component(kind, &item, options, core);

    let bounded = bounded(expand::bounded(&item, options, core), parameters);
    let bounds = &bounded.where_clause;
    let (role, methods) = match kind {
        Kind::Bolt => (
            quote!(ConcurrentBolt),
            bolt_methods(&signature, parameters, core),
        ),
        Kind::Spout => (quote!(Spout), spout_methods(&signature, parameters, core)),
    };
    let allow = expand::allow_repeated_bounds();
    let method = as_method(signature.clone());
    let uncalled = (!parameters.callable).then(|| quote!(#[allow(dead_code)]));

    quote! {
        #(#docs)*
        #[must_use]
        #[allow(clippy::too_many_arguments)]
        #vis fn #name #impl_generics(#(#arguments),*) -> #ident #type_generics #where_clause {
            #ident { #(#values),* }
        }

        #component

        #allow
        impl #impl_generics #ident #type_generics #bounds {
            #[inline(always)]
            #[allow(clippy::inline_always, clippy::trivially_copy_pass_by_ref, clippy::unused_async)]
            #uncalled
            #(#attrs)*
            #method #body
        }

        #[automatically_derived]
        #allow
        impl #impl_generics #core::#role for #ident #type_generics #bounds {
            #methods
        }

        #[automatically_derived]
        impl #impl_generics ::core::fmt::Debug for #ident #type_generics #where_clause {
            fn fmt(&self, __f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                __f.debug_struct(::core::stringify!(#ident)).finish_non_exhaustive()
            }
        }
    }
}

/// `split_words` gives `SplitWordsFn`.
fn struct_name(function: &Ident) -> Ident {
    let mut name = String::new();
    for word in function.unraw().to_string().split('_') {
        let mut letters = word.chars();
        name.extend(letters.next().into_iter().flat_map(char::to_uppercase));
        name.extend(letters);
    }
    let prefix = if name.starts_with(char::is_numeric) {
        "_"
    } else {
        ""
    };
    format_ident!("{prefix}{name}Fn", span = located_at(function.span()))
}

fn as_method(mut signature: Signature) -> Signature {
    signature.generics = Generics::default();
    signature.asyncness.get_or_insert_default();
    for argument in &mut signature.inputs {
        if let FnArg::Typed(argument) = argument {
            argument
                .attrs
                .retain(|attr| Travel::named_by(attr).is_none());
        }
    }
    signature
}

/// Adds what makes the function's future `Send`, as far as its signature tells.
fn bounded(mut generics: Generics, parameters: &Parameters) -> Generics {
    for parameter in &parameters.list {
        let bound = match parameter {
            Parameter::Input(ty) if is_generic(ty, &generics) => {
                parse_quote!(#ty: ::core::marker::Send + 'static)
            }
            Parameter::Setting(Setting { ty, .. }) if is_generic(ty, &generics) => {
                let shared = match ungrouped(ty) {
                    Type::Slice(slice) => &slice.elem,
                    ty => ty,
                };
                parse_quote!(#shared: ::core::marker::Sync)
            }
            _ => continue,
        };
        generics.make_where_clause().predicates.push(bound);
    }
    generics
}

/// The fields of the generated struct, and how its constructor fills them.
#[derive(Default)]
struct Storage {
    fields: Vec<TokenStream>,
    arguments: Vec<TokenStream>,
    values: Vec<TokenStream>,
}

impl Storage {
    fn new(parameters: &Parameters, generics: &Generics, core: &Core) -> Self {
        let mut storage = Self::default();
        for parameter in &parameters.list {
            if let Parameter::Setting(setting) = parameter {
                storage.add_setting(setting);
            }
        }
        if wants_context(parameters) {
            storage.add_transient(
                &format_ident!("__context"),
                &quote!(::core::option::Option<#core::TaskContext>),
            );
        }
        if generics.type_params().next().is_some() {
            let types = generics.type_params().map(|param| &param.ident);
            let marker = quote!(::core::marker::PhantomData<(#(fn() -> *const #types,)*)>);
            storage.add_transient(&format_ident!("__types"), &marker);
        }
        storage
    }

    fn add_setting(&mut self, Setting { marks, name, ty }: &Setting) {
        let (owned, converts) = owned(ty);
        self.fields.push(quote!(#(#marks)* #name: #owned));
        if marks.first().and_then(Travel::named_by) == Some(Travel::Transient) {
            self.values
                .push(quote!(#name: ::core::default::Default::default()));
        } else if converts {
            self.arguments
                .push(quote!(#name: impl ::core::convert::Into<#owned>));
            self.values
                .push(quote!(#name: ::core::convert::Into::into(#name)));
        } else {
            self.arguments.push(quote!(#name: #owned));
            self.values.push(quote!(#name));
        }
    }

    fn add_transient(&mut self, name: &Ident, ty: &TokenStream) {
        self.fields.push(quote!(#[transient] #name: #ty));
        self.values
            .push(quote!(#name: ::core::default::Default::default()));
    }
}

/// The type that stores a setting, and whether the constructor converts into it.
fn owned(ty: &Type) -> (TokenStream, bool) {
    let span = located_at(ty.span());
    match (ungrouped(ty), last_segment(ty)) {
        (Type::Slice(slice), _) => {
            let item = &slice.elem;
            (quote_spanned!(span=> ::std::vec::Vec<#item>), true)
        }
        (_, Some(last)) if last.ident == "str" || last.ident == "Path" => (
            quote_spanned!(span=> <#ty as ::std::borrow::ToOwned>::Owned),
            true,
        ),
        _ => (quote!(#ty), false),
    }
}

fn wants_context(parameters: &Parameters) -> bool {
    parameters
        .list
        .iter()
        .any(|parameter| matches!(parameter, Parameter::Context))
}

/// Calls the user's function, with `__input` and `__out` in scope.
fn call(signature: &Signature, parameters: &Parameters, core: &Core) -> TokenStream {
    if !parameters.callable {
        return quote!(::core::result::Result::Ok(()));
    }
    let arguments = parameters.list.iter().map(|parameter| match parameter {
        Parameter::Input(_) => quote!(__input),
        Parameter::Output(ty) => quote_spanned!(located_at(ty.span())=> __out),
        Parameter::Context => quote!(#core::__private::context(self.__context.as_ref())?),
        Parameter::Setting(Setting { name, .. }) => quote!(&self.#name),
    });
    let name = &signature.ident;
    let span = located_at(match &signature.output {
        ReturnType::Type(_, ty) => ty.span(),
        ReturnType::Default => name.span(),
    });
    let core = core.at(span);
    quote_spanned!(span=> #core::__private::Outcome::into_result(Self::#name(#(#arguments),*).await))
}

fn keep_context(parameters: &Parameters) -> Option<TokenStream> {
    wants_context(parameters).then(|| quote!(self.__context = ::core::option::Option::Some(::core::clone::Clone::clone(__context));))
}

fn bolt_methods(signature: &Signature, parameters: &Parameters, core: &Core) -> TokenStream {
    let input = match parameters.list.first() {
        Some(Parameter::Input(ty)) => quote!(#ty),
        _ => quote!(#core::DynTuple),
    };
    let prepare = keep_context(parameters).map(|keep| {
        quote! {
            async fn prepare(&mut self, __context: &#core::TaskContext, _: &mut #core::Collector<Self>) -> #core::Result<()> {
                #keep
                ::core::result::Result::Ok(())
            }
        }
    });
    let call = call(signature, parameters, core);
    let execute = quote_spanned! {located_at(signature.ident.span())=>
        #[inline(always)]
        async fn execute(&self, __input: Self::Input, __out: &mut #core::Collector<Self>) -> #core::Result<()> {
            #call
        }
    };
    quote!(type Input = #input; #prepare #execute)
}

fn spout_methods(signature: &Signature, parameters: &Parameters, core: &Core) -> TokenStream {
    let keep = keep_context(parameters);
    let call = call(signature, parameters, core);
    let next = quote_spanned! {located_at(signature.ident.span())=>
        #[inline(always)]
        async fn next(&mut self, (): (), __out: &mut #core::SpoutCollector<Self>) -> #core::Result<()> {
            #call
        }
    };
    quote! {
        type Item = ();
        type Id = ();
        const GENERATOR: bool = true;

        async fn open(
            &mut self,
            __context: &#core::TaskContext,
        ) -> #core::Result<impl #core::Stream<Item = ()> + ::core::marker::Send + 'static> {
            #keep
            ::core::result::Result::Ok(#core::source::iter([()]))
        }

        #next
    }
}
