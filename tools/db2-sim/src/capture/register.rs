//! Debezium's ADDTABLE and REMOVETABLE procedures.

use super::position_type;
use crate::engine::Transaction;
use crate::error::Result;
use crate::row;
use crate::sql::ast::Name;

fn cd_table_name(source: &Name) -> String {
    format!("CDC_{}_{}", source.schema, source.name)
}

pub fn add_table(transaction: &mut Transaction<'_>, source: &Name) -> Result<()> {
    add_table_as(transaction, source, &cd_table_name(source))
}

pub fn add_table_as(transaction: &mut Transaction<'_>, source: &Name, cd_name: &str) -> Result<()> {
    let (table, cd_table) = (source.quoted(), Name::new("ASNCDC", cd_name).quoted());
    let index = Name::new("ASNCDC", &format!("IX{cd_name}")).quoted();
    let position = format!(
        "CAST('' AS {})",
        position_type(transaction.state.capture.lsn_bytes)
    );
    for sql in [
        format!("ALTER TABLE {table} DATA CAPTURE CHANGES"),
        format!(
            "CREATE TABLE {cd_table} AS (SELECT {position} AS IBMSNAP_COMMITSEQ, {position} AS IBMSNAP_INTENTSEQ,
               CAST('' AS CHAR(1)) AS IBMSNAP_OPERATION, T.* FROM {table} T) WITH NO DATA"
        ),
        format!("CREATE UNIQUE INDEX {index} ON {cd_table} (IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ)"),
    ] {
        transaction.run(&sql, &[])?;
    }
    let (schema, name) = (source.schema.as_str(), source.name.as_str());
    transaction.run(
        "INSERT INTO ASNCDC.IBMSNAP_REGISTER (SOURCE_OWNER, SOURCE_TABLE, CD_TABLE, PHYS_CHANGE_TABLE, CD_OWNER,
           PHYS_CHANGE_OWNER, SOURCE_VIEW_QUAL, GLOBAL_RECORD, SOURCE_STRUCTURE, SOURCE_CONDENSED, SOURCE_COMPLETE,
           DISABLE_REFRESH, ARCH_LEVEL, CONFLICT_LEVEL, CHG_UPD_TO_DEL_INS, CHGONLY, RECAPTURE, OPTION_FLAGS, STATE)
         VALUES (?, ?, ?, ?, 'ASNCDC', 'ASNCDC', 0, 'N', 1, 'Y', 'Y', 0, '0801', '0', 'Y', 'N', 'Y', 'NNNN', 'A')",
        &row![schema, name, cd_name, cd_name],
    )?;
    // Debezium puts quotes into PHYS_CHANGE_TABLE, which is one reason why its tables are never pruned.
    transaction.run(
        "INSERT INTO ASNCDC.IBMSNAP_PRUNCNTL (SOURCE_OWNER, SOURCE_TABLE, TARGET_OWNER, TARGET_TABLE, PHYS_CHANGE_TABLE,
           PHYS_CHANGE_OWNER, TARGET_SERVER, APPLY_QUAL, SET_NAME, SOURCE_VIEW_QUAL, TARGET_STRUCTURE, CNTL_SERVER, CNTL_ALIAS, MAP_ID)
         SELECT ?, ?, ?, ?, ?, 'ASNCDC', 'KAFKA', 'KAFKAQUAL', 'SET001', 0, 8, CURRENT SERVER, CURRENT SERVER,
           COALESCE(MAX(CAST(MAP_ID AS INT)), 0) + 1
         FROM ASNCDC.IBMSNAP_PRUNCNTL",
        &row![schema, name, schema, name, format!("\"{cd_name}\"")],
    )?;
    Ok(())
}

/// Like Debezium's, it passes over whatever is already gone.
pub fn remove_table(transaction: &mut Transaction<'_>, source: &Name) -> Result<()> {
    for control in ["PRUNCNTL", "REGISTER"] {
        let sql = format!(
            "DELETE FROM ASNCDC.IBMSNAP_{control} WHERE SOURCE_OWNER = ? AND SOURCE_TABLE = ?"
        );
        transaction.run(&sql, &row![source.schema.as_str(), source.name.as_str()])?;
    }
    let cd_table = Name::new("ASNCDC", &cd_table_name(source));
    transaction.run(&format!("DROP TABLE IF EXISTS {}", cd_table.quoted()), &[])?;
    if transaction.catalog.tables.contains_key(source) {
        transaction.run(
            &format!("ALTER TABLE {} DATA CAPTURE NONE", source.quoted()),
            &[],
        )?;
    }
    Ok(())
}
