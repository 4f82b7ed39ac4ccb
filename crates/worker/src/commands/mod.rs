//! What commands and the REST API do with a connector's stored checkpoint while it does not run.

pub mod forecast;
pub(crate) mod gaps;
mod inspection;
pub(crate) mod offsets;
