//! One reading of what Capture's control tables say about the CD tables.

use std::collections::BTreeSet;

use db2stream_config::{ConnectorSettings, PruneSettings};
use db2stream_db2::Connection;
use db2stream_db2::replication::{Control, PrunePoints, Registration, Summary};
use db2stream_model::{Lsn, Result, TableId};

use super::register::{Register, Registrations};

#[derive(Clone, Default)]
pub(crate) struct ControlTables {
    pub registrations: Registrations,
    /// Where Capture began at its last cold start.
    pub first_captured: Option<Lsn>,
    pub prune_points: PrunePoints,
    /// Whether only a part has been read again since all was read at once.
    pub is_partial: bool,
}

impl ControlTables {
    /// Whether both readings agree in which tables are registered and how they are read.
    pub(crate) fn has_shape_of(&self, other: &Self) -> bool {
        self.registrations.len() == other.registrations.len()
            && (self.registrations.iter()).all(|(id, registration)| {
                other.registrations.get(id).map(Registration::shape) == Some(registration.shape())
            })
    }

    /// The furthest that anything claims the table's changes to have been removed.
    pub(crate) fn floor(&self, table: &TableId) -> Option<Lsn> {
        let oldest = self
            .registrations
            .get(table)
            .and_then(|registration| registration.oldest);
        oldest
            .max(self.first_captured)
            .max(self.prune_points.of(table))
    }
}

/// Each takes one statement.
#[derive(Clone, Copy)]
pub(crate) enum ControlTable {
    Register,
    Restart,
    PruneSets,
}

pub(crate) struct ControlReader {
    pub(crate) control: Control,
    pub(crate) register: Register,
    restart: OptionalTable,
    prune_sets: OptionalTable,
    own_set: Option<PruneSettings>,
}

impl ControlReader {
    pub(crate) fn new(settings: &ConnectorSettings) -> Self {
        let control = Control::new(&settings.capture.control_schema);
        Self {
            control: control.with_views(settings.tables.includes_views),
            register: Register::new(&settings.tables),
            restart: OptionalTable::new("a cold start of Capture may go unnoticed"),
            prune_sets: OptionalTable::new(
                "pruning on behalf of other subscribers may go unnoticed, or be taken for a gap",
            ),
            own_set: settings.capture.prune.clone(),
        }
    }

    /// `suspects` are probed for open DDL.
    pub(crate) fn read(
        &mut self,
        connection: &mut Connection,
        known: &ControlTables,
        suspects: BTreeSet<TableId>,
    ) -> Result<ControlTables> {
        let (control, known) = (&self.control, &known.registrations);
        Ok(ControlTables {
            registrations: self.register.read(connection, control, known, suspects)?,
            first_captured: self.first_captured(connection)?,
            prune_points: self.prune_points(connection)?,
            is_partial: false,
        })
    }

    /// Whether one control table still says what it said.
    pub(crate) fn confirms(
        &mut self,
        connection: &mut Connection,
        known: &ControlTables,
        table: ControlTable,
    ) -> Result<bool> {
        Ok(match table {
            ControlTable::Register => {
                (self.register).confirms(connection, &self.control, &known.registrations)?
            }
            ControlTable::Restart => self.first_captured(connection)? == known.first_captured,
            ControlTable::PruneSets => self.prune_points(connection)? == known.prune_points,
        })
    }

    /// `None` if a privilege has gone, which a full reading then reports.
    pub(super) fn summary(&self, connection: &mut Connection) -> Result<Option<Summary>> {
        let (restart, prune_sets) = (self.restart.is_usable, self.prune_sets.is_usable);
        if_allowed((self.control.summary(connection, restart, prune_sets)).map(Some))
    }

    fn first_captured(&mut self, connection: &mut Connection) -> Result<Option<Lsn>> {
        self.restart
            .read(|| self.control.first_captured(connection))
    }

    pub(super) fn prune_points(&mut self, connection: &mut Connection) -> Result<PrunePoints> {
        self.prune_sets
            .read(|| self.control.prune_points(connection, self.own_set.as_ref()))
    }
}

/// A control table that Debezium does not read, so that its user may lack the privilege. Going
/// without it is announced once.
pub(crate) struct OptionalTable {
    consequence: &'static str,
    is_usable: bool,
}

impl OptionalTable {
    pub(crate) fn new(consequence: &'static str) -> Self {
        Self {
            consequence,
            is_usable: true,
        }
    }

    pub(crate) fn is_usable(&self) -> bool {
        self.is_usable
    }

    pub(crate) fn read<T: Default>(&mut self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.is_usable {
            return Ok(T::default());
        }
        read().or_else(|error| {
            if !error.is_off_limits() {
                return Err(error);
            }
            tracing::warn!("{error} Until a restart, {}.", self.consequence);
            self.is_usable = false;
            Ok(T::default())
        })
    }
}

/// The default where a control table may not be read.
pub(crate) fn if_allowed<T: Default>(outcome: Result<T>) -> Result<T> {
    match outcome {
        Err(error) if error.is_off_limits() => Ok(T::default()),
        outcome => outcome,
    }
}
