//! `database.url`.

use anyhow::Result;
use db2stream_config::{ConnectorSettings, DatabaseSettings, Environment, Purpose};
use integration_tests::{Broker, Database, Pipeline, Process, store};

use crate::common::{assert_mentions, expect_snapshot_and_change, with_accounts};

const PASSWORD: &str = "s3cr@t/wörd?%";
const ENCODED: &str = "s3cr%40t%2Fw%C3%B6rd%3F%25";

/// The settings, or the faults, of a connector with these lines, and what `validate` prints.
fn read(lines: &str) -> Result<(Result<DatabaseSettings, String>, String)> {
    let folder = tempfile::tempdir()?;
    let files = [folder.path().join("connector.properties")];
    std::fs::write(&files[0], format!("name=n\ntopic.prefix=p\n{lines}\n"))?;
    let environment = Environment::default();
    let loaded = db2stream_config::load(&files, &[], &environment, Purpose::Tail);
    let first = |connectors: Vec<ConnectorSettings>| connectors[0].database.clone();
    let report = db2stream_config::validate(&files, &[], &environment).to_string();
    assert!(
        !report.contains("s3cr") && !report.contains("w0rd"),
        "{report}"
    );
    let settings = loaded.map(|loaded| first(loaded.connectors));
    Ok((settings.map_err(|faults| faults.to_string()), report))
}

fn settings(lines: &str) -> Result<DatabaseSettings> {
    read(lines)?.0.map_err(anyhow::Error::msg)
}

fn faults(lines: &str) -> Result<String> {
    read(lines)?
        .0
        .err()
        .ok_or_else(|| anyhow::anyhow!("{lines} is accepted"))
}

fn keyword<'a>(settings: &'a DatabaseSettings, name: &str) -> Option<&'a str> {
    let found = settings.keywords.iter().find(|(known, _)| known == name);
    found.map(|(_, value)| value.expose())
}

fn by_url(pipeline: &mut Pipeline, url: &str) {
    pipeline
        .connector
        .0
        .retain(|key, _| !key.starts_with("database."));
    pipeline.connector.set("database.url", url);
}

#[test]
fn every_form_gives_the_same_connection() -> Result<()> {
    for (written, host) in [("db2.test", "db2.test"), ("[fd00::1]", "fd00::1")] {
        let place = format!("{written}:50001/LED%47ER");
        for url in [
            format!("jdbc:db2://{place}:user=re%61der;password={ENCODED};"),
            format!("jdbc:db2://{place}\ndatabase.user=reader\ndatabase.password={PASSWORD}"),
            format!("db2+ibm_db://reader:{ENCODED}@{place}"),
            format!("db2+ibm_db://{place}?user=reader&password={ENCODED}"),
            format!("debezium+db2:reader:{ENCODED}@{place}"),
            format!("DEBEZIUM+DB2://reader:{ENCODED}@{place}\ndatabase.port=50001"),
        ] {
            let got = settings(&format!("database.url={url}"))?;
            assert_eq!(
                (
                    &*got.host,
                    got.port,
                    &*got.name,
                    &*got.user,
                    got.password.expose()
                ),
                (host, 50_001, "LEDGER", "reader", PASSWORD),
                "{url}"
            );
        }
    }
    let plain = settings("database.url=db2://reader:s3cr@t:+@db2.test/LEDGER")?;
    assert_eq!((plain.port, plain.password.expose()), (50_000, "s3cr@t:+"));
    Ok(())
}

#[test]
fn properties_get_the_verdicts_of_their_keys() -> Result<()> {
    let url = "database.url=db2+ibm_db://reader:s3cret@db2.test/LEDGER";
    for properties in [
        ":sslConnection=true;loginTimeout=7;",
        "?sslConnection=true&loginTimeout=7",
        ";SECURITY=SSL;loginTimeout=7",
    ] {
        let got = settings(&format!("{url}{properties}"))?;
        assert_eq!(keyword(&got, "Security"), Some("SSL"), "{properties}");
        assert_eq!(keyword(&got, "ConnectTimeout"), Some("7"), "{properties}");
    }
    for (property, is_refused, words) in [
        (
            "sslConection=true",
            true,
            "did you mean database.sslConnection",
        ),
        ("ssl=true", true, "it would protect nothing"),
        ("sslVersion=TLSv1.3", true, "would go unused"),
        ("pluginName=x", true, "loads no Java plugins"),
        ("loginTimeout=soon", true, "is not a number of seconds"),
        (
            "currentSchema=A%3BSecurity%3DNONE",
            true,
            "holds a semicolon",
        ),
        ("fetchSize=9", false, "its own cursors"),
        ("uri=x", false, "did you mean database.url"),
        ("colour=red", false, "knows no such key"),
    ] {
        let key = format!("{url}\ndatabase.{}", property.replace("%3B", ";"));
        for lines in [format!("{url}?{property}"), key] {
            let (loaded, report) = read(&lines)?;
            assert_eq!(loaded.is_err(), is_refused, "{report}");
            assert_mentions(&report, &[words]);
        }
    }
    Ok(())
}

#[test]
fn a_key_that_contradicts_the_url_is_named() -> Result<()> {
    let url = "database.url=db2://reader:s3cret@db2.test:50001/LEDGER?sslConnection=true";
    for line in [
        "database.hostname=other.test",
        "database.port=50002",
        "database.dbname=OTHER",
        "database.user=other",
        "database.password=w0rd",
        "database.sslConnection=false",
        "driver.sslConnection=false",
    ] {
        let key = line.split('=').next().unwrap_or_default();
        let faults = faults(&format!("{url}\n{line}"))?;
        assert_mentions(
            &faults,
            &["an error", "database.url", &format!("differs from {key}")],
        );
    }
    assert_mentions(
        &faults(&format!("{url}&sslConnection=false"))?,
        &["sslConnection twice"],
    );
    Ok(())
}

#[test]
fn a_configuration_that_is_whole_without_the_url_runs_as_it_always_has() -> Result<()> {
    let keys = "database.hostname=db2.test\ndatabase.dbname=LEDGER\ndatabase.user=reader\n";
    let url = "database.url=jdbc:db2://other.test:50001/LEDGER:sslConnection=true;password=s3cret;";
    let (loaded, report) = read(&format!("{keys}{url}"))?;
    assert!(loaded.is_err());
    assert_mentions(&report, &["refused", "asks for TLS"]);
    let (loaded, report) = read(&format!("{keys}database.sslConnection=false\n{url}"))?;
    let got = loaded.map_err(anyhow::Error::msg)?;
    assert_eq!(
        (&*got.host, got.port, got.keywords.len()),
        ("db2.test", 50_000, 0)
    );
    let words = "disagrees with database.hostname, database.port, database.sslConnection";
    assert_mentions(&report, &["without effect", words]);
    assert_eq!(
        settings(&format!("{keys}database.url=jdbc:h2:s3cret"))?.host,
        "db2.test"
    );
    Ok(())
}

#[test]
fn a_broken_url_is_refused_without_showing_any_of_it() -> Result<()> {
    for (url, words) in [
        ("postgres://reader:s3cret@db2.test/LEDGER", "not a Db2 URL"),
        ("db2://reader:s3cret@db2.test", "names no database"),
        ("db2://reader:s3cret@db2.test/", "no plain database name"),
        ("db2://reader:s3cret/LEDGER", "no HOST or HOST:PORT"),
        ("db2://reader:12/s3cr?w0rd=x@db2.test/LEDGER", "%2F"),
        ("db2://reader:s3cr%t@db2.test/LEDGER", "%25"),
        ("db2://reader:s3cr%FF@db2.test/LEDGER", "UTF-8"),
        ("db2://reader:s3cr%3Bw0rd@db2.test/LEDGER", "semicolon"),
        ("db2://reader:s3cret@fd00::1/LEDGER", "[brackets]"),
        ("db2://reader:s3cret@db2.test:65536/LEDGER", "1 to 65535"),
        ("jdbc:db2://reader:s3cret@db2.test/LEDGER", ":user=USER"),
        (
            "jdbc:db2://db2.test/LEDGER:password=s3cr;w0rd;",
            "NAME=VALUE",
        ),
        (
            "jdbc:db2://db2.test/LEDGER:password=s3cr;w0rd=x;",
            "database.user: is missing",
        ),
    ] {
        assert_mentions(
            &faults(&format!("database.url={url}"))?,
            &["an error", words],
        );
    }
    Ok(())
}

#[test]
fn a_connector_runs_from_a_url_and_logs_no_password() -> Result<()> {
    let mut database = Database::simulator(["--password", PASSWORD])?;
    database.settings.password = PASSWORD.into();
    let port = database.settings.port;
    let mut pipeline = with_accounts(Pipeline::between(database, Broker::shared()?)?)?;
    let place = format!("[::ffff:127.0.0.1]:{port}/TESTDB");
    by_url(
        &mut pipeline,
        &format!("debezium+db2:db2inst1:{ENCODED}@{place}"),
    );
    let connector = expect_snapshot_and_change(&mut pipeline)?;
    assert!(!connector.log().contains("s3cr"), "{}", connector.log());

    by_url(
        &mut pipeline,
        &format!("db2+ibm_db://db2inst1:s3cret@{place}"),
    );
    for command in ["run", "doctor", "setup-sql"] {
        let mut refused =
            Process::spawn(pipeline.command(command)?.args(["--log-level", "trace"]))?;
        refused.expect_exit(1)?;
        let said = refused.log() + &refused.output();
        assert!(
            said.contains("SQL30082N") && !said.contains("s3cr"),
            "{said}"
        );
    }
    Ok(())
}

#[test]
fn tls_in_a_jdbc_url_reaches_a_server_that_takes_nothing_else() -> Result<()> {
    let [certificate, key, authority] = ["server.pem", "server.key", "ca.pem"].map(store);
    let authority = authority?;
    let mut database = Database::simulator(["--tls-cert", &certificate?, "--tls-key", &key?])?;
    database.settings.keywords = vec![("Security".into(), "SSL".into())];
    database.settings.trusted_certificates = Some(std::fs::read_to_string(&authority)?);
    let port = database.settings.port;
    let mut pipeline = with_accounts(Pipeline::between(database, Broker::shared()?)?)?;
    let properties =
        format!("user=db2inst1;password=example;sslConnection=true;sslCertLocation={authority};");
    by_url(
        &mut pipeline,
        &format!("jdbc:db2://localhost:{port}/TESTDB:{properties}"),
    );
    expect_snapshot_and_change(&mut pipeline).map(drop)
}
