//! A connector's definition and its owner's report, which are also the records of a cluster's
//! topics. docs/internals/stored-formats.md describes the format; a change that an earlier release would misread
//! needs a new version.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use db2stream_config::KeyMap;
use db2stream_kafka::Entry;
pub use db2stream_model::ConnectorState as State;
use db2stream_model::{Error, Position, TableId};
use db2stream_state::{Request, RequestKind, SnapshotCause, TableRecord, TableState};
use db2stream_worker::RunStatus;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::health::Health;

const VERSION: u32 = 1;

/// These keep a report within the size of a record.
const LONGEST_TEXT: usize = 8_000;
const MOST_TOPIC_BYTES: usize = 500_000;
const MOST_QUARANTINED: usize = 200;
const LONGEST_QUARANTINE_CAUSE: usize = 1_000;
const MOST_NOTED_TABLES: usize = 50;
const LONGEST_DETAIL: usize = 500;

pub(crate) type Definitions = BTreeMap<String, Definition>;

/// What a connector is asked to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Target {
    Running,
    Paused,
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Definition {
    /// Tells this connector from an earlier one of the same name.
    pub id: String,
    /// Rises with each change that the connector's thread has to follow.
    pub revision: u64,
    /// The partition of the placement topic whose owner runs the connector.
    pub slot: i32,
    pub target: Target,
    pub restarts: u64,
    pub topic_resets: u64,
    /// The digest of the files that declare the connector. `None` if it came through the API.
    pub files: Option<String>,
    #[serde(serialize_with = "write_shared", deserialize_with = "read_shared")]
    pub config: Arc<KeyMap>,
    /// Each is here only while the worker that was asked waits for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<PendingRequest>,
}

/// A [`Request`] on its way to the connector's owner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PendingRequest {
    pub id: String,
    kind: String,
    tables: Vec<(String, String)>,
}

impl PendingRequest {
    pub fn new(request: &Request) -> Self {
        let tables = request.tables.iter();
        Self {
            id: request.id.clone(),
            kind: request.kind.name().into(),
            tables: (tables.map(|id| (id.schema.clone(), id.name.clone()))).collect(),
        }
    }

    /// `None` for a kind from a later release.
    pub fn parse(&self) -> Option<Request> {
        let tables = self.tables.iter();
        Some(Request {
            id: self.id.clone(),
            kind: (RequestKind::ALL.into_iter()).find(|kind| kind.name() == self.kind)?,
            tables: (tables.map(|(schema, name)| TableId::new(schema, name))).collect(),
        })
    }
}

fn write_shared<T: Serialize, S: Serializer>(value: &Arc<T>, out: S) -> Result<S::Ok, S::Error> {
    T::serialize(value, out)
}

fn read_shared<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    text: D,
) -> Result<Arc<T>, D::Error> {
    T::deserialize(text).map(Arc::new)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Report {
    /// These three are those of the definition that the owner last saw.
    pub id: String,
    pub revision: u64,
    pub topic_resets: u64,
    /// Rises with each owner, so that a late report of a former one is ignored.
    pub epoch: u64,
    /// The process that wrote this.
    pub member: String,
    pub worker_id: String,
    pub state: State,
    pub trace: Option<String>,
    #[serde(serialize_with = "write_shared", deserialize_with = "read_shared")]
    pub topics: Arc<BTreeSet<String>>,
    #[serde(rename = "trouble")]
    pub retried_error: Option<RetriedError>,
    #[serde(rename = "parked")]
    pub quarantined: Vec<QuarantinedTable>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<TableStatus>,
    /// How many more there would be in `tables`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub more_tables: Option<usize>,
    /// The ids of the definition's requests that a stored checkpoint holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub applied: Vec<String>,
    /// An earlier release writes none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<Health>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RetriedError {
    cause: String,
    remedy: String,
}

/// A table that needs attention: it differs from its topic, or is neither streaming nor in the
/// connector's first snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableStatus {
    pub table: String,
    pub state: String,
    /// The name of the reason for the state, and its details.
    pub reason: Option<(String, String)>,
    /// The same for its open gap.
    pub differs: Option<(String, String)>,
    pub withheld_deletes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuarantinedTable {
    pub schema: String,
    pub table: String,
    commit_lsn: String,
    /// The last change that was sent, if only a part of the commit was.
    intent_lsn: Option<String>,
    commit_sent: bool,
    pub cause: String,
}

impl Definition {
    /// A connector in the lowest slot that is free.
    pub fn new(config: KeyMap, target: Target, others: &Definitions) -> Self {
        let taken: BTreeSet<_> = others.values().map(|other| other.slot).collect();
        Self {
            id: unique_id(),
            revision: 1,
            slot: (0..i32::MAX)
                .find(|slot| !taken.contains(slot))
                .unwrap_or_default(),
            target,
            restarts: 0,
            topic_resets: 0,
            files: None,
            config: Arc::new(config),
            requests: Vec::new(),
        }
    }

    pub fn configure(&mut self, config: &KeyMap, files: Option<&str>) {
        if *self.config != *config || self.files.is_some() != files.is_some() {
            self.revision += 1;
            self.restarts += 1;
            self.config = Arc::new(config.clone());
        }
        self.files = files.map(str::to_owned);
    }
}

impl Report {
    /// `scrub` takes secrets out of a text.
    pub fn set_run_status(&mut self, status: RunStatus, scrub: impl Fn(&str) -> String) {
        let mut bytes = 0;
        let fits = |topic: &&String| {
            bytes += topic.len() + 3;
            bytes <= MOST_TOPIC_BYTES
        };
        // Shared where they fit, since a report is made several times a second.
        self.topics = match status.topics.iter().take_while(fits).count() {
            all if all == status.topics.len() => status.topics,
            some => Arc::new(status.topics.iter().take(some).cloned().collect()),
        };
        self.retried_error = status.retried_error.map(|error| RetriedError {
            cause: shortened(scrub(error.cause())),
            remedy: shortened(scrub(error.remedy())),
        });
        let quarantined = status.tables.iter().filter_map(|(id, record)| {
            let (TableState::Quarantined { error, .. }, Some(position)) =
                (&record.state, record.behind)
            else {
                return None;
            };
            Some(QuarantinedTable {
                schema: id.schema.clone(),
                table: id.name.clone(),
                commit_lsn: position.commit().to_string(),
                intent_lsn: match position {
                    Position::AfterChange { intent, .. } => Some(intent.to_string()),
                    _ => None,
                },
                commit_sent: matches!(position, Position::AfterCommit(_)),
                cause: cut(scrub(error), LONGEST_QUARANTINE_CAUSE),
            })
        });
        self.quarantined = quarantined.take(MOST_QUARANTINED).collect();

        let mut noted = Vec::from_iter(status.tables.iter().filter(|(_, it)| needs_attention(it)));
        noted.sort_by_key(|(_, record)| record.open_gap().is_none());
        self.more_tables = (noted.len().checked_sub(MOST_NOTED_TABLES)).filter(|more| *more > 0);
        let reason =
            |(name, detail): (&str, &str)| (name.into(), cut(scrub(detail), LONGEST_DETAIL));
        let status = |(id, record): (&TableId, &TableRecord)| TableStatus {
            table: id.to_string(),
            state: record.state.name().into(),
            reason: record.state.reason().map(reason),
            differs: (record.open_gap())
                .map(|gap| reason((gap.cause.reason.name(), &gap.cause.detail))),
            withheld_deletes: record.open_gap().map_or(0, |gap| gap.withheld_deletes),
        };
        self.tables = noted
            .into_iter()
            .take(MOST_NOTED_TABLES)
            .map(status)
            .collect();
    }
}

impl RetriedError {
    pub fn to_error(&self) -> Error {
        Error::transient(&self.cause, &self.remedy)
    }
}

fn needs_attention(record: &TableRecord) -> bool {
    let is_routine = matches!(
        record.state,
        TableState::Streaming
            | TableState::Snapshotting {
                cause: SnapshotCause::Start(_),
                ..
            }
    );
    !is_routine || record.open_gap().is_some()
}

pub(crate) fn unique_id() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}

pub(crate) fn shortened(text: String) -> String {
    cut(text, LONGEST_TEXT)
}

fn cut(mut text: String, most: usize) -> String {
    if text.len() > most {
        text.truncate(text.floor_char_boundary(most));
        text.push_str("...");
    }
    text
}

/// The value of a record whose key is `PREFIX` and a connector's name.
pub(crate) trait Stored: Serialize + DeserializeOwned {
    const PREFIX: &str;

    fn entry(name: &str, value: Option<&Self>) -> Entry {
        let text = |body| {
            let version = VERSION;
            serde_json::to_string(&Versioned { version, body }).unwrap_or_default()
        };
        (format!("{}{name}", Self::PREFIX), value.map(text))
    }

    fn name(key: &[u8]) -> Option<&str> {
        str::from_utf8(key).ok()?.strip_prefix(Self::PREFIX)
    }

    /// The error ends the sentence "the record ...", and quotes nothing of it.
    fn decode(value: &[u8]) -> Result<Self, &'static str> {
        match serde_json::from_slice::<Version>(value) {
            Ok(Version { version: VERSION }) => {
                serde_json::from_slice(value).map_err(|_| "is damaged")
            }
            Ok(Version { version }) if version > VERSION => {
                Err("is from a later version of db2stream")
            }
            _ => Err("is not db2stream's"),
        }
    }
}

impl Stored for Definition {
    const PREFIX: &str = "db2stream.connector:";
}

impl Stored for Report {
    const PREFIX: &str = "db2stream.status:";
}

#[derive(Serialize)]
struct Versioned<'a, T> {
    version: u32,
    #[serde(flatten)]
    body: &'a T,
}

#[derive(Deserialize)]
struct Version {
    version: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFINITION: &str = r#"{"version":1,"id":"c1","revision":4,"slot":2,"target":"PAUSED","restarts":1,"topic_resets":0,"files":"00ff","config":{"database.password":"${env:DB2}","name":"ledger"}}"#;
    const REPORT: &str = r#"{"version":1,"id":"c1","revision":4,"topic_resets":0,"epoch":7,"member":"m1","worker_id":"host:8083","state":"FAILED","trace":"why","topics":["bank.APP.A"],"trouble":{"cause":"down","remedy":"Wait."},"parked":[{"schema":"APP","table":"B","commit_lsn":"00000000:00000000:0000000000000010","intent_lsn":"00000000:00000000:0000000000000008","commit_sent":false,"cause":"gap"}]}"#;

    #[test]
    fn records_of_version_1_are_read_and_written_as_they_stand() {
        let definition = Definition::decode(DEFINITION.as_bytes()).unwrap();
        assert_eq!((definition.slot, definition.target), (2, Target::Paused));
        assert_eq!(definition.config["database.password"], "${env:DB2}");
        assert_eq!(
            Definition::entry("ledger", Some(&definition)),
            ("db2stream.connector:ledger".into(), Some(DEFINITION.into()))
        );

        let report = Report::decode(REPORT.as_bytes()).unwrap();
        assert_eq!((report.epoch, report.state), (7, State::Failed));
        assert_eq!(report.quarantined[0].cause, "gap");
        assert_eq!(
            Report::entry("ledger", Some(&report)),
            ("db2stream.status:ledger".into(), Some(REPORT.into()))
        );
    }

    #[test]
    fn a_reports_health_is_a_further_member_of_version_1() {
        let health = r#"}],"health":{"capture_stalled":true,"stale":false,"tables":{"streaming":2},"differing_tables":1,"snapshots":[{"kind":"initial","paused":false,"tables":2,"tables_completed":1}]}}"#;
        let text = REPORT.replace("}]}", health);
        let report = Report::decode(text.as_bytes()).unwrap();
        assert!(report.health.is_some());
        assert_eq!(Report::entry("ledger", Some(&report)).1, Some(text));
    }

    #[test]
    fn a_report_of_thousands_of_tables_is_bounded_and_names_those_that_differ_first() {
        use db2stream_model::Lsn;
        use db2stream_state::{Cause, Event, Reason, Response};
        let record = |number| {
            let cause = Cause::new(Reason::Loaded, "secret ".repeat(900), Lsn::ZERO);
            let mut record = TableRecord::default();
            record.apply(match number {
                4999 => Event::Found(cause, Response::Report, Lsn::ZERO),
                _ => Event::CaptureStopped(cause),
            });
            (TableId::new("APP", format!("T{number:04}")), record)
        };
        let status = RunStatus {
            tables: Arc::new((0..5000).map(record).collect()),
            ..RunStatus::default()
        };
        let mut report = Report::decode(REPORT.as_bytes()).unwrap();
        report.set_run_status(status, |text| text.replace("secret", "hidden"));
        assert_eq!(
            (&*report.tables[0].table, report.more_tables),
            ("APP.T4999", Some(4950))
        );
        let text = Report::entry("ledger", Some(&report)).1.unwrap();
        assert!(text.len() < 50_000 && !text.contains("secret"));
    }

    #[test]
    fn further_members_are_passed_over_and_other_records_are_refused() {
        let decode = |text: &str| Definition::decode(text.as_bytes()).map(|found| found.revision);
        assert_eq!(
            decode(&DEFINITION.replace(r#""id""#, r#""new":1,"id""#)),
            Ok(4)
        );
        assert_eq!(
            decode(r#"{"version":2}"#),
            Err("is from a later version of db2stream")
        );
        assert_eq!(decode(r#"{"version":1}"#), Err("is damaged"));
        assert_eq!(decode(r#"{"properties":{}}"#), Err("is not db2stream's"));
        assert_eq!(Definition::name(b"connector-ledger"), None);
    }
}
