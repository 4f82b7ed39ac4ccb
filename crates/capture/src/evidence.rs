//! One reading of what Capture's control tables say about the CD tables.

use std::collections::HashMap;

use db2stream_db2::Connection;
use db2stream_db2::replication::{Control, Registration};
use db2stream_model::{Lsn, Result, TableId};

#[derive(Default)]
pub(crate) struct Evidence {
    pub registrations: HashMap<TableId, Registration>,
    /// Where Capture began at its last cold start.
    pub first_captured: Option<Lsn>,
    pub prune_points: HashMap<TableId, Lsn>,
}

impl Evidence {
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
            .max(self.prune_points.get(table).copied())
    }
}

/// The sources of the evidence, one statement each.
#[derive(Clone, Copy)]
pub(crate) enum ControlTable {
    Register,
    Restart,
    PruneSets,
}

pub(crate) struct EvidenceReader {
    restart: Optional,
    prune_sets: Optional,
}

impl Default for EvidenceReader {
    fn default() -> Self {
        Self {
            restart: Optional::new("a cold start of Capture may go unnoticed"),
            prune_sets: Optional::new(
                "pruning on behalf of other subscribers may go unnoticed, or be taken for a gap",
            ),
        }
    }
}

impl EvidenceReader {
    pub(crate) fn read(
        &mut self,
        connection: &mut Connection,
        control: &Control,
    ) -> Result<Evidence> {
        Ok(Evidence {
            registrations: registrations(connection, control)?,
            first_captured: self.restart.read(|| control.first_captured(connection))?,
            prune_points: self.prune_sets.read(|| control.prune_points(connection))?,
        })
    }

    /// Whether one control table still says what it said.
    pub(crate) fn confirms(
        &mut self,
        connection: &mut Connection,
        control: &Control,
        (evidence, table): (&Evidence, ControlTable),
    ) -> Result<bool> {
        Ok(match table {
            ControlTable::Register => registrations(connection, control)? == evidence.registrations,
            ControlTable::Restart => {
                self.restart.read(|| control.first_captured(connection))? == evidence.first_captured
            }
            ControlTable::PruneSets => {
                self.prune_sets.read(|| control.prune_points(connection))? == evidence.prune_points
            }
        })
    }
}

fn registrations(
    connection: &mut Connection,
    control: &Control,
) -> Result<HashMap<TableId, Registration>> {
    let all = control.registrations(connection)?.into_iter();
    Ok(all.map(|one| (one.source.clone(), one)).collect())
}

/// A control table that Debezium does not read, so that its user may lack the privilege. Going
/// without it is announced once.
pub(crate) struct Optional {
    consequence: &'static str,
    is_usable: bool,
}

impl Optional {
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
