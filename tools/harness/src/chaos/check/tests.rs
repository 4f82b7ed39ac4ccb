//! Each rule fails on a topic that breaks it.

use std::ops::RangeInclusive;

use serde_json::json;

use super::*;

const TABLE: &str = "ACCOUNTS";
const REPAIRING: &str = "Repairing BANK.ACCOUNTS, because";
const GAP: &str = "Gap in BANK.ACCOUNTS: 1 row";
const NARROW: usize = 5;
const WIDE: usize = 8;

fn image(version: u32) -> Option<Row> {
    let row = json!({"ID": 1, VERSION: version, "AMOUNT": version * 10});
    row.as_object().filter(|_| version > 0).cloned()
}

/// One key that goes through these versions, one a transaction. Version 0 is no row.
fn history(versions: &[u32]) -> History {
    let befores = [0].iter().chain(versions);
    let changes = (0..).zip(befores.zip(versions));
    let changes = changes.map(|(transaction, (before, after))| Change {
        transaction,
        before: image(*before),
        after: image(*after),
        is_move: false,
    });
    History {
        tables: [
            (TABLE, [(1, changes.collect())].into()),
            ("JOURNAL", [].into()),
        ]
        .into(),
        first_required: 1,
        ..History::default()
    }
}

/// `r1`, `i1` (incremental or repair), `c1` and `u1` show version 1, `d1` deletes it, `x` is a repair's
/// delete, `t` a tombstone, and `|` a restart. After `w` the key is wider, and after `n` narrow again.
fn topics(notation: &str) -> Topics {
    let (mut records, mut width) = (Vec::new(), NARROW);
    for (run, part) in notation.split('|').enumerate() {
        for word in part.split_whitespace() {
            let (op, version) = word.split_at(1);
            let version = version.parse().unwrap_or(0);
            let event = match op {
                "t" => Json::Null,
                "w" | "n" => {
                    width = if op == "w" { WIDE } else { NARROW };
                    continue;
                }
                "d" => json!({"op": op, "before": image(version), "source": {"change_lsn": "01"}}),
                "x" => json!({"op": "d", "before": {"ID": 1}}),
                "u" => json!({"op": op, "before": image(version - 1), "after": image(version)}),
                "i" => {
                    json!({"op": "r", "after": image(version), "source": {"snapshot": INCREMENTAL}})
                }
                _ => json!({"op": op, "after": image(version)}),
            };
            records.push(Record {
                partition: width as i32,
                key: 1,
                key_width: Some(width),
                run: run.to_string(),
                event,
            });
        }
    }
    [(TABLE, records)].into()
}

/// The history with damage to these transactions, and a report of it.
fn damaged(versions: &[u32], transactions: RangeInclusive<u32>, reports: &[&str]) -> History {
    let damage = Damage {
        reports: reports.iter().map(|line| line.to_string()).collect(),
        ..Damage::new([TABLE], transactions)
    };
    History {
        damages: vec![damage],
        ..history(versions)
    }
}

#[track_caller]
fn expect(history: &History, topics: &Topics, exactly_once: bool, violation: &str) {
    let violations = check(history, topics, exactly_once).violations.join("\n");
    assert!(
        violations.contains(violation) && violations.is_empty() == violation.is_empty(),
        "expected {violation:?}, got {violations:?}"
    );
}

#[test]
fn at_least_once_allows_replays_after_a_restart_and_nothing_else() {
    let history = history(&[1, 2, 3, 0, 5]);
    for (records, violation) in [
        ("r1 u2 u3 d3 t c5", ""),
        ("r1 | r3 u2 u3 d3 | u3 d3 t c5", ""),
        ("r1 u3 d3 t c5", "version 2 (transaction 1) is missing"),
        ("r1 u2 u3 d3 t", "version 5 (transaction 4) is missing"),
        (
            "r1 u2 u3 c5",
            "the delete of version 3 (transaction 3) is missing",
        ),
        ("r1 u2 u3 d3 c5", "the tombstone of"),
        (
            "r1 u2 u3 d3 | c5",
            "the delete of version 3 (transaction 3) is missing",
        ),
        ("r1 u2 u3 t c5", "follows no delete"),
        ("r1 u2 u3 u2 u3 d3 t c5", "without a restart"),
        ("r1 u2 u3 d3 t c5 | u2", "missing from a replay"),
        ("r1 u2 u3 r2 d3 t c5", "a snapshot went back"),
        ("r1 u2 d2 t c3 d3 t c5", "came as op \"d\""),
        ("r1 u2 u3 u4", "never wrote"),
    ] {
        expect(&history, &topics(records), false, violation);
    }
}

#[test]
fn exactly_once_allows_no_repeated_change_or_snapshot_row() {
    let history = History {
        signalled: [TABLE].into(),
        ..history(&[1, 2, 3])
    };
    expect(&history, &topics("r2 | u2 | u3 i3"), true, "");
    expect(
        &history,
        &topics("r1 | r2 u2 u3"),
        true,
        "a duplicate in the snapshot",
    );
    expect(
        &history,
        &topics("r1 u2 i2 | u3 i3"),
        true,
        "a duplicate in the snapshot",
    );
    expect(&history, &topics("r1 u2 | u2 u3"), true, "a duplicate");
}

#[test]
fn a_snapshot_starts_over_only_on_an_altered_table_and_as_often_as_it_says() {
    let mut history = history(&[1]);
    history.snapshot_restarts.insert(TABLE, 1);
    expect(&history, &topics("r1 | r1"), true, "a duplicate");
    history.altered_tables.insert(TABLE);
    expect(&history, &topics("r1 | r1"), true, "");
    expect(&history, &topics("r1 | r1 | r1"), true, "a duplicate");
}

#[test]
fn a_row_that_the_snapshot_left_out_or_a_wrong_value_is_found() {
    expect(
        &history(&[1]),
        &topics(""),
        false,
        "in the end Kafka has null",
    );
    let signalled = History {
        signalled: [TABLE].into(),
        ..history(&[1])
    };
    expect(&signalled, &topics("r1 i1"), false, "");
    expect(&signalled, &topics("r1"), false, "left it out");
    let mut wrong = topics("r1 u2 u3");
    wrong.get_mut(TABLE).unwrap()[1].event["after"]["AMOUNT"] = json!(21);
    expect(&history(&[1, 2, 3]), &wrong, false, r#""AMOUNT":21"#);
}

#[test]
fn a_run_that_writes_after_its_successor_is_found() {
    let mut zombie = topics("r1 | u2 u3");
    zombie.get_mut(TABLE).unwrap()[2].run = "0".into();
    expect(
        &history(&[1, 2, 3]),
        &zombie,
        true,
        "wrote after a later one",
    );
}

#[test]
fn only_a_reported_gap_excuses_a_change_and_only_damage_excuses_a_report() {
    let damaged = |reports: &[&str]| damaged(&[1, 2, 3], 1..=2, reports);
    let reported = damaged(&["gap in ACCOUNTS"]);
    expect(&reported, &topics("r1 r3"), false, "");
    expect(&reported, &topics("r1"), false, "in the end");
    expect(&damaged(&[]), &topics("r1 r3"), false, "was not reported");
    let too_wide = damaged(&["gap in ACCOUNTS and JOURNAL"]);
    expect(&too_wide, &topics("r1 r3"), false, "false alarm");
    let unprovoked = History {
        other_reports: vec!["gap in ACCOUNTS".into()],
        ..history(&[1])
    };
    expect(&unprovoked, &topics("r1"), false, "false alarm");
}

#[test]
fn a_delete_may_be_withheld_only_beside_a_key_change_of_its_transaction() {
    let with_move = |versions: &[u32], at: usize, transaction| {
        let mut history = history(versions);
        let change = &mut history.tables.get_mut(TABLE).unwrap().get_mut(&1).unwrap()[at];
        (change.is_move, change.transaction) = (true, transaction);
        history
    };
    expect(&with_move(&[1, 0, 3], 2, 1), &topics("r1 c3"), true, "");
    expect(
        &with_move(&[1, 0, 3], 2, 2),
        &topics("r1 c3"),
        true,
        "missing",
    );
    expect(&with_move(&[1, 0, 3], 0, 1), &topics("c1 c3"), true, "");
    expect(&with_move(&[1, 0], 0, 1), &topics("c1"), true, "missing");
}

#[test]
fn a_repair_heals_a_delete_that_a_gap_took() {
    let history = damaged(&[1, 0], 1..=1, &[REPAIRING]);
    for (records, exactly_once, violation) in [
        ("r1 x t", true, ""),
        ("r1", true, "in the end Kafka has {"),
        ("r1 x", true, "the tombstone of a repair's delete"),
        ("r1 x x t", false, "the tombstone of a repair's delete"),
        ("r1 x | x t", false, ""),
        ("r1 x t | x t", true, "a duplicate"),
        ("r1 t", true, "follows no delete"),
    ] {
        expect(&history, &topics(records), exactly_once, violation);
    }
    let mut keyless = topics("r1 x t");
    keyless.get_mut(TABLE).unwrap()[1].event["before"] = json!({"ID": 0});
    expect(&history, &keyless, true, "a repair's delete has");
}

#[test]
fn a_repair_deletes_no_row_that_the_table_has() {
    let history = damaged(&[1, 0, 3, 4], 1..=1, &[REPAIRING]);
    expect(&history, &topics("r1 x t c3 u4"), true, "");
    expect(&history, &topics("r1 c3 x t u4"), true, "the table has");
}

#[test]
fn a_repair_sends_a_key_once_and_only_if_it_may_differ() {
    let missed = damaged(&[1, 2, 3], 1..=1, &[REPAIRING]);
    expect(&missed, &topics("r1 i2 u3"), true, "");
    expect(&missed, &topics("r1 i2 | i2 u3"), false, "");
    expect(&missed, &topics("r1 i2 | i2 u3"), true, "a duplicate");
    expect(&missed, &topics("r1 u3 i2"), true, "went back");

    let mut intact = damaged(&[1, 2], 5..=6, &[REPAIRING]);
    expect(&intact, &topics("r1 u2"), false, "");
    expect(&intact, &topics("r1 u2 i2"), false, "nothing of it");
    intact.has_no_snapshot = true;
    expect(&intact, &topics("i1 u2"), true, "");
    let deleted = damaged(&[1, 0], 5..=6, &[REPAIRING]);
    expect(&deleted, &topics("r1 d1 t x t"), false, "nothing of it");
}

#[test]
fn a_harmless_doubt_excuses_a_repair_and_a_dropped_column_only_its_own_report() {
    for (report, violation) in [(REPAIRING, ""), (GAP, "false alarm")] {
        let mut harmless = damaged(&[1], 5..=6, &[report]);
        harmless.damages[0].is_harmless = true;
        expect(&harmless, &topics("r1"), true, violation);
    }
    let own = format!("{GAP}: the column after A is gone");
    let unseen = format!("{GAP}: it was altered and has the same columns as before");
    for (report, violation) in [
        (own.as_str(), ""),
        (unseen.as_str(), ""),
        (GAP, "false alarm"),
    ] {
        let mut dropped = History {
            other_reports: vec![report.into()],
            ..history(&[1])
        };
        expect(&dropped, &topics("r1"), true, "false alarm");
        dropped.tables_with_dropped_columns.insert(TABLE);
        expect(&dropped, &topics("r1"), true, violation);
    }
}

#[test]
fn a_widened_key_moves_to_its_new_bytes_and_loses_no_change() {
    let widened = |versions| History {
        widened_keys: [(TABLE, WIDE)].into(),
        ..history(versions)
    };
    for (versions, records, violation) in [
        (&[1, 2][..], "r1 u2 t w i2", ""),
        (&[1, 2], "r1 w u2 n t", ""),
        (&[1, 0], "r1 w d1 t n t", ""),
        (&[1, 0], "r1 d1 t", ""),
        (&[1, 0], "r1 w d1 t", "its old bytes still have a row"),
        (&[1, 2], "r1 u2 t", "in the end Kafka has null"),
        (&[1, 2], "r1 t w i2", "version 2 (transaction 1) is missing"),
        (&[1, 2], "r1 t w u2 t", "follows no delete"),
    ] {
        expect(&widened(versions), &topics(records), true, violation);
    }
}

#[test]
fn a_lob_is_never_null_and_is_exact_in_the_end() {
    let mut history = history(&[1, 2, 3]);
    for change in history
        .tables
        .values_mut()
        .flat_map(BTreeMap::values_mut)
        .flatten()
    {
        for row in change.before.iter_mut().chain(&mut change.after) {
            row.insert(CONTRACT.into(), json!("a"));
        }
    }
    let with_lobs = |afters: [Json; 3]| {
        let mut topics = topics("r1 u2 u3");
        for (record, after) in topics.values_mut().flatten().zip(afters) {
            record.event["after"][CONTRACT] = after;
            if record.event["op"] == "u" {
                record.event["before"][CONTRACT] = json!("a");
            }
        }
        topics
    };
    let [a, b] = [json!("a"), json!("b")];
    let newer = with_lobs([a.clone(), b.clone(), a.clone()]);
    expect(&history, &newer, true, "Kafka has");
    history.inexact_lobs.insert("after");
    expect(&history, &newer, true, "");
    expect(
        &history,
        &with_lobs([a.clone(), Json::Null, a.clone()]),
        true,
        "Kafka has",
    );
    expect(&history, &with_lobs([a.clone(), a, b]), true, "in the end");
}
