//! Queries about the state of replication that reading changes does not need. All only read.

mod growth;
mod pruning;

use std::collections::HashMap;
use std::time::Duration;

use db2stream_config::Platform;
use db2stream_model::{DataType, Result, TableId};

use crate::catalog;
use crate::setup::Encoding;
use crate::sql::{COMMITTED, integer, name, table_at};
use crate::{Connection, qualified};
pub use growth::change_tables_span_ns;
pub use pruning::{PruneSet, Subscription, count_up_to, subscriptions};

/// Why Capture records nothing of a table, whatever is set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    ColumnOrganized,
    Boolean,
}

impl Obstacle {
    pub fn text(self) -> &'static str {
        match self {
            Self::ColumnOrganized => "Capture cannot read the changes of a column-organized table",
            Self::Boolean => {
                "before Db2 12.1, Capture records nothing for a table with a BOOLEAN column"
            }
        }
    }
}

/// False on LUW before version 12. Of later ones, nothing is known to the contrary.
pub fn captures_booleans(connection: &Connection) -> Result<bool> {
    let version = connection.server_version()?;
    let major = version
        .split('.')
        .next()
        .and_then(|it| it.parse::<u32>().ok());
    Ok(connection.platform() == Platform::Zos || major.is_none_or(|major| major >= 12))
}

/// Whether LUW logs its values for Capture only with INCLUDE LONGVAR COLUMNS.
pub fn is_long(data_type: DataType) -> bool {
    use DataType::{LongVarChar, LongVarCharForBitData, LongVarGraphic};
    matches!(
        data_type,
        LongVarChar | LongVarCharForBitData | LongVarGraphic
    )
}

/// What the catalog says of a table, as far as capturing it goes.
#[derive(Clone, Copy, Debug)]
pub struct TableFacts {
    /// Whether it has DATA CAPTURE CHANGES.
    pub is_logged: bool,
    /// Whether that has INCLUDE LONGVAR COLUMNS.
    pub logs_long_columns: bool,
    /// Capture cannot read the changes of a column-organized table.
    pub is_column_organized: bool,
    pub encoding: Option<Encoding>,
}

/// Every ordinary table, in one query.
pub fn table_facts(connection: &mut Connection) -> Result<HashMap<TableId, TableFacts>> {
    let platform = connection.platform();
    let storage = match platform {
        Platform::Luw => "TABLEORG",
        Platform::Zos => "ENCODING_SCHEME",
    };
    let mut all = HashMap::new();
    catalog::list_tables(connection, &format!(", DATACAPTURE, {storage}"), |row| {
        let storage = name(row, 3);
        let facts = TableFacts {
            is_logged: !matches!(name(row, 2).as_str(), "N" | ""),
            logs_long_columns: name(row, 2) == "L",
            is_column_organized: platform == Platform::Luw && storage == "C",
            encoding: match (platform, storage.as_str()) {
                (Platform::Zos, "E") => Some(Encoding::Ebcdic),
                (Platform::Zos, "A") => Some(Encoding::Ascii),
                (Platform::Zos, "U") => Some(Encoding::Unicode),
                _ => None,
            },
        };
        all.insert(table_at(row, 0), facts);
        Ok(())
    })?;
    Ok(all)
}

/// The bytes of a log position, from the catalog. `None` if the schema has no register.
pub fn position_width(connection: &mut Connection, control_schema: &str) -> Result<Option<usize>> {
    let register = TableId::new(control_schema, "IBMSNAP_REGISTER");
    let columns = catalog::table(connection, &register)?.map(|table| table.columns);
    Ok(columns
        .into_iter()
        .flatten()
        .find_map(|column| match column.data_type {
            DataType::CharForBitData(width) | DataType::VarCharForBitData(width)
                if column.name == "SYNCHPOINT" =>
            {
                Some(width as usize)
            }
            _ => None,
        }))
}

/// The longest that a healthy Capture leaves SYNCHTIME alone, by its row in IBMSNAP_CAPPARMS.
pub fn capture_cycle(
    connection: &mut Connection,
    control_schema: &str,
) -> Result<Option<Duration>> {
    let table = qualified(&TableId::new(control_schema, "IBMSNAP_CAPPARMS"));
    let sql = format!("SELECT COMMIT_INTERVAL, SLEEP_INTERVAL FROM {table} {COMMITTED}");
    let rows = connection.query(&sql, &[])?;
    let seconds = (rows.iter().next()).and_then(|row| Some(integer(row, 0)? + integer(row, 1)?));
    Ok(seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs())))
}

/// The newest error in IBMSNAP_CAPTRACE.
pub fn last_capture_error(
    connection: &mut Connection,
    control_schema: &str,
) -> Result<Option<String>> {
    let table = qualified(&TableId::new(control_schema, "IBMSNAP_CAPTRACE"));
    let sql = format!(
        "SELECT CHAR(TRACE_TIME), DESCRIPTION FROM {table} WHERE OPERATION = 'ERROR' \
         ORDER BY TRACE_TIME DESC FETCH FIRST 1 ROWS ONLY {COMMITTED}"
    );
    let rows = connection.query(&sql, &[])?;
    Ok((rows.iter().next()).map(|row| format!("{} {}", name(row, 0), name(row, 1))))
}
