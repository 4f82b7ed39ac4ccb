//! What saves round trips and compilations: pages of several CD tables in one statement, and queries
//! that stay prepared.

use std::sync::Arc;

use db2stream_config::TableFilter;
use db2stream_db2::SourceTable;
use db2stream_db2::catalog::Definitions;
use db2stream_db2::inspection::is_long;
use db2stream_db2::replication::{
    Bound, ChangeTable, Page, PageLimit, PageRequest, PageStart, PageUnion,
};
use db2stream_model::{Result, Value};

use crate::report::Verdict;
use crate::scratch::CLOCK;
use crate::session::Session;
use crate::setup::gone;

impl Session<'_> {
    /// The connector falls back to single pages when a union fails, so its events would not show that.
    pub(crate) fn compare_pages(
        &mut self,
        names: &[&str],
        start: Bound,
        end: Bound,
    ) -> Result<Verdict> {
        let mut union = PageUnion::default();
        for name in names {
            let table = Arc::new(self.without_large_objects(name)?);
            if PageUnion::suits(&self.connection, &table) {
                union.add(&table);
            }
        }
        if union.tables().next().is_none() {
            return Ok(Verdict::Skipped("here each table is paged alone".into()));
        }
        let request = PageRequest {
            start: PageStart::AfterCommit(start.commit),
            last: None,
            limit: PageLimit {
                rows: 8,
                bytes: usize::MAX,
            },
        };
        let mut pages = Vec::from_iter(union.tables().map(|_| Some((request, Page::default()))));
        union.read_pages(&mut self.connection, (request.limit.rows, end), &mut pages)?;
        let mut differing = 0;
        for (table, (_, together)) in union.tables().zip(pages.iter().flatten()) {
            let mut alone = Page::default();
            table.read_page(&mut self.connection, request, end, &mut alone)?;
            differing += usize::from(contents(together) != contents(&alone));
        }
        Ok(Verdict::compare(
            format!("{differing} differing pages"),
            "0 differing pages",
        ))
    }

    fn without_large_objects(&mut self, name: &str) -> Result<ChangeTable> {
        let (id, definitions) = (self.scratch.id(name), Definitions::default());
        let registration = self.registration(name)?.ok_or_else(|| gone(&id))?;
        let connection = &mut self.connection;
        let source =
            SourceTable::load(connection, &definitions, &id, &TableFilter::default(), None)?;
        let mut source = source.ok_or_else(|| gone(&id))?;
        source.read_columns.retain(|&at| {
            let data_type = source.table.columns[at].data_type;
            !data_type.is_large_object() && !is_long(data_type)
        });
        ChangeTable::load(connection, &definitions, &registration, &source)
    }

    /// With the description from before the ALTER, the driver would cut the value.
    pub(crate) fn query_across_alter(&mut self) -> Result<Verdict> {
        let (table, value) = (self.scratch.name(CLOCK), "x".repeat(200));
        let query = format!("SELECT TYPE FROM {table} WHERE ID = 'wide' FOR READ ONLY WITH CS");
        self.connection.query(&query, &[])?;
        self.execute(&format!(
            "ALTER TABLE {table} ALTER COLUMN TYPE SET DATA TYPE VARCHAR(200)"
        ))?;
        self.execute(&format!(
            "INSERT INTO {table} (ID, TYPE) VALUES ('wide', '{value}')"
        ))?;
        let rows = self.connection.query(&query, &[])?;
        let is_whole = rows
            .iter()
            .map(|it| it.get(0))
            .eq([Value::Text(value.as_bytes())]);
        Ok(Verdict::compare(is_whole, true))
    }
}

fn contents(page: &Page) -> Vec<impl PartialEq> {
    let rows = (0..).map_while(|at| page.row(at));
    Vec::from_iter(rows.map(|it| {
        (
            it.commit,
            it.intent,
            it.operation,
            Vec::from_iter(it.values.values()),
        )
    }))
}
