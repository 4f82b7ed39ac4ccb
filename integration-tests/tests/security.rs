//! TLS and logins, with the settings spelled as Java's clients spell them.

use anyhow::Result;
use integration_tests::{Broker, Database, Pipeline, from_script, store};

use crate::common::*;
use crate::restarts::write_secret;

const SECRETS: [&str; 3] = ["store-secret", "key-secret", "sasl-secret"];

/// Settings for the worker's own clients and, as Connect requires, again for its producer.
fn kafka_through(listener: &str, settings: &[&[(&str, &str)]]) -> Result<Pipeline> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    pipeline
        .worker
        .set("bootstrap.servers", from_script(listener)?);
    for &(key, value) in &settings.concat() {
        let value = match key.ends_with(".location") {
            true => store(value)?,
            false => value.into(),
        };
        pipeline.worker.set(key, &value);
        pipeline.worker.set(&format!("producer.{key}"), &value);
    }
    Ok(pipeline)
}

fn expect_success(mut pipeline: Pipeline) -> Result<()> {
    let log = expect_snapshot_and_change(&mut pipeline)?.log();
    assert!(!SECRETS.iter().any(|secret| log.contains(secret)), "{log}");
    Ok(())
}

/// Whether the connector then stops or tries again, it must say why and write nothing.
fn expect_refusal(pipeline: &Pipeline, words: &[&str]) -> Result<String> {
    let mut connector = pipeline.spawn()?;
    assert_mentions(&wait_for_complaint(&mut connector, "")?, words);
    assert_eq!(pipeline.broker.count(&pipeline.topic(ACCOUNTS))?, 0);
    Ok(connector.log())
}

const TLS: &[(&str, &str)] = &[("security.protocol", "SSL")];
const TRUST_JKS: &[(&str, &str)] = &[
    ("ssl.truststore.location", "truststore.jks"),
    ("ssl.truststore.password", "store-secret"),
];
const TRUST_PKCS12: &[(&str, &str)] = &[
    ("ssl.truststore.type", "PKCS12"),
    ("ssl.truststore.location", "truststore.p12"),
    ("ssl.truststore.password", "store-secret"),
];
const TRUST_PEM: &[(&str, &str)] = &[
    ("ssl.truststore.type", "PEM"),
    ("ssl.truststore.location", "ca.pem"),
];

#[test]
fn kafka_over_tls() -> Result<()> {
    expect_success(kafka_through("KAFKA_TLS", &[TLS, TRUST_JKS])?)
}

#[test]
fn a_broker_that_another_authority_signed_is_refused() -> Result<()> {
    let other = [("ssl.truststore.location", "other-ca.pem")];
    let pipeline = kafka_through("KAFKA_TLS", &[TLS, TRUST_PEM, &other])?;
    expect_refusal(&pipeline, &["Kafka", "certificate"]).map(drop)
}

#[test]
fn mutual_tls_with_jks_stores() -> Result<()> {
    let identity = [
        ("ssl.keystore.location", "client.jks"),
        ("ssl.keystore.password", "store-secret"),
        ("ssl.key.password", "key-secret"),
    ];
    expect_success(kafka_through(
        "KAFKA_MUTUAL_TLS",
        &[TLS, TRUST_JKS, &identity],
    )?)
}

#[test]
fn mutual_tls_with_pkcs12_stores() -> Result<()> {
    let identity = [
        ("ssl.keystore.type", "PKCS12"),
        ("ssl.keystore.location", "client.p12"),
        ("ssl.keystore.password", "store-secret"),
    ];
    expect_success(kafka_through(
        "KAFKA_MUTUAL_TLS",
        &[TLS, TRUST_PKCS12, &identity],
    )?)
}

#[test]
fn mutual_tls_with_pem_stores() -> Result<()> {
    let identity = [
        ("ssl.keystore.type", "PEM"),
        ("ssl.keystore.location", "client-keystore.pem"),
    ];
    expect_success(kafka_through(
        "KAFKA_MUTUAL_TLS",
        &[TLS, TRUST_PEM, &identity],
    )?)
}

#[test]
fn mutual_tls_without_a_key_store_is_refused() -> Result<()> {
    let pipeline = kafka_through("KAFKA_MUTUAL_TLS", &[TLS, TRUST_PEM])?;
    expect_refusal(&pipeline, &["Kafka"]).map(drop)
}

fn sasl(protocol: &str, mechanism: &str, password: &str) -> Result<Pipeline> {
    let module = match mechanism {
        "PLAIN" => "plain.PlainLoginModule",
        _ => "scram.ScramLoginModule",
    };
    let login = format!(
        r#"org.apache.kafka.common.security.{module} required username="streamer" password="{password}";"#
    );
    let settings = [
        ("security.protocol", protocol),
        ("sasl.mechanism", mechanism),
        ("sasl.jaas.config", &login),
    ];
    match protocol {
        "SASL_SSL" => kafka_through("KAFKA_SASL_TLS", &[&settings, TRUST_PKCS12]),
        _ => kafka_through("KAFKA_SASL", &[&settings]),
    }
}

#[test]
fn scram_sha_256() -> Result<()> {
    expect_success(sasl("SASL_PLAINTEXT", "SCRAM-SHA-256", "sasl-secret")?)
}

#[test]
fn scram_sha_512_over_tls() -> Result<()> {
    expect_success(sasl("SASL_SSL", "SCRAM-SHA-512", "sasl-secret")?)
}

#[test]
fn plain_over_tls() -> Result<()> {
    expect_success(sasl("SASL_SSL", "PLAIN", "sasl-secret")?)
}

#[test]
fn a_wrong_scram_password_is_reported_but_not_shown() -> Result<()> {
    let pipeline = sasl("SASL_PLAINTEXT", "SCRAM-SHA-512", "not-the-one")?;
    let log = expect_refusal(&pipeline, &["Kafka", "sasl.jaas.config"])?;
    assert!(!log.contains("not-the-one"), "{log}");
    Ok(())
}

#[test]
fn a_refused_scram_password_is_read_again_from_its_file() -> Result<()> {
    let secrets = Pipeline::new()?;
    let reference = write_secret(&secrets, "not-the-one")?;
    let mut pipeline = sasl("SASL_PLAINTEXT", "SCRAM-SHA-512", &reference)?;
    (pipeline.connector).set("retriable.restart.connector.wait.ms", 10);
    let mut connector = pipeline.spawn()?;
    connector.wait_for_log("when its secrets have changed")?;
    write_secret(&secrets, "sasl-secret")?;
    pipeline.drain(&mut connector)?;
    assert_eq!(story(&pipeline)?, ["r1"]);
    connector.terminate()
}

/// A simulator that speaks only TLS, so a connector that gets through has used it.
fn db2_over_tls() -> Result<Pipeline> {
    let (certificate, key) = (store("server.pem")?, store("server.key")?);
    let mut database = Database::simulator(["--tls-cert", &certificate, "--tls-key", &key])?;
    database
        .settings
        .keywords
        .push(("Security".into(), "SSL".into()));
    database.settings.trusted_certificates = Some(std::fs::read_to_string(store("ca.pem")?)?);
    let mut pipeline = with_accounts(Pipeline::between(database, Broker::shared()?)?)?;
    pipeline.connector.set("database.sslConnection", true);
    Ok(pipeline)
}

#[test]
fn db2_over_tls_with_a_certificate_file() -> Result<()> {
    let mut pipeline = db2_over_tls()?;
    pipeline
        .connector
        .set("database.sslCertLocation", store("ca.pem")?);
    expect_success(pipeline)
}

#[test]
fn db2_over_tls_with_a_java_trust_store() -> Result<()> {
    let mut pipeline = db2_over_tls()?;
    pipeline
        .connector
        .set("database.sslTrustStoreLocation", store("truststore.jks")?)
        .set("database.sslTrustStorePassword", "store-secret");
    expect_success(pipeline)
}

#[test]
fn a_db2_that_another_authority_signed_is_refused() -> Result<()> {
    let mut pipeline = db2_over_tls()?;
    pipeline
        .connector
        .set("database.sslCertLocation", store("other-ca.pem")?);
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_one_complaint(&connector, &["not trusted", "database.sslCertLocation"]);
    Ok(())
}

#[test]
fn ssl_connection_does_not_fall_back_to_plain_text() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline
        .connector
        .set("database.sslConnection", true)
        .set("database.sslCertLocation", store("ca.pem")?);
    expect_refusal(&pipeline, &["cannot connect to Db2"]).map(drop)
}
