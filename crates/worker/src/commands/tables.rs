//! The tables' stored states and gaps: listing them, and applying an operator's request.

use std::collections::{BTreeMap, BTreeSet};

use db2stream_capture::{Finding, UnknownTable};
use db2stream_config::ConnectorSettings;
use db2stream_kafka::OffsetStore;
use db2stream_model::{Error, Lsn, Result, Shutdown, TableId};
use db2stream_state::{Cause, Checkpoint, GapStatus, Reason, Request, RequestKind, TableState};
use serde_json::{Value, json};

use super::inspection::Inspection;
use crate::monitor::table_json;
use crate::requests;
use crate::sender::open_store;

/// A request as an operator gives it.
#[derive(Clone, Debug)]
pub struct TableRequest {
    pub kind: RequestKind,
    /// Each is `SCHEMA.TABLE`. Without any, all that have a gap.
    pub tables: Vec<String>,
    pub is_dry_run: bool,
}

/// What a request does, or would do.
pub struct Outcome {
    /// With just the tables that it changes. If there are none, it must not be applied.
    pub request: Request,
    /// Whether it covers a gap that is in no record, and so unknown to a running connector.
    pub has_new_gaps: bool,
    /// The tables, and their gaps before the request.
    pub json: Value,
}

/// Needs no Db2.
pub fn list_tables(settings: &ConnectorSettings, shutdown: &Shutdown) -> Result<Value> {
    let stored = open_store(settings, shutdown)?.load()?;
    let records = stored.iter().flat_map(|state| state.tables.iter());
    Ok(json!({"tables": Value::from_iter(records.map(|(id, record)| table_json(id, record)))}))
}

/// A stored checkpoint, and what Db2 shows beyond it.
pub struct StoredTables {
    store: OffsetStore,
    state: Checkpoint,
    streams: bool,
    inspection: Option<Inspection>,
}

impl StoredTables {
    /// A connector that `is_running` finds its own gaps, except those of tables in quarantine.
    /// The inner error says why there is nothing to work on.
    pub fn load(
        settings: &ConnectorSettings,
        is_running: bool,
        shutdown: &Shutdown,
    ) -> Result<Result<Self, Error>> {
        let store = open_store(settings, shutdown)?;
        let Some(mut state) = store.load()? else {
            return Ok(Err(Error::permanent(
                format!("connector {} has no stored offset", settings.name),
                "Start it first, or check its name, topic.prefix and offset.storage.topic.",
            )));
        };
        let records = state.tables.clone();
        let mut inspection = None;
        if !is_running || records.values().any(|it| it.state.is_quarantined()) {
            let mut found =
                Inspection::of(settings, &mut state, UnknownTable::Inherited, shutdown)?;
            found.findings.retain(|finding| {
                let record = records.get(&finding.table);
                !is_running || record.is_some_and(|it| it.state.is_quarantined())
            });
            inspection = Some(found);
        }
        Ok(Ok(Self {
            store,
            state,
            streams: settings.snapshot.mode.streams(),
            inspection,
        }))
    }

    pub fn list_gaps(&self) -> Value {
        json!({"gaps": self.gaps(|_| true, true)})
    }

    /// Changes nothing. An error is one in the request.
    pub fn plan(&self, given: &TableRequest) -> Result<Outcome> {
        let kind = given.kind;
        if !self.streams && kind != RequestKind::Accept {
            return Err(Error::permanent(
                "snapshots and repairs of single tables are read while streaming, which this snapshot.mode does not do",
                "Choose another mode, or have all tables read again with `db2stream offsets reset`.",
            ));
        }
        let is_restored = (self.findings().iter()).any(|it| it.cause.reason == Reason::Restored);
        if is_restored && !given.tables.is_empty() {
            return Err(Error::permanent(
                "the database is behind the offset, which is a gap in every table",
                "Check database.hostname and database.dbname. Then confirm or accept the gaps, and name no table.",
            ));
        }
        let mut request = Request {
            id: crate::unique_id(),
            kind,
            tables: self.resolve(&given.tables)?,
        };
        request.tables = requests::concerned(&request, self.findings(), &self.state);
        let concerned = BTreeSet::from_iter(&request.tables);
        let is_left = |it: &&Finding| it.is_inferred && !concerned.contains(&it.table);
        let is_evidence = |it: &Finding| it.shows_pruning() && concerned.contains(&it.table);
        if let Some(left) = self.findings().iter().find(is_left)
            && self.findings().iter().any(is_evidence)
        {
            return Err(Error::permanent(
                format!(
                    "the same pruning may have taken changes of {}, and only the named tables show it",
                    left.table
                ),
                "Confirm or accept the gaps of the other tables in `db2stream gaps list` first, or name no table.",
            ));
        }
        let json = json!({
            "action": kind.name(),
            "dry_run": given.is_dry_run,
            "tables": Value::from_iter(concerned.iter().map(|id| id.to_string())),
            "gaps": self.gaps(|id| concerned.contains(id), kind == RequestKind::Accept),
        });
        Ok(Outcome {
            has_new_gaps: (self.findings().iter()).any(|it| concerned.contains(&it.table)),
            request,
            json,
        })
    }

    /// The connector must be stopped, and have been loaded as such.
    pub fn store(mut self, request: &Request) -> Result<()> {
        let Some(found) = self.inspection.filter(|_| !request.tables.is_empty()) else {
            return Ok(());
        };
        let up_to = found.bound.commit;
        let inferred = found.findings.iter().filter(|it| it.is_inferred);
        let inferred = BTreeSet::from_iter(inferred.map(|it| &it.table));
        let (first, later): (Vec<_>, Vec<_>) =
            (request.tables.iter().cloned()).partition(|id| inferred.contains(id));
        // Their gaps are found only until those of the others are stored.
        for tables in [first, later].into_iter().filter(|it| !it.is_empty()) {
            let part = Request {
                tables,
                ..request.clone()
            };
            requests::apply(
                &part,
                &found.findings,
                up_to,
                &found.tables,
                &mut self.state,
            );
            found.rewind_if_restored(&mut self.state);
            self.store.replace(Some(self.state.clone()))?;
        }
        Ok(())
    }

    fn findings(&self) -> &[Finding] {
        self.inspection.as_ref().map_or(&[], |it| &it.findings)
    }

    fn resolve(&self, names: &[String]) -> Result<Vec<TableId>> {
        let known = BTreeMap::from_iter(self.state.tables.keys().map(|id| (id.to_string(), id)));
        let find = |name: &String| {
            known.get(name).map(|id| (*id).clone()).ok_or_else(|| {
                Error::permanent(
                    format!("{name:?} is not a table of this connector"),
                    "Write SCHEMA.TABLE as `db2stream tables list` shows it, and check the include and exclude lists.",
                )
            })
        };
        names.iter().map(find).collect()
    }

    fn gaps(&self, is_listed: impl Fn(&TableId) -> bool, with_repaired: bool) -> Vec<Value> {
        let mut gaps = Vec::new();
        for (id, record) in self.state.tables.iter().filter(|(id, _)| is_listed(id)) {
            match (record.gap.as_deref(), record.state.last()) {
                (Some(gap), _) if with_repaired || gap.status == GapStatus::Open => {
                    let (status, withheld) = (gap.status.name(), gap.withheld_deletes);
                    gaps.push(gap_json(id, status, &gap.cause, gap.up_to, withheld));
                }
                // Here a difference is known before the comparison has found it.
                (None, TableState::Repairing(repair))
                    if record.has_old_keys || repair.cause.reason.is_loss() =>
                {
                    let up_to = self.state.position_of(id).commit();
                    gaps.push(gap_json(id, "repairing", &repair.cause, up_to, 0));
                }
                _ => {}
            }
        }
        if let Some(found) = &self.inspection {
            let new = found.findings.iter().filter(|it| is_listed(&it.table));
            gaps.extend(new.map(|it| gap_json(&it.table, "new", &it.cause, found.bound.commit, 0)));
        }
        gaps
    }
}

fn gap_json(id: &TableId, status: &str, cause: &Cause, up_to: Lsn, withheld_deletes: u64) -> Value {
    json!({
        "table": id.to_string(),
        "status": status,
        "reason": cause.reason.name(),
        "detail": &*cause.detail,
        "after": cause.after.to_string(),
        "up_to": up_to.to_string(),
        "withheld_deletes": withheld_deletes,
    })
}
