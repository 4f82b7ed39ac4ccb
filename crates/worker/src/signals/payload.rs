//! Debezium's signal payloads. An error says what is wrong with one.

use db2stream_model::Key;
use db2stream_state::RepairRequest;
use serde_json::Value;

pub(super) type Parsed<T> = Result<T, String>;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Signal {
    pub id: String,
    pub action: Action,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Action {
    Execute(Execute),
    /// Without patterns, everything stops.
    Stop(SnapshotKind, Vec<String>),
    Pause,
    Resume,
    Log(String),
    Repair(RepairRequest),
    StopRepairs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SnapshotKind {
    Incremental,
    Blocking,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Execute {
    pub kind: SnapshotKind,
    pub patterns: Vec<String>,
    /// A pattern for tables, and the SQL for them.
    pub conditions: Vec<(String, String)>,
    pub surrogate_key: Option<String>,
}

const TYPES: [&str; 7] = [
    "execute-snapshot",
    "stop-snapshot",
    "pause-snapshot",
    "resume-snapshot",
    "log",
    "repair-keys",
    "stop-repairs",
];

impl Signal {
    pub(super) fn is_known_type(kind: &str) -> bool {
        TYPES.contains(&kind)
    }

    /// The three columns of the signal table.
    pub(super) fn from_row(id: &str, kind: &str, data: &str) -> Parsed<Self> {
        Self::new(id.to_owned(), kind, &Value::from(data))
    }

    /// A record of the signal topic, or a line of the signal file.
    pub(super) fn from_document(text: &[u8]) -> Parsed<Self> {
        let document: Value =
            serde_json::from_slice(text).map_err(|error| format!("it is not JSON ({error})"))?;
        let id = match &document["id"] {
            Value::Null => crate::unique_id(),
            Value::String(id) => id.clone(),
            other => other.to_string(),
        };
        let kind = member(&document, "type")?.ok_or("it has no \"type\"")?;
        Self::new(id, &kind, &document["data"])
    }

    fn new(id: String, kind: &str, data: &Value) -> Parsed<Self> {
        let data = || object(data);
        let action = match kind {
            "execute-snapshot" => Action::Execute(execute(&data()?)?),
            "stop-snapshot" => {
                let data = data()?;
                Action::Stop(snapshot_kind(&data)?, patterns(&data)?)
            }
            "pause-snapshot" => Action::Pause,
            "resume-snapshot" => Action::Resume,
            "log" => Action::Log(member(&data()?, "message")?.ok_or("it has no \"message\"")?),
            "repair-keys" => Action::Repair(repair(&id, &data()?)?),
            "stop-repairs" => Action::StopRepairs,
            _ => {
                let types = TYPES.join(", ");
                return Err(format!("its type {kind:?} is not one of {types}"));
            }
        };
        Ok(Self { id, action })
    }
}

/// The data as an object or null, also where it comes as JSON text.
fn object(data: &Value) -> Parsed<Value> {
    let data = match data.as_str().map(str::trim) {
        None => data.clone(),
        Some("") => Value::Null,
        Some(text) => {
            serde_json::from_str(text).map_err(|error| format!("its data is not JSON ({error})"))?
        }
    };
    match data {
        Value::Null | Value::Object(_) => Ok(data),
        _ => Err("its data is not a JSON object".into()),
    }
}

fn execute(data: &Value) -> Parsed<Execute> {
    let patterns = patterns(data)?;
    if patterns.is_empty() {
        return Err("its \"data-collections\" is missing or empty".into());
    }
    let condition = |item| {
        let pair = member(item, "data-collection")?.zip(member(item, "filter")?);
        pair.ok_or("an additional condition lacks \"data-collection\" or \"filter\"".to_owned())
    };
    let items = array(data, "additional-conditions")?.iter();
    let mut conditions = items.map(condition).collect::<Parsed<Vec<_>>>()?;
    // The spelling of Debezium 2.3 and earlier. Ignored, it would let rows through.
    conditions.extend(member(data, "additional-condition")?.map(|sql| (".*".to_owned(), sql)));
    let kind = snapshot_kind(data)?;
    if kind == SnapshotKind::Blocking && !conditions.iter().all(|(_, sql)| is_query(sql)) {
        return Err("the filter of a blocking snapshot must be a whole SELECT statement".into());
    }
    Ok(Execute {
        kind,
        patterns,
        conditions,
        surrogate_key: member(data, "surrogate-key")?,
    })
}

fn repair(id: &str, data: &Value) -> Parsed<RepairRequest> {
    let key = |item: &Value| match item.as_str() {
        Some(key) if Key::parse(key).is_some() => Ok(key.to_owned()),
        _ => Err(format!(r#"{item} is not a key like "i42" or "i42,tSmith""#)),
    };
    let keys: Vec<_> = array(data, "keys")?
        .iter()
        .map(key)
        .collect::<Parsed<_>>()?;
    if keys.is_empty() {
        return Err("its \"keys\" is missing or empty".into());
    }
    Ok(RepairRequest {
        id: id.to_owned(),
        table: member(data, "data-collection")?.ok_or("it has no \"data-collection\"")?,
        target: member(data, "target")?,
        keys,
    })
}

/// The driver would run any statement, and only then find that it has no rows.
fn is_query(sql: &str) -> bool {
    let mut words = sql.split(|c: char| !c.is_ascii_alphabetic());
    let first = words.find(|word| !word.is_empty()).unwrap_or_default();
    first.eq_ignore_ascii_case("SELECT") || first.eq_ignore_ascii_case("WITH")
}

fn snapshot_kind(data: &Value) -> Parsed<SnapshotKind> {
    match member(data, "type")?
        .map(|kind| kind.to_lowercase())
        .as_deref()
    {
        None | Some("incremental") => Ok(SnapshotKind::Incremental),
        Some("blocking") => Ok(SnapshotKind::Blocking),
        Some(other) => Err(format!(
            "its snapshot type {other:?} is neither incremental nor blocking"
        )),
    }
}

fn patterns(data: &Value) -> Parsed<Vec<String>> {
    let pattern = |item: &Value| Some(item.as_str()?.trim().to_owned());
    let patterns: Option<_> = array(data, "data-collections")?
        .iter()
        .map(pattern)
        .collect();
    patterns.ok_or_else(|| "its \"data-collections\" holds something other than text".into())
}

fn array<'a>(data: &'a Value, name: &str) -> Parsed<&'a [Value]> {
    match &data[name] {
        Value::Null => Ok(&[]),
        Value::Array(items) => Ok(items),
        _ => Err(format!("its {name:?} is not an array")),
    }
}

/// Blank text counts as none.
fn member(data: &Value, name: &str) -> Parsed<Option<String>> {
    match &data[name] {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
        _ => Err(format!("its {name:?} is not text")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_and_a_document_give_the_same_signal() {
        let data = r#"{"type":"INCREMENTAL","data-collections":[" A.B "],"surrogate-key":"N",
            "additional-conditions":[{"data-collection":"A.B","filter":"N > 1"}],
            "additional-condition":"N < 9"}"#;
        let expected = Ok(Signal {
            id: "7".into(),
            action: Action::Execute(Execute {
                kind: SnapshotKind::Incremental,
                patterns: vec!["A.B".into()],
                conditions: vec![
                    ("A.B".into(), "N > 1".into()),
                    (".*".into(), "N < 9".into()),
                ],
                surrogate_key: Some("N".into()),
            }),
        });
        assert_eq!(Signal::from_row("7", "execute-snapshot", data), expected);
        let document = format!(r#"{{"id":7,"type":"execute-snapshot","data":{data}}}"#);
        assert_eq!(Signal::from_document(document.as_bytes()), expected);
    }

    #[test]
    fn each_problem_is_named() {
        for (kind, data, problem) in [
            ("restart", "", "is not one of execute-snapshot"),
            ("log", "{", "not JSON"),
            ("log", "[]", "not a JSON object"),
            ("log", "{}", "no \"message\""),
            ("execute-snapshot", "", "missing or empty"),
            ("repair-keys", "{}", "missing or empty"),
            ("repair-keys", r#"{"keys":[1]}"#, "1 is not a key"),
            ("repair-keys", r#"{"keys":["i1"]}"#, "data-collection"),
            (
                "stop-snapshot",
                r#"{"data-collections":"A"}"#,
                "not an array",
            ),
            (
                "stop-snapshot",
                r#"{"data-collections":[1]}"#,
                "other than text",
            ),
            ("stop-snapshot", r#"{"type":"full"}"#, "neither incremental"),
            (
                "execute-snapshot",
                r#"{"data-collections":["A"],"additional-conditions":["X = 1"]}"#,
                "lacks \"data-collection\"",
            ),
            (
                "execute-snapshot",
                r#"{"type":"blocking","data-collections":["A"],"additional-condition":"X = 1"}"#,
                "whole SELECT",
            ),
        ] {
            let error = Signal::from_row("id", kind, data).unwrap_err();
            assert!(error.contains(problem), "{error}");
        }
        for document in ["", "3", "[]", r#"{"type":1}"#] {
            assert!(Signal::from_document(document.as_bytes()).is_err());
        }
    }
}
