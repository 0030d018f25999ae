//! A spout or bolt in Java.

use std::path::PathBuf;

use serde_json::Value as Json;
use storm_core::Component;

use super::{Foreign, ForeignBolt, ForeignSpout};

/// A Java class that is an `ISpout`, `IBolt`, `IBasicBolt` or `IWindowedBolt`. It runs on Storm
/// only. A struct with `#[bolt]` or `#[spout]`, and no `impl`, declares its streams.
///
/// ```
/// use storm_cluster::JavaClass;
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Word {
///     word: Text,
/// }
///
/// #[spout(output = Word)]
/// struct Words;
///
/// let class = JavaClass::new("com.example.WordSpout").arg("en").arg(500).jar("lib/words.jar");
/// let mut t = TopologyBuilder::new();
/// let words: StreamRef<Word> = t.spout("words", class.spout(Words)).output();
/// ```
#[doc(alias = "JavaObject")]
#[derive(Clone, Debug)]
#[must_use]
pub struct JavaClass {
    pub(super) name: String,
    pub(super) args: Vec<Json>,
    pub(super) jars: Vec<PathBuf>,
    pub(super) integer_fields: Vec<String>,
}

impl JavaClass {
    /// The class with this binary name, such as `com.example.Outer$Inner`.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            args: Vec::new(),
            jars: Vec::new(),
            integer_fields: Vec::new(),
        }
    }

    /// Adds an argument of the public constructor. A number serves for any numeric parameter that
    /// it fits, text for a `String` or an enum, and a list for a `List`, an array or `Fields`.
    pub fn arg(mut self, value: impl Into<Json>) -> Self {
        self.args.push(value.into());
        self
    }

    /// Adds the files of a jar to the topology's: the one that holds the class, and those that it
    /// needs. A class that the cluster already has needs none.
    pub fn jar(mut self, path: impl Into<PathBuf>) -> Self {
        self.jars.push(path.into());
        self
    }

    /// Gives a bolt the input field of this name as an `Integer`, for code that calls
    /// `getInteger`. Otherwise a Rust integer is a `Long`.
    pub fn integer_field(mut self, name: impl Into<String>) -> Self {
        self.integer_fields.push(name.into());
        self
    }

    /// A bolt with the streams and options of `declaration`.
    pub fn bolt<D: Component>(self, declaration: D) -> ForeignBolt<D> {
        ForeignBolt::new(Foreign::Java(self), declaration)
    }

    /// A spout with the streams and options of `declaration`.
    pub fn spout<D: Component>(self, declaration: D) -> ForeignSpout<D> {
        ForeignSpout::new(Foreign::Java(self), declaration)
    }
}
