//! Slips and leftovers that files from Connect hold.

use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use db2stream_config::Verdict;

use crate::support::{Setup, assert_has, error, finding, property, verdict};

#[test]
fn a_slip_in_a_key_without_effect_stops_nothing() {
    let keys = [
        "task.max",
        "max.queue.sise",
        "database.useJDBC4ColumnNameAndLabelSemantics",
    ];
    let report = Setup::with("", &keys.map(|key| format!("{key}=1\n")).concat()).report();
    for key in keys {
        assert_eq!(verdict(&report, key), Verdict::NoEffect, "{report}");
    }
    assert_has(&report, "did you mean tasks.max?");
}

#[test]
fn an_unknown_protection_is_not_taken_for_a_key_that_is_none() {
    for key in ["database.encrypt", "database.ssl.mode"] {
        assert_has(error(&[(key, "true")]), "protect nothing; see docs/");
    }
}

#[test]
fn a_password_that_a_wrong_separator_joins_to_its_key_stays_hidden() {
    for separator in [" ", ":", ": ", "="] {
        let error = error(&[(&format!("database.password{separator}hunter2"), "=")]);
        assert_has(&error, "database.password [hidden]");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn old_delete_options_are_answered_with_the_mode_that_stands_for_them() {
    for (deletes, drops_tombstones, mode) in [
        ("rewrite", "false", "rewrite-with-tombstone"),
        ("Rewrite", "", "rewrite"),
        ("", "false", "delete-to-tombstone"),
        ("none", "true", "tombstone"),
        ("drop", "true", "drop"),
    ] {
        let lines = format!(
            "transforms=flat\ntransforms.flat.type=io.debezium.transforms.ExtractNewRecordState\n\
             transforms.flat.delete.handling.mode={deletes}\n\
             transforms.flat.drop.tombstones={drops_tombstones}"
        );
        let report = Setup::with("", &lines).report();
        let finding = finding(&report, "transforms.flat.delete.handling.mode");
        assert_eq!(finding.verdict, Verdict::NoEffect);
        assert!(finding.note.ends_with(&format!("={mode}")), "{finding}");
    }
}

#[test]
fn the_time_mode_that_debezium_lists_but_rejects_is_refused_with_the_others() {
    let error = error(&[("time.precision.mode", "structured")]);
    assert_has(&error, "adaptive, adaptive_time_microseconds, connect");
    assert_has(&error, "isostring, microseconds, nanoseconds");
}

#[test]
fn a_near_miss_of_a_key_that_the_first_release_did_without_stops_nothing() {
    let worker = [
        ("listener", "listeners"),
        ("session.timeout.sm", "session.timeout.ms"),
        ("heartbeat.intervall.ms", "heartbeat.interval.ms"),
        ("rest.advertised.hostname", "rest.advertised.host.name"),
        ("cluster.enable", "cluster.enabled"),
    ];
    let connector = [
        ("database.uri", "database.url"),
        ("target", "targets"),
        ("start_position", "start.position"),
        ("dead.letter.topics", "dead.letter.topic"),
    ];
    let lines = |slips: &[(&str, &str)]| -> String {
        slips.iter().map(|(key, _)| format!("{key}=1\n")).collect()
    };
    let setup = Setup::with(&lines(&worker), &(lines(&connector) + "targets.owner=ops"));
    setup.run();
    let report = setup.report();
    for (key, meant) in worker.into_iter().chain(connector) {
        assert_eq!(verdict(&report, key), Verdict::NoEffect, "{report}");
        assert_has(finding(&report, key), &format!("did you mean {meant}?"));
    }
    assert_eq!(verdict(&report, "targets.owner"), Verdict::NoEffect);
    assert_has(error(&[("heartbeat.intervall.ms", "1")]), "did you mean");
    assert_has(error(&[("row.filter.table", "A.B")]), "did you mean");
    assert_has(error(&[("database.ssl", "true")]), "protect nothing");
}

#[test]
fn a_workers_secret_may_come_from_a_pipe() {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("password");
    assert!(
        Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    let setup = Setup::with(
        &format!(
            "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config=\
             PlainLoginModule required username=\"u\" password=\"${{directory:{}:password}}\";",
            folder.path().display()
        ),
        "",
    );
    let (sender, loaded) = mpsc::channel();
    thread::spawn(move || fs::write(pipe, "hunter2"));
    thread::spawn(move || sender.send(setup.run()).ok());
    let settings = loaded.recv_timeout(Duration::from_secs(90)).unwrap();
    let password = property(&settings.kafka.client, "sasl.password");
    assert_eq!(password, Some("hunter2"));
}
