//! A component written as one `async fn`.

mod expand;
mod parse;

use proc_macro2::TokenStream;

use super::options::Options;
use super::{Function, Kind, validate};
use crate::support::{Core, Errors};

pub(super) fn component(
    kind: Kind,
    function: Function,
    mut options: Options,
    core: &Core,
    errors: &mut Errors,
) -> TokenStream {
    validate::generics(kind, &function.signature.generics, errors);
    let parameters = parse::parameters(kind, &function.signature, &mut options, errors);
    expand::component(kind, function, &parameters, &options, core)
}
