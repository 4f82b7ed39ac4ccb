//! What a poll asks of the control tables, in rows that do not grow with the number of quiet tables.

use db2stream_model::{Lsn, Result, TableId, Value};

use super::{Bound, Control, Registration};
use crate::replication::at_width;
use crate::sql::{COMMITTED, position};
use crate::{Connection, Isolation, qualified};

/// The registrations with a CD_NEW_SYNCHPOINT from this commit on, the inactive ones, and those of the named tables.
pub struct Recent<'a> {
    pub from: Lsn,
    pub named: Vec<&'a TableId>,
}

impl Recent<'_> {
    /// The statement always has this many markers for names, so that Db2 compiles it once.
    pub const MOST_NAMED: usize = 16;
}

/// `None` stands for a table that was not asked, or has no value.
#[derive(Default)]
pub struct Summary {
    /// IBMSNAP_RESTART.MAX_COMMITSEQ, which Capture commits together with the CD rows.
    pub last_captured: Option<Lsn>,
    pub first_captured: Option<Lsn>,
    /// The furthest that any subscriber allows pruning.
    pub furthest_prune_point: Option<Lsn>,
}

impl Control {
    /// Some of [`Self::registrations`], without views.
    pub fn recent_registrations(
        &self,
        connection: &mut Connection,
        recent: &Recent<'_>,
        bound: Bound,
    ) -> Result<Vec<Registration>> {
        let from = at_width(recent.from, bound.commit.as_bytes().len())?;
        let markers = ["?"; Recent::MOST_NAMED].join(", ");
        let condition = format!(
            "AND (R.CD_NEW_SYNCHPOINT >= ? OR R.STATE <> 'A' OR R.SOURCE_TABLE IN ({markers})) "
        );
        let names = (recent.named.iter().map(|id| id.name.as_str())).chain(std::iter::repeat(" "));
        let mut parameters = vec![Value::Bytes(from.as_bytes())];
        parameters.extend((names.take(Recent::MOST_NAMED)).map(|it| Value::Text(it.as_bytes())));
        let isolation = Isolation::UncommittedRead;
        self.read_registrations(connection, isolation, (&condition, &parameters))
    }

    /// One statement on IBMSNAP_RESTART and IBMSNAP_PRUNE_SET, as far as they may be read.
    pub fn summary(
        &self,
        connection: &mut Connection,
        reads_restart: bool,
        reads_prune_sets: bool,
    ) -> Result<Summary> {
        let mut summary = Summary::default();
        let Summary {
            last_captured,
            first_captured,
            furthest_prune_point,
        } = &mut summary;
        let mut asked = Vec::new();
        if reads_restart {
            asked.push((last_captured, "MAX_COMMITSEQ", &self.restart));
            asked.push((first_captured, "CAPTURE_FIRST_SEQ", &self.restart));
        }
        if reads_prune_sets {
            asked.push((furthest_prune_point, "SYNCHPOINT", &self.prune_sets));
        }
        let columns =
            Vec::from_iter(asked.iter().map(|(_, column, table)| {
                format!("(SELECT MAX({column}) FROM {})", qualified(table))
            }));
        if !columns.is_empty() {
            let columns = columns.join(", ");
            let sql = format!("SELECT {columns} FROM SYSIBM.SYSDUMMY1 {COMMITTED}");
            let rows = connection.query(&sql, &[]).map_err(|error| {
                error.context(format!(
                    "cannot read {} and {}",
                    self.restart, self.prune_sets
                ))
            })?;
            for (at, (value, ..)) in asked.into_iter().enumerate() {
                *value = position(rows.row(0), at)?;
            }
        }
        Ok(summary)
    }
}
