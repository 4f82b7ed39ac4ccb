//! Capture's control tables: the register, the units of work, and what tells of pruning.

mod bound;
mod history;
mod prune_points;
mod recent;
mod views;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use db2stream_config::Platform;
use db2stream_model::{Error, Lsn, Result, Row, Rows, TableId, Value};

pub use self::bound::Bound;
pub use self::prune_points::PrunePoints;
pub use self::recent::{Recent, Summary};
pub use self::views::ViewPart;
use super::at_width;
use crate::catalog::Dialect;
use crate::inspection::{Obstacle, captures_booleans};
use crate::sql::{COMMITTED, name, nanoseconds, position, table_at, text};
use crate::{Connection, Isolation, qualified};

/// A source table's row in the register, with the catalog's stamps for it and its CD table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    pub source: TableId,
    pub change_table: TableId,
    /// `A` is active, `I` inactive and `S` stopped by an error.
    pub state: String,
    /// Capture's message number for state `S`.
    pub state_info: String,
    pub before_image_prefix: Option<String>,
    /// Whether an update is stored as a delete and an insert.
    pub splits_updates: bool,
    /// CD_OLD_SYNCHPOINT: capture is unbroken from here on.
    pub oldest: Option<Lsn>,
    /// CD_NEW_SYNCHPOINT: the newest commit in the CD table, where Capture maintains it.
    pub newest: Option<Lsn>,
    /// False when the source table lacks DATA CAPTURE CHANGES.
    pub is_logged: bool,
    /// False when that lacks INCLUDE LONGVAR COLUMNS. z/OS has no such clause, and needs none.
    pub logs_long_columns: bool,
    pub obstacle: Option<Obstacle>,
    /// When the CD table was created, or the source table if that is newer. `None` without a CD table.
    pub change_table_created: Option<i64>,
    /// When the source table and the CD table were last altered. `None` for one that does not exist.
    pub altered: [Option<i64>; 2],
    /// For a view, the tables beneath it. `change_table` is then the first of its CD views.
    pub view_parts: Vec<ViewPart>,
}

impl Registration {
    /// What decides how the table is read, as opposed to how far it has been captured.
    pub fn shape(&self) -> impl PartialEq {
        (
            &self.change_table,
            &self.state,
            (self.is_logged, self.logs_long_columns, self.obstacle),
            &self.before_image_prefix,
            self.splits_updates,
            self.change_table_created,
            self.altered,
            Vec::from_iter(self.view_parts.iter().map(|part| &part.change_view)),
        )
    }

    pub fn is_view(&self) -> bool {
        !self.view_parts.is_empty()
    }

    /// Whether Capture is writing the table's changes to a CD table that exists.
    pub fn is_capturing(&self) -> bool {
        let both_exist = self.altered[0].is_some() && self.change_table_created.is_some();
        self.state == "A" && self.is_logged && self.obstacle.is_none() && both_exist
    }
}

/// When a transaction committed, in nanoseconds since 1970 UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommitTime {
    pub commit: Lsn,
    pub time_ns: i64,
}

/// The control tables of one capture schema.
pub struct Control {
    register: TableId,
    units_of_work: TableId,
    restart: TableId,
    prune_control: TableId,
    prune_sets: TableId,
    signals: TableId,
    trace: TableId,
    includes_views: bool,
    is_restart_off_limits: AtomicBool,
}

impl Control {
    pub fn new(schema: &str) -> Self {
        Self {
            register: TableId::new(schema, "IBMSNAP_REGISTER"),
            units_of_work: TableId::new(schema, "IBMSNAP_UOW"),
            restart: TableId::new(schema, "IBMSNAP_RESTART"),
            prune_control: TableId::new(schema, "IBMSNAP_PRUNCNTL"),
            prune_sets: TableId::new(schema, "IBMSNAP_PRUNE_SET"),
            signals: TableId::new(schema, "IBMSNAP_SIGNAL"),
            trace: TableId::new(schema, "IBMSNAP_CAPTRACE"),
            includes_views: false,
            is_restart_off_limits: AtomicBool::new(false),
        }
    }

    /// Whether registered views are told of like tables.
    #[must_use]
    pub fn with_views(self, includes_views: bool) -> Self {
        Self {
            includes_views,
            ..self
        }
    }

    /// The registered tables, and if they are asked for, the views. It waits for no lock, and so can
    /// show what is then rolled back.
    pub fn registrations(&self, connection: &mut Connection) -> Result<Vec<Registration>> {
        self.read_registrations(connection, Isolation::UncommittedRead, ("", &[]))
    }

    /// The same as it is committed. `None` during DDL on any of the tables, and on z/OS, where this
    /// would wait for Capture.
    pub fn committed_registrations(
        &self,
        connection: &mut Connection,
        timeout: Duration,
    ) -> Result<Option<Vec<Registration>>> {
        match connection.platform() {
            Platform::Luw => connection.unless_locked(timeout, |it| {
                self.read_registrations(it, COMMITTED, ("", &[]))
            }),
            Platform::Zos => Ok(None),
        }
    }

    fn read_registrations(
        &self,
        connection: &mut Connection,
        isolation: Isolation,
        (condition, parameters): (&str, &[Value<'_>]),
    ) -> Result<Vec<Registration>> {
        let Dialect {
            tables,
            schema,
            name,
            created,
            altered,
            source_altered,
            ..
        } = Dialect::of(connection);
        let organization = match connection.platform() {
            Platform::Luw => ", S.TABLEORG",
            Platform::Zos => "",
        };
        let sql = format!(
            "SELECT R.SOURCE_OWNER, R.SOURCE_TABLE, R.CD_OWNER, R.CD_TABLE, R.STATE, R.STATE_INFO, \
                    R.BEFORE_IMG_PREFIX, R.CD_OLD_SYNCHPOINT, R.CD_NEW_SYNCHPOINT, \
                    C.{created}, {source_altered}, C.{altered}, \
                    R.CHG_UPD_TO_DEL_INS, S.DATACAPTURE, S.{created}{organization} \
             FROM {} R \
             LEFT JOIN {tables} S ON S.{schema} = R.SOURCE_OWNER AND S.{name} = R.SOURCE_TABLE \
             LEFT JOIN {tables} C ON C.{schema} = R.CD_OWNER AND C.{name} = R.CD_TABLE \
             WHERE R.GLOBAL_RECORD <> 'Y' AND R.SOURCE_VIEW_QUAL = 0 AND R.CD_TABLE IS NOT NULL \
             {condition}{isolation}",
            qualified(&self.register)
        );
        let rows = (connection.query(&sql, parameters))
            .map_err(|error| error.context(format!("cannot read {}", self.register)))?;
        let mut all = rows.iter().map(registration).collect::<Result<Vec<_>>>()?;
        if self.includes_views {
            all.extend(self.view_registrations(connection, &all, isolation)?);
        }
        Ok(all)
    }

    /// The registered tables that this server's Capture passes over for a BOOLEAN column.
    pub fn tables_with_booleans(&self, connection: &mut Connection) -> Result<HashSet<TableId>> {
        if captures_booleans(connection)? {
            return Ok(HashSet::new());
        }
        let sql = format!(
            "SELECT R.SOURCE_OWNER, R.SOURCE_TABLE FROM {} R JOIN SYSCAT.COLUMNS C \
               ON C.TABSCHEMA = R.SOURCE_OWNER AND C.TABNAME = R.SOURCE_TABLE WHERE C.TYPENAME = 'BOOLEAN' {}",
            qualified(&self.register),
            Isolation::UncommittedRead
        );
        let rows = self.query_register(connection, &sql)?;
        Ok(rows.iter().map(|row| table_at(row, 0)).collect())
    }

    /// By registered table and index, the columns of each unique index other than the primary key's.
    pub fn unique_indexes(
        &self,
        connection: &mut Connection,
    ) -> Result<HashMap<TableId, HashMap<TableId, Vec<String>>>> {
        let [select, condition] = Dialect::of(connection).registered_unique_indexes;
        // What seems to be gone is read again under CS.
        let (register, isolation) = (qualified(&self.register), Isolation::UncommittedRead);
        let sql = format!("{select} JOIN {register} R ON {condition} {isolation}");
        let mut tables = HashMap::<_, HashMap<_, Vec<_>>>::new();
        for row in self.query_register(connection, &sql)?.iter() {
            let indexes = tables.entry(table_at(row, 0));
            let index = TableId::new(name(row, 3), name(row, 2));
            indexes
                .or_default()
                .entry(index)
                .or_default()
                .push(name(row, 4));
        }
        Ok(tables)
    }

    /// Where Capture began at its last cold start.
    pub fn first_captured(&self, connection: &mut Connection) -> Result<Option<Lsn>> {
        let sql = format!(
            "SELECT CAPTURE_FIRST_SEQ FROM {} {COMMITTED}",
            qualified(&self.restart)
        );
        let rows = connection
            .query(&sql, &[])
            .map_err(|error| error.context(format!("cannot read {}", self.restart)))?;
        rows.iter().next().map_or(Ok(None), |row| position(row, 0))
    }

    /// The times of up to `limit` commits from `from` on, in order.
    pub fn commit_times(
        &self,
        connection: &mut Connection,
        from: Lsn,
        bound: Bound,
        limit: usize,
    ) -> Result<Vec<CommitTime>> {
        let page = self.read_units(connection, "", from, bound, limit)?;
        Ok(page.0)
    }

    /// Like [`Self::commit_times`], with a row for each commit. It has the cells IBMSNAP_AUTHID,
    /// IBMSNAP_UOWID, IBMSNAP_AUTHTKN and IBMSNAP_REJ_CODE.
    pub fn units_of_work(
        &self,
        connection: &mut Connection,
        from: Lsn,
        bound: Bound,
        limit: usize,
    ) -> Result<(Vec<CommitTime>, Rows)> {
        let details = ", IBMSNAP_AUTHID, IBMSNAP_UOWID, IBMSNAP_AUTHTKN, IBMSNAP_REJ_CODE";
        self.read_units(connection, details, from, bound, limit)
    }

    fn read_units(
        &self,
        connection: &mut Connection,
        details: &str,
        from: Lsn,
        bound: Bound,
        limit: usize,
    ) -> Result<(Vec<CommitTime>, Rows)> {
        let sql = format!(
            "SELECT IBMSNAP_COMMITSEQ, IBMSNAP_LOGMARKER{details} FROM {} \
             WHERE IBMSNAP_COMMITSEQ >= ? AND IBMSNAP_COMMITSEQ <= ? ORDER BY IBMSNAP_COMMITSEQ \
             FETCH FIRST {limit} ROWS ONLY {COMMITTED}",
            qualified(&self.units_of_work)
        );
        let from = at_width(from, bound.commit.as_bytes().len())?;
        let range = [
            Value::Bytes(from.as_bytes()),
            Value::Bytes(bound.commit.as_bytes()),
        ];
        let rows = connection.query(&sql, &range).map_err(|error| {
            error.context(format!(
                "cannot read commit times from {}",
                self.units_of_work
            ))
        })?;
        let (mut times, mut units) = (Vec::with_capacity(rows.len()), Rows::default());
        for row in rows.iter() {
            if let (Some(commit), Some(local_ns)) = (position(row, 0)?, nanoseconds(row, 1)) {
                times.push(CommitTime {
                    commit,
                    time_ns: local_ns.saturating_sub(bound.utc_offset_ns),
                });
                if !details.is_empty() {
                    units.push_row(row.cells(2, row.width()));
                }
            }
        }
        Ok((times, units))
    }

    fn query_register(&self, connection: &mut Connection, sql: &str) -> Result<Rows> {
        connection
            .query(sql, &[])
            .map_err(|error: Error| error.context(format!("cannot read {}", self.register)))
    }
}

fn registration(row: Row<'_>) -> Result<Registration> {
    Ok(Registration {
        source: table_at(row, 0),
        change_table: table_at(row, 2),
        state: name(row, 4),
        state_info: name(row, 5),
        before_image_prefix: Some(name(row, 6)).filter(|prefix| !prefix.is_empty()),
        splits_updates: name(row, 12) == "Y",
        oldest: position(row, 7)?,
        newest: position(row, 8)?,
        is_logged: text(row, 13).is_none_or(|flag| !matches!(flag.trim(), "N" | "")),
        logs_long_columns: name(row, 13) == "L" || row.get(15) == Value::Absent,
        obstacle: (name(row, 15) == "C").then_some(Obstacle::ColumnOrganized),
        change_table_created: nanoseconds(row, 9)
            .map(|created| created.max(nanoseconds(row, 14).unwrap_or(created))),
        altered: [nanoseconds(row, 10), nanoseconds(row, 11)],
        view_parts: Vec::new(),
    })
}
