//! Bolts that take each input's key from its fields grouping, so that a key has one task.

use std::any::{Any, TypeId, type_name};

use super::error::BuildError;
use super::error::BuildErrorKind::InvalidGrouping;
use super::grouping::Grouping;
use super::spec::{ComponentSpec, InputSpec};
use crate::channel::Batch;
use crate::store::{StateKey, canonical};
use crate::tuple::key::{Comparable, CompareField, KeySample, is_plain, is_reordered_set};
use crate::tuple::{DynTuple, Key, Value, ValueError};
use crate::unwind::catch;

/// The key of each record of a batch, in order.
pub(crate) type EachKey<K> = Vec<Result<K, ValueError>>;

/// What a keyed bolt gets beside each input: a [`StateKey`], or [`KeyBytes`].
pub(crate) trait InputKey: Sized + Send + 'static {
    /// Why `input` cannot give such keys, in words that follow "subscribes to a stream".
    fn mismatch(input: &InputSpec) -> Option<String>;

    /// The keys of a batch that came by `input` to one of `tasks` tasks, before any conversion.
    fn read(input: &InputSpec, batch: &Batch, tasks: usize) -> EachKey<Self>;

    /// The canonical bytes that route it.
    fn to_bytes(&self) -> Result<Vec<u8>, ValueError>;

    /// Samples the batch's keys. Gives an error if two are equal but would be kept apart.
    fn sample(
        bolt: &ComponentSpec,
        input: usize,
        batch: &Batch,
        keys: &EachKey<Self>,
        tasks: usize,
    ) -> Option<String>;
}

impl<K: StateKey> InputKey for K {
    fn to_bytes(&self) -> Result<Vec<u8>, ValueError> {
        canonical(self)
    }

    fn mismatch(input: &InputSpec) -> Option<String> {
        let own = type_name::<K>();
        match &input.key {
            Some(key) if key.is_dynamic() || key.value_type().0 == TypeId::of::<K>() => None,
            Some(key) => Some(format!(
                "by a key of type `{}`, but its own key is `{own}`",
                key.value_type().1
            )),
            None if Value::Null.into_serde::<K>().is_ok() => None,
            None => Some(format!(
                "without a key, but its own key is `{own}`: group by `fields`, or make the key `()`"
            )),
        }
    }

    fn read(input: &InputSpec, batch: &Batch, tasks: usize) -> EachKey<K> {
        match (&input.key, &input.grouping) {
            (Some(key), Grouping::Fields(names) | Grouping::PartialKey(names))
                if key.is_dynamic() =>
            {
                (batch.records::<DynTuple>().iter())
                    .map(|(tuple, _)| dynamic_key(tuple, names, tasks))
                    .collect()
            }
            (Some(key), _) => {
                let mut keys = EachKey::<K>::with_capacity(batch.len());
                key.read_values(batch, &mut keys);
                keys
            }
            (None, _) => vec![Value::Null.into_serde(); batch.len()],
        }
    }

    fn sample(
        bolt: &ComponentSpec,
        _: usize,
        _: &Batch,
        keys: &EachKey<K>,
        tasks: usize,
    ) -> Option<String> {
        let is_wanted = bolt.can_separate_equal_keys(tasks) && bolt.key_sample.wants(keys.len());
        is_wanted.then(|| (bolt.key_sample).check(keys.iter().flatten().map(Comparable::hashed)))?
    }
}

fn dynamic_key<K: StateKey>(
    tuple: &DynTuple,
    names: &[String],
    tasks: usize,
) -> Result<K, ValueError> {
    let value: Value = match names {
        [name] => tuple.get(name.as_str())?,
        _ => {
            let values = names.iter().map(|name| tuple.get(name.as_str()));
            Value::List(values.collect::<Result<_, _>>()?)
        }
    };
    let routed_by = canonical(&value)?;
    let key: K = value.into_serde()?;
    // The key must have the bytes that routed its tuple. Otherwise two tasks could get the same
    // key, and both would write it.
    if canonical(&key)? == routed_by {
        return Ok(key);
    }
    let remedy = match is_reordered_set(&key, &routed_by) {
        true if tasks == 1 => return Ok(key),
        true => {
            "its set came as a list, whose order counts, so make it with `Value::from_serde` or use one task"
        }
        false => "send it in the form that this type writes",
    };
    let own = type_name::<K>();
    Err(ValueError::new(format_args!(
        "it would change as a `{own}`: {remedy}"
    )))
}

/// A key in canonical form, for a bolt that only compares keys. Equal values of different types
/// are equal here. It is empty for an input that is not grouped by fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct KeyBytes(pub(crate) Vec<u8>);

impl InputKey for KeyBytes {
    fn to_bytes(&self) -> Result<Vec<u8>, ValueError> {
        Ok(self.0.clone())
    }

    fn mismatch(_: &InputSpec) -> Option<String> {
        None
    }

    /// Samples with one task too: keys are compared as bytes, so two forms of one never meet.
    fn sample(
        bolt: &ComponentSpec,
        input: usize,
        batch: &Batch,
        _: &EachKey<Self>,
        _: usize,
    ) -> Option<String> {
        (bolt.inputs[input].key.as_ref()?).sample_fields(batch, &bolt.key_sample)
    }

    fn read(input: &InputSpec, batch: &Batch, _: usize) -> EachKey<Self> {
        match &input.key {
            Some(key) => key.read_bytes(batch),
            None => vec![Ok(Self::default()); batch.len()],
        }
    }
}

/// The [`Key`] of a fields grouping, erased once per batch.
pub(crate) trait ReadKeys: Send + Sync {
    fn value_type(&self) -> (TypeId, &'static str);

    /// Whether the stream carries [`DynTuple`]s, whose keys have a type only when they arrive.
    fn is_dynamic(&self) -> bool;

    /// Pushes a hash for each record. `reject` gets the index of each that has none, and why.
    fn hash_all(&self, batch: &Batch, hashes: &mut Vec<u64>, reject: &mut dyn FnMut(usize, String));

    /// Fills `keys`, which is an [`EachKey`] of the value's type.
    fn read_values(&self, batch: &Batch, keys: &mut dyn Any);

    fn read_bytes(&self, batch: &Batch) -> EachKey<KeyBytes>;

    fn sample_fields(&self, batch: &Batch, sample: &KeySample) -> Option<String>;
}

pub(crate) struct KeyOf<T, K> {
    key: K,
    sampled_fields: Vec<CompareField<T>>,
}

impl<T, K: Key<T>> KeyOf<T, K> {
    pub(crate) fn new(key: K) -> Self {
        let sampled_fields = key.fields_to_sample();
        Self {
            key,
            sampled_fields,
        }
    }
}

impl<T: 'static, K: Key<T>> ReadKeys for KeyOf<T, K> {
    fn value_type(&self) -> (TypeId, &'static str) {
        (TypeId::of::<K::Value>(), type_name::<K::Value>())
    }

    fn is_dynamic(&self) -> bool {
        TypeId::of::<T>() == TypeId::of::<DynTuple>()
    }

    fn hash_all(
        &self,
        batch: &Batch,
        hashes: &mut Vec<u64>,
        reject: &mut dyn FnMut(usize, String),
    ) {
        let records = batch.records::<T>().iter().enumerate();
        hashes.extend(records.map(|(index, (tuple, _))| {
            contained(|| self.key.hash(tuple)).unwrap_or_else(|error| {
                reject(index, error.to_string());
                0
            })
        }));
    }

    fn read_values(&self, batch: &Batch, keys: &mut dyn Any) {
        let keys = keys.downcast_mut::<EachKey<K::Value>>();
        let records = batch.records::<T>().iter();
        keys.expect("`build` has compared the types of the keys")
            .extend(records.map(|(tuple, _)| contained(|| self.key.value(tuple))));
    }

    fn read_bytes(&self, batch: &Batch) -> EachKey<KeyBytes> {
        let read = |tuple| {
            let mut bytes = Vec::new();
            self.key.write_bytes(tuple, &mut bytes)?;
            Ok(KeyBytes(bytes))
        };
        let records = batch.records::<T>().iter();
        records
            .map(|(tuple, _)| contained(|| read(tuple)))
            .collect()
    }

    fn sample_fields(&self, batch: &Batch, sample: &KeySample) -> Option<String> {
        let tuples = batch.records::<T>().iter().map(|(tuple, _)| tuple);
        sample.check_fields(&self.sampled_fields, tuples)
    }
}

#[inline(always)]
fn contained<K>(read: impl FnOnce() -> Result<K, ValueError>) -> Result<K, ValueError> {
    catch(read).unwrap_or_else(|panic| Err(ValueError::new(format_args!("panicked: {}", panic.0))))
}

/// [`InputKey::mismatch`] of a bolt's key.
pub(crate) type KeyCheck = fn(&InputSpec) -> Option<String>;

impl ComponentSpec {
    /// Makes `build` check that every input brings a key `K`, and each key to one task.
    pub(crate) fn take_keys_from_grouping<K: InputKey>(&mut self) {
        self.key_check = Some(K::mismatch);
        self.samples_keys = !is_plain::<K>();
    }

    /// Whether equal keys could be kept apart. That takes several tasks, because within one, state
    /// and windows compare keys by their own `==`.
    fn can_separate_equal_keys(&self, tasks: usize) -> bool {
        self.samples_keys && tasks > 1
    }

    /// Adds the keys that a task has loaded to the sample, as another form of one may be sent to
    /// another task. Gives an error if the sample has such a pair already.
    pub(crate) fn sample_stored_keys<'a, K: StateKey>(
        &self,
        keys: impl Iterator<Item = &'a K>,
        tasks: usize,
    ) -> Option<String> {
        (self.can_separate_equal_keys(tasks))
            .then(|| self.key_sample.check(keys.map(Comparable::hashed)))?
    }
}

/// Checks the inputs of a bolt with `tasks` tasks, if it takes keys from them.
pub(crate) fn check(
    bolt: &ComponentSpec,
    tasks: usize,
    components: &[ComponentSpec],
) -> Result<(), BuildError> {
    let Some(mismatch) = bolt.key_check else {
        return Ok(());
    };
    for input in bolt.data_inputs() {
        let problem = if tasks > 1 && !matches!(input.grouping, Grouping::Fields(_)) {
            Some(format!(
                "with a grouping other than `fields`, which would spread a key over its {tasks} tasks"
            ))
        } else {
            mismatch(input)
        };
        if let Some(problem) = problem {
            let source = &components[input.source];
            let problem = format!(
                "subscribes to stream `{}` of `{}` {problem}",
                source.streams[input.stream].id, source.id
            );
            return Err(BuildError::at(InvalidGrouping, &bolt.id, problem));
        }
    }
    Ok(())
}
