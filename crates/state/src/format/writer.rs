//! The claim by which a process says that it is now the connector's writer.

use serde_json::{Value, json};

const ID: &str = "id";
const TRANSACTIONAL_ID: &str = "transactional_id";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Writer {
    /// New with each start.
    pub id: String,
    /// `None` unless it writes exactly once.
    pub transactional_id: Option<String>,
}

impl Writer {
    pub fn encode(&self) -> String {
        json!({ID: self.id, TRANSACTIONAL_ID: self.transactional_id}).to_string()
    }

    pub fn decode(value: &[u8]) -> Option<Self> {
        let members: Value = serde_json::from_slice(value).ok()?;
        Some(Self {
            id: members[ID].as_str()?.to_owned(),
            transactional_id: members[TRANSACTIONAL_ID].as_str().map(str::to_owned),
        })
    }
}
