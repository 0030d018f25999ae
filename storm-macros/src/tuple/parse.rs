use syn::ext::IdentExt;
use syn::{Attribute, Data, DeriveInput, Fields, Ident, LitStr, Type, Visibility};

use crate::support::Errors;

pub(super) struct Tuple<'a> {
    pub(super) input: &'a DeriveInput,
    /// Also set for an item that cannot be a tuple, whose stand-in impl needs no fields.
    pub(super) local: bool,
    pub(super) fields: Vec<Field<'a>>,
}

pub(super) struct Field<'a> {
    pub(super) vis: &'a Visibility,
    pub(super) ident: &'a Ident,
    pub(super) ty: &'a Type,
    /// The name on the stream, spanned on where it was given.
    pub(super) name: LitStr,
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
            let fields = data
                .fields
                .iter()
                .filter_map(|source| field(source, errors))
                .collect();
            return Tuple {
                input,
                local,
                fields,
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
    }
}

fn field<'a>(source: &'a syn::Field, errors: &mut Errors) -> Option<Field<'a>> {
    let ident = source.ident.as_ref()?;
    let mut rename = None;
    for attr in options(&source.attrs) {
        let parsed = attr.parse_nested_meta(|option| {
            if !option.path.is_ident("rename") {
                return Err(option.error(
                    "a field's only option is `#[tuple(rename = \"name\")]`; `local` goes on the struct",
                ));
            }
            match rename.replace(option.value()?.parse()?) {
                Some(_) => Err(option.error("this field is already renamed")),
                None => Ok(()),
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
    })
}

fn options(attrs: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attrs.iter().filter(|attr| attr.path().is_ident("tuple"))
}
