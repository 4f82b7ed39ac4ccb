//! The rows that mark one window in the signal table, as Debezium writes them.

use db2stream_config::Watermarking;
use db2stream_db2::Connection;
use db2stream_model::{Error, Result, Table};
use jiff::Timestamp;

pub(super) const OPEN: &str = "snapshot-window-open";
pub(super) const CLOSE: &str = "snapshot-window-close";

/// Its id is new, so no watermark of an earlier window, run or connector can close it.
pub(super) struct Watermarks {
    open_id: String,
    close_id: String,
    opened: Timestamp,
    strategy: Watermarking,
}

impl Watermarks {
    pub(super) fn open(
        connection: &mut Connection,
        table: &Table,
        strategy: Watermarking,
    ) -> Result<Self> {
        let (id, opened) = (crate::unique_id(), Timestamp::now());
        let open_id = format!("{id}-open");
        let data = format!(r#"{{"openWindowTimestamp": "{opened}"}}"#);
        (connection.insert_signal(table, [&open_id, OPEN, &data])).map_err(writing(table))?;
        Ok(Self {
            open_id,
            close_id: format!("{id}-close"),
            opened,
            strategy,
        })
    }

    pub(super) fn close(&mut self, connection: &mut Connection, table: &Table) -> Result<()> {
        if self.strategy == Watermarking::InsertDelete
            && (connection.delete_signal(table, &self.open_id)).map_err(writing(table))?
        {
            return Ok(());
        }
        // If somebody else has deleted the row, that may have been before the chunk was read.
        self.strategy = Watermarking::InsertInsert;
        let data = format!(
            r#"{{"openWindowTimestamp": "{}", "closeWindowTimestamp": "{}"}}"#,
            self.opened,
            Timestamp::now()
        );
        (connection.insert_signal(table, [&self.close_id, CLOSE, &data])).map_err(writing(table))
    }

    pub(super) fn is_closed_by(&self, id: &str, is_delete: bool) -> bool {
        match self.strategy {
            Watermarking::InsertInsert => !is_delete && id == self.close_id,
            Watermarking::InsertDelete => is_delete && id == self.open_id,
        }
    }
}

fn writing(table: &Table) -> impl Fn(Error) -> Error {
    |error| error.context(format!("cannot write a watermark to {}", table.id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_last_watermark_closes_a_window() {
        let closers = |strategy| {
            let watermarks = Watermarks {
                open_id: "new-open".into(),
                close_id: "new-close".into(),
                opened: Timestamp::UNIX_EPOCH,
                strategy,
            };
            let ids = ["old-open", "old-close", "new-open", "new-close"].into_iter();
            let rows = ids.flat_map(|id| [(id, false), (id, true)]);
            Vec::from_iter(rows.filter(|&(id, is_delete)| watermarks.is_closed_by(id, is_delete)))
        };
        assert_eq!(closers(Watermarking::InsertInsert), [("new-close", false)]);
        assert_eq!(closers(Watermarking::InsertDelete), [("new-open", true)]);
    }
}
