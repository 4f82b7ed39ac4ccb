//! Reading the tables of one snapshot.

use db2stream_config::{ConnectorSettings, SnapshotIsolation};
use db2stream_db2::{Connection, Isolation, SourceTable};
use db2stream_model::{
    Change, ChangeBatch, Lsn, Operation, Outlet, Result, Rows, SchemaChange, SchemaChangeKind,
    SnapshotMarker, now_ns,
};

use crate::markers::{Next, Place, marker};

/// The tables of one snapshot, in Debezium's order.
pub struct Snapshot<'a> {
    settings: &'a ConnectorSettings,
    tables: Vec<(usize, &'a SourceTable)>,
    position: Lsn,
}

/// The newest row, which waits until its marker is known.
#[derive(Default)]
struct Held {
    row: Rows,
    origin: Option<Origin>,
}

#[derive(Clone, Copy)]
struct Origin {
    slot: usize,
    place: Place,
    time_ns: i64,
}

impl<'a> Snapshot<'a> {
    /// Takes those of the slots and tables that `snapshot.include.collection.list` allows.
    pub fn of(
        settings: &'a ConnectorSettings,
        candidates: impl IntoIterator<Item = (usize, &'a SourceTable)>,
        position: Lsn,
    ) -> Result<Self> {
        let mut ranked = Vec::new();
        for (slot, source) in candidates {
            let id = &source.table.id;
            if settings.snapshot.includes(id)? {
                ranked.push((
                    (settings.tables.include_order(id)?, id.to_string()),
                    (slot, source),
                ));
            }
        }
        ranked.sort_by(|(left, _), (right, _)| left.cmp(right));
        Ok(Self {
            settings,
            tables: ranked.into_iter().map(|(_, table)| table).collect(),
            position,
        })
    }

    pub fn contains(&self, slot: usize) -> bool {
        self.tables.iter().any(|(included, _)| *included == slot)
    }

    /// Announces each table. When no rows follow, the last announcement ends the snapshot.
    pub fn announce(&self, rows_follow: bool, outlet: &mut impl Outlet) -> Result<()> {
        let changes = self.tables.iter().enumerate().map(|(index, (slot, _))| {
            let is_last = !rows_follow && index + 1 == self.tables.len();
            let snapshot = Some(if is_last {
                SnapshotMarker::Last
            } else {
                SnapshotMarker::True
            });
            (
                *slot,
                SchemaChange {
                    kind: SchemaChangeKind::Create,
                    commit: self.position,
                    snapshot,
                    time_ns: now_ns(),
                },
            )
        });
        outlet.announce(changes.collect())
    }

    /// Hands on every row, without a checkpoint.
    pub fn read(&self, connection: &mut Connection, outlet: &mut impl Outlet) -> Result<()> {
        // In one unit of work, the locks on the rows of every table last until the end.
        let holds_locks = self.settings.snapshot.isolation == SnapshotIsolation::Exclusive;
        connection.set_autocommit(!holds_locks)?;
        let (mut held, mut batch) = (Held::default(), ChangeBatch::default());
        for (index, &(slot, source)) in self.tables.iter().enumerate() {
            let id = &source.table.id;
            let origin = Origin {
                slot,
                place: Place {
                    in_first_table: index == 0,
                    first_of_table: true,
                },
                time_ns: now_ns(),
            };
            let rows = self
                .read_table(connection, source, origin, &mut held, &mut batch, outlet)
                .map_err(|fault| fault.context(format!("cannot snapshot {id}")))?;
            tracing::info!(
                "Snapshot of {id} read: {rows} rows (table {} of {}).",
                index + 1,
                self.tables.len()
            );
        }
        held.release(Next::Nothing, self.position, &mut batch);
        if holds_locks {
            connection.commit()?;
            connection.set_autocommit(true)?;
        }
        outlet.deliver(&mut batch, None)
    }

    fn read_table(
        &self,
        connection: &mut Connection,
        source: &SourceTable,
        mut origin: Origin,
        held: &mut Held,
        batch: &mut ChangeBatch,
        outlet: &mut impl Outlet,
    ) -> Result<u64> {
        let settings = &self.settings.snapshot;
        let mut cursor = match settings.select_override(&source.table.id) {
            Some(statement) => source.scan_with(connection, statement)?,
            None => source.scan(connection, isolation(settings.isolation))?,
        };
        let batch_size = settings
            .fetch_size
            .unwrap_or(self.settings.capture.max_batch_size);
        let (mut row, mut count) = (Rows::default(), 0);
        while cursor.read_row(&mut row)? {
            held.release(
                if count == 0 {
                    Next::AnotherTable
                } else {
                    Next::SameTable
                },
                self.position,
                batch,
            );
            std::mem::swap(&mut held.row, &mut row);
            held.origin = Some(origin);
            origin.place.first_of_table = false;
            count += 1;
            if batch.is_full(batch_size) {
                outlet.deliver(batch, None)?;
            }
        }
        Ok(count)
    }
}

impl Held {
    #[inline]
    fn release(&mut self, next: Next, position: Lsn, batch: &mut ChangeBatch) {
        if let Some(Origin {
            slot,
            place,
            time_ns,
        }) = self.origin.take()
        {
            let operation = Operation::Read {
                after: self.row.row(0),
                marker: marker(place, next),
            };
            batch.push(Change {
                table: slot,
                commit: position,
                intent: None,
                time_ns,
                operation,
            });
            self.row.clear();
        }
    }
}

fn isolation(mode: SnapshotIsolation) -> Isolation {
    match mode {
        SnapshotIsolation::ReadUncommitted => Isolation::UncommittedRead,
        SnapshotIsolation::ReadCommitted => Isolation::CursorStability,
        SnapshotIsolation::RepeatableRead | SnapshotIsolation::Exclusive => {
            Isolation::ReadStability
        }
    }
}
