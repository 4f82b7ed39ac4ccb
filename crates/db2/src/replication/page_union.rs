//! Pages of several CD tables in one statement: a UNION ALL with a branch for each.
//!
//! Tables share a result column only where that changes no value, and have NULL in the others. The
//! text does not depend on which tables are wanted, so that Db2 compiles it once. The others get an
//! empty range.

use std::sync::Arc;

use db2stream_config::Platform;
use db2stream_model::{DataType, Error, Lsn, Result, Value};

use super::page::Appender;
use super::{Bound, ChangeTable, Page, PageLimit, PageRequest, PageStart};
use crate::inspection::is_long;
use crate::sql::COMMITTED;
use crate::{Connection, Layout};

const MOST_TABLES: usize = 16;
/// The driver spends time on each NULL of a row.
const MOST_COLUMNS: usize = 64;
const LONGEST_VARCHAR: u32 = 4000;

#[derive(Default)]
pub struct PageUnion {
    branches: Vec<Branch>,
    /// Of the result columns after the first, which is the branch's number.
    types: Vec<DataType>,
}

struct Branch {
    table: Arc<ChangeTable>,
    /// For each column that the table selects, its place in `types`.
    places: Vec<usize>,
    layout: Layout,
}

impl PageUnion {
    /// On z/OS tables can differ in their encoding, which a union would convert.
    pub fn suits(connection: &Connection, table: &ChangeTable) -> bool {
        let is_plain = |&data_type: &DataType| match data_type {
            DataType::VarChar(length) => length <= LONGEST_VARCHAR,
            _ => !data_type.is_large_object() && !is_long(data_type),
        };
        let fit = |types: &Vec<_>| types.len() <= MOST_COLUMNS && types.iter().all(is_plain);
        let has_row_filter = table.form.unsure.is_some();
        connection.platform() != Platform::Zos
            && !table.is_view
            && !has_row_filter
            && table.selected_types.as_ref().is_some_and(fit)
    }

    /// Adds a table that [suits](Self::suits), and returns whether there was room for it.
    pub fn add(&mut self, table: &Arc<ChangeTable>) -> bool {
        if self.branches.len() == MOST_TABLES {
            return false;
        }
        let (mut types, mut places) = (self.types.clone(), Vec::new());
        for &own in table.selected_types.iter().flatten() {
            let shared = |(place, &other): (usize, &DataType)| match (own, other) {
                _ if places.contains(&place) => None,
                (DataType::VarChar(one), DataType::VarChar(other)) => {
                    Some((place, DataType::VarChar(one.max(other))))
                }
                _ => (own == other).then_some((place, own)),
            };
            match types.iter().enumerate().find_map(shared) {
                Some((place, common)) => {
                    types[place] = common;
                    places.push(place);
                }
                None => {
                    places.push(types.len());
                    types.push(own);
                }
            }
        }
        if types.len() > MOST_COLUMNS {
            return false;
        }
        let in_result = |source: &Option<usize>| Some(places.get((*source)?)? + 1);
        let layout = table.layout.iter().map(in_result).collect();
        self.types = types;
        self.branches.push(Branch {
            table: Arc::clone(table),
            places,
            layout,
        });
        true
    }

    /// In the order of their branches.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<ChangeTable>> {
        self.branches.iter().map(|branch| &branch.table)
    }

    /// Appends up to `rows` rows to the page of each branch that has a request, which must not start
    /// within a commit. After an error, which blames no table, the pages are as they were.
    pub fn read_pages(
        &self,
        connection: &mut Connection,
        (rows, bound): (usize, Bound),
        pages: &mut [Option<(PageRequest, Page)>],
    ) -> Result<()> {
        let lengths = Vec::from_iter(pages.iter().flatten().map(|it| it.1.len()));
        self.fill(connection, rows.max(2), bound, pages)
            .map_err(|error| {
                for ((_, page), length) in pages.iter_mut().flatten().zip(lengths) {
                    page.truncate(length);
                }
                error.context(format!(
                    "cannot read {} CD tables together",
                    self.branches.len()
                ))
            })
    }

    fn fill(
        &self,
        connection: &mut Connection,
        rows: usize,
        bound: Bound,
        pages: &mut [Option<(PageRequest, Page)>],
    ) -> Result<()> {
        let (mut ranges, mut appenders) = (Vec::new(), Vec::new());
        for (Branch { table, layout, .. }, wanted) in self.branches.iter().zip(pages) {
            let range = match wanted.as_ref().map(|it| it.0.start) {
                Some(PageStart::AtCommit(commit)) => [commit, bound.commit],
                Some(PageStart::AfterCommit(commit)) if commit < bound.commit => {
                    [Lsn::new(commit.value() + 1), bound.commit]
                }
                Some(PageStart::AfterCommit(_)) | None => [Lsn::new(1), Lsn::ZERO],
                Some(PageStart::WithinCommit { .. }) => return Err(unusable("a range differs")),
            };
            for commit in range {
                ranges.push(table.at_own_width(commit, bound)?);
            }
            appenders.push(
                wanted
                    .as_mut()
                    .map(|(PageRequest { last, limit, .. }, page)| {
                        Appender::new(
                            page,
                            (layout, table.form),
                            *last,
                            PageLimit { rows, ..*limit },
                        )
                    }),
            );
        }
        let parameters = Vec::from_iter(ranges.iter().map(|it| Value::Bytes(it.as_bytes())));
        let mut cursor = connection.open_cursor(&self.sql(rows), &parameters)?;
        // After an ALTER of one table, Db2 would convert the values of the others.
        if !(self.types.iter().zip(1..)).all(|(&wanted, at)| cursor.has_type(at, wanted)) {
            return Err(unusable("a column has another type than the catalog gave"));
        }
        while cursor.advance()? {
            let branch = match cursor.value(Some(0))? {
                Value::Integer(number) => usize::try_from(number).ok(),
                _ => None,
            };
            let appender = branch.and_then(|at| appenders.get_mut(at)?.as_mut());
            (appender.ok_or_else(|| unusable("a row is outside its range"))?).take(&cursor)?;
        }
        // Db2 need not keep a branch's order, and an ORDER BY for all would make it sort.
        if !appenders.iter().flatten().all(|it| it.is_ordered) {
            return Err(unusable("the rows are out of order"));
        }
        appenders.into_iter().flatten().for_each(Appender::finish);
        Ok(())
    }

    fn sql(&self, rows: usize) -> String {
        let nulls = Vec::from_iter(self.types.iter().copied().map(null_of));
        let names = Vec::from_iter((0..self.types.len()).map(|place| format!("C{place}")));
        let branches = self.branches.iter().enumerate().map(|(number, branch)| {
            let mut list = Vec::from_iter(nulls.iter().map(String::as_str));
            let own = Vec::from_iter(branch.places.iter().map(|&place| {
                list[place] = &names[place];
                list[place]
            }));
            let page = (branch.table).page_query(">= ? AND IBMSNAP_COMMITSEQ <= ?", rows);
            let (list, own) = (list.join(", "), own.join(", "));
            format!("SELECT {number}, {list} FROM ({page}) AS T ({own})")
        });
        format!(
            "{} {COMMITTED}",
            Vec::from_iter(branches).join(" UNION ALL ")
        )
    }
}

/// Under a default of CODEUNITS32, a NULL without its units would change how the others are padded.
fn null_of(data_type: DataType) -> String {
    match data_type {
        DataType::Char(length) => format!("CAST(NULL AS CHAR({length} OCTETS))"),
        DataType::VarChar(length) => format!("CAST(NULL AS VARCHAR({length} OCTETS))"),
        DataType::Graphic(length) => format!("CAST(NULL AS GRAPHIC({length} CODEUNITS16))"),
        DataType::VarGraphic(length) => format!("CAST(NULL AS VARGRAPHIC({length} CODEUNITS16))"),
        other => format!("CAST(NULL AS {other})"),
    }
}

fn unusable(why: &str) -> Error {
    Error::permanent(
        why,
        "Nothing needs doing: each table is read by a statement of its own.",
    )
}
