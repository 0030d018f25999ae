//! What each parameter of a function component is for.

use quote::format_ident;
use syn::{
    Attribute, FnArg, GenericArgument, Ident, Pat, PatType, PathArguments, PathSegment, Signature,
    Type,
};

use crate::component::Kind;
use crate::component::options::Options;
use crate::prototype::Travel;
use crate::support::Errors;

pub(super) enum Parameter {
    Input(Type),
    Output(Type),
    Context,
    Setting(Setting),
}

pub(super) struct Setting {
    /// `#[shared]` or `#[transient]`.
    pub(super) marks: Vec<Attribute>,
    pub(super) name: Ident,
    /// The type behind the reference.
    pub(super) ty: Type,
}

pub(super) struct Parameters {
    pub(super) list: Vec<Parameter>,
    /// False after a mistake that would make a call of the function a second one.
    pub(super) callable: bool,
}

/// Sorts the parameters, and takes the output's type from them unless `options` has one.
pub(super) fn parameters(
    kind: Kind,
    signature: &Signature,
    options: &mut Options,
    errors: &mut Errors,
) -> Parameters {
    if signature.asyncness.is_none() {
        errors.add(
            signature.fn_token,
            format!("a {kind} function must be an `async fn`"),
        );
    }
    let before = errors.count();
    let mut list = Vec::new();
    for (position, argument) in signature.inputs.iter().enumerate() {
        let FnArg::Typed(argument) = argument else {
            continue;
        };
        let parameter = classify(
            kind == Kind::Bolt && position == 0,
            position,
            argument,
            errors,
        );
        let mark = argument
            .attrs
            .iter()
            .find(|attr| Travel::named_by(attr).is_some());
        if let Some(mark) = mark.filter(|_| !matches!(parameter, Parameter::Setting(_))) {
            errors.add(
                mark,
                "only a setting, such as `limit: &u64`, can be marked so",
            );
        }
        if let Parameter::Output(ty) = &parameter {
            if list
                .iter()
                .any(|earlier| matches!(earlier, Parameter::Output(_)))
            {
                errors.add(
                    &argument.ty,
                    "only the output is `&mut`: for several streams declare `streams(..)`, and for state of its own write a struct",
                );
            } else {
                declare_output(kind, ty, options, errors);
            }
        }
        list.push(parameter);
    }
    let has_output = list
        .iter()
        .any(|parameter| matches!(parameter, Parameter::Output(_)));
    match kind {
        Kind::Bolt if !matches!(list.first(), Some(Parameter::Input(_))) => errors.add(
            &signature.ident,
            "a bolt function takes its input as the first parameter, such as `word: Word`",
        ),
        Kind::Spout if !has_output && errors.count() == before => errors.add(
            &signature.ident,
            "a spout function needs a parameter to emit on, such as `out: &mut SpoutOutput<Word>`",
        ),
        _ => {}
    }
    Parameters {
        list,
        callable: errors.count() == before,
    }
}

fn classify(
    may_be_input: bool,
    position: usize,
    argument: &PatType,
    errors: &mut Errors,
) -> Parameter {
    let setting = |ty: &Type| {
        let name = match &*argument.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("setting_{position}"),
        };
        let marks = argument
            .attrs
            .iter()
            .filter(|attr| Travel::named_by(attr).is_some());
        Parameter::Setting(Setting {
            marks: marks.cloned().collect(),
            name,
            ty: ty.clone(),
        })
    };
    match ungrouped(&argument.ty) {
        Type::Reference(to) if to.mutability.is_some() => Parameter::Output((*to.elem).clone()),
        Type::Reference(to)
            if last_segment(&to.elem).is_some_and(|last| last.ident == "TaskContext") =>
        {
            Parameter::Context
        }
        Type::Reference(to) if may_be_input => {
            errors.add(to.and_token, "a bolt owns its input: remove the `&`");
            Parameter::Input((*to.elem).clone())
        }
        Type::Reference(to) => setting(&to.elem),
        ty if may_be_input => Parameter::Input(ty.clone()),
        ty => {
            errors.add(
                ty,
                "take this by reference: the output is `&mut`, while a setting and the `TaskContext` are `&`",
            );
            setting(ty)
        }
    }
}

fn declare_output(kind: Kind, ty: &Type, options: &mut Options, errors: &mut Errors) {
    let (single, collector) = match kind {
        Kind::Bolt => ("Output", "Collector"),
        Kind::Spout => ("SpoutOutput", "SpoutCollector"),
    };
    let last = last_segment(ty);
    let named = |name: &str| last.is_some_and(|last| last.ident == name);
    let is_port = ["Output", "RichOutput", "SpoutOutput"]
        .into_iter()
        .any(named);
    if !options.streams.is_empty() {
        if is_port {
            errors.add(
                ty,
                format!("with `streams(..)`, the output's type is `{collector}<Self>`"),
            );
        }
        return;
    }
    if options.output.is_none() {
        options.output = last
            .filter(|_| is_port)
            .and_then(first_type_argument)
            .cloned();
    }
    if options.output.is_none() || (is_port && !named(single)) {
        errors.add(
            ty,
            format!("expected `{single}<Type>`, or `{collector}<Self>` along with `#[{kind}(streams(..))]`"),
        );
    }
}

/// Looks through the invisible group around a `$ty` of a declarative macro.
pub(super) fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        _ => ty,
    }
}

pub(super) fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match ungrouped(ty) {
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

fn first_type_argument(segment: &PathSegment) -> Option<&Type> {
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else {
        return None;
    };
    match arguments.args.first()? {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    }
}
