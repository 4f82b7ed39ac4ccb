//! A table's record. Connect allows only flat values, so lists and objects are JSON inside a string.

use std::fmt::Write;
use std::sync::Arc;

use db2stream_model::{Key, KeyRange, Lsn, Position};
use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::members::Members;
use super::offset::{AFTER_CHANGE, AFTER_COMMIT, BEFORE_COMMIT};
use crate::{
    AddedColumn, Cause, ColumnDigest, Digest, Gap, GapStatus, KeyFormat, KnownRows, Reason,
    RecordKey, RemainingKeys, Repair, RepairProgress, RepairResult, SampleKey, SnapshotCause,
    TableProgress, TableRecord, TableState,
};

pub(super) const FORMAT: &str = "db2stream_format";
pub(super) const VERSION: u64 = 3;
pub(super) const STATE: &str = "state";
pub(super) const DEFINITION: &str = "definition";
pub(super) const COLUMNS: &str = "columns";
pub(super) const ADDED_COLUMNS: &str = "added_columns";
pub(super) const KEY: &str = "record_key";
pub(super) const KEY_SINCE: &str = "record_key_since_ns";
pub(super) const ALTERED: &str = "altered_ns";
pub(super) const CD_ALTERED: &str = "cd_table_altered_ns";
pub(super) const REGISTERED: &str = "registered";
pub(super) const CREATED: &str = "cd_table_created_ns";
pub(super) const AWAITS_REINIT: &str = "awaits_reinit_ns";
pub(super) const UNCHECKED_UPDATES: &str = "has_unchecked_updates";
pub(super) const IS_QUIET: &str = "is_quiet";
pub(super) const LAST_ROW: &str = "last_row_lsn";
pub(super) const FLOOR: &str = "floor_lsn";
pub(super) const KNOWN_ROWS: &str = "known_rows";
pub(super) const LOADS_SINCE: &str = "loads_since_ns";
pub(super) const HAS_GAP: &str = "has_gap";
pub(super) const REASON: &str = "reason";
pub(super) const DETAIL: &str = "detail";
pub(super) const AFTER: &str = "after_lsn";
pub(super) const ALL_DELETES: &str = "sends_all_deletes";
pub(super) const REPAIR_PROGRESS: &str = "repair_progress";
pub(super) const KEEPS_DELETED: &str = "keeps_deleted_rows";
pub(super) const OLD_KEYS: &str = "has_old_keys";
pub(super) const GAP: &str = "gap";
pub(super) const SNAPSHOT_OF: &str = "snapshot_of";
pub(super) const SNAPSHOT_CAUSE: &str = "snapshot_cause";
pub(super) const SHAPE: &str = "snapshot_shape";
pub(super) const ORDER: &str = "snapshot_key";
pub(super) const ROWS: &str = "snapshot_rows";
pub(super) const REMAINING: &str = "snapshot_remaining";
pub(super) const BEHIND: &str = "parked_position";
pub(super) const BEHIND_COMMIT: &str = "parked_commit_lsn";
pub(super) const BEHIND_INTENT: &str = "parked_intent_lsn";
pub(super) const ERROR: &str = "parked_cause";

/// The value of `snapshot_of` for a snapshot in the background.
const BACKGROUND: &str = "gap";
/// In front of a digest from format 1 or 2 that has not been renewed yet.
const OLD_DIGEST: &str = "1:";

#[derive(Default)]
struct Writer(Map<String, Value>);

impl Writer {
    /// Leaves out null, which stands for an absent member.
    fn put(&mut self, name: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => {}
            value => drop(self.0.insert(name.to_owned(), value)),
        }
    }

    fn cause(&mut self, cause: &Cause) {
        self.put(REASON, cause.reason.name());
        self.put(DETAIL, &*cause.detail);
        self.put(AFTER, cause.after.to_string());
    }

    fn state(&mut self, state: &TableState) {
        match state {
            TableState::Streaming => {}
            TableState::NotCaptured(cause) => self.cause(cause),
            TableState::Repairing(repair) => {
                self.put(HAS_GAP, true);
                self.cause(&repair.cause);
                self.put(ALL_DELETES, repair.sends_all_deletes);
                if *repair.progress != RepairProgress::default() {
                    self.put(REPAIR_PROGRESS, text(|it| it.repair(&repair.progress)));
                }
            }
            TableState::Snapshotting {
                cause,
                progress,
                next,
            } => {
                self.snapshot(cause, progress);
                self.state(next);
            }
            TableState::Quarantined { error, next } => {
                self.put(ERROR, &**error);
                self.state(next);
            }
        }
    }

    fn snapshot(&mut self, cause: &SnapshotCause, progress: &TableProgress) {
        match cause {
            SnapshotCause::Start(commit) => self.put(SNAPSHOT_OF, commit.to_string()),
            SnapshotCause::Background(cause) => {
                self.put(SNAPSHOT_OF, BACKGROUND);
                self.put(SNAPSHOT_CAUSE, text(|nested| nested.cause(cause)));
            }
        }
        self.put(SHAPE, digest_text(progress.shape));
        self.put(ORDER, progress.order.as_str());
        self.put(ROWS, progress.rows);
        self.put(REMAINING, ranges_text(&progress.remaining));
    }

    fn repair(&mut self, progress: &RepairProgress) {
        if let Some(RemainingKeys { shape, range }) = &progress.remaining {
            self.put("shape", digest_text(*shape));
            self.put("remaining", ranges_text(std::slice::from_ref(range)));
        }
        self.put("differences", progress.result.differences);
        self.put("withheld_deletes", progress.result.withheld_deletes);
        self.put("is_incomplete", progress.result.is_incomplete);
        let pair = |(target, key): &(usize, Key)| json!([key.to_string(), target]);
        self.put(
            "deletes",
            Value::from_iter(progress.deletes.iter().map(pair)),
        );
    }

    fn known_rows(&mut self, known: &KnownRows) {
        let pair = |it: &SampleKey| json!([it.key.to_string(), it.seen_ns]);
        self.put("samples", Value::from_iter(known.samples.iter().map(pair)));
        self.put("at_least", known.at_least);
        self.put("counted_ns", known.counted_ns);
        self.put("is_confirmed", known.is_confirmed);
        let is_filtered = known.row_filter != Digest::default();
        self.put(
            "row_filter",
            is_filtered.then(|| digest_text(known.row_filter)),
        );
    }

    fn behind(&mut self, position: Position) {
        let (kind, intent) = match position {
            Position::BeforeCommit(_) => (BEFORE_COMMIT, None),
            Position::AfterChange { intent, .. } => (AFTER_CHANGE, Some(intent.to_string())),
            Position::AfterCommit(_) => (AFTER_COMMIT, None),
        };
        self.put(BEHIND, kind);
        self.put(BEHIND_COMMIT, position.commit().to_string());
        self.put(BEHIND_INTENT, intent);
    }
}

fn text(write: impl FnOnce(&mut Writer)) -> String {
    let mut writer = Writer::default();
    write(&mut writer);
    Value::Object(writer.0).to_string()
}

fn ranges_text(ranges: &[KeyRange]) -> String {
    let ends = |range: &KeyRange| {
        json!([&range.after, &range.up_to].map(|end| end.as_ref().map(Key::to_string)))
    };
    Value::from_iter(ranges.iter().map(ends)).to_string()
}

/// As a number it could exceed Java's long.
fn digest_text(digest: Digest) -> String {
    let prefix = if digest.is_format_1 { OLD_DIGEST } else { "" };
    format!("{prefix}{:016x}", digest.value)
}

pub fn encode(record: &TableRecord) -> String {
    text(|out| {
        out.put(FORMAT, VERSION);
        out.put(STATE, record.state.name());
        out.put(HAS_GAP, false);
        out.state(&record.state);
        record.behind.into_iter().for_each(|at| out.behind(at));
        if let Some(gap) = &record.gap {
            let gap = text(|nested| {
                nested.cause(&gap.cause);
                nested.put("up_to_lsn", gap.up_to.to_string());
                nested.put("status", gap.status.name());
                nested.put("withheld_deletes", gap.withheld_deletes);
            });
            out.put(GAP, gap);
        }
        out.put(KEEPS_DELETED, record.keeps_deleted_rows.then_some(true));
        out.put(OLD_KEYS, record.has_old_keys.then_some(true));
        out.put(DEFINITION, digest_text(record.definition));
        let mut columns = String::with_capacity(8 * record.columns.len());
        for column in record.columns.iter() {
            let _ = write!(columns, "{:08x}", column.0);
        }
        out.put(COLUMNS, columns);
        if !record.added_columns.is_empty() {
            let added = record.added_columns.iter();
            let added = added.map(|it| json!([it.name.0, it.lacking_ns.start, it.lacking_ns.end]));
            out.put(ADDED_COLUMNS, Value::from_iter(added).to_string());
        }
        let key = record.key.as_deref();
        let key = key.map(|key| {
            let formats = key.formats.iter();
            let formats =
                Vec::from_iter(formats.map(|it| [it.topic, it.converter, it.values, it.schema]));
            json!([
                key.columns,
                key.is_tables_own,
                key.values,
                key.schema,
                formats
            ])
        });
        out.put(KEY, key.map(|key| key.to_string()));
        out.put(KEY_SINCE, record.key_since_ns);
        out.put(ALTERED, record.altered_ns[0]);
        out.put(CD_ALTERED, record.altered_ns[1]);
        out.put(REGISTERED, record.registered);
        out.put(CREATED, record.change_table_created);
        out.put(AWAITS_REINIT, record.awaits_reinit_ns);
        out.put(
            UNCHECKED_UPDATES,
            record.has_unchecked_updates.then_some(true),
        );
        out.put(IS_QUIET, record.is_quiet.then_some(true));
        out.put(LAST_ROW, record.last_row.map(|lsn| lsn.to_string()));
        out.put(FLOOR, record.floor.map(|lsn| lsn.to_string()));
        if record.known_rows != KnownRows::default() {
            out.put(KNOWN_ROWS, text(|it| it.known_rows(&record.known_rows)));
        }
        out.put(LOADS_SINCE, record.loads_since_ns);
    })
}

pub fn decode(value: &[u8]) -> Result<TableRecord, String> {
    let members = Members::parse(value)?;
    let version = members.required(FORMAT, Value::as_u64)?;
    if !(1..=VERSION).contains(&version) {
        return Err(format!(
            "its {FORMAT} {version} is from a later version of db2stream"
        ));
    }
    let reader = Reader {
        members: &members,
        is_old: version < 3,
    };
    let key = |value: &Value| {
        let mut parts: Vec<Value> = serde_json::from_str(value.as_str()?).ok()?;
        parts.resize(5, json!([]));
        let (columns, is_tables_own, values, schema, formats): (_, _, _, _, Vec<[u32; 4]>) =
            serde_json::from_value(parts.into()).ok()?;
        let format = |[topic, converter, values, schema]: [u32; 4]| KeyFormat {
            topic,
            converter,
            values,
            schema,
        };
        Some(Arc::new(RecordKey {
            columns,
            is_tables_own,
            values,
            schema,
            formats: formats.into_iter().map(format).collect(),
        }))
    };
    Ok(TableRecord {
        state: reader.state()?,
        behind: reader.behind()?,
        gap: members.optional(GAP, gap)?.map(Arc::new),
        keeps_deleted_rows: members.flag(KEEPS_DELETED)?,
        has_old_keys: members.flag(OLD_KEYS)?,
        definition: reader.digest(DEFINITION)?,
        columns: members.optional(COLUMNS, columns)?.unwrap_or_default(),
        added_columns: (members.optional(ADDED_COLUMNS, added_columns)?).unwrap_or_default(),
        key: members.optional(KEY, key)?,
        key_since_ns: members.optional(KEY_SINCE, Value::as_i64)?,
        altered_ns: [
            members.optional(ALTERED, Value::as_i64)?,
            members.optional(CD_ALTERED, Value::as_i64)?,
        ],
        registered: members.flag(REGISTERED)?,
        change_table_created: members.optional(CREATED, Value::as_i64)?,
        awaits_reinit_ns: members.optional(AWAITS_REINIT, Value::as_i64)?,
        has_unchecked_updates: members.flag(UNCHECKED_UPDATES)?,
        is_quiet: members.flag(IS_QUIET)?,
        last_row: members.lsn(LAST_ROW)?,
        floor: members.lsn(FLOOR)?,
        known_rows: (members.optional(KNOWN_ROWS, known_rows)?).unwrap_or_default(),
        loads_since_ns: members.optional(LOADS_SINCE, Value::as_i64)?,
    })
}

struct Reader<'a> {
    members: &'a Members,
    /// Formats 1 and 2 give no reasons, and have other digests.
    is_old: bool,
}

impl Reader<'_> {
    fn state(&self) -> Result<TableState, String> {
        let members = self.members;
        let mut state = self.last_state()?;
        if let Some(of) = members.optional(SNAPSHOT_OF, Value::as_str)? {
            let cause = match of {
                BACKGROUND if self.is_old => SnapshotCause::Background(old_cause(
                    Reason::Requested,
                    "it had a gap or was new before the upgrade",
                )),
                BACKGROUND => SnapshotCause::Background(
                    members.required(SNAPSHOT_CAUSE, |text| cause(&nested(text)?).ok())?,
                ),
                _ => SnapshotCause::Start(members.required(SNAPSHOT_OF, lsn)?),
            };
            let progress = Arc::new(TableProgress {
                shape: self.digest(SHAPE)?,
                order: members.required(ORDER, Value::as_str)?.to_owned(),
                rows: members.required(ROWS, Value::as_u64)?,
                remaining: members.required(REMAINING, |text| ranges(text.as_str()?))?,
            });
            state = TableState::Snapshotting {
                cause,
                progress,
                next: Box::new(state),
            };
        }
        Ok(match members.optional(ERROR, Value::as_str)? {
            Some(error) => TableState::Quarantined {
                error: error.into(),
                next: Box::new(state),
            },
            None => state,
        })
    }

    fn last_state(&self) -> Result<TableState, String> {
        let (members, has_gap) = (self.members, self.members.flag(HAS_GAP)?);
        let not_captured = |reason, detail| TableState::NotCaptured(old_cause(reason, detail));
        Ok(match (self.is_old, has_gap) {
            // The policy decides as soon as the registration is seen to be active.
            (true, true) => not_captured(
                Reason::NotCaptured,
                "its capture was interrupted before the upgrade, and no snapshot has been taken since",
            ),
            (false, true) => TableState::Repairing(Repair {
                cause: cause(members)?,
                sends_all_deletes: members.flag(ALL_DELETES)?,
                progress: (members.optional(REPAIR_PROGRESS, repair)?).unwrap_or_default(),
            }),
            (false, false) if members.get(REASON).is_some() => {
                TableState::NotCaptured(cause(members)?)
            }
            (_, false) => TableState::Streaming,
        })
    }

    fn behind(&self) -> Result<Option<Position>, String> {
        let members = self.members;
        let (commit, intent) = (members.lsn(BEHIND_COMMIT)?, members.lsn(BEHIND_INTENT)?);
        members.optional(BEHIND, |kind| match kind.as_str()? {
            BEFORE_COMMIT => Some(Position::BeforeCommit(commit?)),
            AFTER_COMMIT => Some(Position::AfterCommit(commit?)),
            AFTER_CHANGE => Some(Position::AfterChange {
                commit: commit?,
                intent: intent?,
            }),
            _ => None,
        })
    }

    fn digest(&self, name: &str) -> Result<Digest, String> {
        (self.members).required(name, |value| digest(value, self.is_old))
    }
}

fn digest(value: &Value, is_old: bool) -> Option<Digest> {
    let text = value.as_str()?;
    let old = text.strip_prefix(OLD_DIGEST);
    Some(Digest {
        value: u64::from_str_radix(old.unwrap_or(text), 16).ok()?,
        is_format_1: is_old || old.is_some(),
    })
}

fn old_cause(reason: Reason, detail: &str) -> Cause {
    Cause::new(reason, detail, Lsn::ZERO)
}

fn lsn(value: &Value) -> Option<Lsn> {
    Lsn::parse(value.as_str()?)
}

fn nested(value: &Value) -> Option<Members> {
    Members::parse(value.as_str()?.as_bytes()).ok()
}

fn cause(members: &Members) -> Result<Cause, String> {
    let reason = |name: &Value| {
        Reason::VARIANTS
            .iter()
            .copied()
            .find(|it| name == it.name())
    };
    Ok(Cause::new(
        members.required(REASON, reason)?,
        members.required(DETAIL, Value::as_str)?,
        members.required(AFTER, lsn)?,
    ))
}

fn gap(value: &Value) -> Option<Gap> {
    let members = nested(value)?;
    let mut statuses = [GapStatus::Open, GapStatus::Repaired].into_iter();
    Some(Gap {
        cause: cause(&members).ok()?,
        up_to: lsn(members.get("up_to_lsn")?)?,
        status: statuses.find(|it| members.get("status").is_some_and(|name| name == it.name()))?,
        withheld_deletes: members.get("withheld_deletes")?.as_u64()?,
    })
}

fn repair(value: &Value) -> Option<Arc<RepairProgress>> {
    let members = nested(value)?;
    let remaining = match members.get("shape") {
        None => None,
        Some(shape) => Some(RemainingKeys {
            shape: digest(shape, false)?,
            range: ranges(members.get("remaining")?.as_str()?)?.pop()?,
        }),
    };
    let delete = |key, target: i64| Some((target.try_into().ok()?, key));
    Some(Arc::new(RepairProgress {
        remaining,
        result: RepairResult {
            differences: members.get("differences")?.as_u64()?,
            withheld_deletes: members.get("withheld_deletes")?.as_u64()?,
            is_incomplete: members.flag("is_incomplete").ok()?,
        },
        deletes: keys(members.get("deletes")?, delete)?,
    }))
}

fn known_rows(value: &Value) -> Option<KnownRows> {
    let members = nested(value)?;
    let sample = |key, seen_ns| Some(SampleKey { key, seen_ns });
    Some(KnownRows {
        samples: keys(members.get("samples")?, sample)?.into(),
        at_least: members.get("at_least")?.as_u64()?,
        counted_ns: members.get("counted_ns")?.as_i64()?,
        is_confirmed: members.flag("is_confirmed").ok()?,
        row_filter: members
            .get("row_filter")
            .map_or(Some(Digest::default()), |it| digest(it, false))?,
    })
}

/// Reads a list of `[key, number]` pairs.
fn keys<T>(list: &Value, read: impl Fn(Key, i64) -> Option<T>) -> Option<Vec<T>> {
    let pair = |it: &Value| read(Key::parse(it.get(0)?.as_str()?)?, it.get(1)?.as_i64()?);
    list.as_array()?.iter().map(pair).collect()
}

fn added_columns(value: &Value) -> Option<Arc<[AddedColumn]>> {
    let triples: Vec<(u32, i64, i64)> = serde_json::from_str(value.as_str()?).ok()?;
    let column = |(name, from_ns, until_ns)| AddedColumn {
        name: ColumnDigest(name),
        lacking_ns: from_ns..until_ns,
    };
    Some(triples.into_iter().map(column).collect())
}

fn columns(value: &Value) -> Option<Arc<[ColumnDigest]>> {
    let hex = value.as_str()?;
    let column = |at| u32::from_str_radix(hex.get(at..at + 8)?, 16).ok();
    let starts = (0..hex.len()).step_by(8);
    starts.map(|at| column(at).map(ColumnDigest)).collect()
}

fn ranges(text: &str) -> Option<Vec<KeyRange>> {
    let pairs: Vec<[Option<String>; 2]> = serde_json::from_str(text).ok()?;
    let end = |end: Option<String>| end.map_or(Some(None), |text| Key::parse(&text).map(Some));
    let range = |[after, up_to]: [_; 2]| {
        Some(KeyRange {
            after: end(after)?,
            up_to: end(up_to)?,
        })
    };
    pairs.into_iter().map(range).collect()
}

#[cfg(test)]
pub(super) mod tests;
