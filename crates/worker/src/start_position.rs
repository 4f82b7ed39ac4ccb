//! From a start position that a user names to a position in Capture's tables.

use db2stream_capture::loss_after;
use db2stream_config::{ConnectorSettings, StartPosition};
use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, CommitSearch};
use db2stream_model::{Error, Lsn, Position, Result, TableId};
use jiff::Timestamp;

/// What is asked for, and of which tables: all, or `only` one.
pub(crate) struct Locator<'a> {
    pub settings: &'a ConnectorSettings,
    pub connection: &'a mut Connection,
    pub bound: Bound,
    pub only: Option<&'a TableId>,
    /// Whether changes that Db2 no longer holds are done without.
    pub accepts_loss: bool,
}

impl Locator<'_> {
    pub(crate) fn locate(mut self, start: StartPosition) -> Result<Position> {
        let position = match start {
            StartPosition::Full | StartPosition::Tail => {
                return Ok(Position::AfterCommit(self.bound.commit));
            }
            StartPosition::Head => return Ok(Position::AfterCommit(Lsn::ZERO)),
            StartPosition::After(commit) => Some(Position::AfterCommit(commit)),
            StartPosition::Since(time) => self.before(time)?,
        };
        if self.accepts_loss {
            return Ok(position.unwrap_or(Position::AfterCommit(Lsn::ZERO)));
        }
        let span = (
            position.unwrap_or(Position::AfterCommit(Lsn::ZERO)),
            self.bound,
        );
        let loss = loss_after(self.settings, self.connection, span, self.only)?;
        match (position, loss) {
            (Some(position), None) => Ok(position),
            (Some(_), Some(loss)) => {
                let why = format!("in {}, {}", loss.table, loss.sign);
                Err(self.refusal(start, &why, loss.whole_after))
            }
            (None, loss) => {
                let why =
                    "IBMSNAP_UOW does not reach back that far, so changes since then may be gone";
                Err(self.refusal(start, why, loss.map_or(Lsn::ZERO, |loss| loss.whole_after)))
            }
        }
    }

    /// The position before the first commit since `time`; `None` if older commits may have been pruned.
    fn before(&mut self, time: Timestamp) -> Result<Option<Position>> {
        let time_ns = i64::try_from(time.as_nanosecond().max(0)).unwrap_or(i64::MAX);
        let search = self.search();
        let first = search.first_since(self.connection, time_ns)?;
        if first.is_none() {
            self.check_reached(time, time_ns)?;
        }
        let up_to = first.map_or(self.bound.commit, |first| {
            Lsn::new(first.commit.value().saturating_sub(1))
        });
        // Pruning takes the oldest first, so an earlier commit vouches for what follows it.
        let earlier = search.last_up_to(self.connection, up_to)?;
        Ok(match (earlier, first) {
            (Some(earlier), _) => Some(Position::AfterCommit(earlier.commit)),
            (None, Some(first)) if first.time_ns == time_ns => {
                Some(Position::BeforeCommit(first.commit))
            }
            (None, _) => None,
        })
    }

    /// Commits from before `time` that Capture has yet to deliver would pass for later ones.
    fn check_reached(&self, time: Timestamp, time_ns: i64) -> Result<()> {
        if time_ns > self.bound.read_at_ns {
            return Err(Error::permanent(
                format!(
                    "{time} lies in the future: Db2's clock is at {}",
                    timestamp(self.bound.read_at_ns)
                ),
                "Give an earlier time, or tail for new changes only.",
            ));
        }
        match self.bound.captured_to_ns {
            Some(captured_to) if captured_to < time_ns => Err(Error::transient(
                format!(
                    "Capture has read the log only up to {}, not yet to {time}",
                    timestamp(captured_to)
                ),
                "Wait for Capture to catch up, or give an earlier time.",
            )),
            _ => Ok(()),
        }
    }

    fn refusal(&mut self, start: StartPosition, why: &str, whole_after: Lsn) -> Error {
        let commit = whole_after
            .at_width(self.bound.commit.as_bytes().len())
            .unwrap_or(whole_after);
        // The privilege on IBMSNAP_UOW is optional, and an LSN is remedy enough.
        let oldest = self
            .search()
            .first_after(self.connection, commit)
            .ok()
            .flatten();
        let as_time = oldest.map(|oldest| format!(", or as a time {}", timestamp(oldest.time_ns)));
        Error::permanent(
            format!(
                "the position {start} is no longer retained: {why}. The earliest position that is retained is {commit}{}",
                as_time.unwrap_or_default()
            ),
            "Start there, or with full for a snapshot, or with head for whatever the CD tables still hold.",
        )
    }

    fn search(&self) -> CommitSearch {
        CommitSearch::new(&self.settings.capture.control_schema, self.bound)
    }
}

pub(crate) fn capture_has_not_run(settings: &ConnectorSettings) -> Error {
    Error::transient(
        format!(
            "Capture has not run yet: {}.IBMSNAP_REGISTER has no global SYNCHPOINT",
            settings.capture.control_schema
        ),
        "Start the Capture program, and check cdc.control.schema.",
    )
}

/// A start beyond Capture's position would be taken for a restored database.
pub(crate) fn check_not_ahead(position: Position, bound: Bound) -> Result<()> {
    if position.commit() <= bound.commit {
        return Ok(());
    }
    Err(Error::permanent(
        format!(
            "{position} lies beyond Capture's position, {}",
            bound.commit
        ),
        "Check that the LSN is from this database, and wait for Capture to reach it.",
    ))
}

fn timestamp(time_ns: i64) -> Timestamp {
    Timestamp::from_nanosecond(time_ns.into()).unwrap_or(Timestamp::UNIX_EPOCH)
}
