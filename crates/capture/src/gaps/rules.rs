//! Whether changes of one table may have vanished before they were read. No I/O here.

use std::fmt;

use db2stream_db2::replication::Registration;
use db2stream_model::{Lsn, Position, Result};
use db2stream_state::{Cause, Reason, TableRecord, TableState};

/// Why changes may be missing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Gap {
    Pruned {
        oldest: Lsn,
    },
    Restarted {
        oldest: Lsn,
    },
    PrunedForSubscribers {
        up_to: Lsn,
    },
    /// The same, where only another table shows it.
    MayBePruned {
        up_to: Lsn,
    },
    ColdStart {
        first: Lsn,
    },
    Recreated,
    Emptied {
        last_row: Lsn,
    },
    /// The CD table lacks the commit that CD_NEW_SYNCHPOINT names, which a reinit may have set.
    NewestMissing {
        newest: Lsn,
    },
    /// The same, where a reinit has followed that commit, and another table may have had it.
    SetByReinit {
        newest: Lsn,
    },
    /// A CAPSTART has moved CD_OLD_SYNCHPOINT, and no CAPSTOP came before it.
    StartedAgain {
        oldest: Lsn,
    },
    Rewound {
        last_row: Lsn,
        newest: Lsn,
    },
    /// Capture records the table again.
    Resumed(Cause),
}

impl Gap {
    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::Pruned { .. }
            | Self::PrunedForSubscribers { .. }
            | Self::MayBePruned { .. }
            | Self::Emptied { .. }
            | Self::Rewound { .. } => Reason::Pruned,
            Self::ColdStart { .. } => Reason::ColdStart,
            Self::Restarted { .. } | Self::Recreated => Reason::NotCaptured,
            Self::NewestMissing { .. } | Self::StartedAgain { .. } => Reason::AmbiguousRegistration,
            Self::SetByReinit { .. } => Reason::Altered,
            Self::Resumed(cause) => cause.reason,
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pruned { oldest } => write!(
                f,
                "its CD table is unbroken only from {oldest} (CD_OLD_SYNCHPOINT) after pruning"
            ),
            Self::Restarted { oldest } => write!(
                f,
                "its registration was started anew at {oldest} (CD_OLD_SYNCHPOINT)"
            ),
            Self::PrunedForSubscribers { up_to } => write!(
                f,
                "other subscribers allow pruning up to {up_to} (IBMSNAP_PRUNE_SET), and that has begun"
            ),
            Self::MayBePruned { up_to } => write!(
                f,
                "other subscribers allow pruning up to {up_to} (IBMSNAP_PRUNE_SET), and another table shows that it has begun"
            ),
            Self::ColdStart { first } => write!(f, "Capture was cold-started at {first}"),
            Self::Recreated => f.write_str("it or its CD table was dropped and created again"),
            Self::Emptied { last_row } => write!(
                f,
                "rows were deleted from its CD table, up to commit {last_row} or further"
            ),
            Self::Rewound { last_row, newest } => write!(
                f,
                "its CD table has lost commit {last_row} but holds {newest}, as after a restore"
            ),
            Self::NewestMissing { newest } => write!(
                f,
                "its CD table lacks commit {newest} (CD_NEW_SYNCHPOINT), as after a reinit or if rows were deleted"
            ),
            Self::SetByReinit { newest } => {
                write!(f, "a reinit has moved its CD_NEW_SYNCHPOINT to {newest}")
            }
            Self::StartedAgain { oldest } => {
                write!(f, "it got a CAPSTART at {oldest} while it was active")
            }
            Self::Resumed(cause) => cause.fmt(f),
        }
    }
}

/// `None` if Capture records the table.
pub(super) fn why_not_captured(registration: Option<&Registration>) -> Option<String> {
    Some(match registration {
        Some(it) if it.is_capturing() => return None,
        None => "it had no registration".into(),
        Some(it) if it.altered[0].is_none() => "it was dropped".into(),
        Some(it) if it.change_table_created.is_none() => "its CD table was dropped".into(),
        Some(it) if let Some(obstacle) = it.obstacle => obstacle.text().into(),
        Some(it) if !it.is_logged => "it lacked DATA CAPTURE CHANGES".into(),
        Some(it) if it.state_info.is_empty() => {
            format!("its registration went to state '{}'", it.state)
        }
        Some(it) => format!(
            "its registration went to state '{}' with {}",
            it.state, it.state_info
        ),
    })
}

/// What is known about one table.
#[derive(Clone, Copy)]
pub(super) struct Facts<'a> {
    /// Everything after this has still to be sent.
    pub position: Position,
    /// Up to here, polls have seen CD_NEW_SYNCHPOINT show nothing unsent. A quiet table's position is earlier.
    pub polled_to: Position,
    pub bound: Lsn,
    pub registration: &'a Registration,
    pub first_captured: Option<Lsn>,
    pub prune_point: Option<Lsn>,
    /// Whether Capture, as far as can be seen, keeps CD_NEW_SYNCHPOINT up to date.
    pub newest_is_kept: bool,
    /// Whether to look at the CD table although the control tables give no reason to.
    pub is_due: bool,
}

impl Facts<'_> {
    fn may_be_unsent(&self, record: &TableRecord, commit: Lsn) -> bool {
        self.position.precedes(commit)
            && Some(commit) > record.floor
            && (!self.newest_is_kept || self.polled_to.precedes(commit))
    }
}

/// The gap of a table that shows none itself, once another has shown that pruning for other
/// subscribers has begun. That may take any row first.
pub(super) fn judge_during_pruning(facts: Facts<'_>, record: &TableRecord) -> Option<Gap> {
    let may_be_unsent = |commit: &Lsn| facts.may_be_unsent(record, *commit);
    let is_quiet =
        facts.newest_is_kept && facts.registration.newest.filter(may_be_unsent).is_none();
    let is_recorded = !matches!(record.state.last(), TableState::NotCaptured(_));
    let up_to = facts.prune_point.filter(may_be_unsent)?;
    (is_recorded && !is_quiet).then_some(Gap::MayBePruned { up_to })
}

/// The same for a table whose CD table cannot be looked into now. Its registration may be out of date.
pub(super) fn judge_unread_during_pruning(
    position: Position,
    prune_point: Option<Lsn>,
    record: &TableRecord,
) -> Option<Gap> {
    let up_to = prune_point.filter(|it| position.precedes(*it) && Some(*it) > record.floor)?;
    let is_recorded = !matches!(record.state.last(), TableState::NotCaptured(_));
    is_recorded.then_some(Gap::MayBePruned { up_to })
}

/// Judges the facts, and updates the last row. `newest_up_to` asks the CD table for its newest
/// commit up to a given one.
pub(super) fn judge(
    facts: Facts<'_>,
    record: &TableRecord,
    seen_last_row: &mut Option<Lsn>,
    mut newest_up_to: impl FnMut(Lsn) -> Result<Option<Lsn>>,
) -> Result<Option<Gap>> {
    let (position, registration) = (facts.position, facts.registration);
    let is_unsent = |commit: &Lsn| position.precedes(*commit) && Some(*commit) > record.floor;
    if let Some(first) = facts.first_captured.filter(is_unsent)
        && record.change_table_created.is_some()
    {
        return Ok(Some(Gap::ColdStart { first }));
    }
    if let TableState::NotCaptured(cause) = record.state.last() {
        return Ok((registration.is_capturing()).then(|| Gap::Resumed(cause.clone())));
    }
    if registration.change_table_created != record.change_table_created {
        return Ok(Some(Gap::Recreated));
    }
    if let Some(oldest) = registration.oldest.filter(is_unsent) {
        return Ok(Some(match newest_up_to(position.commit())? {
            // Pruning would have taken the older rows too.
            Some(older) if !position.precedes(older) => Gap::Restarted { oldest },
            _ => Gap::Pruned { oldest },
        }));
    }

    // Permission to prune is not yet pruning, which shows in rows that are gone.
    let may_be_unsent = |commit: &Lsn| facts.may_be_unsent(record, *commit);
    let prune_point = facts.prune_point.filter(may_be_unsent);
    if !facts.is_due && prune_point.is_none() {
        return Ok(None);
    }
    let last_row = record
        .last_row
        .filter(|last_row| *last_row <= position.commit());
    let unsent_newest = registration.newest.filter(may_be_unsent);
    // Beyond the bound, the commit may not be visible yet.
    let due_newest = unsent_newest.filter(|newest| *newest <= facts.bound);
    let is_quiet = facts.newest_is_kept && unsent_newest.is_none();
    let was_allowed =
        |last_row: &Lsn| Some(*last_row) <= registration.oldest.max(facts.prune_point);
    if let Some(newest) = newest_up_to(position.commit())? {
        // Pruning may delete newer rows before older ones.
        let lost = last_row.filter(|last_row| newest < *last_row);
        let gap = match (lost, prune_point, due_newest) {
            (Some(last_row), ..) if !was_allowed(&last_row) => {
                Some(Gap::Rewound { last_row, newest })
            }
            (Some(_), Some(up_to), _) if !is_quiet => Some(Gap::PrunedForSubscribers { up_to }),
            (_, Some(up_to), Some(due)) if due <= up_to && newest_up_to(due)? != Some(due) => {
                Some(Gap::PrunedForSubscribers { up_to })
            }
            _ => None,
        };
        *seen_last_row = Some(newest);
        return Ok(gap);
    }

    let gap = match (
        prune_point,
        last_row.filter(|last_row| !was_allowed(last_row)),
        due_newest,
    ) {
        _ if is_quiet => None,
        (Some(up_to), ..) => Some(Gap::PrunedForSubscribers { up_to }),
        (_, Some(last_row), _) => Some(Gap::Emptied { last_row }),
        // With no row to miss, Capture's note of its newest commit is the only evidence.
        (_, _, Some(newest)) if newest_up_to(newest)?.is_none() => {
            Some(Gap::NewestMissing { newest })
        }
        _ => None,
    };
    if gap.is_none() {
        *seen_last_row = None;
    }
    Ok(gap)
}

/// Judges a view on several tables. Each of their CD tables is pruned on its own, so each is judged
/// alone, and no last row is remembered. `newest_up_to` asks the nth of them.
pub(super) fn judge_join(
    facts: Facts<'_>,
    record: &TableRecord,
    prune_point: impl Fn(&Registration) -> Option<Lsn>,
    mut newest_up_to: impl FnMut(usize, Lsn) -> Result<Option<Lsn>>,
) -> Result<Option<Gap>> {
    let by_register = Facts {
        prune_point: None,
        is_due: false,
        ..facts
    };
    let mut gap = judge(by_register, record, &mut None, |_| Ok(None))?;
    for (index, part) in facts.registration.view_parts.iter().enumerate() {
        if gap.is_some() || !facts.registration.is_capturing() {
            break;
        }
        let facts = Facts {
            registration: &part.base,
            prune_point: prune_point(&part.base),
            ..facts
        };
        let record = TableRecord {
            change_table_created: part.base.change_table_created,
            floor: record.floor,
            ..TableRecord::default()
        };
        gap = judge(facts, &record, &mut None, |commit| {
            newest_up_to(index, commit)
        })?;
    }
    Ok(gap)
}

#[cfg(test)]
mod tests {
    use db2stream_model::TableId;

    use super::*;

    /// A connector at commit 50 that last read commit 40 of a table with a change at 60.
    struct Case {
        position: Position,
        polled_to: u128,
        registration: Registration,
        first_captured: Option<Lsn>,
        prune_point: Option<Lsn>,
        newest_is_kept: bool,
        record: TableRecord,
        rows: Vec<u128>,
    }

    fn at(value: u128) -> Option<Lsn> {
        Some(Lsn::new(value))
    }

    fn judged(change: impl FnOnce(&mut Case)) -> Option<Gap> {
        let mut case = Case {
            position: Position::AfterCommit(Lsn::new(50)),
            polled_to: 0,
            registration: Registration {
                source: TableId::new("BANK", "LEDGER"),
                change_table: TableId::new("ASN", "CD_LEDGER"),
                state: "A".into(),
                state_info: String::new(),
                before_image_prefix: None,
                splits_updates: true,
                is_logged: true,
                logs_long_columns: true,
                obstacle: None,
                oldest: None,
                newest: at(60),
                change_table_created: Some(1),
                altered: [Some(1); 2],
                view_parts: Vec::new(),
            },
            first_captured: at(1),
            prune_point: None,
            newest_is_kept: true,
            record: TableRecord {
                change_table_created: Some(1),
                last_row: at(40),
                ..TableRecord::default()
            },
            rows: vec![30, 40, 60],
        };
        change(&mut case);
        let Case {
            position,
            first_captured,
            prune_point,
            newest_is_kept,
            ..
        } = case;
        let facts = Facts {
            position,
            polled_to: position.max(Position::AfterCommit(Lsn::new(case.polled_to))),
            bound: Lsn::new(100),
            registration: &case.registration,
            first_captured,
            prune_point,
            newest_is_kept,
            is_due: true,
        };
        let newest_up_to = |commit: Lsn| {
            Ok(case
                .rows
                .iter()
                .copied()
                .map(Lsn::new)
                .filter(|row| *row <= commit)
                .max())
        };
        judge(facts, &case.record, &mut None, newest_up_to).unwrap()
    }

    #[test]
    fn the_oldest_synchpoint_is_a_gap_only_past_what_was_sent() {
        assert_eq!(judged(|case| case.registration.oldest = at(50)), None);
        assert_eq!(
            judged(|case| (case.registration.oldest, case.rows) = (at(51), vec![60])),
            Some(Gap::Pruned {
                oldest: Lsn::new(51)
            })
        );
        let inside_the_commit = |case: &mut Case| {
            (case.registration.oldest, case.rows) = (at(50), vec![60]);
            case.position = Position::BeforeCommit(Lsn::new(50));
        };
        assert_eq!(
            judged(inside_the_commit),
            Some(Gap::Pruned {
                oldest: Lsn::new(50)
            })
        );
        assert_eq!(
            judged(|case| (case.registration.oldest, case.record.floor) = (at(55), at(55))),
            None
        );
    }

    #[test]
    fn a_subscriber_that_is_ahead_is_a_gap_only_once_rows_are_gone() {
        assert_eq!(judged(|case| case.prune_point = at(70)), None);
        assert_eq!(
            judged(|case| (case.prune_point, case.rows) = (at(70), vec![])),
            Some(Gap::PrunedForSubscribers {
                up_to: Lsn::new(70)
            })
        );
        assert_eq!(
            judged(|case| (case.prune_point, case.rows) = (at(45), vec![60])),
            None
        );
    }

    #[test]
    fn what_a_quiet_tables_hint_has_covered_is_no_gap_while_hints_are_kept() {
        let with_subscriber = |point, newest_is_kept| {
            judged(|case| {
                (case.polled_to, case.newest_is_kept) = (55, newest_is_kept);
                (case.prune_point, case.rows) = (at(point), vec![60]);
            })
        };
        assert_eq!(with_subscriber(55, true), None);
        assert!(with_subscriber(55, false).is_some() && with_subscriber(56, true).is_some());
        let after_reinit = |polled_to| {
            judged(|case| {
                (case.polled_to, case.record.last_row, case.rows) = (polled_to, None, vec![])
            })
        };
        assert!(after_reinit(60).is_none() && after_reinit(59).is_some());
    }

    #[test]
    fn pruning_out_of_order_is_a_gap_only_where_it_may_pass_the_position() {
        let pruned = |up_to, rows: &[u128]| {
            judged(|case| (case.prune_point, case.rows) = (at(up_to), rows.to_vec()))
        };
        assert_eq!(pruned(45, &[30, 60]), None);
        let up_to = Lsn::new(70);
        for rows in [[30, 60], [30, 40]] {
            assert_eq!(pruned(70, &rows), Some(Gap::PrunedForSubscribers { up_to }));
        }
    }

    #[test]
    fn deleted_rows_are_a_gap_unless_the_table_was_quiet() {
        let emptied = |last_row| {
            Some(Gap::Emptied {
                last_row: Lsn::new(last_row),
            })
        };
        assert_eq!(judged(|case| case.rows = vec![40, 60]), None);
        assert_eq!(judged(|case| case.rows = vec![60]), emptied(40));
        assert_eq!(
            judged(|case| (case.rows, case.record.last_row) = (vec![], None)),
            Some(Gap::NewestMissing {
                newest: Lsn::new(60)
            })
        );
        assert_eq!(
            judged(|case| (case.rows, case.record.last_row) = (vec![60], None)),
            None
        );
        assert_eq!(
            judged(|case| (case.rows, case.registration.newest) = (vec![], at(40))),
            None
        );
        assert_eq!(
            judged(
                |case| (case.rows, case.registration.newest, case.newest_is_kept) =
                    (vec![], None, false)
            ),
            emptied(40)
        );
    }

    #[test]
    fn a_lost_row_above_older_ones_is_a_restore_but_a_record_ahead_of_the_offset_is_not() {
        assert_eq!(
            judged(|case| case.rows = vec![30, 60]),
            Some(Gap::Rewound {
                last_row: Lsn::new(40),
                newest: Lsn::new(30)
            })
        );
        assert_eq!(judged(|case| case.record.last_row = at(60)), None);
    }

    #[test]
    fn a_break_of_the_registration_counts_when_capture_records_the_table_again() {
        let recreated = |case: &mut Case| case.registration.change_table_created = Some(2);
        assert_eq!(judged(recreated), Some(Gap::Recreated));
        let cause = Cause::new(Reason::NotCaptured, "", Lsn::ZERO);
        let interrupted = |state: &str, first_captured| {
            judged(|case| {
                case.record.state = TableState::NotCaptured(cause.clone());
                (case.registration.state, case.first_captured) = (state.into(), first_captured);
            })
        };
        assert_eq!(interrupted("I", at(1)), None);
        assert_eq!(interrupted("A", at(1)), Some(Gap::Resumed(cause.clone())));
        let first = Lsn::new(55);
        assert_eq!(interrupted("I", at(55)), Some(Gap::ColdStart { first }));
    }

    #[test]
    fn a_raised_oldest_synchpoint_above_rows_that_remain_is_no_pruning() {
        let oldest = Lsn::new(51);
        let raised = |case: &mut Case| case.registration.oldest = at(51);
        assert_eq!(judged(raised), Some(Gap::Restarted { oldest }));
    }
}
