//! How the memory for pages is divided among a window's CD tables.

use db2stream_db2::replication::PageLimit;

/// What the pages of all tables are sized to hold together, and what one may hold alone.
const PLANNED_BYTES: usize = 20 << 20;
const ONE_PAGE_BYTES: usize = 4 << 20;
/// With less for each table, pages would be so short that the statements grow faster than the rows.
const LEAST_BYTES_PER_TABLE: usize = 16 << 10;
const TYPICAL_ROW_BYTES: usize = 256;

pub(super) struct PageBudget {
    most_rows: usize,
    planned_bytes: usize,
    /// The tables that have rows left, and the bytes of all their pages so far.
    pub tables: usize,
    pub read_bytes: usize,
    /// What the pages hold now.
    pub held_bytes: usize,
}

impl PageBudget {
    pub(super) fn new(most_rows: usize, tables: usize) -> Self {
        Self {
            most_rows,
            planned_bytes: PLANNED_BYTES.max(tables * LEAST_BYTES_PER_TABLE),
            tables,
            read_bytes: 0,
            held_bytes: 0,
        }
    }

    /// A page has room for two rows of any size. Beyond this, large pages are dropped and read again.
    pub(super) fn most_bytes(&self) -> usize {
        self.planned_bytes + ONE_PAGE_BYTES
    }

    pub(super) fn equal_share(&self) -> usize {
        self.planned_bytes / self.tables.max(1)
    }

    /// For a table of which so much has been read. Half of the memory is divided equally, and half by
    /// that. Row limits are powers of two, so that Db2 has few variants of a statement to compile.
    pub(super) fn limit(&self, read_bytes: usize, row_bytes: Option<usize>) -> PageLimit {
        let bytes = match read_bytes {
            0 => self.equal_share(),
            own => {
                let share = own as f64 / self.read_bytes.max(own) as f64;
                (self.equal_share() + (self.planned_bytes as f64 * share) as usize) / 2
            }
        };
        let bytes = bytes.min(ONE_PAGE_BYTES);
        let fitting = bytes / row_bytes.unwrap_or(TYPICAL_ROW_BYTES).max(1);
        PageLimit {
            rows: self.most_rows.min(1 << fitting.max(2).ilog2()),
            bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn budget(tables: usize, read_bytes: usize) -> PageBudget {
        PageBudget {
            read_bytes,
            ..PageBudget::new(2000, tables)
        }
    }

    #[test]
    fn the_row_limit_follows_the_width_of_the_last_page() {
        let rows = |row_bytes| budget(1, 0).limit(0, row_bytes).rows;
        let widths = [None, Some(300), Some(3600), Some(5000), Some(9 << 20)];
        assert_eq!(widths.map(rows), [2000, 2000, 1024, 512, 2]);
    }

    #[test]
    fn a_table_with_much_of_the_backlog_gets_long_pages_within_the_budget() {
        let budget = budget(1000, 10_000_000 + 999 * 1000);
        let [busy, other] = [10_000_000, 1000].map(|read| budget.limit(read, Some(200)));
        assert_eq!([busy.rows, other.rows], [2000, 32]);
        assert!(busy.bytes + 999 * other.bytes <= PLANNED_BYTES);
    }

    #[test]
    fn pages_do_not_shrink_beyond_a_thousand_tables() {
        let rows = |tables| budget(tables, 0).limit(0, None).rows;
        assert_eq!([250, 1000, 10_000].map(rows), [256, 64, 64]);
    }
}
