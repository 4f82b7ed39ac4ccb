//! Brings records to text without their volatile parts, and finds the first that differs.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use integration_tests::{Message, Subject};
use serde::de::IgnoredAny;

use super::{avro, protobuf};

/// The records of each topic and partition, in order.
pub type Streams = BTreeMap<String, Vec<String>>;

/// Clocks, and the version of the connector. A schema's own version is a number, and stays.
const VOLATILE: [(&str, &[char]); 7] = [
    ("ts_ms\":", &[',', '}']),
    ("ts_us\":", &[',', '}']),
    ("ts_ns\":", &[',', '}']),
    ("\"version\":\"", &['"']),
    // The same in a CloudEvent.
    ("\"time\":\"", &['"']),
    ("\"iodebeziumts", &[',']),
    ("iodebeziumversion\":\"", &['"']),
];

fn without_volatile(mut text: String) -> String {
    // Only db2stream ends the CloudEvents id of a snapshot's row with a UUID, and marks a new key's.
    if let Some((start, rest)) = text.split_once(";event:")
        && start.contains("change_lsn:null;")
    {
        text = format!("{start}{}", rest.get(36..).unwrap_or_default());
    }
    text = text.replace(";new_key", "");
    for (label, ends) in VOLATILE {
        let mut pieces = text.split(label);
        let mut kept = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            kept += label;
            kept += piece.find(ends).map_or(piece, |end| &piece[end..]);
        }
        text = kept;
    }
    text
}

#[derive(Clone, Copy)]
pub enum Format {
    /// Stays as its bytes are.
    Json,
    /// Text or bytes.
    Raw,
    /// Avro or Protobuf, which becomes its schema's text and the datum.
    Registered,
}

/// Fails if the key or the value cannot be decoded in its format.
pub fn render(
    record: &Message,
    [keys, values]: [Format; 2],
    subjects: &[Subject],
) -> Result<String> {
    let part = |bytes: &Option<Vec<u8>>, format| {
        anyhow::Ok(match (bytes, format) {
            (None, _) => "none".to_owned(),
            (Some(bytes), Format::Json) => {
                let text = str::from_utf8(bytes)?;
                serde_json::from_str::<IgnoredAny>(text)
                    .with_context(|| format!("not JSON: {text:.200}"))?;
                text.to_owned()
            }
            (Some(bytes), Format::Raw) => str::from_utf8(bytes)
                .map_or_else(|_| format!("bytes {}", hex::encode(bytes)), str::to_owned),
            (Some(bytes), Format::Registered) if protobuf::schema(subjects, bytes).is_some() => {
                protobuf::render(subjects, bytes)?
            }
            (Some(bytes), Format::Registered) => {
                let (schema, datum) = avro::decode(subjects, bytes)?;
                format!("{schema} {datum}")
            }
        })
    };
    let mut text = format!(
        "key {} value {} headers",
        part(&record.key, keys)?,
        without_volatile(part(&record.value, values)?)
    );
    for (name, value) in &record.headers {
        let value = value
            .as_deref()
            .filter(|_| name != "__debezium.context.runId");
        let value = value.map_or("none".into(), String::from_utf8_lossy);
        text += &format!(" {name}={}", without_volatile(value.into_owned()));
    }
    Ok(text)
}

/// Returns how many records are equal, which is all or an error.
pub fn compare(debezium: &Streams, db2stream: &Streams) -> Result<usize> {
    let none = Vec::new();
    for stream in debezium.keys().chain(db2stream.keys()) {
        let [theirs, ours] = [debezium, db2stream].map(|side| side.get(stream).unwrap_or(&none));
        if let Some(at) =
            (0..theirs.len().max(ours.len())).find(|&at| theirs.get(at) != ours.get(at))
        {
            let [left, right] =
                [theirs, ours].map(|side| side.get(at).map_or("no record", String::as_str));
            let same = left
                .chars()
                .zip(right.chars())
                .take_while(|(a, b)| a == b)
                .count();
            let around = |text: &str| {
                text.chars()
                    .skip(same.saturating_sub(160))
                    .take(360)
                    .collect::<String>()
            };
            bail!(
                "{stream}, record {at}, of {} and {}\n  Debezium:  {}\n  db2stream: {}",
                theirs.len(),
                ours.len(),
                around(left),
                around(right)
            );
        }
    }
    Ok(debezium.values().map(Vec::len).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(value: &str, format: Format) -> Result<String> {
        let record = Message {
            partition: 0,
            timestamp_ms: None,
            key: None,
            value: Some(value.as_bytes().into()),
            headers: Vec::new(),
        };
        render(&record, [format; 2], &[])
    }

    fn streams(values: &[&str]) -> Streams {
        let texts = values.iter().map(|it| text(it, Format::Json).unwrap());
        [("t".to_owned(), texts.collect())].into()
    }

    #[test]
    fn a_record_that_does_not_decode_is_an_error() {
        assert!(text(r#"{"a":1"#, Format::Json).is_err());
        assert!(text("\0\0\0\0\u{1}a", Format::Registered).is_err());
    }

    #[test]
    fn only_clocks_and_the_version_may_differ() {
        let theirs = streams(&[r#"{"a":1.0,"version":"3.6","ts_ms":1}"#]);
        assert_eq!(
            compare(
                &theirs,
                &streams(&[r#"{"a":1.0,"version":"0.1","ts_ms":22}"#])
            )
            .unwrap(),
            1
        );
        assert!(
            compare(
                &theirs,
                &streams(&[r#"{"a":1.00,"version":"3.6","ts_ms":1}"#])
            )
            .is_err()
        );
        assert!(compare(&theirs, &streams(&[])).is_err());
        assert!(compare(&Streams::new(), &theirs).is_err());
    }
}
