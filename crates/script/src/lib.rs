//! Runs the scripts of transforms: JavaScript on QuickJS, and a subset of Groovy.
//!
//! - A script reaches no file, socket or clock that waits, and has limits on time, stack and memory.
//! - No value loses a digit on its way in or out.
//! - A [`Failure`] quotes the script at most, and never a value that the script was given.
//! - An engine is made when a thread first runs a script, and belongs to that thread.
//!
//! The crate knows neither settings nor tables.

mod groovy;
mod javascript;
mod number;
mod value;

use std::time::Duration;

pub use groovy::{Groovy, Matcher};
pub use javascript::{Entry, Script, Source};
pub use value::{Fields, Value, Width};

/// The variables of Debezium's scripted transforms, in the order in which they are passed.
pub const VARIABLES: [&str; 6] = [
    "key",
    "value",
    "keySchema",
    "valueSchema",
    "topic",
    "header",
];

/// What one run of a script may take.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// CPU time, so that a stalled machine fails no script.
    pub time: Duration,
    /// In bytes.
    pub memory: usize,
}

/// Why a script gave no result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub cause: String,
    pub remedy: &'static str,
}

/// The `condition` of a filter, or the `topic.expression` of a router.
#[derive(Clone, Debug)]
pub enum Expression {
    Groovy(Groovy),
    JavaScript(Script),
}

impl Expression {
    /// Takes the values of [`VARIABLES`].
    pub fn evaluate(&self, variables: [Value; 6]) -> Result<Value, Failure> {
        match self {
            Self::Groovy(groovy) => groovy.evaluate(variables),
            Self::JavaScript(script) => script.call(&variables),
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Groovy(groovy) => groovy.text(),
            Self::JavaScript(script) => script.text(),
        }
    }
}

impl Failure {
    fn new(cause: impl Into<String>, remedy: &'static str) -> Self {
        let cause = cause.into();
        Self { cause, remedy }
    }

    fn out_of_memory(limit: usize) -> Self {
        Self::new(
            format!("the script needs more than {limit} bytes of memory"),
            "Have it build and keep less, or raise the transform's script.memory.bytes.",
        )
    }
}
