//! Working out the checkpoint for `db2stream offsets set`.

use std::sync::Arc;

use db2stream_capture::{Capture, OnGap};
use db2stream_config::{ConnectorSettings, StartPosition};
use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, Control};
use db2stream_kafka::OffsetStore;
use db2stream_model::{
    Checkpoint, Error, NullSink, Offset, Parking, Position, Result, Shutdown, SnapshotCause,
    SnapshotState, TableId,
};
use db2stream_snapshot::Start;

use crate::source::read_bound;
use crate::start::Locator;

/// What is to change in a stored checkpoint.
#[derive(Clone, Debug, Default)]
pub struct OffsetChange {
    /// `None` keeps the position.
    pub to: Option<StartPosition>,
    /// The parked table, as `SCHEMA.TABLE`, that is to move in place of the connector.
    pub table: Option<String>,
    /// Declares whatever has been lost by now as known.
    pub accept_gaps: bool,
}

pub fn open_store(settings: &ConnectorSettings, shutdown: &Shutdown) -> Result<OffsetStore> {
    OffsetStore::open(
        &settings.kafka,
        &settings.name,
        &settings.format.topics.prefix,
        shutdown,
    )
}

/// Stores the changed checkpoint, and returns the position of the connector or of the named table.
pub fn set_offset(
    settings: &ConnectorSettings,
    change: &OffsetChange,
    shutdown: &Shutdown,
) -> Result<Position> {
    let store = open_store(settings, shutdown)?;
    let is_replaced = change.to.is_some() && change.table.is_none();
    let stored = if is_replaced {
        load_if_readable(&store)?
    } else {
        store.load()?
    };
    let editor = Editor {
        settings,
        shutdown,
        accept_gaps: change.accept_gaps,
    };
    let mut table_position = None;
    let checkpoint = match (change.to, &change.table, stored.clone()) {
        (Some(start), None, stored) => editor.move_connector(stored, start)?,
        (Some(start), Some(table), Some(mut stored)) => {
            table_position = Some(editor.move_table(&mut stored, table, start)?);
            stored
        }
        (None, _, Some(stored)) => editor.past_gaps(stored)?,
        (.., None) => {
            return Err(Error::permanent(
                format!("connector {} has no stored offset", settings.name),
                "Give a position with --to, and no --table.",
            ));
        }
    };
    let position = table_position.unwrap_or(checkpoint.offset.position);
    replace(&store, stored.as_ref(), checkpoint)?;
    Ok(position)
}

/// Stores an offset that is given as Debezium's or our JSON. The inner error says why it is none.
pub fn put_offset(
    settings: &ConnectorSettings,
    json: &str,
    shutdown: &Shutdown,
) -> Result<Result<(), String>> {
    let store = open_store(settings, shutdown)?;
    let offset = match store.parse(json) {
        Ok(offset) => offset,
        Err(reason) => return Ok(Err(reason)),
    };
    let stored = load_if_readable(&store)?;
    let checkpoint = moved(stored.clone(), offset, true);
    replace(&store, stored.as_ref(), checkpoint).map(Ok)
}

/// The tables' records are written before the offset. So a table leaves quarantine in a second step,
/// or a failure in between would leave it at the old offset, past changes that it never sent.
fn replace(store: &OffsetStore, stored: Option<&Checkpoint>, checkpoint: Checkpoint) -> Result<()> {
    let mut interim = checkpoint.clone();
    for (id, parking) in stored.into_iter().flat_map(Checkpoint::parked) {
        if let Some(memory) = Arc::make_mut(&mut interim.tables).get_mut(id) {
            (memory.parked).get_or_insert_with(|| Arc::new(parking.clone()));
        }
    }
    if interim != checkpoint {
        store.replace(Some(interim))?;
    }
    store.replace(Some(checkpoint))
}

/// An offset that cannot be read may be the very reason for setting a new one.
fn load_if_readable(store: &OffsetStore) -> Result<Option<Checkpoint>> {
    match store.load() {
        Err(error) if error.is_permanent() => Ok(None),
        loaded => loaded,
    }
}

/// The offset, with what is remembered of the tables as far as it holds there.
fn moved(stored: Option<Checkpoint>, offset: Offset, owes_everything: bool) -> Checkpoint {
    let mut tables = stored.map(|stored| stored.tables).unwrap_or_default();
    for (id, memory) in Arc::make_mut(&mut tables) {
        (memory.snapshot).take_if(|(cause, _)| matches!(cause, SnapshotCause::Start(_)));
        // Replayed after a new snapshot, changes from before a gap would overwrite newer rows.
        let skips_all = !owes_everything && offset.snapshot == Some(SnapshotState::Running);
        let released = (memory.parked).take_if(|it| skips_all || it.position >= offset.position);
        if let Some(parking) = released.filter(|parking| parking.position < offset.position) {
            tracing::warn!(
                "{id} leaves quarantine for the new snapshot. Its changes after {} are skipped.",
                parking.position
            );
        }
        match &memory.parked {
            Some(parking) => tracing::warn!(
                "{id} stays parked at {}. `db2stream offsets set --table` moves it.",
                parking.position
            ),
            // A floor excuses pruning only for the position at which it was set.
            None if owes_everything => memory.floor = None,
            None => {}
        }
    }
    Checkpoint { offset, tables }
}

struct Editor<'a> {
    settings: &'a ConnectorSettings,
    shutdown: &'a Shutdown,
    accept_gaps: bool,
}

impl Editor<'_> {
    fn move_connector(
        &self,
        stored: Option<Checkpoint>,
        start: StartPosition,
    ) -> Result<Checkpoint> {
        let mut offset = Offset::at(self.locate(start, None)?);
        if start == StartPosition::Full {
            offset.snapshot = Some(SnapshotState::Running);
            self.check_snapshot_is_taken(&offset)?;
        }
        if let Some(stored) = &stored {
            warn_of_abandoned_work(&stored.offset, start);
        }
        let is_exact = matches!(start, StartPosition::After(_) | StartPosition::Since(_));
        let is_checked_at_start = is_exact && !self.accept_gaps;
        let checkpoint = moved(stored, offset, is_checked_at_start);
        if is_checked_at_start {
            Ok(checkpoint)
        } else {
            self.past_gaps(checkpoint)
        }
    }

    /// The way past a change that can never be sent, or past a gap in this table alone.
    fn move_table(
        &self,
        stored: &mut Checkpoint,
        name: &str,
        start: StartPosition,
    ) -> Result<Position> {
        let (id, cause) = find_parked(stored, name)?;
        let position = self.locate(start, Some(&id))?.min(stored.offset.position);
        let mut memory = stored.tables.get(&id).cloned().unwrap_or_default();
        memory.parked = Some(Arc::new(Parking { position, cause }));
        memory.floor = None;
        if self.accept_gaps || !matches!(start, StartPosition::After(_) | StartPosition::Since(_)) {
            let mut trial = stored.clone();
            Arc::make_mut(&mut trial.tables).insert(id.clone(), memory.clone());
            memory = (self.past_gaps(trial)?.tables.get(&id).cloned()).unwrap_or(memory);
        }
        if start == StartPosition::Full {
            memory.snapshot = Some((SnapshotCause::Gap, Arc::default()));
        }
        Arc::make_mut(&mut stored.tables).insert(id, memory);
        Ok(position)
    }

    /// An LSN needs no Db2, which may be down just when an offset is carried over.
    fn locate(&self, start: StartPosition, only: Option<&TableId>) -> Result<Position> {
        let (mut connection, bound) = match (self.connect(), start) {
            (Err(error), StartPosition::After(commit))
                if !self.accept_gaps && !error.is_interrupted() =>
            {
                tracing::warn!(
                    "Whether Db2 retains this position is checked when the connector starts, because {error}"
                );
                return Ok(Position::AfterCommit(commit));
            }
            (connected, _) => connected?,
        };
        let locator = Locator {
            settings: self.settings,
            connection: &mut connection,
            bound,
            only,
            accepts_loss: self.accept_gaps,
        };
        let position = locator.locate(start)?;
        if position.commit() > bound.commit && !self.accept_gaps {
            tracing::warn!(
                "Capture is only at {}. A connector that starts before Capture has reached {position} takes that for a restored database.",
                bound.commit
            );
        }
        Ok(position)
    }

    fn check_snapshot_is_taken(&self, offset: &Offset) -> Result<()> {
        if self.settings.controls.start == Some(StartPosition::Full)
            || Start::choose(self.settings.snapshot.mode, Some(offset)) == Start::Snapshot
        {
            return Ok(());
        }
        Err(Error::permanent(
            "full asks for a snapshot, and with this snapshot.mode the connector would take none",
            "Set snapshot.mode=initial or start.position=full in the connector's file.",
        ))
    }

    /// The same checkpoint, taking the CD tables as they are now.
    fn past_gaps(&self, mut checkpoint: Checkpoint) -> Result<Checkpoint> {
        let (mut connection, bound) = self.connect()?;
        // The database was restored, so nothing that is remembered of it holds.
        if checkpoint.offset.position.commit() > bound.commit {
            checkpoint = Checkpoint::from(Offset {
                snapshot: checkpoint.offset.snapshot,
                signals: checkpoint.offset.signals,
                ..Offset::at(Position::AfterCommit(bound.commit))
            });
        }
        let capture = Capture::resume(self.settings, OnGap::Stop, checkpoint.clone());
        checkpoint.tables = capture.accept_gaps(&mut connection, bound, &mut NullSink)?;
        Ok(checkpoint)
    }

    fn connect(&self) -> Result<(Connection, Bound)> {
        let mut connection = Connection::open(&self.settings.database, self.shutdown)?;
        let control = Control::new(&self.settings.capture.control_schema);
        let bound = read_bound(&control, &mut connection, self.settings)?;
        Ok((connection, bound))
    }
}

/// The table of this name, and the error that parked it.
fn find_parked(stored: &Checkpoint, name: &str) -> Result<(TableId, String)> {
    let found = stored.parked().find(|(id, _)| id.to_string() == name);
    let found = found.map(|(id, parking)| (id.clone(), parking.cause.clone()));
    found.ok_or_else(|| {
        let parked: Vec<String> = stored.parked().map(|(id, _)| id.to_string()).collect();
        Error::permanent(
            format!(
                "{name} is not in quarantine, and only a parked table has a position of its own"
            ),
            match parked.as_slice() {
                [] => "No table is parked: leave out --table.".into(),
                names => format!("Name one of {}.", names.join(", ")),
            },
        )
    })
}

fn warn_of_abandoned_work(offset: &Offset, start: StartPosition) {
    if start == StartPosition::Full {
        tracing::warn!(
            "Changes after {} that are not yet sent are skipped. Rows that they delete stay in Kafka.",
            offset.position
        );
    } else if offset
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
