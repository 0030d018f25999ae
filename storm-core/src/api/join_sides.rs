//! The types that let a join grow by one stream at a time.

use super::join::JoinInput;
use crate::tuple::{Text, Tuple};

/// One stream of a join: its tuple, in an `Option` if it is joined by `left`.
pub trait Side: 'static {
    type Tuple: 'static;
    /// How a row shows it.
    type Ref<'a>;

    fn of_row(input: Option<&JoinInput>) -> Self::Ref<'_>;
}

impl<T: Tuple> Side for T {
    type Tuple = T;
    type Ref<'a> = &'a T;

    fn of_row(input: Option<&JoinInput>) -> &T {
        input.expect("a row has every inner side").tuple()
    }
}

impl<T: Tuple> Side for Option<T> {
    type Tuple = T;
    type Ref<'a> = Option<&'a T>;

    fn of_row(input: Option<&JoinInput>) -> Option<&T> {
        input.map(JoinInput::tuple)
    }
}

#[diagnostic::on_unimplemented(
    message = "a join takes at most six streams",
    label = "join the rest to the output of this one"
)]
pub trait Append<Next> {
    type Longer;
}

macro_rules! append {
    ($($side:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<$($side,)* Next> Append<Next> for ($($side,)*) {
            type Longer = ($($side,)* Next);
        }
    };
}
append!(A);
append!(A B);
append!(A B C);
append!(A B C D);
append!(A B C D E);

#[diagnostic::on_unimplemented(
    message = "a key of type `{Self}` cannot be joined to one of type `{First}`",
    label = "expected a key that holds `{First}`, as the join's first stream has"
)]
pub trait JoinsWith<First> {}

#[diagnostic::do_not_recommend]
impl<K> JoinsWith<K> for K {}
#[diagnostic::do_not_recommend]
impl<K> JoinsWith<Option<K>> for K {}
#[diagnostic::do_not_recommend]
impl<K> JoinsWith<K> for Option<K> {}
#[diagnostic::do_not_recommend]
impl JoinsWith<Text> for String {}
#[diagnostic::do_not_recommend]
impl JoinsWith<String> for Text {}
