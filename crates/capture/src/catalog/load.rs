//! Finding the included tables, and loading those that are new or have changed.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use db2stream_db2::Connection;
use db2stream_db2::catalog::{self, Definitions};
use db2stream_db2::replication::{Registration, check_row_filters};
use db2stream_model::{Error, Result, TableId};
use db2stream_state::TableRecords;

use super::{CapturedTable, CapturedTables, warnings};

/// The names of the catalog that are held at a time.
const LISTED_AT_ONCE: usize = 4096;

/// What the include and exclude lists make of the database's tables.
struct Listing {
    included: BTreeSet<TableId>,
    unmatched_patterns: Vec<String>,
}

impl CapturedTables {
    /// If it `passes_errors`, it returns the tables' own, and those tables are among the unloaded ones.
    pub(super) fn load_changed(
        &mut self,
        connection: &mut Connection,
        records: &TableRecords,
        passes_errors: bool,
    ) -> Result<Vec<Error>> {
        let listing = match self.has_listed_tables {
            true => None,
            false => Some(self.list_committed(connection, records)?),
        };
        let control = Arc::clone(&self.control);
        self.loaded_by = Arc::clone(&control);
        let mut due = BTreeSet::new();
        if let Some(Listing { included, .. }) = &listing {
            self.filter.rows.check_applied(&Vec::from_iter(included))?;
            due.extend((included.iter().filter(|id| self.get(id).is_none())).cloned());
        }
        for (id, registration) in &control.registrations {
            if self.slots.contains_key(id) || self.excluded.contains(id) || due.contains(id) {
                continue;
            }
            if !self.filter.includes(id)? {
                self.excluded.insert(id.clone());
            } else if registration.altered[0].is_some() || records.contains_key(id) {
                // Otherwise it does not exist, and nothing is known of it.
                due.insert(id.clone());
            }
        }
        for entry in &mut self.entries {
            let registration = control.registrations.get(entry.id());
            if entry.registration.as_ref().map(Registration::shape)
                != registration.map(Registration::shape)
            {
                due.insert(entry.id().clone());
            } else if entry.registration.as_ref() != registration {
                entry.registration = registration.cloned();
            }
        }
        due.extend(self.keys_without_index(connection)?);
        due.retain(|id| !self.unloaded.contains(id) && !self.locked().contains(id));

        let mut errors = Vec::new();
        // Each has a CD table.
        for lot in Vec::from_iter(due).chunks(Definitions::MOST_AT_ONCE / 2) {
            errors.extend(self.load(connection, lot, records, passes_errors)?);
        }
        (self.unloaded).extend(errors.iter().filter_map(Error::table).cloned());
        if let Some(it) = listing {
            self.has_listed_tables = true;
            warnings::about_lists(&self.filter, &it.unmatched_patterns, it.included.len());
        }
        Ok(errors)
    }

    /// Tables without a registration count too: as in Debezium, a snapshot reads them.
    fn list_committed(
        &mut self,
        connection: &mut Connection,
        records: &TableRecords,
    ) -> Result<Listing> {
        let (listing, locked) = (self.list(connection)?, self.locked().clone());
        if self.reader.register.passes_locks {
            self.probe_unregistered(connection, &listing.included)?;
        }
        // The list is an uncommitted read, and a DROP may yet be rolled back.
        let mut unlisted = Vec::new();
        for id in records.keys().filter(|id| !listing.included.contains(*id)) {
            let is_known =
                self.control.registrations.contains_key(id) || self.locked().contains(id);
            if !is_known && self.filter.includes(id)? {
                unlisted.push(id);
            }
        }
        if unlisted.is_empty() && locked.is_subset(self.locked()) {
            return Ok(listing);
        }
        let held = connection.find_open_ddl(unlisted)?;
        connection.wait_for_ddl(&Vec::from_iter(held))?;
        self.list(connection)
    }

    /// Only Java's patterns can tell which tables are included, so all names are read. The others are not kept.
    fn list(&self, connection: &mut Connection) -> Result<Listing> {
        let change_tables: HashSet<_> = self.registrations().map(|it| &it.change_table).collect();
        let (mut included, mut unmatched) = (BTreeSet::new(), self.filter.unmatched_patterns([])?);
        let mut take = |ids: &mut Vec<TableId>| -> Result<()> {
            if !unmatched.is_empty() {
                let now = HashSet::<_>::from_iter(self.filter.unmatched_patterns(&*ids)?);
                unmatched.retain(|pattern| now.contains(pattern));
            }
            for id in ids.drain(..) {
                if !change_tables.contains(&id) && self.filter.includes(&id)? {
                    included.insert(id);
                }
            }
            Ok(())
        };
        let mut ids = Vec::new();
        catalog::tables(connection, |id| {
            ids.push(id);
            match ids.len() < LISTED_AT_ONCE {
                true => Ok(()),
                false => take(&mut ids),
            }
        })?;
        // Views and materialized query tables count only if they are registered.
        let derived = (self.registrations()).filter(|it| it.is_view() || it.is_capturing());
        ids.extend(derived.map(|it| it.source.clone()));
        take(&mut ids)?;
        Ok(Listing {
            included,
            unmatched_patterns: unmatched.into_iter().map(str::to_owned).collect(),
        })
    }

    /// Returns the tables' own errors if it `passes_errors`.
    fn load(
        &mut self,
        connection: &mut Connection,
        ids: &[TableId],
        records: &TableRecords,
        passes_errors: bool,
    ) -> Result<Vec<Error>> {
        let registration = |id| self.control.registrations.get(id);
        let change_tables = ids.iter().filter_map(registration).flat_map(|it| {
            let views = it.view_parts.iter().map(|part| &part.change_view);
            views.chain([&it.change_table])
        });
        let definitions = Definitions::read(connection, ids.iter().chain(change_tables))?;
        let (mut entries, mut errors) = (Vec::new(), Vec::new());
        let mut fail = |error: Error| {
            if !passes_errors || error.table().is_none() {
                return Err(error);
            }
            errors.push(error);
            Ok(())
        };
        for id in ids {
            match CapturedTable::load(
                connection,
                &definitions,
                id,
                (&self.filter, &self.formats),
                registration(id),
                self.get(id),
                records.get(id),
            ) {
                Ok(entry) => entries.extend(entry),
                Err(error) => fail(error)?,
            }
        }
        let parts =
            (entries.iter()).flat_map(|it| it.parts.iter().map(|part| (&it.source, part.as_ref())));
        check_row_filters(connection, parts, fail)?;
        let failed = HashSet::<_>::from_iter(errors.iter().filter_map(Error::table));
        for entry in entries.into_iter().filter(|it| !failed.contains(it.id())) {
            self.insert(entry);
        }
        Ok(errors)
    }

    fn insert(&mut self, mut entry: CapturedTable) {
        let next = self.entries.len();
        entry.slot = *self.slots.entry(entry.id().clone()).or_insert(next);
        let known = self.entries.get_mut(entry.slot);
        if known.as_ref().is_none_or(|it| it.source != entry.source) {
            self.redefined.insert(entry.slot);
        }
        warnings::about(&entry);
        match known {
            Some(known) => *known = entry,
            None => self.entries.push(entry),
        }
    }
}
