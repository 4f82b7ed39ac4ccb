//! A reading thread: one connection, and one job after another. It decides nothing.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender};

use db2stream_config::SnapshotIsolation;
use db2stream_db2::{Boundaries, Connection, Cursor, Isolation, KeyOrder, Selection};
use db2stream_model::{
    Change, ChangeBatch, Error, Key, KeyRange, Operation, Result, Row, Rows, Shutdown,
    SnapshotMarker,
};
use parking_lot::Mutex;

use crate::limits::Limits;
use crate::privacy::public_columns;
use crate::progress_bar;
use crate::ranges::{Segment, Step};
use crate::snapshot::{Snapshot, SnapshotTable};

#[derive(Clone)]
pub(crate) struct Job {
    /// The table's place in the snapshot.
    pub table: usize,
    pub segment: Segment,
    pub order: Option<Arc<KeyOrder>>,
    pub time_ns: i64,
    /// The number of waits after an error that came before this job.
    pub round: u64,
}

pub(crate) enum Outcome {
    Prepared {
        order: Option<KeyOrder>,
        size: Option<u64>,
    },
    /// `end` is the table's last key. Rows past it are newer than the snapshot, and are not read.
    Cut {
        boundaries: Boundaries,
        end: Option<Key>,
    },
    /// Rows of a scan that goes on. Every other outcome ends its job.
    Part(ChangeBatch),
    Read(ChangeBatch),
    /// Only this many of the chunk's rows fitted into this many bytes, and none is sent.
    TooBig {
        rows: usize,
        bytes: usize,
    },
    Failed(Error),
}

/// Batches that are sent come back empty, and are filled again.
#[derive(Default)]
pub(crate) struct SpareBatches(Mutex<Vec<ChangeBatch>>);

impl SpareBatches {
    pub(crate) fn take(&self) -> ChangeBatch {
        self.0.lock().pop().unwrap_or_default()
    }

    pub(crate) fn put(&self, mut batch: ChangeBatch) {
        batch.clear();
        self.0.lock().push(batch);
    }
}

#[derive(Clone)]
pub(crate) struct Reader<'a> {
    pub snapshot: &'a Snapshot,
    pub limits: Limits,
    pub jobs: &'a Mutex<Receiver<Job>>,
    pub reports: SyncSender<(Job, Outcome)>,
    pub spares: &'a SpareBatches,
    pub stop: &'a Shutdown,
}

impl Reader<'_> {
    /// Works until the jobs end. A connection is opened at the first job, and after each error.
    pub(crate) fn run(self) {
        let mut connection = None;
        let next_job = || self.jobs.lock().recv();
        while let Ok(job) = next_job() {
            let outcome = match connection.take().map_or_else(|| self.connect(), Ok) {
                Ok(mut open) => self
                    .work(&mut open, &job)
                    .map_err(|error| {
                        error.of_table(&self.snapshot.tables[job.table].source.table.id)
                    })
                    .inspect(|_| connection = Some(open)),
                Err(error) => Err(error),
            };
            if self
                .reports
                .send((job, outcome.unwrap_or_else(Outcome::Failed)))
                .is_err()
            {
                break;
            }
        }
        if let Some(mut connection) = connection.filter(|_| self.holds_locks()) {
            // Should this fail, the locks go with the connection.
            drop(connection.commit());
        }
    }

    fn connect(&self) -> Result<Connection> {
        let settings = &self.snapshot.settings;
        let mut connection = Connection::open(&settings.database, self.stop)?;
        connection.set_lock_timeout(Some(settings.snapshot.lock_timeout))?;
        connection.limit_fetches(settings.snapshot.fetch_size.unwrap_or(usize::MAX));
        if self.holds_locks() {
            connection.set_autocommit(false)?;
        }
        Ok(connection)
    }

    /// In one unit of work, the locks on all rows that were read last until the end.
    fn holds_locks(&self) -> bool {
        self.snapshot.settings.snapshot.isolation == SnapshotIsolation::Exclusive
    }

    fn work(&self, connection: &mut Connection, job: &Job) -> Result<Outcome> {
        let table = &self.snapshot.tables[job.table];
        match (job.segment.step, &job.order) {
            (Step::Prepare, _) => self.prepare(connection, table),
            (Step::Cut { spacing }, Some(order)) => {
                let range = &job.segment.range;
                let boundaries = order.boundaries(connection, range, spacing, self.limits.cuts)?;
                let end = match range.up_to {
                    None if !boundaries.are_all => order.end(connection, None)?,
                    _ => None,
                };
                Ok(Outcome::Cut { boundaries, end })
            }
            _ => self.read(connection, table, job),
        }
    }

    fn prepare(&self, connection: &mut Connection, table: &SnapshotTable) -> Result<Outcome> {
        if table.statement.is_some() {
            return Ok(Outcome::Prepared {
                order: None,
                size: None,
            });
        }
        let public = public_columns(&self.snapshot.settings, &table.source)?;
        Ok(Outcome::Prepared {
            order: KeyOrder::find(connection, &table.source, |column| public.contains(&column))?,
            size: match table.size {
                None => table.measure(connection, progress_bar::draws_bars())?,
                known => known,
            },
        })
    }

    fn read(
        &self,
        connection: &mut Connection,
        table: &SnapshotTable,
        job: &Job,
    ) -> Result<Outcome> {
        let is_scan = job.segment.step == Step::Scan;
        let mut batch = self.spares.take();
        let take = |row: Row<'_>| {
            let is_full = batch.byte_size() >= self.limits.chunk_bytes;
            if is_scan && (is_full || batch.len() >= self.limits.chunk_rows) {
                let part = Outcome::Part(std::mem::take(&mut batch));
                if self.reports.send((job.clone(), part)).is_err() {
                    return ControlFlow::Break(());
                }
                batch = self.spares.take();
            } else if is_full {
                return ControlFlow::Break(());
            }
            let (row, targets) = table.source.targets_of(row);
            batch.push(Change {
                targets,
                unit_of_work: None,
                table: table.slot,
                commit: self.snapshot.position,
                intent: self.snapshot.intent,
                time_ns: job.time_ns,
                operation: Operation::Read {
                    after: row,
                    marker: SnapshotMarker::True,
                },
            });
            ControlFlow::Continue(())
        };
        let (range, isolation) = (&job.segment.range, self.isolation());
        let flow = match (&table.statement, &job.order) {
            (Some(statement), _) => (table.source.scan_with(connection, statement))
                .and_then(|cursor| each_row(cursor, take)),
            (None, Some(order)) if *range != KeyRange::default() => {
                let selection = Selection {
                    range,
                    filter: None,
                    limit: None,
                    isolation,
                };
                order.read(connection, &selection, take)
            }
            // Debezium's own statement, which gives a small table in Debezium's order.
            _ => {
                (table.source.scan(connection, isolation)).and_then(|cursor| each_row(cursor, take))
            }
        };
        match flow.map_err(|error| table.source.row_filter.explain(error))? {
            ControlFlow::Continue(()) => Ok(Outcome::Read(batch)),
            ControlFlow::Break(()) if is_scan => Err(Error::interrupted()),
            ControlFlow::Break(()) => {
                let (rows, bytes) = (batch.len(), batch.byte_size());
                self.spares.put(batch);
                Ok(Outcome::TooBig { rows, bytes })
            }
        }
    }

    fn isolation(&self) -> Isolation {
        match self.snapshot.settings.snapshot.isolation {
            SnapshotIsolation::ReadUncommitted => Isolation::UncommittedRead,
            SnapshotIsolation::ReadCommitted => Isolation::CursorStability,
            SnapshotIsolation::RepeatableRead | SnapshotIsolation::Exclusive => {
                Isolation::ReadStability
            }
        }
    }
}

fn each_row(
    mut cursor: Cursor<'_>,
    mut take: impl FnMut(Row<'_>) -> ControlFlow<()>,
) -> Result<ControlFlow<()>> {
    let mut row = Rows::default();
    while cursor.read_row(&mut row)? {
        if take(row.row(0)).is_break() {
            return Ok(ControlFlow::Break(()));
        }
        row.clear();
    }
    Ok(ControlFlow::Continue(()))
}
