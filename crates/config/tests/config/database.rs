use db2stream_config::{Platform, Purpose};
use db2stream_model::TableId;

use crate::support::{PRUNING, Pairs, Setup, assert_has, error, settings};

fn keywords(pairs: Pairs<'_>) -> String {
    let keywords = settings(pairs).database.keywords;
    let keywords = keywords
        .iter()
        .map(|(name, value)| format!("{name}={};", value.expose()));
    keywords.collect()
}

#[test]
fn jdbc_properties_become_cli_keywords() {
    assert_eq!(keywords(&[("database.sslConnection", "false")]), "");
    assert_eq!(
        keywords(&[
            ("driver.sslConnection", "TRUE"),
            ("database.sslVersion", "TLSv1.3"),
            ("database.sslClientHostnameValidation", "BASIC"),
            ("database.securityMechanism", "9"),
            ("database.encryptionAlgorithm", "2"),
            ("database.currentSchema", "LOSES"),
            ("driver.currentSchema", "WINS"),
            ("database.loginTimeout", "20"),
        ]),
        "Security=SSL;TLSVersion=TLSV13;Authentication=SERVER_ENCRYPT;\
         SSLClientHostnameValidation=Basic;ClientEncAlg=2;CurrentSchema=WINS;ConnectTimeout=20;"
    );
}

#[test]
fn a_semicolon_or_nul_is_refused_in_every_value() {
    for name in [
        "hostname",
        "dbname",
        "user",
        "password",
        "currentSchema",
        "apiKey",
    ] {
        let key = format!("database.{name}");
        assert_has(error(&[(&key, "a;Security=NONE")]), "semicolon");
        assert_has(error(&[(&key, "a\0b")]), "NUL");
    }
    assert_has(
        error(&[("database.dbname", "DB:sslConnection=true;")]),
        "database.sslConnection=true",
    );
}

#[test]
fn security_that_cannot_be_given_is_refused() {
    let tls = ("database.sslConnection", "true");
    let properties = [
        ("database.sslKeyStoreLocation", "client.jks"),
        ("database.sslCipherSuites", "TLS_AES_128_GCM_SHA256"),
        ("database.sslVersion", "TLSv1"),
        ("database.sslCertLocation", "/nowhere.pem"),
        ("database.securityMechanism", "4"),
        ("driver.sslConnection", "false"),
    ];
    for property in properties {
        assert!(error(&[tls, property]).starts_with("database.s"));
    }
    assert_has(
        error(&[("database.sslCertLocation", "db2.pem")]),
        "set database.sslConnection",
    );
}

#[test]
fn the_control_schema_is_spelled_as_the_catalog_does() {
    let schema = |text| {
        settings(&[("cdc.control.schema", text)])
            .capture
            .control_schema
    };
    assert_eq!([schema("asn"), schema(r#""a""b""#)], ["ASN", "a\"b"]);
    assert_has(
        error(&[("cdc.control.schema", "A; DROP")]),
        "not a schema's name",
    );
}

#[test]
fn zero_and_minus_one_mean_no_limit() {
    let unlimited = settings(&[
        ("database.query.timeout.ms", "0"),
        ("snapshot.fetch.size", "0"),
    ]);
    assert_eq!(unlimited.database.query_timeout, None);
    assert_eq!(unlimited.snapshot.fetch_size, None);
    assert_eq!(unlimited.retry.max_retries, None);
    assert_eq!(unlimited.heartbeat.interval, None);
    assert_eq!(
        settings(&[("errors.max.retries", "0")]).retry.max_retries,
        Some(0)
    );
}

#[test]
fn the_platform_is_luw_unless_it_is_named() {
    assert_eq!(settings(&[]).database.platform, Platform::Luw);
    assert_eq!(
        settings(&[("db2.platform", "zos")]).database.platform,
        Platform::Zos
    );
}

#[test]
fn pruning_needs_its_row_and_is_never_for_tail() {
    let setup = Setup::with("", PRUNING);
    let prune = setup.run().capture.prune.unwrap();
    assert_eq!(
        [prune.set_name, prune.apply_qual, prune.target_server],
        ["SET1", "Qual", "KAFKA"]
    );
    assert_eq!(
        (
            prune.min_interval.as_secs(),
            prune.decrement,
            prune.procedure
        ),
        (10, true, None)
    );
    assert!(
        setup.load(Purpose::Tail).unwrap().connectors[0]
            .capture
            .prune
            .is_none()
    );
    assert!(
        setup
            .set("update.capture.table.prune.ind", "false")
            .run()
            .capture
            .prune
            .is_none()
    );
    assert_eq!(
        Setup::with("", "update.capture.table.prune.ind=true")
            .problems()
            .errors()
            .len(),
        3
    );
}

#[test]
fn the_pruning_procedure_is_spelled_as_the_catalog_does() {
    let with = |name| {
        Setup::with("", PRUNING).set("update.capture.table.prune.procedure.override.name", name)
    };
    let procedure = |name| with(name).run().capture.prune.unwrap().procedure.unwrap();
    assert_eq!(procedure("prune"), TableId::new("ASNCDC", "PRUNE"));
    assert_eq!(
        procedure(r#"dba."Prune.It""#),
        TableId::new("DBA", "Prune.It")
    );
    for faulty in ["a.b.c", "p(); DROP", "a."] {
        assert_has(with(faulty).problems(), "SCHEMA.PROCEDURE");
    }
}
