use db2stream_config::{Purpose, Verdict};

use crate::support::{CONNECTOR, Setup, WORKER, assert_has, finding, verdict};

const PASSWORD: &str = "pä\\ss=😀";

const PROPERTIES: &str = r"# A comment \
! Another
name = ledger
connector.class: io.debezium.connector.db2.Db2Connector
topic.prefix bank
  database.hostname=db2.test
database.port=50001
database.dbname=LEDGER
database.user=reader
database.password=pä\\ss=\uD83D\uDE00
snapshot.mode=No_Data
tombstones.on.delete=FALSE
table.include.list=BANK\\.A , \
    BANK\\.B,";

const FLAT: &str = r#"{
  "name": "ledger", "connector.class": "io.debezium.connector.db2.Db2Connector",
  "topic.prefix": "bank", "database.hostname": " db2.test ", "database.port": 50001,
  "database.dbname": "LEDGER", "database.user": "reader", "database.password": "pä\\ss=😀",
  "snapshot.mode": "no_data", "tombstones.on.delete": false, "column.exclude.list": null,
  "table.include.list": ["BANK\\.A", "BANK\\.B"]
}"#;

const STRIMZI: &str = r"apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaConnector
metadata:
  name: ledger
  labels: { strimzi.io/cluster: connect }
spec:
  class: io.debezium.connector.db2.Db2Connector
  tasksMax: 1
  version: 3.7.0
  config:
    topic.prefix: bank
    database.hostname: db2.test
    database.port: 50001
    database.dbname: LEDGER
    database.user: reader
    database.password: 'pä\ss=😀'
    snapshot.mode: no_data
    tombstones.on.delete: false
    table.include.list: >-
      BANK\.A,
      BANK\.B
";

fn alone(name: &str, content: impl AsRef<[u8]>) -> Setup {
    Setup::new().file(name, content).file("worker", WORKER)
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_form_and_encoding_gives_the_same_settings() {
    let expected = alone("connector", PROPERTIES).run();
    assert_eq!(expected.database.port, 50001);
    assert_eq!(expected.tables.include_patterns(), [r"BANK\.A", r"BANK\.B"]);
    assert!(!expected.format.tombstones_on_delete);
    let rest = format!(r#"{{"name": "ledger", "config": {FLAT}, "tasks": [], "type": "source"}}"#);
    for text in [PROPERTIES, FLAT, &rest, STRIMZI] {
        let marked = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
        let encodings = [
            text.into(),
            text.replace('\n', "\r").into(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            utf16(text, u16::to_le_bytes),
            marked.into(),
        ];
        for bytes in encodings {
            let settings = alone("connector", bytes).run();
            assert_eq!(settings.database.password.expose(), PASSWORD);
            assert_eq!(format!("{settings:?}"), format!("{expected:?}"));
        }
    }
}

#[test]
fn properties_may_be_latin_1_and_json_may_not() {
    let latin = [CONNECTOR.as_bytes(), b"database.user=J\xF6rg"].concat();
    assert_eq!(alone("c", latin).run().database.user, "Jörg");
    let mixed = [
        CONNECTOR.as_bytes(),
        "database.user=Jörg\n# ".as_bytes(),
        b"J\xF6rg",
    ];
    assert_has(alone("c", mixed.concat()).problems(), "save it as UTF-8");
    let problems = alone("c", b"{\n \"a\": \"J\xF6rg\"}").problems();
    assert_has(problems, "line 2, column 9: this is not UTF-8");
}

#[test]
fn an_unquoted_password_keeps_its_digits() {
    let json = FLAT.replace(r#""pä\\ss=😀""#, "123456789012345678901234567890.10");
    let password = alone("c", json).run().database.password;
    assert_eq!(password.expose(), "123456789012345678901234567890.10");
    let yaml = STRIMZI.replace(r"'pä\ss=😀'", "007");
    assert_eq!(alone("c", yaml).run().database.password.expose(), "007");
}

#[test]
fn a_syntax_error_gives_line_and_column_and_quotes_nothing() {
    let cases = [
        (
            "c",
            "{\n  \"database.password\": \"hünter2\" \"b\": 1}",
            "line 2, column 34",
        ),
        ("c", "{\"database.password\": hunter2}", "line 1, column 23"),
        ("c.json", "// hunter2\n{}", "line 1, column 1"),
        (
            "c",
            "name=a\ndatabase.password=hunter2\\user",
            "line 2, column 26",
        ),
        (
            "c",
            "database.password=hunter2\\ \n  more",
            "line 1, column 26",
        ),
        ("c.yaml", "a: 1\npassword: @hunter2", "line 2, column 11"),
        ("c.yaml", "password: *hunter2", "line 1, column 11"),
        ("c.yaml", "password: !hunter2", "needs quotes"),
    ];
    for (name, text, position) in cases {
        let problems = alone(name, text).problems().to_string();
        assert_has(&problems, position);
        assert!(!problems.contains("nter2"), "{problems}");
    }
}

#[test]
fn the_rest_of_a_broken_line_is_refused_and_not_shown() {
    for rest in ["s3cr3t", "s3cr3t==", "BANK.S3CR3T,BANK.B"] {
        let problems = Setup::with("", &format!("table.exclude.list=A.B,\n  {rest}")).problems();
        assert_has(&problems, "connector.properties:8: this is not a key");
        assert!(!problems.to_string().to_lowercase().contains("s3cr3t"));
    }
    let problems = Setup::with("", "table.exclude.list=A.B,\n  BANK.B").problems();
    assert_has(problems, "connector.properties:8: this is not a key");
}

#[test]
fn a_lost_backslash_is_pointed_out() {
    let report = Setup::with("", r"column.exclude.list=.*PIN\d").report();
    assert_has(finding(&report, "column.exclude.list"), "write two");
}

#[test]
fn files_beyond_the_limits_are_refused() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let many_keys: String = (0..20_001).map(|n| format!("k{n}=1\n")).collect();
    let cases = [
        ("c", " ".repeat((4 << 20) + 1), "larger than 4 MiB"),
        ("c", nested(65), "deeper than 64"),
        ("c", nested(64), "as an object"),
        ("c", nested(1_000_000), "deeper than 64"),
        ("c.yaml", format!("a: {}", nested(65)), "deeper than 64"),
        ("c.yaml", "- ".repeat(100_000), "deeper than 64"),
        ("c.yaml", "a: &a [x, x]\nb: [*a, *a]".into(), "an alias"),
        ("c", many_keys, "over 20000 keys"),
        ("c", "\n".into(), "is empty"),
        ("c", "PK\x03\x04\0\0".into(), "not text"),
    ];
    for (name, text, cause) in cases {
        assert_has(alone(name, text).problems(), cause);
    }
}

#[test]
fn a_repeated_key_is_reported_and_a_repeated_filter_refused() {
    let setup = Setup::with("", "poll.interval.ms=1\npoll.interval.ms=2");
    assert_eq!(setup.run().capture.poll_interval.as_millis(), 2);
    assert_has(
        finding(&setup.report(), "poll.interval.ms"),
        "line 8 overrides it",
    );
    let twice = r#"{"column.exclude.list": "A.B.C", "column.exclude.list": "A.B.D","#;
    let json = FLAT
        .replace(r#""column.exclude.list": null,"#, "")
        .replacen('{', twice, 1);
    assert_has(alone("c", json).problems(), "join the two");
}

#[test]
fn a_key_beside_the_rest_bodys_config_is_refused() {
    let body = format!(r#"{{"name": "other", "column.exclude.list": "x", "config": {FLAT}}}"#);
    let problems = alone("c", body).problems();
    assert_has(&problems, "column.exclude.list: belongs inside `config`");
    assert_has(&problems, "name: differs");
}

#[test]
fn strimzis_auto_restart_is_on_unless_it_says_otherwise() {
    for (section, enabled, limit) in [
        ("{ maxRestarts: 3 }", true, Some(3)),
        ("{ enabled: false }", false, None),
    ] {
        let text = STRIMZI.replace("version: 3.7.0", &format!("autoRestart: {section}"));
        let loaded = alone("c.yaml", text).load(Purpose::Run).unwrap();
        let restart = loaded.connectors[0].controls.restart;
        assert_eq!((restart.enabled, restart.limit), (Some(enabled), limit));
    }
}

#[test]
fn a_manifest_may_hold_several_connectors_and_other_resources() {
    let second = STRIMZI.replace("name: ledger", "name: cards");
    let text = format!("{STRIMZI}---\napiVersion: v1\nkind: Secret\n---\n{second}---\n");
    let loaded = alone("c.yaml", text).load(Purpose::Run).unwrap();
    let names: Vec<_> = loaded.connectors.iter().map(|c| &c.name).collect();
    assert_eq!(names, ["ledger", "cards"]);
    assert_has(&loaded.report, "kind is not KafkaConnector");
    assert_eq!(verdict(&loaded.report, "spec.version"), Verdict::NoEffect);
    assert_eq!(
        finding(&loaded.report, "database.port").place.line,
        Some(13)
    );
}

#[test]
fn a_paused_strimzi_connector_does_not_start() {
    for line in ["  state: stopped\n", "  pause: true\n"] {
        assert_has(
            alone("c", format!("{STRIMZI}{line}")).problems(),
            "cannot hold a connector",
        );
    }
}

#[test]
fn the_files_must_make_one_worker_and_distinct_connectors() {
    assert_has(
        Setup::with("", "").file("w", WORKER).problems(),
        "worker's file already",
    );
    assert_has(
        Setup::with("", "").file("c", CONNECTOR).problems(),
        "the same name",
    );
    let worker = Setup::new().file("w", WORKER);
    assert_has(worker.problems(), "no connector is given");
    let report = worker.report();
    assert!(report.passed(), "{report}");
    assert_eq!(report.findings().len(), 2, "{report}");
}

#[test]
fn damaged_files_never_panic() {
    let mut random = fastrand::Rng::with_seed(7);
    let noise = b"{}[]\"'\\:=,\n -*&!$u#\xC3\xFF";
    for text in [PROPERTIES, FLAT, STRIMZI] {
        for _ in 0..60 {
            let mut bytes = text.as_bytes().to_vec();
            for _ in 0..3 {
                let at = random.usize(..bytes.len());
                bytes[at] = noise[random.usize(..noise.len())];
            }
            let report = alone("c", &bytes).report();
            assert!(!report.findings().is_empty());
        }
    }
}
