//! A connector's keys in the offsets topic, and their partitions, exactly as Connect makes them.

use db2stream_model::TableId;
use serde_json::Value;

pub(super) const SCHEMA: &str = "db2stream_schema";
pub(super) const TABLE: &str = "db2stream_table";
pub(super) const WRITER: &str = "db2stream_writer";
pub(super) const RESEND: &str = "db2stream_resend";
pub(super) const OPEN_TOPIC: &str = "db2stream_open_topic";

/// The keys of one connector.
#[derive(Clone)]
pub struct Keys {
    /// `["connector",{"server":"prefix"`
    start: String,
}

impl Keys {
    pub fn new(connector: &str, topic_prefix: &str) -> Self {
        Self {
            start: format!(
                r#"["{}",{{"server":"{}""#,
                escaped(connector),
                escaped(topic_prefix)
            ),
        }
    }

    pub fn offset(&self) -> String {
        format!("{}}}]", self.start)
    }

    /// To Connect this is one more source partition of the connector, which Debezium never asks for.
    pub fn table(&self, table: &TableId) -> String {
        let (schema, name) = (escaped(&table.schema), escaped(&table.name));
        format!(
            r#"{},"{SCHEMA}":"{schema}","{TABLE}":"{name}"}}]"#,
            self.start
        )
    }

    /// For the claim of the process that writes now.
    pub fn writer(&self) -> String {
        format!(r#"{},"{WRITER}":"current"}}]"#, self.start)
    }

    /// For the request of a replaced writer that changes be sent again. Its value is an offset.
    pub fn resend(&self, writer: &str) -> String {
        format!(r#"{},"{RESEND}":"{}"}}]"#, self.start, escaped(writer))
    }

    pub fn is_resend(&self, key: &[u8]) -> bool {
        let member =
            (key.strip_prefix(self.start.as_bytes())).and_then(|it| it.strip_prefix(b",\""));
        member.is_some_and(|member| member.starts_with(RESEND.as_bytes()))
    }

    /// For the note that the topic had an open transaction.
    pub fn open_topic(&self, topic: &str) -> String {
        format!(r#"{},"{OPEN_TOPIC}":"{}"}}]"#, self.start, escaped(topic))
    }

    pub fn open_topic_of(&self, key: &str) -> Option<String> {
        let partition = &serde_json::from_str::<Value>(key).ok()?[1];
        let topic = partition[OPEN_TOPIC].as_str()?;
        (self.open_topic(topic) == key).then(|| topic.to_owned())
    }

    /// Whether the key may be this connector's.
    pub fn include(&self, key: &[u8]) -> bool {
        key.starts_with(self.start.as_bytes())
    }

    /// The table whose key this is.
    pub fn table_of(&self, key: &str) -> Option<TableId> {
        let partition = &serde_json::from_str::<Value>(key).ok()?[1];
        let table = TableId::new(partition[SCHEMA].as_str()?, partition[TABLE].as_str()?);
        (self.table(&table) == key).then_some(table)
    }
}

/// Jackson's escapes, which differ from serde_json's in letter case and above U+FFFF.
fn escaped(text: &str) -> String {
    let mut out = String::new();
    for character in text.chars() {
        match character {
            '"' | '\\' => out.extend(['\\', character]),
            '\u{8}' => out.push_str("\\b"),
            '\t' => out.push_str("\\t"),
            '\n' => out.push_str("\\n"),
            '\u{c}' => out.push_str("\\f"),
            '\r' => out.push_str("\\r"),
            ' '..='\u{FFFF}' => out.push(character),
            _ => out.extend(
                character
                    .encode_utf16(&mut [0; 2])
                    .iter()
                    .map(|unit| format!("\\u{unit:04X}")),
            ),
        }
    }
    out
}

/// The partition that Java's producer gives the key. librdkafka has this too, but not for readers.
pub fn partition(key: &str, partitions: i32) -> i32 {
    (murmur2(key.as_bytes()) & 0x7fff_ffff) as i32 % partitions
}

fn murmur2(bytes: &[u8]) -> u32 {
    const MULTIPLIER: u32 = 0x5bd1_e995;
    let (words, rest) = bytes.as_chunks();
    let mut hash = 0x9747_b28c ^ bytes.len() as u32;
    for word in words {
        let mixed = u32::from_le_bytes(*word).wrapping_mul(MULTIPLIER);
        hash = hash.wrapping_mul(MULTIPLIER) ^ (mixed ^ (mixed >> 24)).wrapping_mul(MULTIPLIER);
    }
    if !rest.is_empty() {
        let tail = rest
            .iter()
            .rev()
            .fold(0, |tail, &byte| tail << 8 | u32::from(byte));
        hash = (hash ^ tail).wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MULTIPLIER);
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tables_key_leads_back_to_it_for_its_own_connector_only() {
        let (keys, table) = (Keys::new("ledger", "bank"), TableId::new("A.\"B", "😀"));
        let key = keys.table(&table);
        assert!(keys.include(key.as_bytes()));
        assert_eq!(keys.table_of(&key), Some(table));
        assert_eq!(keys.table_of(&keys.offset()), None);
        let other = Keys::new("ledger", "ban");
        assert!(!other.include(key.as_bytes()));
        assert_eq!(other.table_of(&key), None);
    }

    #[test]
    fn the_key_is_compact_json_with_jacksons_escapes() {
        let of = |connector, prefix| Keys::new(connector, prefix).offset();
        assert_eq!(of("ledger", "bank"), r#"["ledger",{"server":"bank"}]"#);
        assert_eq!(
            of("a\"\\/é\t\u{1f}😀", "b"),
            r#"["a\"\\/é\t\u001F\uD83D\uDE00",{"server":"b"}]"#
        );
    }

    #[test]
    fn the_hash_is_that_of_kafkas_java_client() {
        for (text, hash) in [
            ("21", -973_932_308),
            ("abc", 479_470_107),
            ("foobar", -790_332_482),
            ("a-little-bit-long-string", -985_981_536),
        ] {
            assert_eq!(murmur2(text.as_bytes()) as i32, hash, "{text}");
        }
    }
}
