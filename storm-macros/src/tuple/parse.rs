use syn::ext::IdentExt;
use syn::{Attribute, Data, DeriveInput, Fields, Ident, LitStr, Path, Type, Visibility};

use crate::support::Errors;

pub(super) struct Tuple<'a> {
    pub(super) input: &'a DeriveInput,
    /// Also set for an item that cannot be a tuple, whose stand-in impl needs no fields.
    pub(super) local: bool,
    /// Those of the stream.
    pub(super) fields: Vec<Field<'a>>,
    pub(super) skipped: Vec<Field<'a>>,
}

pub(super) struct Field<'a> {
    pub(super) vis: &'a Visibility,
    pub(super) ident: &'a Ident,
    pub(super) ty: &'a Type,
    /// The name on the stream, spanned on where it was given.
    pub(super) name: LitStr,
    /// The module that serializes it.
    pub(super) with: Option<Path>,
    /// A `#[serde(with)]` or `#[serde(skip)]`, which the tuple's own encoding does not heed.
    pub(super) serde: Option<&'a Attribute>,
    is_skipped: bool,
}

pub(super) fn tuple<'a>(input: &'a DeriveInput, errors: &mut Errors) -> Tuple<'a> {
    let mut local = false;
    for attr in options(&input.attrs) {
        let parsed = attr.parse_nested_meta(|option| {
            local = true;
            if option.path.is_ident("local") {
                Ok(())
            } else {
                Err(option
                    .error("a tuple's only option is `#[tuple(local)]`; `rename` goes on a field"))
            }
        });
        errors.keep(parsed);
    }
    match &input.data {
        Data::Struct(data) if !matches!(data.fields, Fields::Unnamed(_)) => {
            let (skipped, fields) = data
                .fields
                .iter()
                .filter_map(|source| field(source, errors))
                .partition(|field| field.is_skipped);
            return Tuple {
                input,
                local,
                fields,
                skipped,
            };
        }
        Data::Struct(data) => errors.add(
            &data.fields,
            "a tuple's fields need names, which become the stream's fields: write `{ name: Type }`",
        ),
        Data::Enum(_) | Data::Union(_) => errors.add(
            &input.ident,
            "only a struct with named fields can be a tuple: make this type a field of one",
        ),
    }
    Tuple {
        input,
        local: true,
        fields: Vec::new(),
        skipped: Vec::new(),
    }
}

fn field<'a>(source: &'a syn::Field, errors: &mut Errors) -> Option<Field<'a>> {
    let ident = source.ident.as_ref()?;
    let (mut rename, mut with, mut is_skipped) = (None, None, false);
    for attr in options(&source.attrs) {
        let parsed = attr.parse_nested_meta(|option| {
            if option.path.is_ident("rename") {
                if rename.replace(option.value()?.parse()?).is_some() {
                    return Err(option.error("this field is already renamed"));
                }
            } else if option.path.is_ident("with") {
                with = Some(option.value()?.parse::<LitStr>()?.parse()?);
            } else if option.path.is_ident("skip") {
                is_skipped = true;
            } else {
                return Err(option.error(
                    "a field takes `rename = \"name\"`, `with = \"module\"` and `skip`; `local` goes on the struct",
                ));
            }
            match is_skipped && (rename.is_some() || with.is_some()) {
                true => Err(option.error("a field with `skip` is not sent, so it takes no other option")),
                false => Ok(()),
            }
        });
        errors.keep(parsed);
    }
    let name = rename.unwrap_or_else(|| LitStr::new(&ident.unraw().to_string(), ident.span()));
    Some(Field {
        vis: &source.vis,
        ident,
        ty: &source.ty,
        name,
        with,
        serde: source
            .attrs
            .iter()
            .find(|attr| changes_what_serde_writes(attr)),
        is_skipped,
    })
}

fn options(attrs: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attrs.iter().filter(|attr| attr.path().is_ident("tuple"))
}

/// Serde's other options may be meant for a derive such as that of a JSON schema.
fn changes_what_serde_writes(attribute: &Attribute) -> bool {
    let changes = ["with", "serialize_with", "deserialize_with", "skip"];
    let is_change = |token| matches!(token, proc_macro2::TokenTree::Ident(it) if changes.iter().any(|name| it == name));
    attribute.path().is_ident("serde")
        && (attribute.meta.require_list())
            .is_ok_and(|list| list.tokens.clone().into_iter().any(is_change))
}
