//! The counters behind `provide.transaction.metadata`.

use std::collections::HashMap;
use std::sync::Arc;

use db2stream_model::{Lsn, TransactionProgress};

use crate::value::TableCount;

/// The transaction whose events are being written.
#[derive(Clone, Copy)]
pub(crate) struct Open {
    pub commit: Lsn,
    /// Unknown for a resumed transaction until one of its changes is seen.
    pub time_ns: Option<i64>,
    pub events: u64,
}

pub(crate) struct Transactions {
    open: Option<Open>,
    tables: Vec<TableCounter>,
    by_name: HashMap<Arc<str>, usize>,
    /// The tables of the open transaction, in the order of their first events.
    touched: Vec<usize>,
    /// Debezium lists the tables in the order of one Java `HashMap`, which keeps its grown size.
    buckets: u32,
    listed: Vec<TableCount>,
    order: Vec<(u32, usize)>,
}

struct TableCounter {
    count: TableCount,
    hash: u32,
}

impl Transactions {
    pub fn new() -> Self {
        Self {
            open: None,
            tables: Vec::new(),
            by_name: HashMap::new(),
            touched: Vec::new(),
            buckets: 16,
            listed: Vec::new(),
            order: Vec::new(),
        }
    }

    /// The number under which `SCHEMA.TABLE` is counted.
    pub fn table(&mut self, name: &str) -> usize {
        let name = Arc::from(name);
        *self.by_name.entry(name).or_insert_with_key(|name| {
            let hash = name.encode_utf16().fold(0_u32, |hash, unit| {
                hash.wrapping_mul(31).wrapping_add(unit.into())
            });
            let name = name.clone();
            self.tables.push(TableCounter {
                count: TableCount { name, events: 0 },
                hash: hash ^ (hash >> 16),
            });
            self.tables.len() - 1
        })
    }

    #[inline]
    pub fn open(&self) -> Option<Open> {
        self.open
    }

    /// The events that the commit has had so far: all, and those of the table.
    #[inline]
    pub fn events_before(&self, commit: Lsn, table: usize) -> (u64, u64) {
        match self.open {
            Some(open) if open.commit == commit => (open.events, self.tables[table].count.events),
            _ => (0, 0),
        }
    }

    /// Counts events of the commit, which thereby becomes the open transaction.
    pub fn count(&mut self, commit: Lsn, time_ns: Option<i64>, table: usize, events: u64) {
        if self.open.is_some_and(|open| open.commit != commit) {
            self.close();
        }
        let events_before = self.open.map_or(0, |open| open.events);
        self.open = Some(Open {
            commit,
            time_ns,
            events: events_before.saturating_add(events),
        });
        if self.tables[table].count.events == 0 {
            self.touch(table);
        }
        let count = &mut self.tables[table].count;
        count.events = count.events.saturating_add(events);
    }

    /// A `HashMap` doubles when three quarters full, and below 64 buckets when one has nine keys.
    fn touch(&mut self, table: usize) {
        self.touched.push(table);
        let bucket = |table: usize| self.tables[table].hash % self.buckets;
        let neighbours = self.touched.iter().filter(|t| bucket(**t) == bucket(table));
        if self.buckets < 64 && neighbours.count() > 8 {
            self.buckets *= 2;
        }
        if self.touched.len() > self.buckets as usize / 4 * 3 {
            self.buckets *= 2;
        }
    }

    pub fn close(&mut self) {
        self.open = None;
        for table in self.touched.drain(..) {
            self.tables[table].count.events = 0;
        }
    }

    /// The tables of the open transaction, as its END lists them.
    pub fn listed(&mut self) -> &[TableCount] {
        let buckets = (self.touched.iter()).map(|table| self.tables[*table].hash % self.buckets);
        self.order.clear();
        self.order.extend(buckets.zip(0..));
        self.order.sort_unstable();
        let tables = self.order.iter().map(|(_, place)| self.touched[*place]);
        self.listed.clear();
        self.listed
            .extend(tables.map(|table| self.tables[table].count.clone()));
        &self.listed
    }

    pub fn progress(&self) -> Option<TransactionProgress> {
        let counts = self.touched.iter().map(|table| &self.tables[*table].count);
        Some(TransactionProgress {
            id: self.open?.commit.to_string(),
            events_by_table: counts
                .map(|count| (count.name.to_string(), count.events))
                .collect(),
        })
    }

    pub fn resume(&mut self, progress: &TransactionProgress) {
        self.close();
        let Some(commit) = Lsn::parse(&progress.id) else {
            tracing::warn!(
                "the stored offset's transaction id {:?} is not a commit position; counting anew",
                progress.id
            );
            return;
        };
        self.open = Some(Open {
            commit,
            time_ns: None,
            events: 0,
        });
        for (name, events) in progress.events_by_table.iter().filter(|(_, n)| *n > 0) {
            let table = self.table(name);
            self.count(commit, None, table, *events);
        }
    }
}
