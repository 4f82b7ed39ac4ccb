//! Debezium Server's application.properties.

use db2stream_config::{ConnectorSettings, Converter, Verdict};

use crate::support::{Setup, WORKER, assert_has, finding, property, verdict};

const SERVER: &str = "debezium.sink.type=kafka
debezium.sink.kafka.producer.bootstrap.servers=kafka.test:9092
debezium.sink.kafka.producer.key.serializer=org.apache.kafka.common.serialization.StringSerializer
debezium.sink.kafka.producer.value.serializer=org.apache.kafka.common.serialization.StringSerializer
debezium.source.connector.class=io.debezium.connector.db2.Db2Connector
debezium.source.offset.storage.file.filename=data/offsets.dat
debezium.source.offset.flush.interval.ms=0
debezium.source.database.hostname=db2.test
debezium.source.database.dbname=LEDGER
debezium.source.database.user=reader
debezium.source.topic.prefix=bank
quarkus.log.console.format=%d{HH:mm} ${UNSET}
";

fn server(lines: &str) -> Setup {
    Setup::new().file("application.properties", format!("{SERVER}{lines}"))
}

fn has_schemas(converter: &Converter) -> bool {
    matches!(converter, Converter::Json(json) if json.schemas)
}

#[test]
fn it_means_what_connects_two_files_mean() {
    let own = server(
        "debezium.sink.kafka.producer.compression.type=lz4\ndebezium.format.schemas.enable=false\n\
         debezium.format.key.schemas.enable=true\ndebezium.transforms=skip\ndebezium.predicates=p\n\
         debezium.transforms.skip.type=Filter\ndebezium.transforms.skip.predicate=p\n\
         debezium.predicates.p.type=RecordIsTombstone\ndebezium.sink.kafka.topic=history\n\
         debezium.sink.redis.password=x\ndebezium.source.value.converter=StringConverter",
    );
    let worker = "bootstrap.servers=kafka.test:9092\nproducer.compression.type=lz4\n\
        offset.storage.topic=connect-offsets\noffset.flush.interval.ms=0\n\
        offset.storage.file.filename=data/offsets.dat\nvalue.converter.schemas.enable=false\n\
        header.converter=JsonConverter\nheader.converter.schemas.enable=false";
    let connector = "name=kafka\ntopic.prefix=bank\ndatabase.hostname=db2.test\n\
        database.dbname=LEDGER\ndatabase.user=reader\ntransforms=skip\npredicates=p\n\
        transforms.skip.type=Filter\ntransforms.skip.predicate=p\n\
        predicates.p.type=RecordIsTombstone\nschema.history.internal.kafka.topic=history";
    let (got, expected) = (
        own.run(),
        Setup::new().file("w", worker).file("c", connector).run(),
    );
    assert_eq!(format!("{got:#?}"), format!("{expected:#?}"));
    assert_eq!(
        property(&got.kafka.client, "bootstrap.servers"),
        Some("kafka.test:9092")
    );
    assert!(has_schemas(&got.format.key_converter) && !has_schemas(&got.format.value_converter));
    let report = own.report();
    assert_eq!(
        finding(&report, "debezium.source.topic.prefix").place.line,
        Some(11)
    );
    assert_eq!(
        verdict(&report, "debezium.format.schemas.enable"),
        Verdict::Honoured
    );
    assert_eq!(
        verdict(&report, "quarkus.log.console.format"),
        Verdict::NoEffect
    );
}

#[test]
fn yaml_and_windows_give_the_same_settings() {
    let yaml = "debezium:
  sink:
    type: kafka
    kafka: {producer: {bootstrap.servers: 'kafka.test:9092'}}
  format:
    value:
      ~: json
      schemas: {enable: true}
  source:
    offset:
      storage.file.filename: data/offsets.dat
      flush.interval.ms: 0
    database: {hostname: db2.test, dbname: LEDGER, user: reader}
    topic.prefix: bank
";
    let shown = |setup: Setup| format!("{:?}", setup.run());
    let windows = format!("\u{FEFF}{}", SERVER.replace('\n', "\r\n"));
    assert_eq!(
        shown(Setup::new().file("application.yaml", yaml)),
        shown(server(""))
    );
    assert_eq!(shown(Setup::new().file("copy", windows)), shown(server("")));
}

/// The expected values are those of SmallRye Config 3.10.2.
#[test]
fn expressions_are_expanded_as_in_quarkus() {
    for (written, expected) in [
        ("${A}", "1"),
        ("${a}${my.key-x}", "1k"),
        ("${N:d}", "d"),
        ("x${N:}", "x"),
        ("x${EMPTY:d}", "x"),
        ("${N:${M:k:9092}}", "k:9092"),
        ("${A:${N}}", "1"),
        ("${own.property}", "q1"),
        ("${${NAME}}", "1"),
        ("$${topic}", "${topic}"),
        (r"\\${topic}", "${topic}"),
        ("pa$$word$1.$", "pa$word$1.$"),
        ("${N:a{b}c}", "a{bc}"),
        ("${N:é", "é"),
        ("${env:A}", "A"),
        ("$${env:A}", "1"),
    ] {
        let setup = server(&format!(
            "debezium.source.database.password={written}\nown.property=q${{A}}"
        ))
        .variable("A", "1")
        .variable("EMPTY", "")
        .variable("NAME", "A")
        .variable("MY_KEY_X", "k");
        assert_eq!(
            setup.run().database.password.expose(),
            expected,
            "{written}"
        );
    }
}

#[test]
fn an_expression_that_cannot_be_expanded_is_refused_quickly() {
    let doubling: String = (0..30)
        .map(|n| format!("z{n}=${{z{0}:}}${{z{0}:}}\n", n + 1))
        .collect();
    for (value, more, cause) in [
        ("${DB2_PASSWORD}", "", "DB2_PASSWORD is not set"),
        ("a${hunter2!}", "", "is not set"),
        ("${aes-gcm-nopadding::hunter2}", "", "secret handlers"),
        ("${a}", "a=${b}\nb=${a}", "refer to themselves"),
        (&"${".repeat(50_000), "", "nested too deeply"),
        ("${z1}", &doubling, "larger than 4 MiB"),
    ] {
        let problems = server(&format!(
            "debezium.source.database.password={value}\n{more}"
        ))
        .problems();
        assert_has(&problems, cause);
        assert!(!problems.to_string().contains("hunter2"), "{problems}");
    }
}

#[test]
fn profiles_variables_and_overrides_outweigh_the_file_in_that_order() {
    let key = "debezium.source.table.include.list";
    let tables = |settings: ConnectorSettings| settings.tables.include_patterns().concat();
    let lines = format!("%dev,test.{key}=DEV\n{key}=PLAIN\n");
    assert_eq!(tables(server(&lines).run()), "PLAIN");
    assert_eq!(
        tables(server(&lines).variable("QUARKUS_PROFILE", "test").run()),
        "DEV"
    );
    let setup = server(&format!("%prod.{key}=PROD\n{lines}"));
    assert_eq!(tables(setup.run()), "PROD");
    setup.write("application-prod.properties", format!("{key}=BESIDE"));
    assert_eq!(tables(setup.run()), "BESIDE");
    let setup = setup.variable("DEBEZIUM_SOURCE_TABLE_INCLUDE_LIST", "VARIABLE");
    assert_eq!(tables(setup.run()), "VARIABLE");
    assert_eq!(tables(setup.set(key, "SET").run()), "SET");

    let camel = server("debezium.source.database.sslConnection=false");
    let settings = camel
        .variable("DEBEZIUM_SOURCE_DATABASE_SSLCONNECTION", "true")
        .run();
    assert_eq!(
        property(&settings.database.keywords, "Security"),
        Some("SSL")
    );
}

#[test]
fn what_cannot_be_done_or_would_protect_nothing_is_refused() {
    for (line, cause) in [
        (
            "debezium.sink.type=kinesis",
            "the sink kinesis is not supported",
        ),
        (
            "debezium.format.value=connect",
            "`connect` is not one of json",
        ),
        (
            "debezium.sink.kafka.producer.value.serializer=com.example.Mine",
            "com.example.Mine",
        ),
        (
            "debezium.source.offset.storage=redis",
            "offsets import --from",
        ),
        (
            "debezium.sink.kafka.security.protocol=SSL",
            "would protect nothing",
        ),
        (
            "debezium.source.producer.security.protocol=SSL",
            "would protect nothing",
        ),
        (
            "debezium.sorce.column.exclude.list=A.B.C",
            "would protect nothing",
        ),
        ("column.exclude.list=A.B.C", "start with debezium.source."),
        ("debezium.sink.security.protocol=SSL", "protect nothing"),
        ("quarkus.column.exclude.list=A.B.C", "protect nothing"),
        ("debezium.source.database.password=a${hunter2", "plain $"),
        (
            "quarkus.config.locations=masks.properties",
            "would be missed",
        ),
        (
            "debezium.source.database.password=a\n  hunter2",
            "this is not a key",
        ),
    ] {
        let problems = server(line).problems();
        assert_has(&problems, cause);
        assert!(!problems.to_string().contains("hunter2"), "{problems}");
    }
    assert_has(
        server("").file("w", WORKER).problems(),
        "worker's file already",
    );
}

#[test]
fn no_variable_that_is_meant_to_protect_data_is_passed_over() {
    for name in [
        "DEBEZIUM_COLUMN_EXCLUDE_LIST",
        "_PROD_DEBEZIUM_COLUMN_MASK_WITH_8_CHARS",
        "DEBEZIUM_SORCE_TABLE_INCLUDE_LIST",
        "DEBEZUM_SOURCE_COLUMN_EXCLUDE_LIST",
        "DEBEZIUM_DATABASE_SSLCONNECTION",
        "QUARKUS_COLUMN_EXCLUDE_LIST",
        "COLUMN_EXCLUDE_LIST",
    ] {
        let problems = server("").variable(name, "A.B.C").problems();
        assert_has(
            problems,
            &format!("{name}: is not a key, so it would protect"),
        );
    }
    let option = "-Xmx1g -Ddebezium.source.column.exclude.list=A.B.C";
    let problems = server("").variable("JAVA_OPTS", option).problems();
    assert_has(problems, "JAVA_OPTS: its -D settings");

    let harmless = server(
        "debezium.source.column.exclude.list=${debezium.masked}\n\
         debezium.source.table.exclude.list=$${env:TABLE_EXCLUDE_LIST}\n\
         %dev.debezium.source.column.include.list=${DEBEZIUM_DEV_COLUMNS}",
    );
    let names = "DEBEZIUM_MASKED TABLE_EXCLUDE_LIST DEBEZIUM_DEV_COLUMNS DEBEZIUM_DB_PASSWORD \
        DEBEZIUM_SNAPSHOT_MODE DEBUGINFOD_CERT_PATH COLUMN_WIDTH JAVA_OPTS";
    let harmless = (names.split_whitespace()).fold(harmless, |it, name| it.variable(name, "A.B.C"));
    harmless.run();
    let unused = verdict(&harmless.report(), "DEBEZIUM_SNAPSHOT_MODE");
    assert_eq!(unused, Verdict::NoEffect);
}

#[test]
fn a_dot_env_file_lies_between_the_variables_and_the_file() {
    let name = "DEBEZIUM_SOURCE_TABLE_INCLUDE_LIST";
    let text = format!("{SERVER}debezium.source.table.include.list=FILE");
    let setup = Setup::new().file("config/application.properties", text);
    setup.write(".env", format!("\u{FEFF}# Tables\r\n{name}=DOT\r\n"));
    assert_eq!(setup.run().tables.include_patterns(), ["DOT"]);
    setup.write(".env", "debezium.source.table.include.list=DOT");
    let setup = setup.variable(name, "VARIABLE");
    assert_eq!(setup.run().tables.include_patterns(), ["VARIABLE"]);
}

#[test]
fn the_offset_is_looked_for_wherever_a_server_may_have_left_it() {
    let named = server("debezium.source.name=ledger").run();
    assert_eq!(named.name, "ledger");
    assert_eq!(named.kafka.offsets.takeover_name.as_deref(), Some("kafka"));

    let in_topic = server(
        "debezium.source.offset.storage=org.apache.kafka.connect.storage.KafkaOffsetBackingStore\n\
         debezium.source.offset.storage.topic=own\ndebezium.source.bootstrap.servers=other.test:1",
    );
    let kafka = in_topic.run().kafka;
    assert_eq!(
        (&*kafka.offsets.topic, kafka.offsets.takeover_file),
        ("own", None)
    );
    assert_eq!(
        property(&kafka.client, "bootstrap.servers"),
        Some("other.test:1")
    );
    assert_eq!(
        property(&kafka.producer, "bootstrap.servers"),
        Some("kafka.test:9092")
    );

    let home = Setup::new();
    let file = home.write("data/offsets.dat", "");
    let settings = home.file("config/application.properties", SERVER).run();
    assert_eq!(settings.kafka.offsets.takeover_file, Some(file.into()));
}
