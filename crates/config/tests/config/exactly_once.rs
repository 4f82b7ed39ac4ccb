use std::time::Duration;

use db2stream_config::{TransactionBoundary, Verdict};

use crate::kafka::assert_librdkafka_takes;
use crate::support::{CONNECTOR, Setup, assert_has, property, settings, verdict};

const ENABLED: &str = "exactly.once.source.support=enabled\noffset.flush.interval.ms=7000\n";

#[test]
fn the_transactional_id_is_that_of_connects_task() {
    let id = |setup: Setup| setup.run().kafka.exactly_once.unwrap().transactional_id;
    assert_eq!(
        id(Setup::with(ENABLED, "").variable("GROUP_ID", "1")),
        "1-ledger-0"
    );
    assert_eq!(id(Setup::with(ENABLED, "")), "connect-cluster-ledger-0");
    let preparing = Setup::with("exactly.once.source.support=preparing", "");
    assert!(preparing.run().kafka.exactly_once.is_none());
}

#[test]
fn an_interval_defaults_to_the_offsets() {
    let every = |millis| TransactionBoundary::Interval(Duration::from_millis(millis));
    let cases = [
        ("", TransactionBoundary::Poll),
        (
            "transaction.boundary=CONNECTOR",
            TransactionBoundary::Connector,
        ),
        ("transaction.boundary=interval", every(7000)),
        (
            "transaction.boundary=interval\ntransaction.boundary.interval.ms=5",
            every(5),
        ),
    ];
    for (lines, boundary) in cases {
        assert_eq!(
            Setup::with(ENABLED, lines)
                .run()
                .kafka
                .exactly_once
                .unwrap()
                .boundary,
            boundary
        );
    }
}

#[test]
fn a_connector_that_requires_it_does_not_run_without_it() {
    let required = "exactly.once.support=required";
    assert_has(
        Setup::with("", required).problems(),
        "needs exactly.once.source.support=enabled",
    );
    assert!(!Setup::with("", required).report().passed());
    let alone = Setup::new()
        .file("c", format!("{CONNECTOR}{required}"))
        .set("bootstrap.servers", "k.test:1");
    assert!(alone.report().passed());
    assert_has(
        alone.problems(),
        "needs exactly.once.source.support=enabled",
    );
}

#[test]
fn the_producer_is_fit_for_transactions() {
    let tuning = "producer.override.enable.idempotence=false\n\
        producer.override.request.timeout.ms=90000\nproducer.override.transaction.timeout.ms=30000";
    let setup = Setup::with(ENABLED, tuning);
    let mut producer = setup.run().kafka.producer;
    assert_eq!(property(&producer, "transaction.timeout.ms"), Some("30000"));
    assert_eq!(
        verdict(&setup.report(), "producer.override.enable.idempotence"),
        Verdict::NoEffect
    );
    producer.push(("transactional.id".into(), "id".into()));
    assert_librdkafka_takes(&producer);
    let elsewhere = Setup::with(ENABLED, "producer.override.bootstrap.servers=other.test:1");
    assert_has(elsewhere.problems(), "other brokers");
}

#[test]
fn debeziums_last_transaction_is_sent_again_unless_it_stopped_cleanly() {
    assert!(!settings(&[]).kafka.offsets.clean_takeover);
    assert!(
        settings(&[("takeover.clean.stop", "true")])
            .kafka
            .offsets
            .clean_takeover
    );
}
