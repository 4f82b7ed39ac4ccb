//! Generates `schemas/offset-*.json`, and checks them against the files and the codec.

use std::path::Path;

use serde_json::{Value, json};
use strum::VariantArray;

use super::members::NO_LSN;
use super::offset::{self, *};
use super::signals::SIGNALS;
use super::{key, manifest, table};
use crate::{Reason, TableState};

const DIALECT: &str = "https://json-schema.org/draft/2020-12/schema";

fn key_schema() -> Value {
    json!({
        "$schema": DIALECT,
        "title": "The key of a connector's record in the offsets topic",
        "description": "Keys are compared as bytes, so the JSON has no white space.",
        "type": "array",
        "prefixItems": [
            {"description": "The connector's name.", "type": "string"},
            {
                "type": "object",
                "properties": {
                    "server": {"description": "The connector's topic.prefix.", "type": "string"},
                    key::SCHEMA: {"description": "In the key of a table's record: its schema.", "type": "string"},
                    key::TABLE: {"description": "In the key of a table's record: its name.", "type": "string"},
                    key::WRITER: {"description": "In the key of the claim of the process that writes now.", "enum": ["current"]},
                    key::RESEND: {"description": "In the key of a request to send changes again: the id of the replaced writer that asks.", "type": "string"},
                    key::OPEN_TOPIC: {"description": "In the key of the note that a topic had an open transaction: the topic.", "type": "string"},
                },
                "required": ["server"],
                "additionalProperties": false,
            },
        ],
        "minItems": 2,
        "items": false,
    })
}

fn value_schema() -> Value {
    let hex = "[0-9a-f]{8}:[0-9a-f]{8}:([0-9a-f]{2}){2,8}";
    let lsn = |description: &str| json!({"description": description, "type": "string", "pattern": format!("^{hex}$")});
    json!({
        "$schema": DIALECT,
        "title": "The offset that db2stream writes to the offsets topic",
        "type": "object",
        "properties": {
            COMMIT: lsn("The COMMITSEQ of the position."),
            CHANGE: {
                "description": "For Debezium: the INTENTSEQ of the last change of a commit that is sent whole. With NULL it sends the commit again.",
                "type": "string",
                "pattern": format!("^({NO_LSN}|{hex})$"),
            },
            SERIAL_NUMBER: {"description": "The number of CD rows that made up the last change.", "type": "integer", "minimum": 0},
            SNAPSHOT: {"description": "Present from the start of a snapshot until streaming moves the position.", "enum": ["INITIAL"]},
            SNAPSHOT_COMPLETED: {"description": "With false, the next start finishes the snapshot.", "type": "boolean"},
            TRANSACTION: {"description": "The transaction whose events are being counted.", "type": "string"},
            POSITION: {
                "description": "How much of the commit is sent. A reader refuses a value that it does not know.",
                "enum": [BEFORE_COMMIT, AFTER_CHANGE, AFTER_COMMIT],
            },
            SIGNALS: {"description": "JSON: the snapshots that signals asked for and that are not done, and the position in the signal topic.", "type": "string"},
            INTENT: lsn("With after_change: the INTENTSEQ of the last change sent."),
            QUIET: lsn("The COMMITSEQ up to which the quiet tables have been looked into, while that is before commit_lsn."),
            manifest::TABLES: {"description": "A digest, in hex, of the names of the tables that have a record.", "type": "string"},
            manifest::WRITTEN: {"description": "JSON: the other records of this offset's Kafka transaction, for each topic as [partition, first offset, end].", "type": "string"},
            manifest::REWRITE: {"description": "JSON: in the same form, records whose commit marker was lost and that are yet to be written again.", "type": "string"},
        },
        "patternProperties": {
            format!("^{TABLE_COUNT_PREFIX}"): {
                "description": "The transaction's events so far for the SCHEMA.TABLE that ends the name.",
                "type": "integer",
                "minimum": 0,
            },
        },
        "required": [COMMIT, CHANGE, SERIAL_NUMBER, POSITION],
        "additionalProperties": false,
    })
}

fn table_schema() -> Value {
    use table::*;
    let member = |kind: &str, description: &str| json!({"description": description, "type": kind});
    json!({
        "$schema": DIALECT,
        "title": "What db2stream stores of a table in the offsets topic",
        "type": "object",
        "properties": {
            FORMAT: {"description": "A reader refuses a version that it does not know.", "enum": [VERSION]},
            STATE: {"description": "The table's state. The members below tell the states that follow it.", "enum": TableState::NAMES},
            DEFINITION: member("string", "A digest, in hex, of the definition that was last announced."),
            COLUMNS: member("string", "Eight hex digits for each column: a digest of its name."),
            ADDED_COLUMNS: member("string", "JSON: for each column that came to the CD table late, that digest, and the commit times from and until which changes may lack it, in the server's nanoseconds."),
            KEY: member("string", "JSON: the record key's columns, and digests of what decides its bytes."),
            KEY_SINCE: member("integer", "Changes from before this time, in UTC nanoseconds, may be from before the key was unique."),
            ALTERED: member("integer", "When the table was last altered, in the server's nanoseconds."),
            CD_ALTERED: member("integer", "The same for its CD table."),
            REGISTERED: member("boolean", "Whether the table had a registration when it was last seen."),
            CREATED: member("integer", "When its CD table was created, in the server's nanoseconds."),
            AWAITS_REINIT: member("integer", "Since when its registration or its CD table may be waiting for a reinit of Capture, in the server's nanoseconds."),
            UNCHECKED_UPDATES: member("boolean", "Whether an update without the old key was sent since the last comparison began."),
            IS_QUIET: member("boolean", "Whether its changes go on from the offset's db2stream_quiet_lsn, if it has one."),
            LAST_ROW: member("string", "The newest COMMITSEQ that the CD table was seen to hold."),
            FLOOR: member("string", "Pruning up to this COMMITSEQ is no gap."),
            KNOWN_ROWS: member("string", "JSON: the keys of a few rows, and a number of rows that the table has at least. If they go without deletes, it was truncated."),
            LOADS_SINCE: member("integer", "A LOAD that ended before this time, in UTC nanoseconds, is dealt with."),
            HAS_GAP: member("boolean", "Whether a repair is pending or running."),
            REASON: {"description": "Why the table is being repaired, or is not captured.", "enum": Vec::from_iter(Reason::VARIANTS.iter().map(|it| it.name()))},
            DETAIL: member("string", "What showed that."),
            AFTER: member("string", "The table's COMMITSEQ when that was noticed."),
            ALL_DELETES: member("boolean", "Whether the repair sends its deletes without confirmation."),
            REPAIR_PROGRESS: member("string", "JSON: the key range that the repair has still to compare, what it has found, and the deletes that wait for its end."),
            KEEPS_DELETED: member("boolean", "Whether the topic may hold deleted rows on purpose."),
            OLD_KEYS: member("boolean", "Whether the topic may hold keys in the bytes of an earlier record key."),
            GAP: member("string", "JSON: the last gap, until it is accepted."),
            SNAPSHOT_OF: member("string", "The snapshot that is reading the table: the COMMITSEQ of the one that the connector started with, or `gap` for one in the background."),
            SNAPSHOT_CAUSE: member("string", "JSON: why it is read in the background."),
            SHAPE: member("string", "A digest, in hex, of the columns and the statement with which it reads."),
            ORDER: member("string", "The key that it cuts chunks by, as ORDER BY lists it."),
            ROWS: member("integer", "The rows that it has sent."),
            REMAINING: member("string", "The key ranges that it has not sent, as a JSON array of [after, up to] pairs. null is an open end."),
            BEHIND: {"description": "The table's changes go on from here and not from the offset.", "enum": [BEFORE_COMMIT, AFTER_CHANGE, AFTER_COMMIT]},
            BEHIND_COMMIT: member("string", "The COMMITSEQ of that position."),
            BEHIND_INTENT: member("string", "The INTENTSEQ of that position, inside a commit."),
            ERROR: member("string", "The error that has put the table into quarantine, and its remedy."),
        },
        "required": [FORMAT, STATE, DEFINITION, REGISTERED, HAS_GAP],
        "additionalProperties": false,
    })
}

#[test]
fn the_published_schemas_are_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../schemas");
    for (name, schema) in [
        ("offset-key.json", key_schema()),
        ("offset-value.json", value_schema()),
        ("offset-table.json", table_schema()),
    ] {
        let text = format!("{schema:#}\n");
        if std::env::var_os("UPDATE").is_some() {
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join(name), &text).unwrap();
        }
        let published = std::fs::read_to_string(folder.join(name)).unwrap_or_default();
        assert_eq!(
            published, text,
            "schemas/{name} is stale: run this test with UPDATE=1"
        );
    }
}

fn assert_fits(text: &str, schema: &Value) {
    let value: Value = serde_json::from_str(text).unwrap();
    for name in schema["required"].as_array().unwrap() {
        assert!(
            value.get(name.as_str().unwrap()).is_some(),
            "{name} is not in {value}"
        );
    }
    for (name, member) in value.as_object().unwrap() {
        let rule = if name.starts_with(TABLE_COUNT_PREFIX) {
            &schema["patternProperties"][format!("^{TABLE_COUNT_PREFIX}")]
        } else {
            &schema["properties"][name]
        };
        let fits = match rule["type"].as_str() {
            Some("string") => member.is_string(),
            Some("integer") => member.is_i64(),
            Some("boolean") => member.is_boolean(),
            _ => rule["enum"]
                .as_array()
                .is_some_and(|values| values.contains(member)),
        };
        assert!(fits, "{name} of {value}");
    }
}

#[test]
fn the_codecs_write_what_the_schemas_describe() {
    let (offset, table) = (value_schema(), table_schema());
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..200 {
        assert_fits(&encode(&offset::tests::random_offset(&mut random)), &offset);
        assert_fits(
            &table::encode(&table::tests::random_record(&mut random)),
            &table,
        );
    }
}
