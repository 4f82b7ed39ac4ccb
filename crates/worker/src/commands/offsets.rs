//! Working out the checkpoint for `db2stream offsets set`.

use std::sync::Arc;

use db2stream_capture::UnknownTable;
use db2stream_config::{ConnectorSettings, StartPosition};
use db2stream_kafka::OffsetStore;
use db2stream_model::{Error, Position, Result, Shutdown, TableId};
use db2stream_snapshot::Start;
use db2stream_state::{Cause, Checkpoint, Event, Offset, Reason, SnapshotCause, SnapshotState};

use super::inspection::{Inspection, connect};
use crate::findings::Policies;
use crate::sender::open_store;
use crate::start_position::Locator;

/// What is to change in a stored checkpoint.
#[derive(Clone, Debug, Default)]
pub struct OffsetChange {
    /// `None` keeps the position.
    pub to: Option<StartPosition>,
    /// The table in quarantine, as `SCHEMA.TABLE`, that is to move in place of the connector.
    pub table: Option<String>,
    /// Declares whatever has been lost by now as known.
    pub accept_gaps: bool,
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
            table_position = Some(editor.move_table(&store, &mut stored, table, start)?);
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
    let mut offset = match store.parse(json) {
        Ok(offset) => offset,
        Err(reason) => return Ok(Err(reason)),
    };
    crate::signals::inherit(&mut offset, settings);
    let stored = load_if_readable(&store)?;
    // An edited copy of the stored offset that skips changes is meant for the quiet tables too.
    let skips = |old: &Offset| old.quiet == offset.quiet && old.position < offset.position;
    if stored.as_ref().is_some_and(|it| skips(&it.offset)) {
        offset.quiet = None;
    }
    let checkpoint = moved(stored.clone(), offset, true);
    replace(&store, stored.as_ref(), checkpoint).map(Ok)
}

/// The tables' records are written before the offset. So a table leaves quarantine in a second step,
/// or a failure in between would leave it at the old offset, past changes that it never sent.
fn replace(store: &OffsetStore, stored: Option<&Checkpoint>, checkpoint: Checkpoint) -> Result<()> {
    let mut interim = checkpoint.clone();
    for (id, old) in stored.iter().flat_map(|stored| stored.tables.iter()) {
        if let Some(record) = Arc::make_mut(&mut interim.tables).get_mut(id) {
            record.behind = record.behind.or(old.behind);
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

/// The offset, with the tables' records as far as they hold there. With `is_exact`, all after it is due.
fn moved(stored: Option<Checkpoint>, offset: Offset, is_exact: bool) -> Checkpoint {
    let tables = stored.map(|stored| stored.tables).unwrap_or_default();
    // Replayed after a new snapshot, changes from before a gap would overwrite newer rows.
    let skips_all = !is_exact && offset.snapshot == Some(SnapshotState::Running);
    let position = offset.position;
    let mut checkpoint = Checkpoint { offset, tables };
    checkpoint.update_all(|id, record| {
        if matches!(record.state.snapshot(), Some((SnapshotCause::Start(_), _))) {
            record.apply(Event::SnapshotEnded);
        }
        record.apply(Event::Moved);
        match record.behind.filter(|behind| *behind < position) {
            Some(behind) if !skips_all => {
                tracing::warn!("{id} stays at {behind}. `db2stream offsets set --table` moves it.");
                return;
            }
            Some(behind) => tracing::warn!(
                "{id} leaves quarantine for the new snapshot. Its changes after {behind} are skipped."
            ),
            None => {}
        }
        record.apply(Event::Replayed(None));
        // A floor allows for pruning only for the position at which it was set.
        record.floor.take_if(|_| is_exact);
    });
    checkpoint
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
        store: &OffsetStore,
        stored: &mut Checkpoint,
        name: &str,
        start: StartPosition,
    ) -> Result<Position> {
        let id = find_quarantined(stored, name)?;
        let position = self.locate(start, Some(&id))?.min(stored.offset.position);
        self.store_gaps_shown_by(&id, store, stored)?;
        stored.update(&id, |record| {
            record.apply(Event::Replayed(Some(position)));
            record.apply(Event::Moved);
            record.floor = None;
        });
        if self.accept_gaps || !matches!(start, StartPosition::After(_) | StartPosition::Since(_)) {
            let accepted = self.past_gaps(stored.clone())?;
            if let Some(record) = accepted.tables.get(&id) {
                stored.update(&id, |own| own.clone_from(record));
            }
        }
        if start == StartPosition::Full {
            let cause = Cause::new(Reason::Requested, "it was moved to full", position.commit());
            stored.apply(&id, Event::SnapshotRequested(cause));
        }
        Ok(position)
    }

    /// A table that moves past its gap no longer shows the pruning, which others may have met too.
    fn store_gaps_shown_by(
        &self,
        id: &TableId,
        store: &OffsetStore,
        stored: &mut Checkpoint,
    ) -> Result<()> {
        let unknown = UnknownTable::Baseline;
        let found = match Inspection::of(self.settings, stored, unknown, self.shutdown) {
            // A CD table that cannot be read shows nothing.
            Err(error) if error.table() == Some(id) => return Ok(()),
            found => found?,
        };
        let (own, others): (Vec<_>, Vec<_>) = found.findings.iter().partition(|it| it.table == *id);
        let inferred = Vec::from_iter(others.into_iter().filter(|it| it.is_inferred));
        if inferred.is_empty() || !own.iter().any(|it| it.shows_pruning()) {
            return Ok(());
        }
        let policies = Policies {
            settings: self.settings,
            takes_snapshot: false,
        };
        for finding in inferred {
            policies.respond_without_stop(finding, found.bound.commit, &found.tables, stored);
        }
        store.replace(Some(stored.clone()))
    }

    /// An LSN needs no Db2, which may be down just when an offset is carried over.
    fn locate(&self, start: StartPosition, only: Option<&TableId>) -> Result<Position> {
        let (mut connection, bound) = match (connect(self.settings, self.shutdown), start) {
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
        let unknown = UnknownTable::Baseline;
        Inspection::of(self.settings, &mut checkpoint, unknown, self.shutdown)?
            .accept(&mut checkpoint, self.accept_gaps);
        if self.accept_gaps {
            for id in checkpoint.tables.clone().keys() {
                checkpoint.apply(id, Event::Accepted);
            }
        }
        Ok(checkpoint)
    }
}

fn find_quarantined(stored: &Checkpoint, name: &str) -> Result<TableId> {
    let tables = stored.tables.iter();
    let all = Vec::from_iter(tables.filter_map(|(id, it)| it.state.is_quarantined().then_some(id)));
    let found = all.iter().find(|id| id.to_string() == name);
    found.map(|id| (*id).clone()).ok_or_else(|| {
        Error::permanent(
            format!("{name} is not in quarantine, and only such a table can be moved alone"),
            match Vec::from_iter(all.iter().map(|id| id.to_string())).as_slice() {
                [] => "No table is in quarantine: leave out --table.".into(),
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
