//! The columns by which a table may be cut into chunks.

use db2stream_config::ConnectorSettings;
use db2stream_db2::SourceTable;
use db2stream_model::Result;

/// Where a chunk ends is stored in Kafka, and can be notified and logged. So only columns that no
/// setting hides may say it.
pub fn public_columns(settings: &ConnectorSettings, source: &SourceTable) -> Result<Vec<usize>> {
    db2stream_format::public_columns(settings, &source.table, &source.record_key)
}
