//! Tuples whose fields are known only at run time.

use std::fmt;

use serde::de::DeserializeOwned;

use super::{Fields, Text, Tuple, Value, ValueError, codec, heap};

/// A tuple whose fields are known only at run time, read by name or by position.
///
/// ```
/// use storm_core::{DynTuple, Fields, Value};
///
/// let fields = Fields::new(["word", "count"]);
/// let tuple = DynTuple::new(&fields, [Value::from("storm"), Value::from(3)])?;
/// assert_eq!(tuple.get::<u64>("count")?, 3);
/// assert_eq!(tuple.value(0).and_then(Value::as_str), Some("storm"));
/// # Ok::<(), storm_core::ValueError>(())
/// ```
#[derive(Clone, PartialEq)]
#[doc(alias = "TupleImpl")]
pub struct DynTuple {
    fields: Fields,
    values: Vec<Value>,
}

impl DynTuple {
    /// A tuple with these fields.
    ///
    /// # Errors
    /// Unless there is one value for each field.
    pub fn new(
        fields: &Fields,
        values: impl IntoIterator<Item: Into<Value>>,
    ) -> Result<Self, ValueError> {
        Self::from_values(values.into_iter().map(Into::into).collect(), fields)
    }

    /// The fields and values of any tuple.
    ///
    /// # Errors
    /// As [`Tuple::to_values`].
    pub fn from_tuple<T: Tuple>(tuple: &T) -> Result<Self, ValueError> {
        let fields = tuple.own_fields().cloned().or_else(T::fields);
        Self::from_values(tuple.to_values()?, &fields.unwrap_or_default())
    }

    /// A typed tuple, whose fields are looked up here by name. Other fields are ignored.
    ///
    /// # Errors
    /// If a field is missing, or holds a value of another type.
    pub fn to_tuple<T: Tuple>(&self) -> Result<T, ValueError> {
        let fields = T::fields().unwrap_or_else(|| self.fields.clone());
        let values = fields.iter().map(|name| self.require(name).cloned());
        T::from_values(values.collect::<Result<_, _>>()?, &fields)
    }

    /// The key that groups dynamic tuples by the field called `name`.
    pub fn field(name: impl Into<String>) -> DynField {
        DynField {
            name: name.into().into(),
        }
    }

    /// A field, by name or position, as any serde type.
    ///
    /// # Errors
    /// If there is no such field, or it holds a value of another type.
    #[doc(alias = "getStringByField", alias = "getString")]
    pub fn get<V: DeserializeOwned>(&self, field: impl FieldIndex) -> Result<V, ValueError> {
        let position = self.position(field)?;
        let value = self.values[position].clone();
        value
            .into_serde()
            .map_err(|error| error.in_field(self.fields.name(position)))
    }

    /// A field, by name or position, as it is.
    #[doc(alias = "getValue", alias = "getValueByField")]
    pub fn value(&self, field: impl FieldIndex) -> Option<&Value> {
        self.values.get(field.position_in(&self.fields)?)
    }

    /// The names of the fields.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// The values, in the order of the fields.
    pub fn values(&self) -> &[Value] {
        &self.values
    }

    /// Takes the values out.
    pub fn into_values(self) -> Vec<Value> {
        self.values
    }

    pub(super) fn require(&self, name: &str) -> Result<&Value, ValueError> {
        Ok(&self.values[self.position(name)?])
    }

    fn position(&self, field: impl FieldIndex) -> Result<usize, ValueError> {
        field.position_in(&self.fields).ok_or_else(|| {
            ValueError::new(format_args!("no field `{field}` among {:?}", self.fields))
        })
    }
}

impl fmt::Debug for DynTuple {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(self.fields.iter().zip(&self.values))
            .finish()
    }
}

#[diagnostic::do_not_recommend]
impl Tuple for DynTuple {
    const LOCAL: bool = false;

    fn fields() -> Option<Fields> {
        None
    }

    fn estimated_heap_bytes(&self) -> usize {
        heap::of_vec(&self.values, Value::estimated_heap_bytes)
    }

    fn own_fields(&self) -> Option<&Fields> {
        Some(&self.fields)
    }

    fn encode(&self, out: &mut Vec<u8>) -> Result<(), ValueError> {
        codec::all_or_nothing(out, |out| {
            let mut fields = self.fields.iter().zip(&self.values);
            fields.try_for_each(|(name, value)| {
                value.encode(out).map_err(|error| error.in_field(name))
            })
        })
    }

    fn decode(input: &mut &[u8], fields: &Fields) -> Result<Self, ValueError> {
        let values = fields
            .iter()
            .map(|name| Value::decode(input).map_err(|error| error.in_field(name)));
        Self::from_values(values.collect::<Result<_, _>>()?, fields)
    }

    fn to_values(&self) -> Result<Vec<Value>, ValueError> {
        Ok(self.values.clone())
    }

    fn from_values(values: Vec<Value>, fields: &Fields) -> Result<Self, ValueError> {
        if values.len() != fields.len() {
            return Err(fields.wrong_arity(values.len()));
        }
        Ok(Self {
            fields: fields.clone(),
            values,
        })
    }
}

/// A field of a [`DynTuple`] as a [`Key`](super::Key). Made by [`DynTuple::field`].
#[derive(Clone, Debug)]
pub struct DynField {
    pub(super) name: Text,
}

/// A field's name or its position.
pub trait FieldIndex: sealed::Locate {}

impl FieldIndex for &str {}
impl FieldIndex for &String {}
impl FieldIndex for usize {}

mod sealed {
    use super::Fields;

    pub trait Locate: std::fmt::Display {
        fn position_in(&self, fields: &Fields) -> Option<usize>;
    }

    impl Locate for &str {
        fn position_in(&self, fields: &Fields) -> Option<usize> {
            fields.position(self)
        }
    }

    impl Locate for &String {
        fn position_in(&self, fields: &Fields) -> Option<usize> {
            fields.position(self)
        }
    }

    impl Locate for usize {
        fn position_in(&self, fields: &Fields) -> Option<usize> {
            (*self < fields.len()).then_some(*self)
        }
    }
}
