//! The checkpoint, held against what the catalog, the control tables and the CD tables say now.

mod definitions;
mod detector;
mod finding;
mod idle;
mod newest_commits;
mod reinits;
mod retention;
mod rules;

pub use definitions::{CatalogChanges, UnknownTable};
pub use detector::GapDetector;
pub use finding::Finding;
pub use idle::{IdleChecks, ROUND_INTERVAL};
pub use newest_commits::NewestCommits;
pub(crate) use reinits::Reinits;
pub use retention::{Loss, loss_after};
