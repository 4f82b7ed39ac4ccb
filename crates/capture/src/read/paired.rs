//! A change as pairing gives it.

use db2stream_db2::replication::Reach;
use db2stream_model::{Lsn, Operation, Row, Targets};

/// One change, before its commit time is known.
#[derive(Clone, Copy)]
pub(crate) struct Paired<'a> {
    pub slot: usize,
    pub commit: Lsn,
    /// The INTENTSEQ of its last CD row.
    pub intent: Lsn,
    pub cd_rows: u8,
    pub operation: Operation<Row<'a>>,
    pub reach: Reach,
}

#[inline]
pub(super) fn reach(before: Targets, after: Targets) -> Reach {
    Reach {
        before,
        after,
        unsure: Targets::NONE,
    }
}

pub(super) fn update<'a>(before: Option<Row<'a>>, after: Row<'a>) -> Operation<Row<'a>> {
    Operation::Update {
        before,
        after,
        old_key_taken: false,
    }
}
