//! Writes the files that are generated from the table of keys.

mod reference;
mod schema;

pub use reference::reference_markdown;
pub use schema::json_schema;
