use db2stream_config::{ClientProperties, HistorySettings, KafkaSettings, Verdict};
use rdkafka::ClientConfig;
use rdkafka::producer::BaseProducer;

use crate::support::{CONNECTOR, Pairs, Setup, assert_has, error, property, settings, verdict};

const PROTOCOL: &str = "security.protocol";
const SASL: (&str, &str) = (PROTOCOL, "SASL_PLAINTEXT");

/// Builds a real producer, which has no broker to connect to.
pub fn assert_librdkafka_takes(properties: &ClientProperties) {
    let mut config = ClientConfig::new();
    for (name, value) in properties
        .iter()
        .filter(|(name, _)| name != "bootstrap.servers")
    {
        config.set(name, value.expose());
    }
    config
        .set("message.timeout.ms", "0")
        .create::<BaseProducer>()
        .unwrap();
}

fn login(mechanism: &str, jaas: &str, more: Pairs<'_>) -> KafkaSettings {
    settings(
        &[
            &[
                SASL,
                ("sasl.mechanism", mechanism),
                ("sasl.jaas.config", jaas),
            ],
            more,
        ]
        .concat(),
    )
    .kafka
}

#[test]
fn the_connectors_overrides_win_over_the_workers_producer() {
    let worker = "producer.linger.ms=1\nproducer.compression.type=ZSTD\nproducer.acks=0\n\
                  producer.compression.zstd.level=19\nproducer.buffer.memory=67108864";
    let connector = "producer.override.linger.ms=2\nproducer.override.max.request.size=5000000\n\
                     producer.override.enable.idempotence=false";
    let setup = Setup::with(worker, connector);
    let kafka = setup.run().kafka;
    let producer = kafka
        .producer
        .iter()
        .map(|(name, value)| format!("{name}={}", value.expose()));
    let expected = [
        "bootstrap.servers=kafka.test:9092",
        "compression.level=12",
        "compression.type=zstd",
        "enable.idempotence=false",
        "linger.ms=2",
        "max.in.flight.requests.per.connection=1",
        "message.max.bytes=5000000",
        "queue.buffering.max.kbytes=65536",
    ];
    assert_eq!(producer.collect::<Vec<_>>(), expected);
    assert_eq!(kafka.client.len(), 1);
    assert_eq!(verdict(&setup.report(), "producer.acks"), Verdict::NoEffect);
    assert_eq!(
        verdict(&setup.report(), "producer.linger.ms"),
        Verdict::NoEffect
    );
}

#[test]
fn librdkafka_takes_every_tuning_at_javas_extremes() {
    let numbers = "linger.ms batch.size max.request.size buffer.memory metadata.max.age.ms \
        connections.max.idle.ms reconnect.backoff.ms reconnect.backoff.max.ms retry.backoff.ms \
        retry.backoff.max.ms request.timeout.ms socket.connection.setup.timeout.ms \
        send.buffer.bytes receive.buffer.bytes metadata.recovery.rebootstrap.trigger.ms \
        compression.gzip.level";
    for value in ["-1", "0", "9223372036854775807"] {
        let lines = numbers
            .split_whitespace()
            .map(|name| format!("producer.{name}={value}\n"));
        let choices = "producer.compression.type=gzip\nclient.dns.lookup=use_all_dns_ips\n\
            metadata.recovery.strategy=NONE\nenable.metrics.push=false\nclient.id=a\nclient.rack=b";
        let producer = Setup::with(&(lines.collect::<String>() + choices), "")
            .run()
            .kafka
            .producer;
        assert_eq!(producer.len(), 23);
        assert_librdkafka_takes(&producer);
    }
    assert_librdkafka_takes(
        &settings(&[("reconnect.backoff.ms", "60000")])
            .kafka
            .producer,
    );
}

#[test]
fn the_buffer_holds_the_largest_record() {
    let sizes = [
        ("producer.buffer.memory", "1024"),
        ("producer.max.request.size", "2048001"),
    ];
    let producer = settings(&sizes).kafka.producer;
    assert_eq!(
        property(&producer, "queue.buffering.max.kbytes"),
        Some("2001")
    );
}

#[test]
fn a_jaas_login_gives_name_and_password() {
    let jaas = r#"org.apache.kafka.common.security.scram.ScramLoginModule required
        username = 'me' password="a \"b\";=\\\101ü";"#;
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "scram-sha-512"] {
        let client = login(mechanism, jaas, &[]).client;
        assert_eq!(
            property(&client, "sasl.mechanism"),
            Some(&*mechanism.to_uppercase())
        );
        assert_eq!(property(&client, "sasl.username"), Some("me"));
        assert_eq!(property(&client, "sasl.password"), Some(r#"a "b";=\Aü"#));
        assert_librdkafka_takes(&client);
    }
}

#[test]
fn a_login_that_cannot_be_applied_is_refused_and_not_shown() {
    let logins = [
        (
            "PLAIN",
            r#"PlainLoginModule required username="a" password="hunter2;"#,
        ),
        (
            "PLAIN",
            r#"PlainLoginModule username="a" password="hunter2";"#,
        ),
        ("PLAIN", r#"PlainLoginModule required password="hunter2";"#),
        (
            "PLAIN",
            r#"PlainLoginModule required username=a password=b hunter2=c;"#,
        ),
        (
            "PLAIN",
            r#"PlainLoginModule required username=a password=b; hunter2 required;"#,
        ),
        (
            "SCRAM-SHA-256",
            "ScramLoginModule required username=a password=hunter2 tokenauth=true;",
        ),
        (
            "GSSAPI",
            "PlainLoginModule required username=a password=hunter2;",
        ),
        (
            "GSSAPI",
            r#"Krb5LoginModule required serviceName=k keyTab="/k" principal="$(hunter2)";"#,
        ),
        (
            "OAUTHBEARER",
            "OAuthBearerLoginModule required clientSecret=hunter2;",
        ),
    ];
    for (mechanism, jaas) in logins {
        let error = error(&[
            SASL,
            ("sasl.mechanism", mechanism),
            ("sasl.jaas.config", jaas),
        ]);
        assert!(
            error.starts_with("sasl.jaas.config: ") && !error.contains("hunter2"),
            "{error}"
        );
    }
    assert_has(error(&[SASL]), "sasl.jaas.config: is missing");
}

#[test]
fn kerberos_takes_a_keytab_or_the_ticket_cache() {
    let service = [("sasl.kerberos.service.name", "kafka")];
    let keytab = r#"com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true
        storeKey=true keyTab="/etc/a.keytab" principal="a/b@BANK.TEST";"#;
    let client = login("", keytab, &service).client;
    assert_eq!(property(&client, "sasl.mechanism"), Some("GSSAPI"));
    assert_eq!(
        property(&client, "sasl.kerberos.keytab"),
        Some("/etc/a.keytab")
    );
    assert_eq!(
        property(&client, "sasl.kerberos.principal"),
        Some("a/b@BANK.TEST")
    );
    let client = login(
        "GSSAPI",
        "Krb5LoginModule required useTicketCache=true;",
        &service,
    )
    .client;
    assert_eq!(
        property(&client, "sasl.kerberos.min.time.before.relogin"),
        Some("0")
    );
    assert_librdkafka_takes(&client);
}

#[test]
fn oauth_takes_kafkas_and_strimzis_spelling() {
    let url = [(
        "sasl.oauthbearer.token.endpoint.url",
        "https://idp.test/token",
    )];
    let kafkas = "OAuthBearerLoginModule required clientId=me clientSecret=s scope=k;";
    let strimzis = r#"OAuthBearerLoginModule required oauth.client.id=me oauth.client.secret=s
        oauth.scope=k oauth.token.endpoint.uri="https://idp.test/token";"#;
    for kafka in [
        login("OAUTHBEARER", kafkas, &url),
        login("OAUTHBEARER", strimzis, &[]),
    ] {
        let oauth = kafka.oauth.unwrap();
        assert_eq!((&*oauth.token_url, &*oauth.client_id), (url[0].1, "me"));
        assert_eq!(
            (oauth.client_secret.expose(), oauth.scope.as_deref()),
            ("s", Some("k"))
        );
    }
    let unsecured = "OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=me;";
    let client = login("OAUTHBEARER", unsecured, &[]).client;
    assert_eq!(
        property(&client, "sasl.oauthbearer.config"),
        Some("principal=me")
    );
    assert_librdkafka_takes(&client);
}

/// The protocols of the offsets' client, the producer and the history.
fn protocols(setup: Setup) -> [String; 3] {
    let settings = setup
        .set("schema.history.internal.kafka.topic", "history")
        .run();
    let Some(HistorySettings::Kafka { producer, .. }) = &settings.history else {
        panic!("{:?}", settings.history);
    };
    [&settings.kafka.client, &settings.kafka.producer, producer]
        .map(|client| property(client, PROTOCOL).unwrap_or("none").to_owned())
}

#[test]
fn no_client_falls_back_to_plain_text() {
    assert_eq!(
        protocols(Setup::with("security.protocol=SSL", "")),
        ["ssl"; 3]
    );
    assert_eq!(
        protocols(Setup::with("producer.security.protocol=SSL", "")),
        ["ssl"; 3]
    );
    assert_eq!(
        protocols(Setup::with("", "producer.override.security.protocol=SSL")),
        ["ssl"; 3]
    );
    let history = "schema.history.internal.kafka.bootstrap.servers=k.test:1\n\
                   schema.history.internal.producer.security.protocol=SSL";
    assert_eq!(
        protocols(Setup::new().file("c", format!("{CONNECTOR}{history}"))),
        ["ssl"; 3]
    );
    assert_eq!(protocols(Setup::with("", history)), ["none", "none", "ssl"]);

    assert_has(
        Setup::with("admin.security.protocol=SSL", "").problems(),
        "would go unused",
    );
    assert_has(
        Setup::with("", "security.protocol=SSL").problems(),
        "would go unused",
    );
    assert_has(
        Setup::with("", "producer.security.protocol=SSL").problems(),
        "would go unused",
    );
    assert_has(
        error(&[("ssl.truststore.location", "trust.jks")]),
        "would go unused",
    );
    assert_has(
        error(&[("ssl.enabled.protocols", "TLSv1.3")]),
        "MinProtocol",
    );
}

#[test]
fn the_producer_may_have_brokers_of_its_own_unless_it_needs_an_admin_there() {
    let other = ("producer.override.bootstrap.servers", "other.test:1");
    let kafka = settings(&[other]).kafka;
    assert_eq!(
        property(&kafka.producer, "bootstrap.servers"),
        Some("other.test:1")
    );
    assert_eq!(
        property(&kafka.client, "bootstrap.servers"),
        Some("localhost:9092")
    );
    for more in [
        ("offsets.storage.topic", "own"),
        ("topic.creation.default.partitions", "1"),
    ] {
        assert_has(error(&[other, more]), "other brokers than the worker's");
    }
    assert_has(error(&[("bootstrap.servers", "kafka")]), "host:port");
}

#[test]
fn a_connector_may_have_its_own_offsets_topic() {
    let offsets = Setup::with("", "offsets.storage.topic=own")
        .run()
        .kafka
        .offsets;
    assert_eq!(
        (&*offsets.topic, offsets.fallback_topic.as_deref()),
        ("own", Some("offsets"))
    );
    assert_eq!(Setup::with("", "").run().kafka.offsets.fallback_topic, None);
}

#[test]
fn topic_groups_inherit_only_their_counts() {
    let groups = "topic.creation.default.partitions=3\ntopic.creation.default.replication.factor=2\n\
        topic.creation.default.retention.ms=1\ntopic.creation.groups=keep\n\
        topic.creation.keep.include=bank.A.*, bank.B\ntopic.creation.keep.exclude=.*LOG\n\
        topic.creation.keep.partitions=12\ntopic.creation.keep.cleanup.policy=compact\n";
    let creation = Setup::with("", groups).run().kafka.topic_creation.unwrap();
    let keep = creation.for_topic("bank.ACCOUNTS").unwrap();
    assert_eq!((keep.partitions, keep.replication_factor), (12, 2));
    assert_eq!(keep.configs, [("cleanup.policy".into(), "compact".into())]);
    for topic in ["bank.ALOG", "bank.b", "bank.BB"] {
        assert_eq!(creation.for_topic(topic).unwrap().name, "default");
    }
    assert!(
        Setup::with("topic.creation.enable=false", groups)
            .run()
            .kafka
            .topic_creation
            .is_none()
    );
    assert!(settings(&[]).kafka.topic_creation.is_none());
    assert_has(
        error(&[("topic.creation.default.partition", "3")]),
        "did you mean",
    );
}

#[test]
fn the_history_may_be_a_file_or_nothing() {
    let store = "schema.history.internal";
    let file = (store, "io.debezium.storage.file.history.FileSchemaHistory");
    let history = settings(&[file, ("schema.history.internal.file.filename", "/h")]).history;
    assert!(matches!(history, Some(HistorySettings::File(path)) if path.as_os_str() == "/h"));
    assert_has(error(&[file]), "file.filename: is missing");
    assert!(
        settings(&[(store, "io.debezium.relational.history.MemorySchemaHistory")])
            .history
            .is_none()
    );
    assert_has(
        error(&[(
            store,
            "io.debezium.storage.redis.history.RedisSchemaHistory",
        )]),
        "not supported",
    );
}
