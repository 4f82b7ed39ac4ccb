//! Tables that have uncommitted DDL when they are first seen.

use std::collections::{BTreeSet, HashSet};

use db2stream_db2::Connection;
use db2stream_db2::replication::Bound;
use db2stream_model::{Position, Result, TableId};
use db2stream_state::{Cause, Event, Reason, TableRecord};

use super::CapturedTables;
use crate::UnknownTable;

impl CapturedTables {
    /// The register shows no DDL on these, and loading one would wait for it.
    pub(super) fn probe_unregistered(
        &mut self,
        connection: &mut Connection,
        included: &BTreeSet<TableId>,
    ) -> Result<()> {
        let unconfirmed = self.reader.register.unconfirmed.values();
        let registered: HashSet<_> = (self.registrations().chain(unconfirmed))
            .flat_map(|it| [&it.source, &it.change_table])
            .collect();
        let is_other = |id: &&TableId| !registered.contains(id) && self.get(id).is_none();
        let others = BTreeSet::from_iter(included.iter().filter(is_other).cloned());
        match others.is_empty() {
            true => Ok(()),
            false => self.read_and_probe(connection, others),
        }
    }

    /// The record with which a locked table waits at the connector's first position. It rests on an
    /// uncommitted read, so what differs once the DDL has ended is found as for any other table.
    pub fn record_for_locked(
        &self,
        id: &TableId,
        unknown: UnknownTable,
        (position, bound): (Position, Option<Bound>),
        reads_rows: bool,
    ) -> TableRecord {
        let registration = (self.control.registrations.get(id))
            .or_else(|| self.reader.register.unconfirmed.get(id));
        let oldest = registration.and_then(|it| it.oldest);
        let mut record = TableRecord::default();
        record.apply(Event::Held(position));
        if let Some((registration, bound)) = registration.filter(|it| it.is_capturing()).zip(bound)
        {
            record.change_table_created = registration.change_table_created;
            record.loads_since_ns = Some(bound.read_at_ns);
            if unknown != UnknownTable::Inherited {
                record.floor = self.control.floor(id).max(oldest);
            }
        } else {
            // If it has been captured, the open transaction may be all that interrupts that.
            let reason = match reads_rows || oldest.is_some() {
                true => Reason::NotCaptured,
                false => Reason::NewTable,
            };
            let detail = "it had uncommitted DDL and no active registration at first";
            let cause = Cause::new(reason, detail, position.commit());
            record.apply(Event::CaptureStopped(cause));
        }
        record
    }
}
