//! What an operator tells Capture: start, stop, reinit and prune.

use super::{CaptureState, STEP, TRANSIENT_MS, catch_up, now_ms, prune, registration, trace};
use crate::behaviours::{Behaviours, CdNewSynchpoint};
use crate::engine::Transaction;
use crate::error::Result;
use crate::row;
use crate::sql::ast::Name;

/// How many commits the global SYNCHPOINT goes back when it dips.
const DIP_COMMITS: u128 = 16;

/// Debezium's ASNCDCSERVICES function, which answers with what `asnccmd` prints.
pub fn service(
    transaction: &mut Transaction<'_>,
    command: &str,
    schema: &str,
) -> Result<&'static str> {
    let is_known = schema.eq_ignore_ascii_case("ASNCDC");
    let message = match (command, is_known && !transaction.state.capture.stopped) {
        ("start", true) => {
            create_global_row(transaction)?;
            return Ok("asncap is already running");
        }
        ("status", true) => {
            return Ok(
                "ASN0520I \"Capture\" : \"ASNCDC\" : The STATUS command response: \"WorkerThread\" thread is in the \"is doing work\" state.",
            );
        }
        ("start", false) if is_known => {
            warm_start(transaction)?;
            // Capture sleeps only at the end of the log, so what has waited for its start does not lag.
            if transaction.state.capture.commit_interval_ms == 0 {
                catch_up(transaction, Some(i64::MAX))?;
            }
            "ASN0109I Capture has started."
        }
        ("stop", true) => {
            catch_up(transaction, Some(now_ms()))?;
            transaction.state.capture.stopped = true;
            "ASN0573I Capture was stopped."
        }
        ("reinit", true) => {
            reinit(transaction)?;
            "ASN0023I Capture has been reinitialized."
        }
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

/// Does nothing if the register has the row.
pub(super) fn create_global_row(transaction: &mut Transaction<'_>) -> Result<()> {
    let sql = "INSERT INTO ASNCDC.IBMSNAP_REGISTER (SOURCE_OWNER, SOURCE_TABLE, SOURCE_VIEW_QUAL, GLOBAL_RECORD,
           SOURCE_STRUCTURE, SOURCE_CONDENSED, SOURCE_COMPLETE, DISABLE_REFRESH, SYNCHPOINT, SYNCHTIME, ARCH_LEVEL, OPTION_FLAGS)
         SELECT ' ', ' ', 0, 'Y', 1, 'N', 'N', 0, MAX_COMMITSEQ, CURRENT TIMESTAMP, '0801', 'NNNN' FROM ASNCDC.IBMSNAP_RESTART
         WHERE NOT EXISTS (SELECT 1 FROM ASNCDC.IBMSNAP_REGISTER WHERE GLOBAL_RECORD = 'Y')";
    transaction.run(sql, &[]).map(drop)
}

fn warm_start(transaction: &mut Transaction<'_>) -> Result<()> {
    transaction.state.capture.stopped = false;
    create_global_row(transaction)?;
    registration::reload(transaction)?;
    if !transaction.database.behaviours().synchpoint_dips {
        return Ok(());
    }
    let sql = "SELECT MAX_COMMITSEQ, CAPTURE_FIRST_SEQ FROM ASNCDC.IBMSNAP_RESTART";
    for restart in transaction.select(sql, &[])? {
        let [reached, first] = [0, 1].map(|at| CaptureState::sequence(&restart[at]));
        let dipped = reached.saturating_sub(DIP_COMMITS * STEP).max(first);
        transaction.run(
            "UPDATE ASNCDC.IBMSNAP_REGISTER SET SYNCHPOINT = ? WHERE GLOBAL_RECORD = 'Y'",
            &row![transaction.state.capture.position(dipped)],
        )?;
        transaction.state.capture.dip_ends_ms = Some(now_ms() + TRANSIENT_MS);
    }
    Ok(())
}

pub(super) fn end_dip(transaction: &mut Transaction<'_>) -> Result<()> {
    transaction.state.capture.dip_ends_ms = None;
    let sql = "UPDATE ASNCDC.IBMSNAP_REGISTER SET SYNCHPOINT = (SELECT MAX(MAX_COMMITSEQ) FROM ASNCDC.IBMSNAP_RESTART)
               WHERE GLOBAL_RECORD = 'Y'";
    transaction.run(sql, &[]).map(drop)
}

/// Capture commits what it has read, and reads the register and the CD tables' definitions again.
pub fn reinit(transaction: &mut Transaction<'_>) -> Result<()> {
    catch_up(transaction, Some(now_ms()))?;
    registration::reload(transaction)?;
    if transaction.database.behaviours().cd_new_synchpoint != CdNewSynchpoint::Reinit {
        return Ok(());
    }
    for cd in transaction.select(&format!("{} AND STATE = 'A'", prune::CD_TABLES), &[])? {
        let Ok(table) = transaction
            .catalog
            .table(&Name::new(cd[0].text(), cd[1].text()))
        else {
            continue;
        };
        let any_row = format!("SELECT 1 FROM t{} LIMIT 1", table.id);
        if transaction.read(&any_row, &[])?.is_empty() {
            transaction.run(
                "UPDATE ASNCDC.IBMSNAP_REGISTER SET CD_NEW_SYNCHPOINT = (SELECT MAX(MAX_COMMITSEQ) FROM ASNCDC.IBMSNAP_RESTART)
                 WHERE CD_OWNER = ? AND CD_TABLE = ?",
                &cd,
            )?;
        }
    }
    Ok(())
}

/// Brings Capture in line with the switches, which were `before` until now.
pub fn adopt_behaviours(transaction: &mut Transaction<'_>, before: Behaviours) -> Result<()> {
    let now = transaction.database.behaviours();
    if now.waits_for_reinit && !before.waits_for_reinit {
        registration::reload(transaction)?;
    }
    if now.cd_new_synchpoint == CdNewSynchpoint::Null {
        transaction.run(
            "UPDATE ASNCDC.IBMSNAP_REGISTER SET CD_NEW_SYNCHPOINT = NULL",
            &[],
        )?;
    }
    Ok(())
}

pub fn set_commit_interval(transaction: &mut Transaction<'_>, milliseconds: i64) {
    let state = &mut transaction.state.capture;
    state.commit_interval_ms = milliseconds;
    state.next_commit_ms = now_ms() + milliseconds;
}
