//! Follows the catalog and the control tables, and responds to what they show.

use db2stream_capture::{Finding, GapDetector, NewestCommits, UnknownTable};
use db2stream_db2::Connection;
use db2stream_db2::replication::Bound;
use db2stream_model::{Lsn, Result, SchemaChange, SchemaChangeKind, TableId, now_ns};
use db2stream_state::{Cause, Event, Reason, Response};
use db2stream_verify::with_records;

use super::Reader;
use super::open_ddl::log_held;
use super::poll::Extent;
use crate::channel::Message;
use crate::findings::{Policies, rewind};

impl Reader {
    /// Brings the tables up to date with the catalog, and defines them to the sending thread.
    pub(super) fn refresh_catalog(
        &mut self,
        connection: &mut Connection,
        extent: Extent,
    ) -> Result<()> {
        self.tables.pass_locks(self.passes_locks());
        (self.tables).refresh(connection, &self.out.state.tables, extent.is_round())?;
        self.hold_locked_tables();
        for slot in self.tables.take_redefined() {
            // What was read in the old shape is read again.
            self.restart_work(slot);
            self.background.stop_snapshot_of(slot);
            let source = &self.tables.entries()[slot].source;
            self.out.channel.send(Message::Define {
                slot,
                table: source.table.clone(),
                key: source.record_key.clone(),
            })?;
        }
        self.signals.follow(&self.tables);
        Ok(())
    }

    /// Brings every table's record up to date with the database, before anything is read.
    pub(super) fn follow_database(
        &mut self,
        connection: &mut Connection,
        bound: Option<Bound>,
        unknown: UnknownTable,
        extent: Extent,
    ) -> Result<()> {
        self.refresh_catalog(connection, extent)?;
        let up_to = bound.map_or(Lsn::ZERO, |bound| bound.commit);
        if let Some(findings) = self.detector(bound).find_restore() {
            self.respond(&findings, up_to)?;
            rewind(&mut self.out.state, up_to);
        }
        if self.is_polling() && !std::mem::replace(&mut self.has_filled_history, true) {
            let all = self
                .tables
                .iter()
                .map(|it| (it.slot, SchemaChangeKind::Create));
            (self.out.channel).send(Message::FillHistory(self.schema_changes(all)))?;
        }
        let policies = Policies {
            settings: &self.settings,
            takes_snapshot: self.takes_snapshot(),
        };
        let mut changes =
            GapDetector::new(&self.settings, &mut self.tables, &mut self.out.state, bound)
                .follow_catalog(connection, unknown, |id| policies.reads_rows(id))?;
        // Without a record, a locked table would later pass for a new one, whose changes are not due.
        let locked = self.tables.locked().iter();
        for id in locked.filter(|_| unknown != UnknownTable::Added) {
            if !self.out.state.tables.contains_key(id) {
                log_held(id);
                let at = (self.out.state.position_of(id), bound);
                let first =
                    (self.tables).record_for_locked(id, unknown, at, policies.reads_rows(id));
                self.out.state.update(id, |record| *record = first);
            }
        }
        if std::mem::replace(&mut self.unknown, UnknownTable::Added) == UnknownTable::Inherited {
            tracing::info!(
                "The offset has no table states, as after Debezium, so existing rows are taken as sent."
            );
        }
        for (id, error) in self.quarantine.errors() {
            let event = Event::Quarantined(error, self.out.position());
            self.out.state.apply(&id, event);
        }
        // A table whose values choose its topics can have written to any.
        if !self.aborted.is_empty() {
            for table in self.tables.iter() {
                if self.has_trait(table.id(), |it| it.has_varying_topics)? {
                    self.aborted.insert(table.id().clone());
                }
            }
        }
        for id in std::mem::take(&mut self.aborted) {
            let detail = "its topic had an open transaction without a marker, which may have been a committed one (KAFKA-20734)";
            let after = self.out.state.position_of(&id).commit();
            (changes.findings).push(Finding::new(&id, Reason::LostMarker, detail, after));
        }
        let responded = self.respond(&changes.findings, up_to);
        if !changes.announcements.is_empty() {
            let announcements = self.schema_changes(changes.announcements);
            self.out.channel.send(Message::Announce(announcements))?;
            self.out.save()?;
        }
        responded?;
        self.end_work_on_dropped_tables()?;

        let is_sweep = self.idle.is_sweep_due() && extent.is_round() || !self.is_polling();
        let findings =
            (self.detector(bound)).find_gaps(connection, |_| is_sweep, NewestCommits::default())?;
        if std::mem::take(&mut self.begins_at_head) {
            for finding in findings {
                finding.apply(Response::Warn, up_to, &self.tables, &mut self.out.state);
            }
        } else {
            self.respond_and_save(&findings, up_to)?;
        }
        if extent.is_round() {
            self.idle.note_round(is_sweep && self.is_polling());
        }
        Ok(())
    }

    pub(super) fn schema_changes(
        &self,
        changes: impl IntoIterator<Item = (usize, SchemaChangeKind)>,
    ) -> Vec<(usize, SchemaChange)> {
        let change = |kind| SchemaChange {
            kind,
            commit: self.out.position().commit(),
            snapshot: None,
            time_ns: now_ns(),
        };
        (changes.into_iter().map(|(slot, kind)| (slot, change(kind)))).collect()
    }

    pub(super) fn respond(&mut self, findings: &[Finding], up_to: Lsn) -> Result<()> {
        let policies = Policies {
            settings: &self.settings,
            takes_snapshot: self.takes_snapshot(),
        };
        let findings = &*self.with_old_topics(findings, policies);
        let is_gap = |finding: &&Finding| match policies.response(finding, &self.out.state) {
            Response::Stop | Response::Report => true,
            _ => finding.cause.reason.is_loss(),
        };
        self.monitor
            .count_gaps(findings.iter().filter(is_gap).count());
        let outcome = policies.respond(findings, up_to, &self.tables, &mut self.out.state);
        for finding in findings {
            self.restart_work_on(&finding.table);
        }
        outcome
    }

    /// A snapshot would leave the deleted rows of a table that has come back in its topic.
    fn with_old_topics(&self, findings: &[Finding], policies: Policies<'_>) -> Vec<Finding> {
        let is_new = |it: &&Finding| policies.response(it, &self.out.state) == Response::Snapshot;
        let slot = |it: &Finding| Some(self.tables.get(&it.table)?.slot);
        let new = Vec::from_iter(findings.iter().filter(is_new).filter_map(slot));
        let mut findings = findings.to_vec();
        if new.is_empty() || self.prints_until_idle.is_some() {
            return findings;
        }
        // A new table is found only once, so an error must not end this. A repair is right for any.
        let sources = self.tables.all_sources();
        let old = match with_records(&self.settings, &sources, &new, &self.shutdown) {
            Err(error) if error.is_permanent() && !error.is_login_refused() => Vec::new(),
            old => old.unwrap_or(new),
        };
        for finding in &mut findings {
            if slot(finding).is_some_and(|slot| old.contains(&slot)) && is_new(&&*finding) {
                let detail = "it is new to the connector, and its topic is not empty";
                finding.cause = Cause::new(Reason::NotCaptured, detail, finding.cause.after);
            }
        }
        findings
    }

    /// A stop must not lose what the same check has noted of other tables.
    pub(super) fn respond_and_save(&mut self, findings: &[Finding], up_to: Lsn) -> Result<()> {
        let outcome = match findings.iter().any(|it| it.is_inferred) {
            true => self.respond_to_inferred_first(findings, up_to),
            false => self.respond(findings, up_to),
        };
        if outcome.is_err() {
            self.out.save()?;
        }
        outcome
    }

    /// Outside a Kafka transaction, a crash can store some tables' records without the others'.
    fn respond_to_inferred_first(&mut self, findings: &[Finding], up_to: Lsn) -> Result<()> {
        let policies = Policies {
            settings: &self.settings,
            takes_snapshot: self.takes_snapshot(),
        };
        // A finding that stops the connector is not stored, and belongs in the error.
        let is_later = |it: &Finding| {
            it.shows_pruning() && policies.response(it, &self.out.state) != Response::Stop
        };
        let (later, mut first): (Vec<_>, Vec<_>) = findings.iter().cloned().partition(is_later);
        // The error of a table that is in quarantine already would stop the whole connector.
        let is_unloaded =
            |it: &mut Finding| !later.is_empty() && self.tables.unloaded().contains(&it.table);
        for finding in first.extract_if(.., is_unloaded) {
            self.monitor.count_gaps(1);
            policies.respond_without_stop(&finding, up_to, &self.tables, &mut self.out.state);
        }
        self.respond(&first, up_to)?;
        if self.settings.kafka.exactly_once.is_none() {
            self.out.store()?;
        }
        self.respond(&later, up_to)
    }

    pub(super) fn restart_work_on(&mut self, id: &TableId) {
        if let Some(slot) = self.tables.get(id).map(|entry| entry.slot) {
            self.restart_work(slot);
        }
    }

    /// Whatever has been read of the table, apart from its changes and a snapshot, may be out of date.
    fn restart_work(&mut self, slot: usize) {
        self.background.restart(slot);
        self.unlogged.restart(slot);
        self.signals.drop_chunks_of(slot);
    }
}
