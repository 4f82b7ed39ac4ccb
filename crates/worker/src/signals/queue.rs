//! What signals have asked for, and how each further signal changes that. No I/O.

use std::collections::{BTreeSet, HashSet};

use db2stream_model::{Lsn, ScanStatus, SnapshotNotice};
use db2stream_state::{RepairRequest, RequestedTable, SignalProgress, SnapshotRequest};

use super::names::Names;
use super::payload::{Action, Execute, Parsed, Signal, SnapshotKind};

/// The offset must fit into one Kafka record.
const MOST_BYTES: usize = 512 << 10;

#[derive(Default)]
pub(super) struct SignalQueue {
    pub progress: SignalProgress,
    /// To go out with the next checkpoint.
    pub notices: Vec<SnapshotNotice>,
    /// Counts the times that the table being read was finished, stopped or paused.
    pub turn: u64,
    /// A takeover reads Debezium's last transaction again, and any signal in it.
    pub repeated_commit: Option<Lsn>,
}

impl SignalQueue {
    /// The signal's id and the table whose turn it is.
    pub(super) fn current(&self) -> Option<(&str, &RequestedTable)> {
        let request = self.progress.incremental.first()?;
        Some((&request.id, request.tables.first()?))
    }

    /// `commit` is where the connector is. An error leaves everything as it was.
    pub(super) fn apply(&mut self, signal: Signal, names: &Names, commit: Lsn) -> Parsed<()> {
        self.name_inherited_tables(names)?;
        match signal.action {
            Action::Execute(execute) => self.execute(signal.id, &execute, names, commit),
            Action::Stop(kind, patterns) => self.stop(kind, &patterns, names),
            Action::Pause => self.set_paused(true),
            Action::Resume => self.set_paused(false),
            Action::Repair(request) => self.repair(request),
            Action::StopRepairs => {
                let last = self.progress.repairs.pop().ok_or("no repair is waiting")?;
                tracing::info!("The waiting repairs are stopped.");
                self.progress.repairs.clear();
                self.progress.last_repair = Some(last.id);
                Ok(())
            }
            Action::Log(message) => {
                let message = message.replacen("{}", &format!("commit {commit}"), 1);
                tracing::info!("Signal {:?} says: {}", signal.id, message.escape_debug());
                Ok(())
            }
        }
    }

    /// Fills in the request that stands for all captured tables.
    pub(super) fn name_inherited_tables(&mut self, names: &Names) -> Parsed<()> {
        let requests = &mut self.progress.incremental;
        if let Some(request) = requests.first_mut().filter(|first| first.tables.is_empty()) {
            let whole = |name| RequestedTable {
                name,
                filter: None,
                surrogate_key: None,
            };
            request.tables = names.expand(".*")?.into_iter().map(whole).collect();
            requests.retain(|request| !request.tables.is_empty());
        }
        Ok(())
    }

    fn execute(&mut self, id: String, execute: &Execute, names: &Names, commit: Lsn) -> Parsed<()> {
        let tables = requested_tables(execute, names)?;
        let request = SnapshotRequest { id, tables };
        self.check_room(size(&request), "tables")?;
        let progress = &mut self.progress;
        let (kind, queue) = match execute.kind {
            SnapshotKind::Blocking => ("a blocking", &mut progress.blocking),
            SnapshotKind::Incremental => ("an incremental", &mut progress.incremental),
        };
        if queue.contains(&request) && self.repeated_commit.take_if(|it| *it == commit).is_some() {
            return Ok(());
        }
        tracing::info!(
            "Signal {:?} asks for {kind} snapshot of {}.",
            request.id,
            summary(&request.tables)
        );
        if execute.kind == SnapshotKind::Incremental {
            self.notices
                .push(about(&request, SnapshotNotice::started()));
        }
        queue.push(request);
        Ok(())
    }

    fn repair(&mut self, request: RepairRequest) -> Parsed<()> {
        self.check_room(repair_size(&request), "keys")?;
        let (id, count, table) = (
            &request.id,
            request.keys.len(),
            request.table.escape_debug(),
        );
        tracing::info!("Signal {id:?} asks for a repair of {count} keys of {table}.");
        self.progress.repairs.push(request);
        Ok(())
    }

    /// Whether the offset can take this many more bytes.
    fn check_room(&self, bytes: usize, things: &str) -> Parsed<()> {
        let progress = &self.progress;
        let snapshots = progress.incremental.iter().chain(&progress.blocking);
        let sizes = (snapshots.map(size)).chain(progress.repairs.iter().map(repair_size));
        match sizes.sum::<usize>() + bytes <= MOST_BYTES {
            true => Ok(()),
            false => Err(format!(
                "the offset has no room for so many waiting {things}; ask for fewer, or again when others are done"
            )),
        }
    }

    fn stop(&mut self, kind: SnapshotKind, patterns: &[String], names: &Names) -> Parsed<()> {
        let mut chosen: HashSet<String> = patterns.iter().cloned().collect();
        let deadline = Names::deadline();
        for pattern in patterns {
            chosen.extend(names.expand_until(pattern, deadline)?);
        }
        let is_chosen = |table: &RequestedTable| chosen.is_empty() || chosen.contains(&table.name);
        let is_incremental = kind == SnapshotKind::Incremental;
        if is_incremental && self.current().is_some_and(|(_, table)| is_chosen(table)) {
            self.progress.scan = None;
            self.turn += 1;
        }
        let queue = match kind {
            SnapshotKind::Incremental => &mut self.progress.incremental,
            SnapshotKind::Blocking => &mut self.progress.blocking,
        };
        let mut outcome = Err("no snapshot that it names is waiting or running".to_owned());
        for request in queue.iter_mut() {
            let stopped: Vec<_> =
                (request.tables.extract_if(.., |table| is_chosen(table))).collect();
            if stopped.is_empty() {
                continue;
            }
            outcome = Ok(());
            tracing::info!("The snapshot of {} is stopped.", summary(&stopped));
            if is_incremental {
                let names = SnapshotNotice::list(stopped.iter().map(|t| &t.name));
                let notice = SnapshotNotice::aborted().among(names);
                self.notices.push(notice.incremental(&request.id));
            }
        }
        queue.retain(|request| !request.tables.is_empty());
        self.progress.is_paused &= !self.progress.incremental.is_empty();
        outcome
    }

    fn set_paused(&mut self, is_paused: bool) -> Parsed<()> {
        let request = self.progress.incremental.first();
        let request = request.ok_or("no incremental snapshot is running")?;
        if std::mem::replace(&mut self.progress.is_paused, is_paused) != is_paused {
            let (notice, state) = match is_paused {
                true => (SnapshotNotice::paused(), "paused"),
                false => (SnapshotNotice::resumed(), "resumed"),
            };
            tracing::info!("The incremental snapshot is {state}.");
            self.notices.push(about(request, notice));
            self.turn += 1;
        }
        Ok(())
    }

    /// Queues a notice about the request whose turn it is.
    pub(super) fn notify(&mut self, notice: SnapshotNotice) {
        let request = self.progress.incremental.first();
        self.notices
            .extend(request.map(|request| about(request, notice)));
    }

    /// Goes on to the next table.
    pub(super) fn finish_table(&mut self, rows: u64, status: ScanStatus) {
        let Some((_, table)) = self.current() else {
            return;
        };
        self.notify(SnapshotNotice::table_completed(&table.name, rows, status));
        self.progress.scan = None;
        self.turn += 1;
        let requests = &mut self.progress.incremental;
        requests[0].tables.remove(0);
        if requests[0].tables.is_empty() {
            let id = requests.remove(0).id;
            tracing::info!("The incremental snapshot for signal {id:?} has ended.");
            self.notices
                .push(SnapshotNotice::completed().incremental(&id));
        }
    }
}

fn requested_tables(execute: &Execute, names: &Names) -> Parsed<Vec<RequestedTable>> {
    let (mut tables, mut seen) = (Vec::new(), BTreeSet::new());
    let deadline = Names::deadline();
    for pattern in &execute.patterns {
        let mut found = names.expand_until(pattern, deadline)?;
        // It stays, to be reported in its turn.
        if found.is_empty() {
            found.push(pattern.clone());
        }
        found.retain(|name| seen.insert(name.clone()));
        tables.extend(found.into_iter().map(|name| RequestedTable {
            name,
            filter: None,
            surrogate_key: execute.surrogate_key.clone(),
        }));
    }
    for (pattern, sql) in &execute.conditions {
        let mut concerned = names.expand_until(pattern, deadline)?;
        concerned.push(pattern.clone());
        if !concerned.iter().any(|name| seen.contains(name)) {
            tracing::warn!(
                "The additional condition for {pattern:?} concerns none of its signal's tables, so it limits nothing."
            );
        }
        for table in tables.iter_mut().filter(|t| concerned.contains(&t.name)) {
            table.filter.get_or_insert_with(|| sql.clone());
        }
    }
    Ok(tables)
}

fn about(request: &SnapshotRequest, notice: SnapshotNotice) -> SnapshotNotice {
    let names = SnapshotNotice::list(request.tables.iter().map(|table| &table.name));
    notice.among(names).incremental(&request.id)
}

fn summary(tables: &[RequestedTable]) -> String {
    match tables {
        [only] => only.name.escape_debug().to_string(),
        _ => format!("{} tables", tables.len()),
    }
}

/// At least what the text takes in the offset, where it is JSON inside JSON.
fn text_size(text: &str) -> usize {
    let is_escaped = |byte: &u8| matches!(byte, b'"' | b'\\' | ..b' ');
    text.len() + 6 * text.bytes().filter(is_escaped).count()
}

fn size(request: &SnapshotRequest) -> usize {
    let table = |table: &RequestedTable| {
        let options = table.filter.iter().chain(&table.surrogate_key);
        20 + options
            .chain([&table.name])
            .map(|text| text_size(text))
            .sum::<usize>()
    };
    32 + text_size(&request.id) + request.tables.iter().map(table).sum::<usize>()
}

fn repair_size(request: &RepairRequest) -> usize {
    let names = [&request.id, &request.table]
        .into_iter()
        .chain(&request.target);
    let texts = names.chain(&request.keys);
    48 + texts.map(|text| 5 + text_size(text)).sum::<usize>()
}

#[cfg(test)]
mod tests;
