//! Which tables a snapshot reads, and in what order.

use std::cmp::Reverse;
use std::time::Duration;

use db2stream_config::{ConnectorSettings, RowCountOrder, SnapshotIsolation, SnapshotSettings};
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{
    ChangeBatch, Code, Error, Lsn, Result, SchemaChange, SchemaChangeKind, Shutdown,
    SnapshotMarker, SnapshotNotice, TableId, now_ns,
};
use db2stream_state::{SnapshotShape, TableProgress};

use crate::dispatch;
use crate::limits::Limits;

/// A table with fewer rows is read by one statement, with no look at its key or its statistics.
const SMALL_TABLE_ROWS: usize = 1000;
const TABLES_PER_COUNT: usize = 32;
/// For fewer tables, the counting would save less than its connection costs.
const LEAST_TABLES_TO_COUNT: usize = 8;
const COUNT_LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// The connector, as a snapshot that is being read needs it. All calls come from the caller's thread.
pub trait Host {
    /// Takes rows of one table, and leaves the batch empty. `progress` covers them and no others.
    fn deliver(
        &mut self,
        slot: usize,
        rows: &mut ChangeBatch,
        progress: TableProgress,
    ) -> Result<()>;

    /// Has the progress so far stored as soon as Kafka has its rows. The reading goes on meanwhile.
    fn store(&mut self) -> Result<()>;

    fn notify(&mut self, notice: SnapshotNotice) -> Result<()>;

    /// Db2 has turned down a statement on this table. An error ends the snapshot.
    fn note_busy(&mut self, slot: usize) -> Result<()>;

    /// Waits before another try, or gives the error back if there is to be none.
    fn wait_after(&mut self, error: Error) -> Result<()>;

    /// What had failed has now succeeded.
    fn recovered(&mut self);
}

/// The tables of one snapshot, in Debezium's order.
pub struct Snapshot {
    pub(crate) settings: ConnectorSettings,
    pub(crate) tables: Vec<SnapshotTable>,
    pub(crate) position: Lsn,
    /// For `source.change_lsn`, which only the rows of a blocking snapshot have.
    pub intent: Option<Lsn>,
    /// Whether an earlier run has sent rows of this snapshot.
    pub(crate) is_resumed: bool,
}

/// A table, and how it is to be read.
pub(crate) struct SnapshotTable {
    pub slot: usize,
    pub source: SourceTable,
    /// A user's SELECT.
    pub statement: Option<String>,
    /// Whether a signal asked for the table. Its failure must not stop the connector.
    pub may_fail: bool,
    pub earlier: Option<TableProgress>,
    pub size: Option<u64>,
    pub is_small: bool,
}

impl Snapshot {
    /// Takes those of the slots and tables that `snapshot.include.collection.list` allows.
    pub fn of<'a>(
        settings: &ConnectorSettings,
        candidates: impl IntoIterator<Item = (usize, &'a SourceTable)>,
        position: Lsn,
    ) -> Result<Self> {
        let mut included = Vec::new();
        for (slot, source) in candidates {
            if settings.snapshot.includes(&source.table.id)? {
                included.push((slot, source, None));
            }
        }
        Self::new(settings, included, position, false)
    }

    /// Takes all these tables.
    pub fn of_all<'a>(
        settings: &ConnectorSettings,
        tables: impl IntoIterator<Item = (usize, &'a SourceTable)>,
        position: Lsn,
    ) -> Result<Self> {
        let tables = tables.into_iter().map(|(slot, it)| (slot, it, None));
        Self::new(settings, tables, position, false)
    }

    /// Takes all these tables, each with the SELECT that a signal gave for it, if any.
    pub fn requested<'a>(
        settings: &ConnectorSettings,
        tables: impl IntoIterator<Item = (usize, &'a SourceTable, Option<&'a str>)>,
        position: Lsn,
    ) -> Result<Self> {
        Self::new(settings, tables, position, true)
    }

    fn new<'a>(
        settings: &ConnectorSettings,
        tables: impl IntoIterator<Item = (usize, &'a SourceTable, Option<&'a str>)>,
        position: Lsn,
        may_fail: bool,
    ) -> Result<Self> {
        let mut ranked = Vec::new();
        for (slot, source, requested) in tables {
            let id = &source.table.id;
            let statement = requested.or(settings.snapshot.select_override(id));
            let subject = SnapshotTable {
                slot,
                source: source.clone(),
                statement: statement.map(str::to_owned),
                may_fail,
                earlier: None,
                size: None,
                is_small: false,
            };
            ranked.push((
                (settings.tables.include_order(id)?, id.to_string()),
                subject,
            ));
        }
        ranked.sort_by(|(left, _), (right, _)| left.cmp(right));
        Ok(Self {
            settings: settings.clone(),
            tables: ranked.into_iter().map(|(_, table)| table).collect(),
            position,
            intent: None,
            is_resumed: false,
        })
    }

    /// Goes on from what earlier runs of this same snapshot have stored for the tables.
    pub fn resume<'a>(&mut self, stored: impl Fn(&TableId) -> Option<&'a TableProgress>) {
        for table in &mut self.tables {
            let begun = stored(&table.source.table.id).filter(|progress| progress.has_begun());
            table.earlier = begun
                .filter(|progress| table.shape().has_digest(progress.shape))
                .cloned();
            if begun.is_some() && table.earlier.is_none() {
                table
                    .starts_over("its definition, its columns, its row filters or its select override have changed");
            }
        }
        let earlier = self
            .tables
            .iter()
            .filter_map(|table| table.earlier.as_ref());
        let rows: u64 = earlier.map(|progress| progress.rows).sum();
        self.is_resumed = rows > 0;
        if self.is_resumed {
            tracing::info!("The snapshot continues behind the {rows} rows that it has sent.");
        }
    }

    pub fn slots(&self) -> impl Iterator<Item = usize> {
        self.tables.iter().map(|table| table.slot)
    }

    /// Whether [`Self::lock_definitions`] is asked for. As in Debezium, the lower levels lock nothing.
    pub fn wants_locks(settings: &SnapshotSettings) -> bool {
        use SnapshotIsolation::{Exclusive, RepeatableRead};
        settings.locks_definitions && matches!(settings.isolation, RepeatableRead | Exclusive)
    }

    /// Holds up DDL on the tables while `read` looks at the catalog.
    pub fn lock_definitions<T>(
        &self,
        connection: &mut Connection,
        read: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        connection.set_lock_timeout(Some(self.settings.snapshot.lock_timeout))?;
        connection.set_autocommit(false)?;
        // An override may be there because the user has no right to the table itself.
        for table in self.tables.iter().filter(|table| table.statement.is_none()) {
            let id = &table.source.table.id;
            let locked = connection.lock_definition(id);
            locked.map_err(|error| table.in_context(error.of_table(id)))?;
        }
        let value = read(connection)?;
        connection.commit()?;
        connection.set_autocommit(true)?;
        connection.set_lock_timeout(None)?;
        Ok(value)
    }

    /// One for each table. When no rows follow, the last announcement ends the snapshot.
    pub fn announcements(&self, rows_follow: bool) -> Vec<(usize, SchemaChange)> {
        let changes = self.tables.iter().enumerate().map(|(index, table)| {
            let is_last = !rows_follow && index + 1 == self.tables.len();
            let change = SchemaChange {
                kind: SchemaChangeKind::Create,
                commit: self.position,
                snapshot: Some(if is_last {
                    SnapshotMarker::Last
                } else {
                    SnapshotMarker::True
                }),
                time_ns: now_ns(),
            };
            (table.slot, change)
        });
        changes.collect()
    }

    /// Sends every row that is still to be sent. The rows are read on connections of their own.
    pub fn read(mut self, shutdown: &Shutdown, host: &mut impl Host) -> Result<()> {
        self.find_small_tables(shutdown)?;
        if let Some(order) = self.settings.snapshot.row_count_order {
            let connection = &mut Connection::open(&self.settings.database, shutdown)?;
            for table in (self.tables.iter_mut()).filter(|it| !it.is_done() && !it.is_small) {
                table.size = match table.measure(connection, true) {
                    // Reading the table meets the error again, and knows what to do about it.
                    Err(error) if error.is_permanent() => None,
                    Err(error) if table.may_fail && error.code() == Code::Db2Busy => None,
                    size => size.map_err(|error| table.in_context(error))?,
                };
            }
            match order {
                RowCountOrder::Ascending => self.tables.sort_by_key(|table| table.size),
                RowCountOrder::Descending => self.tables.sort_by_key(|table| Reverse(table.size)),
            }
        }
        dispatch::read(&self, shutdown, host)
    }

    /// This only saves statements. Reading a table meets any error again, and knows what to do about it.
    fn find_small_tables(&mut self, shutdown: &Shutdown) -> Result<()> {
        let is_plain = |it: &&mut SnapshotTable| it.earlier.is_none() && it.statement.is_none();
        let mut tables = Vec::from_iter(self.tables.iter_mut().filter(is_plain));
        if tables.len() < LEAST_TABLES_TO_COUNT {
            return Ok(());
        }
        let most = SMALL_TABLE_ROWS.min(Limits::of(&self.settings.snapshot).chunk_rows);
        let mut connection = match Connection::open(&self.settings.database, shutdown) {
            Err(error) if error.is_transient() => return Ok(()),
            opened => opened?,
        };
        if (connection.limit_lock_waits(COUNT_LOCK_TIMEOUT)).is_err() {
            return Ok(());
        }
        for lot in tables.chunks_mut(TABLES_PER_COUNT) {
            let ids = Vec::from_iter(lot.iter().map(|it| &it.source.table.id));
            let counts = match connection.count_first_rows(&ids, most) {
                Ok(counts) => counts,
                Err(error) if error.is_permanent() || error.code() == Code::Db2Busy => continue,
                Err(_) => break,
            };
            for (table, count) in lot.iter_mut().zip(counts) {
                table.is_small = count < most as u64;
                table.size = table.is_small.then_some(count);
            }
        }
        Ok(())
    }
}

impl SnapshotTable {
    pub(crate) fn shape(&self) -> SnapshotShape<'_> {
        let predicates = self.source.row_filter.predicates();
        SnapshotShape {
            table: &self.source.table,
            record_key: &self.source.record_key,
            read_columns: &self.source.read_columns,
            statement: self.statement.as_deref(),
            predicates: predicates.map(|(target, it)| (target, it.sql())).collect(),
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.earlier
            .as_ref()
            .is_some_and(|progress| progress.remaining.is_empty())
    }

    /// The catalog's statistics, or failing those a count if it is worth the scan.
    pub(crate) fn measure(
        &self,
        connection: &mut Connection,
        may_count: bool,
    ) -> Result<Option<u64>> {
        let id = &self.source.table.id;
        match connection.estimate_rows(id)? {
            None if may_count && self.statement.is_none() => connection.count_rows(id).map(Some),
            estimate => Ok(estimate),
        }
    }

    pub(crate) fn starts_over(&self, reason: &str) {
        let id = &self.source.table.id;
        tracing::warn!("The snapshot of {id} starts over, because {reason}.");
    }

    pub(crate) fn in_context(&self, error: Error) -> Error {
        error.context(format!("cannot snapshot {}", self.source.table.id))
    }
}
