//! A connector's definition and its owner's report, which are also the records of a cluster's
//! topics. docs/cluster.md describes the format; a change that an earlier release would misread
//! needs a new version.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use db2stream_config::KeyMap;
use db2stream_kafka::Entry;
use db2stream_model::{Error, Lsn, Position, TableId};
use db2stream_worker::{ParkedTable, Vitals};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{State, Target};

const VERSION: u32 = 1;

/// These keep a report within the size of a record.
const LONGEST_TEXT: usize = 8_000;
const MOST_TOPIC_BYTES: usize = 500_000;
const MOST_PARKED: usize = 200;
const LONGEST_PARKING_CAUSE: usize = 1_000;

pub(crate) type Definitions = BTreeMap<String, Definition>;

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
    #[serde(serialize_with = "write_keys", deserialize_with = "read_keys")]
    pub config: Arc<KeyMap>,
}

fn write_keys<S: Serializer>(keys: &Arc<KeyMap>, out: S) -> Result<S::Ok, S::Error> {
    KeyMap::serialize(keys, out)
}

fn read_keys<'de, D: Deserializer<'de>>(text: D) -> Result<Arc<KeyMap>, D::Error> {
    KeyMap::deserialize(text).map(Arc::new)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Report {
    /// These three are those of the definition that the owner last saw.
    pub id: String,
    pub revision: u64,
    pub topic_resets: u64,
    /// Rises with each owner, so that a late word of a former one counts for nothing.
    pub epoch: u64,
    /// The process that wrote this.
    pub member: String,
    pub worker_id: String,
    pub state: State,
    pub trace: Option<String>,
    pub topics: BTreeSet<String>,
    pub trouble: Option<Trouble>,
    pub parked: Vec<Parked>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Trouble {
    cause: String,
    remedy: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Parked {
    schema: String,
    table: String,
    commit_lsn: String,
    /// The last change that was sent, if only a part of the commit was.
    intent_lsn: Option<String>,
    commit_sent: bool,
    cause: String,
}

impl Definition {
    /// A connector in the lowest slot that is free.
    pub fn new(config: KeyMap, target: Target, others: &Definitions) -> Self {
        let taken: BTreeSet<_> = others.values().map(|other| other.slot).collect();
        Self {
            id: crate::unique_id(),
            revision: 1,
            slot: (0..i32::MAX)
                .find(|slot| !taken.contains(slot))
                .unwrap_or_default(),
            target,
            restarts: 0,
            topic_resets: 0,
            files: None,
            config: Arc::new(config),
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
    pub fn set_vitals(&mut self, vitals: Vitals, scrub: impl Fn(&str) -> String) {
        let mut bytes = 0;
        let fits = |topic: &String| {
            bytes += topic.len() + 3;
            bytes <= MOST_TOPIC_BYTES
        };
        self.topics = vitals.topics.into_iter().take_while(fits).collect();
        self.trouble = vitals.trouble.map(|error| Trouble {
            cause: shortened(scrub(error.cause())),
            remedy: shortened(scrub(error.remedy())),
        });
        let parked = vitals.parked.into_iter().take(MOST_PARKED);
        self.parked = parked
            .map(|parked| Parked {
                schema: parked.table.schema.to_string(),
                table: parked.table.name.to_string(),
                commit_lsn: parked.position.commit().to_string(),
                intent_lsn: match parked.position {
                    Position::AfterChange { intent, .. } => Some(intent.to_string()),
                    _ => None,
                },
                commit_sent: matches!(parked.position, Position::AfterCommit(_)),
                cause: cut(scrub(&parked.cause), LONGEST_PARKING_CAUSE),
            })
            .collect();
    }

    pub fn vitals(&self) -> Vitals {
        let table = |parked: &Parked| {
            let commit = Lsn::parse(&parked.commit_lsn)?;
            let position = match parked.intent_lsn.as_deref().and_then(Lsn::parse) {
                Some(intent) => Position::AfterChange { commit, intent },
                None if parked.commit_sent => Position::AfterCommit(commit),
                None => Position::BeforeCommit(commit),
            };
            Some(ParkedTable {
                table: TableId::new(&parked.schema, &parked.table),
                position,
                cause: parked.cause.clone(),
            })
        };
        let error = |trouble: &Trouble| Error::transient(&trouble.cause, &trouble.remedy);
        Vitals {
            topics: self.topics.clone(),
            trouble: self.trouble.as_ref().map(error),
            parked: self.parked.iter().filter_map(table).collect(),
        }
    }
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

        let mut report = Report::decode(REPORT.as_bytes()).unwrap();
        let vitals = report.vitals();
        assert_eq!((report.epoch, report.state), (7, State::Failed));
        assert_eq!(vitals.parked[0].position.commit().value(), 0x10);
        report.set_vitals(vitals, str::to_owned);
        assert_eq!(
            Report::entry("ledger", Some(&report)),
            ("db2stream.status:ledger".into(), Some(REPORT.into()))
        );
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
