//! How generated code estimates the heap memory of one field of a tuple.
//!
//! A field may have any type, so `(&&&&TypeOf::<T>::NEW).estimated_heap_bytes(field)` takes the best way that
//! `T` allows: method lookup tries the traits below in order, with one borrow less each time.

mod walk;

use std::any::Any;
use std::mem::needs_drop;
use std::sync::Arc;

use serde::Serialize;

use super::codec::TypeOf;
use super::{Text, Tuple};

/// A tuple and its replay copy may own one payload. More owners mean a table that all tuples
/// share, which no bound on a queue would make smaller.
const MOST_OWNERS: usize = 2;
const LARGE_STRUCT: usize = 1024;

/// For types that are made of tuples, or that may be shared.
pub trait SizeByParts<T> {
    /// The field's bytes on the heap.
    fn estimated_heap_bytes(&self, field: &T) -> usize;
}

impl<T: Tuple> SizeByParts<T> for &&&TypeOf<T> {
    #[inline]
    fn estimated_heap_bytes(&self, field: &T) -> usize {
        field.estimated_heap_bytes()
    }
}

impl<T: Tuple> SizeByParts<Option<T>> for &&&TypeOf<Option<T>> {
    #[inline]
    fn estimated_heap_bytes(&self, field: &Option<T>) -> usize {
        field.as_ref().map_or(0, T::estimated_heap_bytes)
    }
}

impl<T: Tuple> SizeByParts<Vec<T>> for &&&TypeOf<Vec<T>> {
    #[inline]
    fn estimated_heap_bytes(&self, field: &Vec<T>) -> usize {
        of_vec(field, T::estimated_heap_bytes)
    }
}

impl<T: Serialize + ?Sized> SizeByParts<Arc<T>> for &&&TypeOf<Arc<T>> {
    #[inline]
    fn estimated_heap_bytes(&self, field: &Arc<T>) -> usize {
        match Arc::strong_count(field) {
            ..=MOST_OWNERS => walk::size(&**field),
            _ => 0,
        }
    }
}

/// For types that show their content to serde.
pub trait SizeBySerde<T> {
    /// The field's bytes on the heap.
    fn estimated_heap_bytes(&self, field: &T) -> usize;
}

impl<T: Serialize + 'static> SizeBySerde<T> for &&TypeOf<T> {
    #[inline]
    fn estimated_heap_bytes(&self, field: &T) -> usize {
        of_common(field).unwrap_or_else(|| walk::size(field))
    }
}

/// For buffers without serde.
pub trait SizeByBytes<T> {
    /// The field's bytes on the heap.
    fn estimated_heap_bytes(&self, field: &T) -> usize;
}

impl<T: AsRef<[u8]> + 'static> SizeByBytes<T> for &TypeOf<T> {
    #[inline]
    fn estimated_heap_bytes(&self, field: &T) -> usize {
        of_common(field).unwrap_or_else(|| field.as_ref().len())
    }
}

/// For all other types, such as a parameter without bounds.
pub trait SizeByType<T> {
    /// The field's bytes on the heap.
    fn estimated_heap_bytes(&self, field: &T) -> usize;
}

impl<T: 'static> SizeByType<T> for TypeOf<T> {
    #[inline]
    fn estimated_heap_bytes(&self, field: &T) -> usize {
        of_common(field).unwrap_or(0)
    }
}

/// The exact size of the commonest types. The compiler keeps only the branch of `T`.
#[inline]
fn of_common<T: 'static>(field: &T) -> Option<usize> {
    #[inline]
    fn of<U: 'static>(field: &dyn Any, size: impl Fn(&U) -> usize) -> Option<usize> {
        let optional = || Some(field.downcast_ref::<Option<U>>()?.as_ref().map_or(0, &size));
        field.downcast_ref().map(&size).or_else(optional)
    }
    if !needs_drop::<T>() {
        return Some(0);
    }
    of(field, of_text)
        .or_else(|| of(field, String::capacity))
        .or_else(|| of(field, Vec::<u8>::capacity))
}

#[inline]
pub(super) fn of_text(text: &Text) -> usize {
    match text.is_heap_allocated() {
        true => text.capacity(),
        false => 0,
    }
}

#[inline]
pub(super) fn of_vec<T>(items: &Vec<T>, of_item: impl Fn(&T) -> usize) -> usize {
    let own = items.capacity() * size_of::<T>();
    match needs_drop::<T>() {
        true => own + items.iter().map(of_item).sum::<usize>(),
        false => own,
    }
}

/// What a tuple counts for in a budget of bytes. The bounds in tuples already cover small
/// structs, so for one without heap this is a constant zero.
#[inline(always)]
pub(crate) fn budgeted_size<T: Tuple>(tuple: &T) -> usize {
    match size_of::<T>() {
        ..LARGE_STRUCT => tuple.estimated_heap_bytes(),
        own => own + tuple.estimated_heap_bytes(),
    }
}

pub(crate) const fn can_have_size<T>() -> bool {
    needs_drop::<T>() || size_of::<T>() >= LARGE_STRUCT
}
