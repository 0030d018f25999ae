//! The `Component` impl of a struct, and the struct of its named streams.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Generics, Ident, ItemStruct, Type, parse_quote};

use super::Kind;
use super::options::{Options, Stream};
use crate::support::{Core, is_generic, located_at};

/// The parts of a `Component` impl that depend on its streams.
struct Streams {
    definition: TokenStream,
    ty: TokenStream,
    make: TokenStream,
    visit: TokenStream,
}

pub(super) fn component(
    kind: Kind,
    item: &ItemStruct,
    options: &Options,
    core: &Core,
) -> TokenStream {
    let ident = &item.ident;
    let generics = bounded(item, options, core);
    let Streams {
        definition,
        ty,
        make,
        visit,
    } = if options.streams.is_empty() {
        one_stream(options.output.as_ref(), core)
    } else {
        named_streams(kind, item, &generics, &options.streams, core)
    };
    let defaults = &options.defaults;
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let allow = allow_repeated_bounds();
    let private = quote!(#core::__private);
    quote! {
        #[derive(#private::Prototype)]
        #item

        #definition

        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        #allow
        impl #impl_generics #core::Component for #ident #type_generics #where_clause {
            type Streams<__P: #private::Port> = #ty;

            fn make_streams<__P: #private::Port>(__maker: &mut impl #private::MakePort<__P>) -> Self::Streams<__P> {
                #make
            }

            #[inline(always)]
            fn visit_streams<__P: #private::Port>(
                __streams: &mut Self::Streams<__P>,
                __visitor: &mut impl #private::VisitPort<__P>,
            ) {
                #visit
            }

            fn configure(__defaults: &mut #private::Defaults) {
                #(__defaults.#defaults;)*
            }
        }
    }
}

/// The struct's generics with what a component needs of them, so that users need not say it.
pub(super) fn bounded(item: &ItemStruct, options: &Options, core: &Core) -> Generics {
    let mut generics = item.generics.clone();
    if !generics.params.is_empty() {
        let ident = &item.ident;
        let (_, type_generics, _) = item.generics.split_for_impl();
        let bounds = &mut generics.make_where_clause().predicates;
        bounds.push(parse_quote!(#ident #type_generics: ::core::marker::Send + 'static));
        for ty in options
            .output
            .iter()
            .chain(options.streams.iter().map(|stream| &stream.ty))
        {
            if is_generic(ty, &item.generics) {
                bounds.push(parse_quote!(#ty: #core::Tuple));
            }
        }
    }
    generics
}

/// For an item with [`bounded`] generics, which may repeat what the user wrote.
pub(super) fn allow_repeated_bounds() -> TokenStream {
    quote!(#[allow(clippy::trait_duplication_in_bounds, clippy::type_repetition_in_bounds)])
}

fn one_stream(output: Option<&Type>, core: &Core) -> Streams {
    let ty = output.map_or_else(|| quote!(#core::NoOutput), |ty| quote!(#ty));
    Streams {
        definition: TokenStream::new(),
        ty: quote!(__P::Of<#ty>),
        make: quote!(__maker.make::<#ty>("default")),
        visit: quote!(__visitor.visit::<#ty>(__streams);),
    }
}

fn named_streams(
    kind: Kind,
    item: &ItemStruct,
    bounded: &Generics,
    streams: &[Stream],
    core: &Core,
) -> Streams {
    let ItemStruct {
        vis,
        ident: component,
        ..
    } = item;
    let ident: Ident = format_ident!("{component}Streams", span = located_at(component.span()));
    let names: Vec<_> = streams.iter().map(|stream| &stream.name).collect();
    let types: Vec<_> = streams.iter().map(|stream| &stream.ty).collect();
    let ids = streams.iter().map(|stream| &stream.id);
    let doc = format!("The streams of the {kind} `{component}`.");
    let field_docs = streams
        .iter()
        .map(|stream| format!("The stream `{}`.", stream.id.value()));

    let mut generics = bounded.clone();
    generics.params.insert(
        bounded.lifetimes().count(),
        parse_quote!(__P: #core::__private::Port),
    );
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let (_, component_generics, _) = item.generics.split_for_impl();
    let allow = allow_repeated_bounds();
    let marker = quote!(::core::marker::PhantomData);
    let (marker_field, marker_value) = (!item.generics.params.is_empty())
        .then(|| {
            (
                quote!(__component: #marker<fn() -> #component #component_generics>),
                quote!(__component: #marker),
            )
        })
        .unzip();

    let (first, first_type) = (names[0], types[0]);
    let reset_timeout = (kind == Kind::Bolt).then(|| {
        quote! {
            #[allow(dead_code)]
            #allow
            impl #impl_generics #ident #type_generics #where_clause {
                /// Restarts the message timeout of the input that is being executed.
                #vis fn reset_timeout(&self)
                where
                    __P::Of<#first_type>: #core::__private::CurrentInput,
                {
                    #core::__private::CurrentInput::reset_timeout(&self.#first);
                }
            }
        }
    });

    Streams {
        definition: quote! {
            #[doc = #doc]
            #allow
            #vis struct #ident #generics #where_clause {
                #(#[doc = #field_docs] pub #names: __P::Of<#types>,)*
                #marker_field
            }

            #reset_timeout

            #[automatically_derived]
            #allow
            impl #impl_generics ::core::fmt::Debug for #ident #type_generics #where_clause {
                fn fmt(&self, __f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    __f.debug_struct(::core::stringify!(#ident)).finish_non_exhaustive()
                }
            }
        },
        ty: quote!(#ident #type_generics),
        make: quote!(#ident { #(#names: __maker.make::<#types>(#ids),)* #marker_value }),
        visit: quote!(#(__visitor.visit::<#types>(&mut __streams.#names);)*),
    }
}
