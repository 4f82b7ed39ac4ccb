//! What commands and the REST API do with a connector's stored checkpoint.

pub mod forecast;
mod inspection;
pub(crate) mod offsets;
pub(crate) mod tables;
