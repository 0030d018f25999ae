//! Tuples: the records that flow between components, their fields, values and keys.

pub(crate) mod codec;
mod dynamic;
mod error;
mod fields;
pub(crate) mod heap;
pub(crate) mod key;
mod value;
mod wire;

/// A string that keeps up to 24 bytes inline. As a field for words and ids it saves
/// the allocation that a `String` costs per tuple.
pub use compact_str::CompactString as Text;
pub use dynamic::{DynField, DynTuple, FieldIndex};
pub use error::ValueError;
pub use fields::Fields;
pub use key::{Field, Key};
/// Makes a struct with named fields a [`Tuple`](trait@Tuple).
///
/// The struct must be `Clone`, and each field must implement serde's `Serialize` and
/// `Deserialize`; the struct itself need not. Each field also gets a [`Field`] constant
/// to group by, named like the field in upper case and as visible as the field.
///
/// - `#[tuple(rename = "name")]` on a field sets the name that Storm knows it by.
/// - `#[tuple(skip)]` on a field leaves it out of the stream's fields, so it needs no serde. Like with serde's
///   `skip`, it has its `Default` wherever the tuple has been encoded: on Storm, and after a checkpoint.
/// - `#[tuple(with = "module")]` on a field uses that module's `serialize` and `deserialize`, like serde's `with`.
/// - `#[tuple(local)]` on the struct says that it never leaves the process. Its fields
///   then need no serde, and a topology that uses it cannot be submitted to Storm.
///
/// ```
/// use storm_core::{Text, Tuple};
///
/// #[derive(Clone, Tuple)]
/// struct WordCount {
///     word: Text,
///     #[tuple(rename = "wordCount")]
///     count: u64,
/// }
///
/// #[derive(Clone, Tuple)]
/// #[tuple(local)]
/// struct Request {
///     reply: std::sync::mpsc::Sender<u64>,
/// }
///
/// assert_eq!(WordCount::WORD.name(), "word");
/// assert_eq!(WordCount::COUNT.name(), "wordCount");
/// ```
pub use storm_macros::Tuple;
pub use value::Value;
pub(crate) use value::encoder::{encode_key, encode_readable};

/// A record on a stream. Get it with [`#[derive(Tuple)]`](derive@Tuple), or use
/// [`DynTuple`] when the fields are known only at run time.
#[doc(alias = "Values", alias = "ITuple")]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple",
    label = "streams carry structs that derive `Tuple`",
    note = "add `#[derive(Clone, Tuple)]` to it, or wrap it in a struct that has it"
)]
pub trait Tuple: Clone + Send + 'static {
    /// Whether the type is `#[tuple(local)]`, so that its codec methods return errors.
    #[doc(hidden)]
    const LOCAL: bool;

    /// Whether the type is [`NoOutput`]. Being a constant, it spares the compiler the code of a stream.
    #[doc(hidden)]
    const IS_NO_OUTPUT: bool = false;

    /// The names of the fields, in order. `None` for [`DynTuple`], whose type does not say.
    fn fields() -> Option<Fields>;

    /// About how many bytes the tuple owns on the heap. Queues use it to bound their memory.
    ///
    /// The derived estimate sees strings, buffers, other tuples and whatever a field would
    /// serialize, and samples long collections. It leaves out what is behind a lock, a field
    /// that is an `Arc` with more than two owners, and the other types of a local tuple.
    #[inline]
    fn estimated_heap_bytes(&self) -> usize {
        0
    }

    /// The fields of this very tuple, if its type has none.
    #[doc(hidden)]
    fn own_fields(&self) -> Option<&Fields> {
        None
    }

    /// Appends the self-delimiting encoding. After an error `out` is as it was.
    #[doc(hidden)]
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), ValueError>;

    /// Reads one tuple of a stream with these `fields`, and advances `input` past it.
    #[doc(hidden)]
    fn decode(input: &mut &[u8], fields: &Fields) -> Result<Self, ValueError>;

    /// The fields as plain values, in order.
    ///
    /// # Errors
    /// If the tuple is local, or a field has no exact [`Value`].
    fn to_values(&self) -> Result<Vec<Value>, ValueError>;

    /// Builds a tuple of a stream with these `fields` from its values, by position.
    #[doc(hidden)]
    fn from_values(values: Vec<Value>, fields: &Fields) -> Result<Self, ValueError>;
}

mod no_output {
    /// What a component emits when it declares no stream. It has no values, so nothing can be emitted.
    // The compiler shows this name to whoever emits without having declared an output.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum WriteOutputEqualsTypeInTheAttribute {}
}
#[doc(hidden)]
pub use no_output::WriteOutputEqualsTypeInTheAttribute;
pub use no_output::WriteOutputEqualsTypeInTheAttribute as NoOutput;

#[diagnostic::do_not_recommend]
impl Tuple for NoOutput {
    const LOCAL: bool = false;
    const IS_NO_OUTPUT: bool = true;

    fn fields() -> Option<Fields> {
        Some(Fields::default())
    }

    fn encode(&self, _: &mut Vec<u8>) -> Result<(), ValueError> {
        match *self {}
    }

    fn decode(_: &mut &[u8], fields: &Fields) -> Result<Self, ValueError> {
        Self::from_values(Vec::new(), fields)
    }

    fn to_values(&self) -> Result<Vec<Value>, ValueError> {
        match *self {}
    }

    fn from_values(_: Vec<Value>, _: &Fields) -> Result<Self, ValueError> {
        Err(ValueError::new("the component declares no output"))
    }
}
