//! The transitions against a model of one table, its CD table and its topic.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use db2stream_model::{Key, KeyRange, Lsn, Position};

use crate::format::table::{decode, encode};
use crate::*;

type Rows = BTreeMap<u8, u32>;

const AT: Lsn = Lsn::ZERO;

struct World {
    random: fastrand::Rng,
    policy: Policy,
    table: Rows,
    topic: Rows,
    /// The unread changes. `None` is a delete.
    change_table: VecDeque<(u8, Option<u32>)>,
    is_captured: bool,
    /// Rows that a TRUNCATE took, and whose keys have not been used since.
    truncated: Vec<u8>,
    record: TableRecord,
    has_stopped: bool,
}

impl World {
    fn find(&mut self, reason: Reason) {
        let response = self.policy.response(reason);
        self.has_stopped |= response == Response::Stop;
        (self.record).apply(Event::Found(Cause::new(reason, "", AT), response, AT));
    }

    fn write(&mut self) {
        let (key, value) = (self.random.u8(..6), self.random.u32(..));
        let value = (self.random.u8(..3) > 0).then_some(value);
        self.truncated.retain(|gone| *gone != key);
        set(&mut self.table, key, value);
        if self.is_captured {
            self.change_table.push_back((key, value));
        }
    }

    fn resume_capture(&mut self) {
        self.is_captured = true;
        if let TableState::NotCaptured(cause) = self.record.state.last() {
            let response = self.policy.response(cause.reason);
            self.has_stopped |= response == Response::Stop;
            self.record.apply(Event::CaptureResumed(response, AT));
        }
    }

    fn stream(&mut self) {
        for (key, value) in self.change_table.drain(..) {
            set(&mut self.topic, key, value);
        }
    }

    /// What the connector's loop does next for the table.
    fn work(&mut self) {
        self.stream();
        self.record.apply(Event::Replayed(None));
        match &self.record.state {
            TableState::Snapshotting { .. } => {
                self.topic.extend(&self.table);
                self.record.apply(Event::SnapshotEnded);
            }
            TableState::Repairing(_) if self.random.u8(..4) == 0 => {
                (self.record).apply(Event::ComparisonFailed(String::new(), AT));
            }
            TableState::Repairing(it) if it.progress.remaining.is_none() && self.random.bool() => {
                self.repair_first_range();
            }
            TableState::Repairing(_) => self.repair(),
            _ => {}
        }
    }

    fn progress(&self) -> RepairProgress {
        match self.record.state.last() {
            TableState::Repairing(repair) => RepairProgress::clone(&repair.progress),
            _ => RepairProgress::default(),
        }
    }

    /// Sends the rows of these keys, and notes their deletes.
    fn compare(&mut self, keys: Range<u8>) -> RepairProgress {
        let mut progress = self.progress();
        for key in keys
            .filter(|key| self.topic.get(key) != self.table.get(key))
            .collect::<Vec<_>>()
        {
            progress.result.differences += 1;
            match self.table.get(&key) {
                Some(&value) => set(&mut self.topic, key, Some(value)),
                None => {
                    progress.result.withheld_deletes += 1;
                    progress
                        .deletes
                        .extend(Key::parse(&format!("i{key}")).map(|key| (0, key)));
                }
            }
        }
        progress
    }

    fn repair_first_range(&mut self) {
        let mut progress = self.compare(0..3);
        progress.remaining = Some(RemainingKeys {
            shape: Digest::default(),
            range: KeyRange::default(),
        });
        self.record.apply(Event::RepairAdvanced(progress));
    }

    fn repair(&mut self) {
        let first = if self.progress().remaining.is_some() {
            3
        } else {
            0
        };
        let RepairProgress {
            mut result,
            deletes,
            ..
        } = self.compare(first..6);
        if self.record.allows_deletes(result.withheld_deletes) {
            let is_listed = |key: &u8| {
                deletes
                    .iter()
                    .any(|it| it.1.to_string() == format!("i{key}"))
            };
            (self.topic).retain(|key, _| !is_listed(key) || self.table.contains_key(key));
            result.withheld_deletes = 0;
        }
        self.record.apply(Event::RepairEnded(result, AT));
        assert!(result.differences == 0 || self.record.gap.is_some());
    }

    fn step(&mut self) {
        match self.random.u8(..15) {
            0 => {
                self.is_captured = false;
                let cause = Cause::new(Reason::NotCaptured, "", AT);
                self.record.apply(Event::CaptureStopped(cause));
            }
            1 => self.resume_capture(),
            2 if self.change_table.pop_front().is_some() => self.find(Reason::Pruned),
            3 => {
                self.stream();
                let gone = std::mem::take(&mut self.table).into_keys();
                (self.truncated).extend(gone.filter(|key| self.topic.contains_key(key)));
                self.find(Reason::Truncated);
            }
            4 => (self.record).apply(Event::Quarantined("".into(), Position::AfterCommit(AT))),
            5 => self.record.apply(Event::SnapshotStarted {
                commit: AT,
                is_resumed: self.random.bool(),
            }),
            6 => self.record = decode(encode(&self.record).as_bytes()).unwrap(),
            7 | 8 => self.work(),
            9 => self.find(Reason::Altered),
            10 => self.record.apply(Event::RepairSkipped),
            11 => (self.record).apply(Event::SnapshotPutOff(Cause::new(Reason::NewTable, "", AT))),
            _ => self.write(),
        }
    }

    fn settle(&mut self) {
        self.resume_capture();
        for _ in 0..50 {
            self.work();
        }
    }
}

fn set(rows: &mut Rows, key: u8, value: Option<u32>) {
    match value {
        Some(value) => rows.insert(key, value),
        None => rows.remove(&key),
    };
}

#[test]
fn the_topic_equals_the_table_or_the_connector_says_that_it_does_not() {
    let mut endings = BTreeMap::<&str, u32>::new();
    for seed in 0..5000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = World {
            policy: super::random_policy(&mut random),
            random,
            table: Rows::new(),
            topic: Rows::new(),
            change_table: VecDeque::new(),
            is_captured: true,
            truncated: Vec::new(),
            record: TableRecord::default(),
            has_stopped: false,
        };
        (0..seed % 40).for_each(|_| world.step());
        world.settle();
        let Policy {
            heals_gaps,
            reads_rows,
            ..
        } = world.policy;
        assert!(!(heals_gaps && world.has_stopped), "seed {seed}");
        let ending = match world.record.open_gap() {
            _ if world.has_stopped => "stopped",
            Some(_) => "reported",
            None => "equal",
        };
        *endings.entry(ending).or_default() += 1;
        if world.has_stopped {
            continue;
        }
        assert_eq!(world.record.state, TableState::Streaming, "seed {seed}");
        assert!(
            ending != "equal" || world.topic == world.table,
            "seed {seed}"
        );
        let is_kept = |key| world.topic.contains_key(key);
        let deletes_unasked = !world.truncated.iter().all(is_kept);
        assert!(!deletes_unasked || heals_gaps && reads_rows, "seed {seed}");

        world.find(Reason::Requested);
        world.repair();
        assert_eq!(world.topic, world.table, "seed {seed}");
        assert_eq!(world.record.open_gap(), None, "seed {seed}");
    }
    assert!(endings.len() == 3 && endings.values().all(|count| *count > 500));
}

#[test]
fn no_run_of_events_nests_a_state_in_itself_or_moves_a_waiting_table() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut record = TableRecord::default();
    for _ in 0..20_000 {
        let (event, behind) = (super::random_event(&mut random), record.behind);
        let may_move = matches!(event, Event::Replayed(_)) || behind.is_none();
        record.apply(event);
        assert!(may_move || record.behind == behind);
        assert!(!record.state.is_quarantined() || record.behind.is_some());
        let mut state = &record.state;
        if let TableState::Quarantined { next, .. } = state {
            state = next;
        }
        if let TableState::Snapshotting { next, .. } = state {
            state = next;
        }
        assert_eq!(state, record.state.last());
    }
}

#[test]
fn a_snapshot_that_is_put_off_keeps_its_progress_and_the_state_that_follows() {
    let mut random = fastrand::Rng::with_seed(6);
    let (mut record, mut begun) = (TableRecord::default(), 0);
    for _ in 0..5000 {
        record.apply(super::random_event(&mut random));
        let (mut put_off, cause) = (record.clone(), Cause::new(Reason::NewTable, "DDL", AT));
        put_off.apply(Event::SnapshotPutOff(cause.clone()));
        let Some((_, progress)) = record.state.snapshot() else {
            assert_eq!(put_off, record);
            continue;
        };
        let expected = (&SnapshotCause::Background(cause), progress);
        assert_eq!(put_off.state.snapshot(), Some(expected));
        assert_eq!(put_off.state.name(), record.state.name());
        assert_eq!(put_off.state.last(), record.state.last());
        begun += usize::from(progress.has_begun());
    }
    assert!(begun > 100);
}

#[test]
fn more_than_a_thousand_deletes_need_a_request() {
    let allows = |sends_all_deletes, count| {
        let mut record = TableRecord::default();
        let response = Response::Repair { sends_all_deletes };
        let cause = Cause::new(Reason::NotCaptured, "", AT);
        record.apply(Event::Found(cause, response, AT));
        record.allows_deletes(count)
    };
    assert!(allows(false, 1000) && !allows(false, 1001) && allows(true, 1001));
}
