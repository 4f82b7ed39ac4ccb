//! The SQL for the tables that ASN Capture maintains: its register, its unit-of-work table and
//! the change-data (CD) tables.

mod change_table;
mod commit_search;
mod control;
mod filtered_changes;
mod newest_rows;
mod page;
mod page_union;
mod predicates;
mod prune_set;
mod samples;

pub use change_table::ChangeTable;
pub use commit_search::CommitSearch;
pub use control::{
    Bound, CommitTime, Control, PrunePoints, Recent, Registration, Summary, ViewPart,
};
pub use filtered_changes::Reach;
pub use page::{CdOperation, CdRow, Page, PageLimit, PageRequest, PageStart};
pub use page_union::PageUnion;
pub use predicates::check_row_filters;
pub use prune_set::allow_pruning;
pub use samples::Sample;

use db2stream_model::{Error, Lsn, Result};

/// A position at the width that a column stores. Db2 pads the shorter side of a comparison with
/// blanks on the right, so positions of different widths would not compare by value.
fn at_width(position: Lsn, width: usize) -> Result<Lsn> {
    position.at_width(width).ok_or_else(|| {
        Error::permanent(
            format!("position {position} does not fit the {width}-byte positions of Capture's tables"),
            "Check that the stored offset belongs to this database, and that all of Capture's tables were migrated to the same width.",
        )
    })
}
