//! The committed registrations, read without waiting for a DBA or for Capture.
//!
//! The register and the catalog are read WITH UR. Where that shows a change, it counts only once no DDL
//! on the table is open. Until then the table is locked, and keeps its last registration.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use db2stream_config::TableFilter;
use db2stream_db2::Connection;
use db2stream_db2::inspection::Obstacle;
use db2stream_db2::replication::{Bound, Control, Recent, Registration};
use db2stream_model::{Lsn, Result, TableId};

use crate::gaps::ROUND_INTERVAL;

pub(crate) type Registrations = HashMap<TableId, Registration>;

/// Two readings that are further apart say nothing of the time between them.
const LONGEST_WATCH: Duration = Duration::from_secs(15);
/// DDL that ends within this time is waited for, which keeps the tables in one order.
const SHORT_DDL: Duration = Duration::from_secs(2);
/// On z/OS a probe of a locked table takes seconds, so the next is put off by a multiple of that.
const PROBE_PAUSE_FACTOR: u32 = 5;
const REMINDER_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct Register {
    filter: TableFilter,
    /// Whether open DDL locks its table, or is waited for.
    pub(super) passes_locks: bool,
    /// Included tables with uncommitted DDL.
    pub(super) locked: BTreeSet<TableId>,
    /// The registrations that were new in the last reading, committed or not.
    pub(super) unconfirmed: Registrations,
    next_probe: Instant,
    with_booleans: HashSet<TableId>,
    last_read: Option<Instant>,
    /// Each CD_OLD_SYNCHPOINT that was set between two close readings which both found the table active.
    set_while_active: HashMap<TableId, Lsn>,
}

impl Register {
    pub(super) fn new(filter: &TableFilter) -> Self {
        Self {
            filter: filter.clone(),
            passes_locks: false,
            locked: BTreeSet::new(),
            unconfirmed: HashMap::new(),
            next_probe: Instant::now(),
            with_booleans: HashSet::new(),
            last_read: None,
            set_while_active: HashMap::new(),
        }
    }

    pub(crate) fn was_set_while_active(&self, id: &TableId, oldest: Lsn) -> bool {
        self.set_while_active.get(id) == Some(&oldest)
    }

    /// Whether nothing has changed, committed or not.
    pub(super) fn confirms(
        &mut self,
        connection: &mut Connection,
        control: &Control,
        known: &Registrations,
    ) -> Result<bool> {
        let is_same = self.by_source(control.registrations(connection)?) == *known;
        if is_same {
            self.last_read = Some(Instant::now());
        }
        Ok(is_same)
    }

    /// Reads the register, or if it was read whole a moment ago the `recent` part, which must have the
    /// expected tables. `None` unless that differs from what is known in the hints alone.
    pub(super) fn hints(
        &mut self,
        connection: &mut Connection,
        control: &Control,
        known: &Registrations,
        part: Option<(Recent<'_>, Vec<&TableId>, Bound)>,
    ) -> Result<Option<Registrations>> {
        if !self.locked.is_empty() {
            return Ok(None);
        }
        let is_fresh = (self.last_read).is_some_and(|at| at.elapsed() < ROUND_INTERVAL);
        let part = part.filter(|_| is_fresh);
        let seen = self.by_source(match &part {
            Some((recent, _, bound)) => control.recent_registrations(connection, recent, *bound)?,
            None => control.registrations(connection)?,
        });
        let is_complete = match &part {
            Some((_, expected, _)) => expected.iter().all(|id| seen.contains_key(*id)),
            None => seen.len() == known.len(),
        };
        let is_same = is_complete && !seen.iter().any(|(id, now)| differs(known.get(id), now));
        if is_same && part.is_none() {
            self.last_read = Some(Instant::now());
        }
        Ok(is_same.then_some(seen))
    }

    /// `suspects` are probed for locks even if they show no change.
    pub(super) fn read(
        &mut self,
        connection: &mut Connection,
        control: &Control,
        known: &Registrations,
        mut suspects: BTreeSet<TableId>,
    ) -> Result<Registrations> {
        let mut seen = self.by_source(control.registrations(connection)?);
        let new = seen.iter().filter(|(id, _)| !known.contains_key(*id));
        self.unconfirmed = new.map(|(id, it)| (id.clone(), it.clone())).collect();
        suspects.extend(changed(known, &seen));
        if self.next_probe <= Instant::now() || !self.passes_locks {
            suspects.extend(self.locked.iter().cloned());
        } else {
            suspects.retain(|id| !self.locked.contains(id));
        }
        while !suspects.is_empty() {
            seen = self.confirm(connection, control, (known, seen), suspects)?;
            suspects = match self.passes_locks {
                true => BTreeSet::new(),
                false => self.locked.clone(),
            };
        }
        for id in &self.locked {
            seen.remove(id);
            seen.extend(known.get(id).map(|it| (id.clone(), it.clone())));
        }
        let last_read = self.last_read.replace(Instant::now());
        if last_read.is_some_and(|at| at.elapsed() < LONGEST_WATCH) {
            let raised = seen.iter().filter_map(|(id, new)| {
                let old = known.get(id).filter(|old| old.oldest != new.oldest)?;
                let oldest = new
                    .oldest
                    .filter(|_| old.is_capturing() && new.is_capturing())?;
                Some((id.clone(), oldest))
            });
            self.set_while_active.extend(raised);
        }
        Ok(seen)
    }

    fn confirm(
        &mut self,
        connection: &mut Connection,
        control: &Control,
        (known, seen): (&Registrations, Registrations),
        suspects: BTreeSet<TableId>,
    ) -> Result<Registrations> {
        let started = Instant::now();
        let committed = match self.passes_locks {
            true if self.locked.is_empty() => {
                control.committed_registrations(connection, SHORT_DDL)?
            }
            true => control.committed_registrations(connection, Duration::ZERO)?,
            false => None,
        };
        let mut probed = Vec::new();
        for id in &suspects {
            let is_settled = committed.is_some() && seen.contains_key(id);
            if !is_settled && self.filter.includes(id)? {
                probed.push((id, catalog_rows(id, seen.get(id).or(known.get(id)))));
            }
        }
        let held = connection.find_open_ddl(probed.iter().flat_map(|it| it.1.iter().copied()))?;
        probed.retain_mut(|(_, rows)| {
            rows.retain(|id| held.contains(id));
            !rows.is_empty()
        });
        let mut locked = Vec::new();
        if self.passes_locks {
            locked.extend(probed.iter().map(|(id, _)| (*id).clone()));
        } else if !probed.is_empty() {
            wait_with_warnings(connection, &probed)?;
        }
        self.with_booleans = control.tables_with_booleans(connection)?;
        let now = match committed {
            Some(committed) => self.by_source(committed),
            None => {
                // What has changed during the probes, as by a rollback, waits for the next reading.
                let mut again = self.by_source(control.registrations(connection)?);
                let first = self.by_source(seen.into_values());
                for id in Vec::from_iter(changed(&first, &again)) {
                    again.remove(&id);
                    again.extend(known.get(&id).map(|it| (id.clone(), it.clone())));
                    if self.filter.includes(&id)? {
                        locked.push(id);
                    }
                }
                again
            }
        };
        self.locked.retain(|id| !suspects.contains(id));
        self.locked.extend(locked);
        self.next_probe = Instant::now() + PROBE_PAUSE_FACTOR * started.elapsed();
        Ok(now)
    }

    fn by_source(&self, all: impl IntoIterator<Item = Registration>) -> Registrations {
        let with_obstacle = |mut one: Registration| {
            let bases = one.view_parts.iter().map(|part| &part.base.source);
            if bases
                .chain([&one.source])
                .any(|id| self.with_booleans.contains(id))
            {
                one.obstacle = one.obstacle.or(Some(Obstacle::Boolean));
            }
            (one.source.clone(), one)
        };
        all.into_iter().map(with_obstacle).collect()
    }
}

/// Waits for each table's open DDL, while another thread says which table that is.
fn wait_with_warnings(
    connection: &mut Connection,
    tables: &[(&TableId, Vec<&TableId>)],
) -> Result<()> {
    let (begun, awaited) = mpsc::channel::<&TableId>();
    let span = tracing::Span::current();
    let warn = move || {
        let _entered = span.enter();
        let mut next = awaited.recv().ok().map(|id| (id, SHORT_DDL));
        while let Some((id, patience)) = next {
            next = match awaited.recv_timeout(patience) {
                Ok(other) => Some((other, SHORT_DDL)),
                Err(RecvTimeoutError::Disconnected) => None,
                Err(RecvTimeoutError::Timeout) => {
                    tracing::warn!(
                        "All tables wait, because {id} or its CD table has uncommitted DDL. Have that transaction \
                         committed or rolled back, or leave the table out with table.exclude.list."
                    );
                    Some((id, REMINDER_INTERVAL))
                }
            };
        }
    };
    std::thread::scope(move |scope| {
        // Without the thread, only the warning is missing.
        drop(std::thread::Builder::new().spawn_scoped(scope, warn));
        tables.iter().try_for_each(|(id, rows)| {
            begun.send(*id).ok();
            connection.wait_for_ddl(rows)
        })
    })
}

/// The tables whose registrations differ in more than the hint of their newest commit.
fn changed<'r>(old: &'r Registrations, new: &'r Registrations) -> impl Iterator<Item = TableId> {
    let gone = old.keys().filter(move |id| !new.contains_key(*id));
    let other = new
        .iter()
        .filter(move |(id, now)| differs(old.get(*id), now));
    other.map(|it| it.0).chain(gone).cloned()
}

fn differs(then: Option<&Registration>, now: &Registration) -> bool {
    then.is_none_or(|then| then.oldest != now.oldest || then.shape() != now.shape())
}

/// The table, and all that its changes are read from.
fn catalog_rows<'r>(id: &'r TableId, registration: Option<&'r Registration>) -> Vec<&'r TableId> {
    let mut rows = vec![id];
    rows.extend(registration.map(|it| &it.change_table));
    for part in registration.iter().flat_map(|it| &it.view_parts) {
        rows.extend([
            &part.change_view,
            &part.base.source,
            &part.base.change_table,
        ]);
    }
    rows
}
