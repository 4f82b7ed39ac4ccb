mod definitions;
mod model;

use db2stream_model::{Key, KeyRange, Lsn, Position};
use strum::VariantArray;

use crate::*;

fn random_cause(random: &mut fastrand::Rng) -> Cause {
    let reason = Reason::VARIANTS[random.usize(..Reason::VARIANTS.len())];
    Cause::new(reason, "a \"detail\"\n", Lsn::new(random.u128(..)))
}

fn random_policy(random: &mut fastrand::Rng) -> Policy {
    Policy {
        heals_gaps: random.bool(),
        reads_rows: random.bool(),
        is_in_snapshot: random.bool(),
    }
}

/// Any event, whether or not a connector would cause it now.
pub fn random_event(random: &mut fastrand::Rng) -> Event {
    let (cause, commit) = (random_cause(random), Lsn::new(random.u128(..3)));
    let response = random_policy(random).response(cause.reason);
    let position = Position::AfterCommit(commit);
    match random.u8(..16) {
        0 => Event::CaptureStopped(cause),
        1 => Event::CaptureResumed(response, commit),
        2 => Event::Found(cause, response, commit),
        3 => Event::Accepted,
        4 => Event::SnapshotRequested(cause),
        5 => Event::SnapshotStarted {
            commit,
            is_resumed: random.bool(),
        },
        6 => Event::SnapshotAdvanced(TableProgress {
            order: r#""A", "B" DESC"#.into(),
            rows: random.u64(..1 << 60),
            remaining: Vec::from_iter(random.bool().then(|| KeyRange {
                after: Key::parse("i1,t\"ż"),
                up_to: None,
            })),
            ..TableProgress::default()
        }),
        7 => Event::SnapshotEnded,
        8 => Event::ComparisonFailed("it has no key".into(), commit),
        9 => Event::RepairEnded(
            RepairResult {
                differences: random.u64(..2),
                withheld_deletes: random.u64(..2),
                is_incomplete: random.bool(),
            },
            commit,
        ),
        10 => Event::Held(position),
        11 => Event::Quarantined("an \"error\".\n".into(), position),
        12 => Event::RepairSkipped,
        14 => Event::SnapshotPutOff(cause),
        13 => Event::RepairAdvanced(RepairProgress {
            remaining: Some(RemainingKeys {
                shape: Digest::of_text("A"),
                range: KeyRange {
                    after: Key::parse("t\"ż"),
                    up_to: Key::parse("ta").filter(|_| random.bool()),
                },
            }),
            result: RepairResult {
                differences: random.u64(1..3),
                withheld_deletes: 1,
                is_incomplete: random.bool(),
            },
            deletes: Vec::from_iter(Key::parse("t%2C").map(|key| (random.usize(..2), key))),
        }),
        _ => Event::Replayed(random.bool().then_some(position)),
    }
}

#[test]
fn the_policy_is_the_documented_table() {
    use Response::*;
    let answers = |reason| {
        [(true, true), (false, true), (false, false)].map(|(heals_gaps, reads_rows)| {
            let policy = Policy {
                heals_gaps,
                reads_rows,
                is_in_snapshot: false,
            };
            policy.response(reason)
        })
    };
    let [all, some] = [true, false].map(|sends_all_deletes| Repair { sends_all_deletes });
    for doubt in [
        Reason::NotCaptured,
        Reason::KeyChanged,
        Reason::ColumnReplaced,
    ] {
        assert_eq!(answers(doubt), [all, some, Stop]);
    }
    for unlogged in [Reason::Truncated, Reason::Loaded] {
        assert_eq!(answers(unlogged), [all, some, Report]);
    }
    for loss in [Reason::Pruned, Reason::ColdStart, Reason::Restored] {
        assert_eq!(answers(loss), [all, Stop, Stop]);
    }
    assert_eq!(answers(Reason::NewTable), [Snapshot, some, Warn]);
}
