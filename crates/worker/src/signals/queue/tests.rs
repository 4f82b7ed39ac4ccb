use db2stream_config::ConnectorSettings;
use db2stream_model::TableId;
use db2stream_state::ScanProgress;
use serde_json::{Value, json};

use super::*;

fn names() -> Names {
    let signal_table = [("signal.data.collection", "TESTDB.ops.signals")];
    let mut names = Names::new(&ConnectorSettings::from_pairs(&signal_table).unwrap());
    let tables = [
        ("BANK", "LOANS"),
        ("BANK", "CARDS"),
        ("BANK", "cards"),
        ("BANK", "FEE$1"),
        ("OPS", "SIGNALS"),
    ];
    for (slot, (schema, name)) in tables.into_iter().enumerate() {
        names.learn(slot, &TableId::new(schema, name));
    }
    names
}

fn send(queue: &mut SignalQueue, kind: &str, data: Value) -> Parsed<()> {
    let signal = Signal::from_row("id", kind, &data.to_string())?;
    queue.apply(signal, &names(), Lsn::ZERO)
}

fn execute(queue: &mut SignalQueue, patterns: &[&str]) -> Parsed<()> {
    let data = json!({"data-collections": patterns});
    send(queue, "execute-snapshot", data)
}

fn waiting(queue: &SignalQueue) -> Vec<&str> {
    let tables = queue.progress.incremental.iter().flat_map(|r| &r.tables);
    tables.map(|table| table.name.as_str()).collect()
}

fn told(queue: &SignalQueue) -> Vec<&str> {
    queue.notices.iter().map(|notice| notice.kind).collect()
}

fn begin(queue: &mut SignalQueue) {
    queue.progress.scan = Some(ScanProgress {
        order: "ID".into(),
        last: "i1".into(),
        highest: None,
        rows: 1,
    });
}

#[test]
fn names_go_before_patterns_and_letter_case_counts_while_it_can() {
    let all = ["BANK.CARDS", "BANK.FEE$1", "BANK.LOANS", "BANK.cards"];
    for (pattern, expected) in [
        ("BANK.FEE$1", &["BANK.FEE$1"][..]),
        ("\"BANK\".\"cards\"", &["BANK.cards"]),
        ("TESTDB.BANK.LOANS", &["BANK.LOANS"]),
        ("BANK\\.C.*", &["BANK.CARDS"]),
        ("bank.loans", &["BANK.LOANS"]),
        (".*", &all),
        ("OPS.SIGNALS", &["OPS.SIGNALS"]),
        ("BANK", &[]),
    ] {
        assert_eq!(names().expand(pattern).unwrap(), expected, "{pattern}");
    }
    assert!(names().expand("BANK.(").is_err());
}

#[test]
fn equal_signals_each_count_unless_a_takeover_reads_one_again() {
    let mut queue = SignalQueue::default();
    execute(&mut queue, &["BANK.LOANS", "BANK.L.*"]).unwrap();
    execute(&mut queue, &["BANK.LOANS"]).unwrap();
    assert_eq!(waiting(&queue), ["BANK.LOANS"; 2]);
    queue.repeated_commit = Some(Lsn::ZERO);
    execute(&mut queue, &["BANK.LOANS"]).unwrap();
    assert_eq!(waiting(&queue), ["BANK.LOANS"; 2]);
}

#[test]
fn stopping_keeps_the_progress_of_a_table_that_it_does_not_name() {
    let mut queue = SignalQueue::default();
    execute(&mut queue, &["BANK.LOANS", "BANK.CARDS", "NO.SUCH"]).unwrap();
    begin(&mut queue);
    let others = json!({"data-collections": ["BANK.C.*", "NO.SUCH"]});
    send(&mut queue, "stop-snapshot", others.clone()).unwrap();
    assert_eq!(waiting(&queue), ["BANK.LOANS"]);
    assert!(queue.progress.scan.is_some());
    assert!(send(&mut queue, "stop-snapshot", others).is_err());

    send(&mut queue, "pause-snapshot", json!({})).unwrap();
    send(&mut queue, "stop-snapshot", json!({})).unwrap();
    assert_eq!(queue.progress, SignalProgress::default());
    assert_eq!(told(&queue), ["STARTED", "ABORTED", "PAUSED", "ABORTED"]);
}

#[test]
fn a_request_that_the_offset_cannot_hold_is_refused_whole() {
    let mut queue = SignalQueue::default();
    let condition = "x".repeat(MOST_BYTES / 3);
    let data = json!({"data-collections": [".*"], "additional-condition": condition});
    let refusal = send(&mut queue, "execute-snapshot", data).unwrap_err();
    assert!(refusal.contains("no room"), "{refusal}");
    assert_eq!(queue.progress, SignalProgress::default());
}

#[test]
fn repairs_wait_as_far_as_the_offset_has_room_and_can_be_stopped() {
    let mut queue = SignalQueue::default();
    let data = json!({"data-collection": "BANK.CARDS", "keys": vec!["i1234567"; 30_000]});
    send(&mut queue, "repair-keys", data.clone()).unwrap();
    let refusal = send(&mut queue, "repair-keys", data).unwrap_err();
    assert!(refusal.contains("no room"), "{refusal}");
    assert_eq!(queue.progress.repairs.len(), 1);

    send(&mut queue, "stop-repairs", Value::Null).unwrap();
    assert_eq!(queue.progress.repairs, []);
    assert_eq!(queue.progress.last_repair.as_deref(), Some("id"));
    assert!(send(&mut queue, "stop-repairs", Value::Null).is_err());
}

#[test]
fn a_pattern_that_is_large_or_slow_is_given_up_and_a_name_never_is() {
    let refusal = |pattern| execute(&mut SignalQueue::default(), &[pattern]).unwrap_err();
    assert!(refusal(r"\p{L}{200}").contains("too large"));
    let slow = r"((?=.).|.|.|.|.|.)*\1\1[!?]";
    assert!(refusal(slow).contains("could not be matched"));

    let (names, now) = (names(), std::time::Instant::now());
    let late = names.expand_until("BANK.*", now).unwrap_err();
    assert!(late.contains("too long"), "{late}");
    assert_eq!(names.expand_until("BANK.LOANS", now).unwrap().len(), 1);
}
