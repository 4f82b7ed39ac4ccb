//! Working out the checkpoint for `db2stream offsets set`.

use std::sync::Arc;

use db2stream_capture::{Capture, OnGap};
use db2stream_config::ConnectorSettings;
use db2stream_db2::Connection;
use db2stream_db2::replication::Control;
use db2stream_kafka::OffsetStore;
use db2stream_model::{
    ChangeBatch, Checkpoint, Fault, Lsn, Offset, Outlet, Position, Result, SchemaChange, Shutdown,
    Table, TableMemories,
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
    let stored = || {
        let missing = || {
            Fault::permanent(
                format!("connector {} has no stored offset", settings.name),
                "Give a position with --to.",
            )
        };
        store
            .load()?
            .map(|stored| stored.offset)
            .ok_or_else(missing)
    };
    let after = |commit| Offset::at(Position::AfterCommit(commit));
    let checkpoint = match target {
        Some(Target::After(commit)) if !accept_gaps => Checkpoint {
            tables: still_known(&store),
            ..after(commit).into()
        },
        Some(Target::After(commit)) => without_a_past(settings, Some(after(commit)), shutdown)?,
        Some(Target::Head) => without_a_past(settings, Some(after(Lsn::ZERO)), shutdown)?,
        Some(Target::Tail) => without_a_past(settings, None, shutdown)?,
        None => without_a_past(settings, Some(stored()?), shutdown)?,
    };
    let position = checkpoint.offset.position;
    store.replace(Some(checkpoint))?;
    Ok(position)
}

/// What is remembered of the tables and holds at any position. An offset that cannot be read may be
/// the very reason for setting a new one.
fn still_known(store: &OffsetStore) -> Arc<TableMemories> {
    let stored = store.load().ok().flatten().map(|stored| stored.tables);
    let mut tables = Arc::unwrap_or_clone(stored.unwrap_or_default());
    tables.values_mut().for_each(|memory| memory.floor = None);
    Arc::new(tables)
}

/// A checkpoint that takes the CD tables as they are now, at `offset` or else at Capture's bound.
fn without_a_past(
    settings: &ConnectorSettings,
    offset: Option<Offset>,
    shutdown: &Shutdown,
) -> Result<Checkpoint> {
    let mut connection = Connection::open(&settings.database, shutdown)?;
    let bound = read_bound(
        &Control::new(&settings.capture.control_schema),
        &mut connection,
        settings,
    )?;
    let offset = offset
        .filter(|offset| offset.position.commit() <= bound.commit)
        .unwrap_or(Offset::at(Position::AfterCommit(bound.commit)));
    let capture = Capture::begin(
        &settings.capture,
        &settings.tables,
        OnGap::Stop,
        offset.position,
    );
    Ok(Checkpoint {
        offset,
        tables: capture.survey(&mut connection, bound, &mut Unheard)?,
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
