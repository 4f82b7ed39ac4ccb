//! Finds a connector's offset in an offsets file, or in JSON that was saved from elsewhere.

use std::path::Path;

use db2stream_config::{ConnectorSettings, read_bytes, to_text};
use db2stream_model::{Error, Result};
use serde_json::{Value, json};

use super::java;

/// The offset as JSON, if the file has one for this connector.
pub(super) fn find(path: &Path, settings: &ConnectorSettings) -> Result<Option<String>> {
    let found = read_bytes(path).and_then(|bytes| find_in(&bytes, settings));
    let found = found.map_err(|cause| {
        Error::permanent(
            format!(
                "{} cannot be read as an offsets file: {cause}",
                path.display()
            ),
            "Stop the worker that writes it, and copy it again, byte for byte. If it is JSON, correct it.",
        )
    })?;
    Ok(found.filter(|it| !it.is_null()).map(|it| it.to_string()))
}

fn find_in(bytes: &[u8], settings: &ConnectorSettings) -> Result<Option<Value>, String> {
    let partition = json!({"server": settings.format.topics.prefix});
    if bytes.is_empty() {
        return Ok(None);
    } else if !bytes.starts_with(java::MAGIC) {
        let saved = to_text(bytes).and_then(|it| it.parse::<Value>().map_err(|it| it.to_string()));
        let saved = saved
            .map_err(|cause| format!("it is neither Kafka Connect's file nor JSON ({cause})"))?;
        return Ok(match saved["offsets"].as_array() {
            Some(all) => {
                (all.iter().find(|it| it["partition"] == partition)).map(|it| it["offset"].clone())
            }
            None => Some(saved),
        });
    }
    let entries = java::entries(bytes).ok_or("it is cut off or damaged")?;
    let names = [
        Some(&settings.name),
        settings.kafka.offsets.takeover_name.as_ref(),
    ];
    for name in names.into_iter().flatten() {
        let key = json!([name, partition]);
        // Old converters wrapped keys and values in a schema. Beside a plain key, such a one is stale.
        let wrapped = json!({"schema": null, "payload": key});
        for key in [key, wrapped] {
            let is_ours =
                |given: &[u8]| serde_json::from_slice::<Value>(given).is_ok_and(|it| it == key);
            if let Some((_, value)) = entries.iter().find(|(given, _)| is_ours(given)) {
                let value: Value =
                    serde_json::from_slice(value).map_err(|_| "the offset is not JSON")?;
                return Ok(Some(value.get("payload").unwrap_or(&value).clone()));
            }
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As Java writes a map of one key to `{"a":1}`, and of another to null.
    fn java_file(key: &str) -> Vec<u8> {
        let start =
            b"\xAC\xED\0\x05sr\0\x11java.util.HashMap\x05\x07\xDA\xC1\xC3\x16`\xD1\x03\0\x02\
            F\0\x0AloadFactorI\0\x09thresholdxp?@\0\0\0\0\0\x0Cw\x08\0\0\0\x10\0\0\0\x02\
            ur\0\x02[B\xAC\xF3\x17\xF8\x06\x08T\xE0\x02\0\0xp\0\0\0\x01kpuq\0~\0\x02\0\0\0";
        let end = b"uq\0~\0\x02\0\0\0\x07{\"a\":1}x";
        [&start[..], &[key.len() as u8], key.as_bytes(), end].concat()
    }

    fn found(bytes: &[u8]) -> Result<Option<Value>, String> {
        let pairs = [
            ("name", "é"),
            ("topic.prefix", "bank"),
            ("takeover.name", "kafka"),
        ];
        find_in(bytes, &ConnectorSettings::from_pairs(&pairs).unwrap())
    }

    #[test]
    fn only_the_connectors_own_key_counts_however_it_is_spelt() {
        for (key, is_own) in [
            (r#"["é",{"server":"bank"}]"#, true),
            (r#"["\u00E9", {"server": "bank"}]"#, true),
            (
                r#"{"schema":null,"payload":["kafka",{"server":"bank"}]}"#,
                true,
            ),
            (r#"["é",{"server":"shop"}]"#, false),
            (r#"["other",{"server":"bank"}]"#, false),
        ] {
            assert_eq!(
                found(&java_file(key)),
                Ok(is_own.then(|| json!({"a": 1}))),
                "{key}"
            );
        }
    }

    #[test]
    fn a_file_that_is_cut_off_is_not_taken_for_one_without_an_offset() {
        let whole = java_file(r#"["é",{"server":"bank"}]"#);
        for length in 1..whole.len() {
            assert!(found(&whole[..length]).is_err(), "{length}");
        }
    }

    #[test]
    fn connects_reply_and_a_bare_offset_are_read_too() {
        let reply = "\u{FEFF}{\"offsets\": [\r\n{\"partition\": {\"server\": \"shop\"}, \"offset\": 0},\r\n\
            {\"partition\": {\"server\": \"bank\"}, \"offset\": {\"a\": 1}}]}\r\n";
        for text in [reply, r#"{"a":1}"#] {
            assert_eq!(found(text.as_bytes()), Ok(Some(json!({"a": 1}))));
        }
        let cause = found(b"{\"a\": 1,\n}").unwrap_err();
        assert!(cause.contains("trailing comma at line 2"), "{cause}");
    }
}
