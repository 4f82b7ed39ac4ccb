use db2stream_config::{Converter, Purpose, Verdict};

use crate::support::{
    CONNECTOR, Setup, WORKER, assert_has, error, finding, property, settings, verdict,
};

fn brokers(setup: &Setup) -> String {
    let kafka = setup.run().kafka;
    let brokers = property(&kafka.producer, "bootstrap.servers");
    assert_eq!(brokers, property(&kafka.client, "bootstrap.servers"));
    brokers.unwrap().to_owned()
}

#[test]
fn the_brokers_come_from_the_strongest_source() {
    let history = "schema.history.internal.kafka.bootstrap.servers=history.test:1";
    let setup = Setup::new().file("c", format!("{CONNECTOR}{history}"));
    assert_eq!(brokers(&setup), "history.test:1");
    let setup = setup.file("w", WORKER);
    assert_eq!(brokers(&setup), "kafka.test:9092");
    let setup = setup.variable("BOOTSTRAP_SERVERS", "short.test:1");
    assert_eq!(brokers(&setup), "short.test:1");
    let setup = setup.variable("CONNECT_BOOTSTRAP_SERVERS", "long.test:1");
    assert_eq!(brokers(&setup), "long.test:1");
    let setup = setup.set("bootstrap.servers", "PLAINTEXT://a.test:1, [::1]:2");
    assert_eq!(brokers(&setup), "a.test:1,[::1]:2");
}

#[test]
fn a_connector_alone_runs_on_defaults_and_says_so() {
    let setup = Setup::new().file("c", CONNECTOR);
    assert_has(setup.problems(), "bootstrap.servers: is missing");
    assert!(setup.report().passed());
    let tail = setup.load(Purpose::Tail).unwrap();
    assert!(tail.connectors[0].kafka.producer.is_empty());

    let loaded = setup
        .set("bootstrap.servers", "k.test:1")
        .load(Purpose::Run)
        .unwrap();
    let settings = &loaded.connectors[0];
    assert_eq!(settings.kafka.offsets.topic, "connect-offsets");
    assert!(matches!(settings.format.value_converter, Converter::Json(json) if json.schemas));
    let warnings: Vec<_> = loaded.report.warnings().map(|w| w.to_string()).collect();
    assert_has(warnings.join("\n"), "offsets are kept in connect-offsets");
    assert_has(
        warnings.join("\n"),
        "value.converter is not set, so it is JsonConverter",
    );
}

#[test]
fn tail_needs_none_of_kafkas_secrets_and_still_checks_the_converters() {
    let kafka = "security.protocol=SSL\nssl.truststore.location=${env:NOT_SET}\n";
    let loaded = Setup::with(kafka, "producer.override.ssl.key.password=${env:NOT_SET}")
        .load(Purpose::Tail)
        .unwrap();
    assert!(loaded.connectors[0].kafka.client.is_empty());
    assert!(
        Setup::with("value.converter.schemas.enable=maybe", "")
            .load(Purpose::Tail)
            .is_err()
    );
}

#[test]
fn only_run_needs_a_name() {
    let nameless = CONNECTOR.replace("name=ledger\n", "");
    let setup = Setup::new().file("c", nameless).file("w", WORKER);
    assert_has(setup.problems(), "name: is missing");
    assert!(setup.load(Purpose::Tail).is_ok());
    assert_has(setup.report(), "`run` also needs `name`");
    assert_eq!(setup.set("name", "given").run().name, "given");
}

#[test]
fn a_distributed_workers_usual_keys_load() {
    let usual = "group.id=cluster\nkey.converter=org.apache.kafka.connect.json.JsonConverter\n\
        key.converter.schemas.enable=true\noffset.storage.replication.factor=1\n\
        config.storage.topic=configs\nconfig.storage.replication.factor=1\n\
        status.storage.topic=status\nstatus.storage.partitions=5\noffset.flush.interval.ms=10000\n\
        listeners=HTTP://:8083\nrest.advertised.host.name=here\nplugin.path=/kafka/connect\n\
        listeners.https.ssl.keystore.location=/none\nconsumer.max.poll.records=10\n";
    let setup = Setup::with(usual, "");
    let offsets = setup.run().kafka.offsets;
    assert_eq!(
        (offsets.partitions, offsets.replication_factor),
        (25, Some(1))
    );
    assert_eq!(offsets.flush_interval.as_secs(), 10);
    let report = setup.report();
    let is_warned = |key| report.warnings().any(|it| it.key == key);
    for (key, needs_attention) in [
        ("group.id", true),
        ("consumer.max.poll.records", true),
        ("plugin.path", false),
        ("config.storage.topic", false),
        ("config.storage.replication.factor", false),
        ("status.storage.partitions", false),
    ] {
        assert_eq!(verdict(&report, key), Verdict::NoEffect, "{key}");
        assert_eq!(is_warned(key), needs_attention, "{key}");
    }
}

#[test]
fn offsets_in_a_file_never_lead_to_a_silent_fresh_start() {
    let worker = "bootstrap.servers=k.test:1\noffset.storage.file.filename=/absent/connect.offsets";
    let setup = Setup::new().file("w", worker).file("c", CONNECTOR);
    assert_has(
        setup.problems(),
        "offset.storage.file.filename: db2stream keeps offsets in a topic",
    );
    assert!(setup.load(Purpose::Tail).is_ok());
    let setup = setup.set("offset.storage.topic", "moved");
    let offsets = setup.run().kafka.offsets;
    assert_eq!(offsets.topic, "moved");
    assert_eq!(
        offsets.takeover_file,
        Some("/absent/connect.offsets".into())
    );
}

#[test]
fn a_misspelt_offsets_topic_is_no_fresh_start_either() {
    let worker = "bootstrap.servers=k.test:1\noffset.storage.topc=real";
    let problems = Setup::new()
        .file("w", worker)
        .file("c", CONNECTOR)
        .problems();
    assert_has(problems, "did you mean offset.storage.topic?");
}

#[test]
fn container_variables_are_a_workers_keys() {
    let setup = Setup::new()
        .file("c", CONNECTOR)
        .variable("BOOTSTRAP_SERVERS", "k.test:1")
        .variable("GROUP_ID", "1")
        .variable("OFFSET_STORAGE_TOPIC", "my_offsets")
        .variable("CONNECT_VALUE_CONVERTER_SCHEMAS_ENABLE", "false")
        .variable("CONNECT_PRODUCER_LINGER_MS", "7")
        .variable("CONNECT_API_SERVICE_PORT_TLS", "443")
        .variable("CONNECT_PORT_8083_TCP_PROTO", "tcp");
    let settings = setup.run();
    assert_eq!(settings.kafka.offsets.topic, "my_offsets");
    assert_eq!(property(&settings.kafka.producer, "linger.ms"), Some("7"));
    assert!(matches!(settings.format.value_converter, Converter::Json(json) if !json.schemas));
    assert_eq!(verdict(&setup.report(), "GROUP_ID"), Verdict::NoEffect);
    let problems = setup.variable("CONNECT_SECURITY_PROTOCL", "SSL").problems();
    assert_has(
        problems,
        "environment: CONNECT_SECURITY_PROTOCL: is not a key; did you mean security.protocol?",
    );
}

#[test]
fn providers_fill_in_values() {
    let secrets = Setup::new();
    let file = secrets.write("db2.properties", "user=jörg\nport=50002");
    let folder = secrets
        .write("password", "from a folder\n")
        .replace("/password", "");
    let worker = "config.providers=vars\nconfig.providers.vars.class=\
                  org.apache.kafka.common.config.provider.EnvVarConfigProvider";
    let setup = Setup::with(worker, "")
        .variable("SITE", "${env:NOT_AGAIN}")
        .variable("DB", "X")
        .set("database.dbname", "${env:DB}_${vars:DB}")
        .set("unavailable.value.placeholder", "${plain} ${env:SITE}")
        .set("database.user", &format!("${{file:{file}:user}}"))
        .set("database.port", &format!("${{file:{file}:port}}"))
        .set(
            "database.password",
            &format!("${{directory:{folder}:password}}"),
        );
    let settings = setup.run();
    let database = &settings.database;
    assert_eq!(
        (&*database.name, &*database.user, database.port),
        ("X_X", "jörg", 50002)
    );
    assert_eq!(database.password.expose(), "from a folder");
    assert_eq!(
        settings.format.unavailable_value_placeholder,
        "${plain} ${env:NOT_AGAIN}"
    );
}

#[test]
fn a_reference_that_fails_is_one_error() {
    let secrets = Setup::new();
    let file = secrets.write("db2.properties", "port=1");
    let limits = "config.providers.env.param.allowlist.pattern=DB2_.*\n\
                  config.providers.strimzifile.param.allowed.paths=/nowhere";
    let cases = [
        ("${env:DB2_PORT}".to_owned(), "DB2_PORT is not set"),
        ("${env:OTHER}".to_owned(), "does not allow OTHER"),
        (
            "${vault:secret/db2:port}".to_owned(),
            "provider that db2stream lacks",
        ),
        ("${file:/nowhere/file:port}".to_owned(), "cannot be read"),
        (format!("${{file:{file}:other}}"), "has no key other"),
        (
            format!("${{strimzifile:{file}:port}}"),
            "allowed.paths does not allow",
        ),
    ];
    for (reference, cause) in cases {
        let setup = Setup::with(limits, "").variable("OTHER", "1");
        let problems = setup.set("database.port", &reference).problems();
        assert_eq!(problems.errors().len(), 1, "{problems}");
        assert_has(problems, cause);
    }
}

#[test]
fn debezium_1_names_work_with_a_warning() {
    let old = "database.server.name=old\ntable.whitelist=A.B\nheartbeat.topics.prefix=beat\n\
        database.history=io.debezium.relational.history.KafkaDatabaseHistory\n\
        database.history.kafka.topic=history\n";
    let connector = CONNECTOR.replace("topic.prefix=bank\n", old);
    let setup = Setup::new().file("c", connector).file("w", WORKER);
    let settings = setup.run();
    assert_eq!(settings.format.topics.heartbeat, "beat.old");
    assert_eq!(settings.tables.include_patterns(), ["A.B"]);
    assert!(settings.history.is_some());
    assert_has(
        finding(&setup.report(), "table.whitelist"),
        "write table.include.list",
    );

    let both = Setup::with("", "table.blacklist=A.B\ntable.exclude.list=A.C");
    assert_has(
        both.problems(),
        "table.blacklist: line 8 gives it another value",
    );
}

#[test]
fn the_mask_of_a_reply_is_never_taken_for_a_secret() {
    for (key, value) in [
        ("database.password", "[hidden]"),
        ("database.sslTrustStorePassword", "[hidden]"),
        ("column.mask.hash.MD5.with.salt.[hidden]", "A.B.C"),
    ] {
        assert_has(error(&[(key, value)]), "in place of a secret");
    }
    let setup = Setup::with("", "")
        .set("database.password", "${env:P}")
        .variable("P", "[hidden]");
    assert_has(setup.problems(), "in place of a secret");
    settings(&[("unavailable.value.placeholder", "[hidden]")]);
}

#[test]
fn validate_names_the_settings_that_a_table_can_make_refused() {
    let keys = "decimal.handling.mode=double\ncolumn.mask.with.3.chars=A.B.C\n";
    let report = Setup::with("", keys).report();
    assert_has(&finding(&report, "decimal.handling.mode").note, "round");
    assert_has(
        &finding(&report, "column.mask.with.3.chars").note,
        "not text",
    );
    let allowed = Setup::with("", keys).set("message.key.collisions.allowed", "true");
    assert_eq!(finding(&allowed.report(), "decimal.handling.mode").note, "");
}
