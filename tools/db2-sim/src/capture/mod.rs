//! The ASN Capture program.
//!
//! It runs inside the writer's SQLite transaction, so CD rows, UOW rows and the register's positions
//! become visible together. Work that it may not take yet waits, in order, in the `backlog` table.

mod apply;
mod log;
pub mod prune;
pub mod register;
mod signal;
#[cfg(test)]
mod tests;

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

pub use log::{Author, Change, Commit, Log, Record};
use serde::{Deserialize, Serialize};

use crate::engine::{Database, Interrupt, Transaction};
use crate::error::Result;
use crate::row;
use crate::types::Value;

/// The distance between positions.
const STEP: u128 = 0x10;
const FIRST_COMMIT: u128 = 0x1000_0000_0000_0004_0000;
const FIRST_INTENT: u128 = 0x0400_0000;
const TICK: Duration = Duration::from_millis(20);
/// How often an idle Capture moves SYNCHTIME.
const HEARTBEAT: Duration = Duration::from_secs(1);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CaptureState {
    pub lsn_bytes: usize,
    /// The end of the log, which Capture may not have reached.
    pub last_commit: u128,
    pub last_intent: u128,
    pub stopped: bool,
    pub lag_ms: i64,
    pub cd_new_synchpoint_stands_still: bool,
}

impl CaptureState {
    /// A position as a FOR BIT DATA value.
    pub fn position(&self, sequence: u128) -> Value {
        hex::encode(&sequence.to_be_bytes()[16 - self.lsn_bytes..]).into()
    }
}

pub fn install(transaction: &mut Transaction<'_>) -> Result<()> {
    let lsn_bytes = transaction.database.settings.lsn_bytes;
    let last_commit = transaction
        .database
        .scenario
        .as_ref()
        .map_or(FIRST_COMMIT, |scenario| scenario.initial_lsn.0);
    transaction.state.capture = CaptureState {
        lsn_bytes,
        last_commit,
        last_intent: FIRST_INTENT,
        ..CaptureState::default()
    };
    transaction.run_script(
        &include_str!("control_tables.sql").replace("{LSN}", &position_type(lsn_bytes)),
    )?;
    let start = transaction.state.capture.position(last_commit);
    transaction.run(
        "INSERT INTO ASNCDC.IBMSNAP_REGISTER (SOURCE_OWNER, SOURCE_TABLE, SOURCE_VIEW_QUAL, GLOBAL_RECORD,
           SOURCE_STRUCTURE, SOURCE_CONDENSED, SOURCE_COMPLETE, DISABLE_REFRESH, SYNCHPOINT, SYNCHTIME, ARCH_LEVEL, OPTION_FLAGS)
         VALUES (' ', ' ', 0, 'Y', 1, 'N', 'N', 0, ?, CURRENT TIMESTAMP, '0801', 'NNNN')",
        &row![start.clone()],
    )?;
    transaction.run(
        "INSERT INTO ASNCDC.IBMSNAP_RESTART VALUES (?, CURRENT TIMESTAMP, ?, CURRENT TIMESTAMP, ?)",
        &vec![start; 3],
    )?;
    trace(transaction, "INFO", "ASN0109I Capture has started.")
}

fn position_type(bytes: usize) -> String {
    format!(
        "{}({bytes}) FOR BIT DATA",
        if bytes == 16 { "VARCHAR" } else { "CHAR" }
    )
}

fn trace(transaction: &mut Transaction<'_>, operation: &str, description: &str) -> Result<()> {
    let values = row![
        format!("{operation:8}"),
        &description[..description.floor_char_boundary(1024)]
    ];
    transaction
        .run(
            "INSERT INTO ASNCDC.IBMSNAP_CAPTRACE VALUES (?, CURRENT TIMESTAMP, ?)",
            &values,
        )
        .map(drop)
}

/// Ends one Db2 transaction: its changes get their positions.
pub fn seal(transaction: &mut Transaction<'_>) {
    if std::mem::take(&mut transaction.log.has_work) {
        number_records(transaction, false);
        transaction.state.capture.last_commit += STEP;
    }
}

fn number_records(transaction: &mut Transaction<'_>, continues: bool) {
    let (log, state) = (&mut transaction.log, &mut transaction.state.capture);
    let mut records = std::mem::take(&mut log.open);
    for record in &mut records {
        state.last_intent += STEP;
        record.intent = state.last_intent;
    }
    let time = transaction.database.settings.now();
    log.commits.push(Commit {
        sequence: state.last_commit + STEP,
        time,
        author: transaction.author.clone(),
        records,
        continues,
    });
}

/// Frees the memory of a huge transaction's changes so far. More changes must follow, and from here on
/// the transaction can only commit or roll back as a whole.
pub fn spill(transaction: &mut Transaction<'_>) -> Result<()> {
    number_records(transaction, true);
    hand_over(transaction, None)
}

/// Captures the transaction's changes or queues them, and captures whatever else is due.
pub fn commit(transaction: &mut Transaction<'_>) -> Result<()> {
    // From here on a cancel would undo a commit that the client has asked for.
    transaction.interrupt = Interrupt::default();
    seal(transaction);
    hand_over(transaction, Some(jiff::Timestamp::now().as_millisecond()))
}

/// A spilled part has no time, and falls due with the commit that follows it.
fn hand_over(transaction: &mut Transaction<'_>, committed_ms: Option<i64>) -> Result<()> {
    const OLDEST: &str = "SELECT id, (SELECT committed_ms FROM backlog WHERE committed_ms NOT NULL ORDER BY id LIMIT 1)
                          FROM backlog ORDER BY id LIMIT 1";
    let log = std::mem::take(&mut transaction.log);
    let CaptureState {
        stopped, lag_ms, ..
    } = transaction.state.capture;
    let is_due = |committed: &Value| {
        lag_ms == 0
            || committed_ms
                .is_some_and(|now| !committed.is_null() && committed.int() + lag_ms <= now)
    };
    let mut waiting = false;
    while let Some(oldest) = transaction.read(OLDEST, &[])?.pop() {
        waiting = stopped || !is_due(&oldest[1]);
        if waiting {
            break;
        }
        let stored = transaction
            .read(
                "DELETE FROM backlog WHERE id = ? RETURNING json",
                &oldest[..1],
            )?
            .concat();
        apply::apply(transaction, &serde_json::from_str(stored[0].text())?)?;
    }
    if !log.commits.is_empty() {
        waiting = stopped || lag_ms > 0;
        if waiting {
            transaction.write(
                "INSERT INTO backlog VALUES(NULL, ?, ?)",
                &row![committed_ms, serde_json::to_string(&log)?],
            )?;
        } else {
            apply::apply(transaction, &log)?;
        }
    }
    transaction
        .database
        .has_backlog
        .store(waiting && !stopped, Ordering::Relaxed);
    Ok(())
}

/// Takes lagging work as it falls due, and shows in SYNCHTIME that Capture is alive.
pub fn run_timer(database: &Database) -> ! {
    let mut last_tick = Instant::now();
    loop {
        std::thread::sleep(TICK);
        if database.has_backlog.load(Ordering::Relaxed) || last_tick.elapsed() >= HEARTBEAT {
            last_tick = Instant::now();
            // It fails only while a client holds the lock or has dropped the register; the next one tries again.
            tick(database).ok();
        }
    }
}

/// One round of the timer.
fn tick(database: &Database) -> Result<()> {
    let mut transaction = Transaction::begin(database, HEARTBEAT, Interrupt::default())?;
    if !transaction.state.capture.stopped
        && transaction
            .read("SELECT 1 FROM backlog LIMIT 1", &[])?
            .is_empty()
    {
        transaction.run("UPDATE ASNCDC.IBMSNAP_REGISTER SET SYNCHTIME = CURRENT TIMESTAMP WHERE GLOBAL_RECORD = 'Y'", &[])?;
        transaction.run(
            "UPDATE ASNCDC.IBMSNAP_RESTART SET CURR_COMMIT_TIME = CURRENT TIMESTAMP",
            &[],
        )?;
    }
    transaction.commit()
}

/// Debezium's ASNCDCSERVICES function, which answers with what `asnccmd` prints.
pub fn service(
    transaction: &mut Transaction<'_>,
    command: &str,
    schema: &str,
) -> Result<&'static str> {
    let running = !transaction.state.capture.stopped && schema.eq_ignore_ascii_case("ASNCDC");
    let message = match (command, running) {
        ("start", true) => return Ok("asncap is already running"),
        ("status", true) => {
            return Ok(
                "ASN0520I \"Capture\" : \"ASNCDC\" : The STATUS command response: \"WorkerThread\" thread is in the \"is doing work\" state.",
            );
        }
        ("start", false) if schema.eq_ignore_ascii_case("ASNCDC") => {
            transaction.state.capture.stopped = false;
            "ASN0109I Capture has started."
        }
        ("stop", true) => {
            transaction.state.capture.stopped = true;
            "ASN0573I Capture was stopped."
        }
        ("reinit", true) => "ASN0023I Capture has been reinitialized.",
        ("prune", true) => {
            prune::normal(transaction)?;
            "ASN0112I Pruning has ended."
        }
        (_, true) => return Ok(""),
        (_, false) => return Ok("asncap is not running"),
    };
    trace(transaction, "INFO", message)?;
    Ok(message)
}
