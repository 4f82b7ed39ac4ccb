//! JavaScript, on QuickJS with the language's own objects and nothing of the host's.

mod convert;
mod engine;
mod exception;
mod host;
mod literals;

#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, Weak};

use self::engine::Engine;
use crate::{Failure, Limits, Value};

/// What a script is called as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// Its last value is the result. It sees [`crate::VARIABLES`] much as Graal.js shows them.
    Expression,
    /// It defines `transform(record)`. The second argument, which the script does not get, names
    /// the fields of the record's value that are rows.
    Record,
    /// It defines `transformField(value, name, topic)`.
    Field,
}

impl Entry {
    pub fn function(self) -> Option<&'static str> {
        match self {
            Self::Expression => None,
            Self::Record => Some("transform"),
            Self::Field => Some("transformField"),
        }
    }
}

pub struct Source {
    pub text: String,
    pub entry: Entry,
    /// The script's `options`.
    pub options: Vec<(String, String)>,
    /// The keys of `hmac`, by name. They never enter the engine.
    pub secrets: Vec<(String, String)>,
    pub limits: Limits,
}

/// A checked script. Clones share it, and each thread's engine for it.
#[derive(Clone)]
pub struct Script(Arc<Source>);

thread_local! {
    static ENGINES: RefCell<Vec<(Weak<Source>, Engine)>> = const { RefCell::new(Vec::new()) };
}

impl Script {
    /// Compiles it, and runs what stands outside its functions. The error quotes it in backticks.
    pub fn new(source: Source) -> Result<Self, String> {
        // Checked first, so that no error quotes a file that is no script.
        if let Some(name) = (source.entry.function()).filter(|name| !source.text.contains(name)) {
            return Err(format!("the script has no function {name}; define it"));
        }
        literals::refuse_rounded_numbers(&source.text)?;
        match Engine::new(&source) {
            Ok(_) => Ok(Self(Arc::new(source))),
            Err(Failure { cause, remedy }) => {
                let (first, rest) = remedy.trim_end_matches('.').split_at(1);
                Err(format!("{cause}; {}{rest}", first.to_lowercase()))
            }
        }
    }

    pub fn entry(&self) -> Entry {
        self.0.entry
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// JavaScript's `undefined` comes back as [`Value::Unknown`].
    pub fn call(&self, arguments: &[Value]) -> Result<Value, Failure> {
        ENGINES.with_borrow_mut(|engines| {
            engines.retain(|(source, _)| source.strong_count() > 0);
            let source = Arc::downgrade(&self.0);
            let engine = match engines.iter().position(|(known, _)| known.ptr_eq(&source)) {
                Some(at) => engines.swap_remove(at).1,
                None => Engine::new(&self.0)?,
            };
            // After a failure the engine is dropped, with whatever the script has left in it.
            let result = engine.call(&self.0, arguments)?;
            engines.push((source, engine));
            Ok(result)
        })
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Script").field(&self.0.entry).finish()
    }
}
