//! What a connector is read from, and what for.

use crate::reader::Reader;

/// The two sets of keys that make one connector.
pub(crate) struct Sources {
    pub worker: Reader,
    pub connector: Reader,
}

/// What the settings are wanted for, which decides what must be among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Run,
    /// Nothing is stored, so no Kafka setting is read.
    Tail,
    /// What `run` could be given besides the files, the brokers and the name, may be missing.
    Validate,
}
