//! Turns CD tables into one ordered stream of changes, and finds what may be missing from it.
//!
//! - `catalog` follows the register and the tables' definitions, `gaps` holds them against the
//!   checkpoint, and `read` returns batches. What is done about a [`Finding`] is for the caller.
//! - The bound is read first; each CD table is then paged up to it with closed cursors, so memory
//!   and handles stay bounded whatever the backlog, transaction size or table count.
//! - Changes leave in (COMMITSEQ, INTENTSEQ) order across the tables of a window.
//! - A batch ends after a whole change, and is returned only after a gap check that followed its reading.
//! - A table's position moves only by a look into its CD table, whatever CD_NEW_SYNCHPOINT says.

mod catalog;
mod gaps;
mod read;

pub use catalog::{CapturedTable, CapturedTables};
pub use gaps::{
    CatalogChanges, Finding, GapDetector, IdleChecks, Loss, NewestCommits, ROUND_INTERVAL,
    UnknownTable, loss_after,
};
pub use read::{Batch, ChangeReader, Step};
