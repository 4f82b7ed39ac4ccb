//! Many tables in one query of the catalog.

use std::collections::BTreeSet;
use std::time::Duration;

use db2stream_model::{Code, Error, Result, TableId, Value};

use crate::Connection;

/// At most two markers each. z/OS limits both their number and the size of their values.
pub(super) const MOST_TABLES: usize = 1000;

/// The schemas and the names of some tables. Each of the names is selected in each of the schemas.
pub(crate) struct Lot<'a> {
    schemas: BTreeSet<&'a str>,
    names: BTreeSet<&'a str>,
}

impl<'a> Lot<'a> {
    pub(crate) fn of(ids: &[&'a TableId]) -> Self {
        Self {
            schemas: ids.iter().map(|id| &*id.schema).collect(),
            names: ids.iter().map(|id| &*id.name).collect(),
        }
    }

    /// A search condition on these two columns, which lead an index of the catalog.
    pub(crate) fn condition(&self, schema: &str, name: &str) -> String {
        let among = |all: &BTreeSet<_>| match all.len() {
            1 => "= ?".to_owned(),
            count => format!("IN ({})", vec!["?"; count].join(", ")),
        };
        let (schemas, names) = (among(&self.schemas), among(&self.names));
        format!("{schema} {schemas} AND {name} {names}")
    }

    pub(crate) fn parameters(&self) -> Vec<Value<'a>> {
        let all = self.schemas.iter().chain(&self.names);
        all.map(|name| Value::Text(name.as_bytes())).collect()
    }
}

impl Connection {
    /// Runs `query` for lots of the tables, waiting for no lock. Returns the tables for which it
    /// fails even alone.
    ///
    /// Db2 may scan the catalog for a lot, and so meet another table's uncommitted DDL. A lot that
    /// fails is therefore split, down to single tables, which are looked up through the index.
    pub(crate) fn query_in_lots<'a>(
        &mut self,
        ids: impl IntoIterator<Item = &'a TableId>,
        mut query: impl FnMut(&mut Self, &[&'a TableId]) -> Result<()>,
    ) -> Result<Vec<(&'a TableId, Error)>> {
        let ids = Vec::from_iter(BTreeSet::from_iter(ids));
        let (mut lots, mut failed) = (Vec::from_iter(ids.chunks(MOST_TABLES)), Vec::new());
        if lots.is_empty() {
            return Ok(failed);
        }
        self.with_short_waits(Duration::ZERO, |connection| {
            while let Some(lot) = lots.pop() {
                let Err(error) = query(connection, lot) else {
                    continue;
                };
                match (error.code(), lot) {
                    (Code::Db2Busy | Code::Failed, [id]) => failed.push((*id, error)),
                    (Code::Db2Busy | Code::Failed, _) => {
                        tracing::debug!(
                            "A catalog query of {} tables is split: {error}",
                            lot.len()
                        );
                        lots.extend(lot.chunks(lot.len().div_ceil(4)));
                    }
                    _ => return Err(error),
                }
            }
            Ok(failed)
        })
    }
}
