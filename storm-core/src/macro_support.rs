//! What generated code refers to. None of it is part of the stable API.

pub use crate::tuple::codec::{
    Portable, Probe, ViaPostcard, ViaValue, all_or_nothing, decode, encode, from_value,
    one_per_field, refuse_local, to_value,
};
