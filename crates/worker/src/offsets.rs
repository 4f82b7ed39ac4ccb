//! Working out the checkpoint for `db2stream offsets set`.

use std::sync::Arc;

use db2stream_capture::{Capture, OnGap};
use db2stream_config::ConnectorSettings;
use db2stream_db2::Connection;
use db2stream_db2::replication::Control;
use db2stream_kafka::OffsetStore;
use db2stream_model::{
    ChangeBatch, Checkpoint, Fault, FaultKind, Lsn, Offset, Outlet, Position, Result, SchemaChange,
    Shutdown, SnapshotState, Table, TableMemories,
};

use crate::source::read_bound;

/// Where a connector is to continue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// With the oldest change that the CD tables hold.
    Head,
    /// With new changes only.
    Tail,
    /// With the commit after this one.
    After(Lsn),
}

pub fn open_store(settings: &ConnectorSettings, shutdown: &Shutdown) -> Result<OffsetStore> {
    OffsetStore::open(
        &settings.kafka,
        &settings.name,
        &settings.format.topics.prefix,
        shutdown,
    )
}

/// Stores a new position, or with `target` at `None` keeps the stored one, and returns it.
///
/// A commit is checked for gaps when the connector next starts, unless `accept_gaps` declares
/// whatever has been lost by now as known.
pub fn set_offset(
    settings: &ConnectorSettings,
    target: Option<Target>,
    accept_gaps: bool,
    shutdown: &Shutdown,
) -> Result<Position> {
    let store = open_store(settings, shutdown)?;
    let stored = match store.load() {
        // An offset that cannot be read may be the very reason for setting a new one.
        Err(fault) if target.is_some() && fault.kind() == FaultKind::Permanent => None,
        loaded => loaded?,
    };
    if target.is_some() {
        stored
            .iter()
            .for_each(|stored| warn_of_abandoned_work(&stored.offset));
    }
    let after = |commit| Offset::at(Position::AfterCommit(commit));
    let mut tables = stored
        .as_ref()
        .map(|stored| stored.tables.clone())
        .unwrap_or_default();
    let checkpoint = match (target, stored) {
        (Some(Target::After(commit)), _) if !accept_gaps => {
            // A floor excuses pruning only for the position at which it was set.
            Arc::make_mut(&mut tables)
                .values_mut()
                .for_each(|memory| memory.floor = None);
            Checkpoint {
                offset: after(commit),
                tables,
            }
        }
        (Some(Target::After(commit)), _) => {
            past_gaps(settings, Some(after(commit)), tables, shutdown)?
        }
        (Some(Target::Head), _) => past_gaps(settings, Some(after(Lsn::ZERO)), tables, shutdown)?,
        (Some(Target::Tail), _) => past_gaps(settings, None, tables, shutdown)?,
        (None, Some(stored)) => past_gaps(settings, Some(stored.offset), tables, shutdown)?,
        (None, None) => {
            return Err(Fault::permanent(
                format!("connector {} has no stored offset", settings.name),
                "Give a position with --to.",
            ));
        }
    };
    let position = checkpoint.offset.position;
    store.replace(Some(checkpoint))?;
    Ok(position)
}

fn warn_of_abandoned_work(offset: &Offset) {
    if offset
        .snapshot
        .is_some_and(|state| state != SnapshotState::Completed)
    {
        tracing::warn!(
            "The unfinished snapshot is abandoned. Rows that it had not sent stay missing."
        );
    }
    if offset.signals.is_some() {
        tracing::warn!("Snapshots that signals asked for, if any are unfinished, are abandoned.");
    }
}

/// A checkpoint that takes the CD tables as they are now, at `offset` or else at Capture's bound.
fn past_gaps(
    settings: &ConnectorSettings,
    offset: Option<Offset>,
    tables: Arc<TableMemories>,
    shutdown: &Shutdown,
) -> Result<Checkpoint> {
    let mut connection = Connection::open(&settings.database, shutdown)?;
    let bound = read_bound(
        &Control::new(&settings.capture.control_schema),
        &mut connection,
        settings,
    )?;
    let at_bound = Offset::at(Position::AfterCommit(bound.commit));
    let (offset, tables) = match offset {
        // The database was restored, so nothing that is remembered of it holds.
        Some(offset) if offset.position.commit() > bound.commit => (
            Offset {
                snapshot: offset.snapshot,
                signals: offset.signals,
                ..at_bound
            },
            Arc::default(),
        ),
        offset => (offset.unwrap_or(at_bound), tables),
    };
    let checkpoint = Checkpoint {
        offset: offset.clone(),
        tables,
    };
    let capture = Capture::resume(&settings.capture, &settings.tables, OnGap::Stop, checkpoint);
    Ok(Checkpoint {
        offset,
        tables: capture.accept_gaps(&mut connection, bound, &mut Unheard)?,
    })
}

/// Nothing is sent while an offset is set.
struct Unheard;

impl Outlet for Unheard {
    fn define(&mut self, _: usize, _: &Table, _: &[usize]) -> Result<()> {
        Ok(())
    }

    fn announce(&mut self, _: Vec<(usize, SchemaChange)>) -> Result<()> {
        Ok(())
    }

    fn deliver(&mut self, _: &mut ChangeBatch, _: Option<Checkpoint>) -> Result<()> {
        Ok(())
    }
}
