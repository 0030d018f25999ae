use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Generics, Ident, parse_quote};

use super::parse::{Field, Tuple};
use crate::support::{Core, is_generic, located_at, may_borrow};

pub(super) fn tuple(tuple: &Tuple<'_>) -> TokenStream {
    let core = Core::find();
    let ident = &tuple.input.ident;
    let local = tuple.local;
    let names = tuple.fields.iter().map(|field| &field.name);
    let count = tuple.fields.len();
    let constants = tuple
        .fields
        .iter()
        .map(|field| constant(field, &tuple.input.generics, &core));
    let estimated_heap_bytes = estimated_heap_bytes(tuple, &core);
    let codec = if local {
        refusals(&core)
    } else {
        codec(tuple, &core)
    };

    let (impl_generics, type_generics, where_clause) = tuple.input.generics.split_for_impl();
    let mut bounded = tuple.input.generics.clone();
    if !bounded.params.is_empty() {
        let bounds = &mut bounded.make_where_clause().predicates;
        bounds.push(parse_quote!(Self: ::core::clone::Clone + ::core::marker::Send + 'static));
        for Field { ty, .. } in tuple.skipped.iter().filter(|_| !local) {
            bounds.push(parse_quote!(#ty: ::core::default::Default));
        }
        for Field { ty, with, .. } in &tuple.fields {
            if !local && with.is_none() && is_generic(ty, &tuple.input.generics) {
                bounds.push(parse_quote!(#ty: #core::__private::Portable));
            }
        }
    }
    let bounds = &bounded.where_clause;

    quote! {
        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl #impl_generics #core::Tuple for #ident #type_generics #bounds {
            const LOCAL: bool = #local;

            fn fields() -> ::core::option::Option<#core::Fields> {
                static FIELDS: ::std::sync::LazyLock<#core::Fields> = ::std::sync::LazyLock::new(|| {
                    const NAMES: [&str; #count] = [#(#names),*];
                    #core::Fields::new(NAMES)
                });
                ::core::option::Option::Some(::core::clone::Clone::clone(&*FIELDS))
            }

            #estimated_heap_bytes

            #codec
        }

        #[allow(dead_code, unreachable_pub)]
        impl #impl_generics #ident #type_generics #where_clause {
            #(#constants)*
        }
    }
}

fn constant(
    Field {
        vis,
        ident,
        ty,
        name,
        ..
    }: &Field<'_>,
    generics: &Generics,
    core: &Core,
) -> TokenStream {
    let constant = Ident::new(
        &ident.unraw().to_string().to_uppercase(),
        located_at(ident.span()),
    );
    let doc = format!("The field `{}`, to group by.", name.value());
    // Method lookup ignores lifetimes, so for a type that may borrow it could choose a comparison
    // that then fails to compile.
    let compare = match may_borrow(ty, generics) {
        true => quote!(::core::option::Option::None),
        false => quote!({
            use #core::__private::comparisons::{ByEq as _, ByEqOfSome as _, ByHash as _, ByHashOfSome as _, ByNothing as _};
            (&&&&&#core::__private::TypeOf::<#ty>::NEW).compare()
        }),
    };
    quote! {
        #[doc = #doc]
        #vis const #constant: #core::Field<Self, #ty> = #core::Field::new(#name, |__tuple| &__tuple.#ident, || #compare);
    }
}

fn estimated_heap_bytes(tuple: &Tuple<'_>, core: &Core) -> TokenStream {
    let sizes = tuple.fields.iter().chain(&tuple.skipped).map(|Field { ident, ty, .. }| {
        quote!((&&&&#core::__private::TypeOf::<#ty>::NEW).estimated_heap_bytes(&self.#ident))
    });
    quote! {
        #[inline]
        fn estimated_heap_bytes(&self) -> ::core::primitive::usize {
            use #core::__private::{SizeByBytes as _, SizeByParts as _, SizeBySerde as _, SizeByType as _};
            0 #(+ #sizes)*
        }
    }
}

/// An expression for the field's `Codec`.
fn codec_of(field: &Field<'_>, generics: &Generics, core: &Core) -> TokenStream {
    let (ty, name, private) = (field.ty, field.name.value(), quote!(#core::__private));
    if let Some(module) = &field.with {
        // The impl cannot name the tuple's generics, so it has them as its own.
        let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
        let types = generics.type_params().map(|param| &param.ident);
        let result = quote!(::core::result::Result);
        return quote!({
            struct __With #impl_generics (::core::marker::PhantomData<(#(#types,)*)>) #where_clause;
            impl #impl_generics #private::With<#ty> for __With #type_generics #where_clause {
                fn serialize<__S: #private::serde::Serializer>(__field: &#ty, __to: __S) -> #result<__S::Ok, __S::Error> {
                    #module::serialize(__field, __to)
                }

                fn deserialize<'__de, __D: #private::serde::Deserializer<'__de>>(__from: __D) -> #result<#ty, __D::Error> {
                    #module::deserialize(__from)
                }
            }
            #private::Codec::<#ty>::with::<__With #type_generics>(#name)
        });
    }
    // Whether a generic tuple has serde depends on its parameters.
    let Some(attribute) = field.serde.filter(|_| generics.params.is_empty()) else {
        return core.codec_of(ty, &name);
    };
    let span = located_at(attribute.path().span());
    let core = core.at(span);
    quote_spanned! {span=>
        #core::__private::Codec::<#ty>::beside_serde(
            (&#core::__private::TypeOf::<#ty>::NEW).choose(),
            (&&&#core::__private::TypeOf::<Self>::NEW).has_serde(),
            #name,
        )
    }
}

fn codec(tuple: &Tuple<'_>, core: &Core) -> TokenStream {
    let fields = &tuple.fields;
    let skipped = tuple.skipped.iter().map(|Field { ident, ty, .. }| {
        quote_spanned!(located_at(ty.span())=> #ident: ::core::default::Default::default(),)
    });
    let skipped = quote!(#(#skipped)*);
    let idents: Vec<_> = fields.iter().map(|field| field.ident).collect();
    let values: Vec<_> = (0..fields.len())
        .map(|index| format_ident!("__value{index}", span = Span::mixed_site()))
        .collect();
    let calls = |function: &str, arguments: &dyn Fn(&Ident, &Ident) -> TokenStream| -> Vec<_> {
        let call = |(field, value): (&Field<'_>, _)| {
            let (codec, arguments) = (
                codec_of(field, &tuple.input.generics, core),
                arguments(field.ident, value),
            );
            let function = Ident::new(function, Span::call_site());
            quote!((#codec).#function(#arguments))
        };
        fields.iter().zip(&values).map(call).collect()
    };
    let encode = calls("encode", &|ident, _| quote!(&self.#ident, __out));
    let decode = calls("decode", &|_, _| quote!(__input));
    let to_value = calls("write_value", &|ident, _| quote!(&self.#ident));
    let from_value = calls("read_value", &|_, value| quote!(#value));
    let ok = quote!(::core::result::Result::Ok);
    // The names of these traits must not hide the types of fields.
    let choices = quote! {
        use #core::__private::{ViaPostcard as _, ViaValue as _};
        use #core::__private::serde_checks::{Neither as _, Reads as _, Writes as _};
    };
    methods(
        core,
        [
            quote!(#choices #core::__private::all_or_nothing(__out, |__out| { #(#encode?;)* #ok(()) })),
            quote!(#choices #ok(Self { #skipped #(#idents: #decode?),* })),
            quote!(#choices #ok(::std::vec![#(#to_value?),*])),
            quote! {
                #choices
                let [#(#values),*] = #core::__private::one_per_field::<Self, _>(__values)?;
                #ok(Self { #skipped #(#idents: #from_value?),* })
            },
        ],
    )
}

fn refusals(core: &Core) -> TokenStream {
    methods(
        core,
        std::array::from_fn(|_| quote!(#core::__private::refuse_local::<Self, _>())),
    )
}

fn methods(core: &Core, [encode, decode, to_values, from_values]: [TokenStream; 4]) -> TokenStream {
    let result = quote!(::core::result::Result);
    let vec = quote!(::std::vec::Vec);
    quote! {
        #[inline]
        fn encode(&self, __out: &mut #vec<u8>) -> #result<(), #core::ValueError> {
            #encode
        }

        #[inline]
        fn decode(__input: &mut &[u8], _: &#core::Fields) -> #result<Self, #core::ValueError> {
            #decode
        }

        fn to_values(&self) -> #result<#vec<#core::Value>, #core::ValueError> {
            #to_values
        }

        fn from_values(__values: #vec<#core::Value>, _: &#core::Fields) -> #result<Self, #core::ValueError> {
            #from_values
        }
    }
}
