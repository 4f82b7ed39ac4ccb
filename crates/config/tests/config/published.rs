//! The examples, the reference and the schema stay true to the code.

use std::path::PathBuf;

use db2stream_config::{ConnectorSettings, Converter, Environment, Purpose, load};

use crate::generated::{json_schema, reference_markdown};
use crate::stores::{Party, STORE_PASSWORD};
use crate::support::{Setup, property};

const EXAMPLES: [[&str; 2]; 9] = [
    ["worker.properties", "json.json"],
    ["worker.properties", "avro.json"],
    ["worker.properties", "protobuf.json"],
    ["worker.properties", "flattened.json"],
    ["worker.properties", "outbox.json"],
    ["worker.properties", "script.json"],
    ["tls-worker.properties", "tls.properties"],
    ["worker.properties", "lakehouse.json"],
    ["worker.properties", "postgresql.json"],
];
/// The sinks are Kafka Connect's. `make lakehouse` and `make jdbc-sink` run them.
const OTHER_FILES: [&str; 3] = ["README.md", "iceberg-sink.json", "jdbc-sink.json"];

fn in_project(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../..", path].iter().collect()
}

fn example(files: [&str; 2]) -> ConnectorSettings {
    let (ca, folder) = (Party::new("ca", None), Setup::new());
    let environment = Environment::from_iter([
        ("DB2_PASSWORD", "example"),
        ("DB2_CERTIFICATE", &folder.write("db2.pem", ca.pem())),
        ("KAFKA_PASSWORD", "example"),
        ("TOKEN_KEY", "0123456789abcdef"),
        (
            "KAFKA_TRUSTSTORE",
            &folder.write("kafka.jks", ca.jks_truststore()),
        ),
        ("KAFKA_TRUSTSTORE_PASSWORD", STORE_PASSWORD),
    ]);
    let files = files.map(|name| in_project(&format!("connector-config/{name}")));
    let mut loaded = load(&files, &[], &environment, Purpose::Run).unwrap();
    for warning in loaded.report.warnings() {
        assert!(warning.note.contains("a converter of its own"), "{warning}");
    }
    loaded.connectors.remove(0)
}

#[test]
fn each_example_loads_and_shows_what_it_says() {
    let [
        json,
        avro,
        protobuf,
        flattened,
        outbox,
        script,
        tls,
        lakehouse,
        postgresql,
    ] = EXAMPLES.map(example);
    assert!(!outbox.format.transforms.is_empty());
    assert!(matches!(postgresql.format.value_converter, Converter::Json(json) if json.schemas));
    assert_eq!(script.format.transforms.len(), 2);
    assert!(matches!(json.format.value_converter, Converter::Json(json) if !json.schemas));
    assert!(matches!(avro.format.value_converter, Converter::Avro(_)));
    assert!(matches!(lakehouse.format.value_converter, Converter::Json(json) if json.schemas));
    assert!(matches!(
        protobuf.format.value_converter,
        Converter::Protobuf(_)
    ));
    assert_eq!(flattened.format.transforms.len(), 1);
    assert!(tls.database.trusted_certificates.is_some());
    assert_eq!(
        property(&tls.kafka.producer, "security.protocol"),
        Some("sasl_ssl")
    );
}

#[test]
fn no_example_goes_unchecked() {
    for file in in_project("connector-config").read_dir().unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        assert!(
            OTHER_FILES.contains(&&*name) || EXAMPLES.as_flattened().contains(&&*name),
            "{name}"
        );
    }
}

#[test]
fn the_reference_and_the_schema_follow_the_table() {
    serde_json::from_str::<serde_json::Value>(&json_schema()).unwrap();
    for (name, text) in [
        ("docs/reference/configuration.md", reference_markdown()),
        ("schemas/config.schema.json", json_schema()),
    ] {
        if std::env::var("UPDATE").is_ok_and(|update| update == "1") {
            std::fs::write(in_project(name), &text).unwrap();
        }
        let is_current = std::fs::read_to_string(in_project(name)).is_ok_and(|old| old == text);
        assert!(
            is_current,
            "{name} is out of date: run `UPDATE=1 cargo test -p db2stream-config`"
        );
    }
}
