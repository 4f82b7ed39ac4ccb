//! Records as Kafka Connect sees them, with an expression wherever Connect would hold a value.

mod node;
mod schema;
mod unknown;

pub(crate) use node::{Expr, Node};
pub(crate) use schema::{Kind, Logical, SNAPSHOT_MARKER, Schema, Unknown};

/// Every record of one kind, before it is encoded.
#[derive(Clone, Debug)]
pub(crate) struct Draft {
    pub topic: String,
    pub partition: Option<i32>,
    /// `None` has neither a value nor a schema. A null with a schema is a [`Node`].
    pub key: Option<Node>,
    pub value: Option<Node>,
    pub headers: Vec<(String, Node)>,
}
