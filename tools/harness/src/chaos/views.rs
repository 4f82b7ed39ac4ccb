//! Row filters and targets: what each set of topics is to show of the workload.

use integration_tests::Pipeline;

use super::bank::{ACCOUNTS, SCHEMA};
use super::history::{Change, History, Row};
use super::plan::{Plan, PlantedBug};

/// A predicate as Db2 evaluates it, and as the checker does.
#[derive(Clone, Copy, Debug)]
pub struct Filter {
    table: &'static str,
    sql: &'static str,
    keeps: fn(&Row) -> bool,
}

/// Each payment of interest takes half of the accounts across this.
const UNEVEN: Filter = Filter {
    table: ACCOUNTS,
    sql: "AMOUNT - AMOUNT / 4 * 4 <> 0",
    keeps: |row| number(row, "AMOUNT") % 4 != 0,
};
const RICH: Filter = Filter {
    table: ACCOUNTS,
    sql: "AMOUNT >= 4000",
    keeps: |row| number(row, "AMOUNT") >= 4000,
};
/// Key changes take rows across this.
const BRANCH: Filter = Filter {
    table: ACCOUNTS,
    sql: "ID - ID / 3 * 3 <> 0",
    keeps: |row| number(row, "ID") % 3 != 0,
};

fn number(row: &Row, column: &str) -> i64 {
    row[column].as_i64().unwrap_or_default()
}

/// The tables' own topics, or those of a target.
#[derive(Clone, Debug, Default)]
pub struct View {
    pub target: Option<&'static str>,
    filters: Vec<Filter>,
    excluded_column: Option<&'static str>,
}

impl View {
    pub fn all_of(plan: &Plan) -> Vec<Self> {
        let own = Self {
            filters: plan.has_row_filter.then_some(UNEVEN).into_iter().collect(),
            ..Self::default()
        };
        let target = |name, filter, excluded_column| Self {
            target: Some(name),
            filters: [&own.filters[..], &[filter]].concat(),
            excluded_column,
        };
        let targets = [
            target("rich", RICH, None),
            target("branch", BRANCH, Some("MEMO")),
        ];
        let targets = targets.into_iter().filter(|_| plan.has_targets);
        [own].into_iter().chain(targets).collect()
    }

    pub fn has(&self, table: &str) -> bool {
        self.target.is_none() || table == ACCOUNTS
    }

    pub fn topic(&self, pipeline: &Pipeline, table: &str) -> String {
        match self.target {
            None => pipeline.topic(table),
            Some(target) => format!("{}.{target}.{SCHEMA}.{table}", pipeline.name),
        }
    }

    /// What goes before a table's name in messages and file names.
    pub fn label(&self) -> String {
        self.target
            .map_or_else(String::new, |target| format!("{target}."))
    }

    /// The history that a database with only this view's rows and columns would have had.
    pub fn project(&self, history: &History) -> History {
        let mut projected = history.clone();
        projected.tables.retain(|table, _| self.has(table));
        if self.target.is_some() {
            projected.other_reports.clear();
        }
        for (table, keys) in &mut projected.tables {
            for changes in keys.values_mut() {
                *changes = self.project_key(table, changes);
            }
        }
        projected
    }

    fn project_key(&self, table: &str, changes: &[Change]) -> Vec<Change> {
        let show = |image: &Option<Row>| {
            let mut filters = self.filters.iter().filter(|filter| filter.table == table);
            let mut row = image
                .clone()
                .filter(|row| filters.all(|filter| (filter.keeps)(row)))?;
            row.retain(|column, _| Some(column.as_str()) != self.excluded_column);
            Some(row)
        };
        let (mut projected, mut moved_in) = (Vec::new(), None);
        for change in changes {
            if change.before.is_none() {
                moved_in = change.is_move.then_some(change.transaction);
            }
            let (before, after) = (show(&change.before), show(&change.after));
            if before.is_some() || after.is_some() {
                projected.push(Change {
                    transaction: change.transaction,
                    // A row may take its key out of sight, and come into view afterwards.
                    is_move: before.is_none() && moved_in == Some(change.transaction),
                    before,
                    after,
                });
            }
        }
        projected
    }
}

pub fn configure(plan: &Plan, pipeline: &mut Pipeline) {
    let (connector, accounts) = (&mut pipeline.connector, format!("{SCHEMA}.{ACCOUNTS}"));
    if plan.has_row_filter && plan.planted_bug != Some(PlantedBug::NoRowFilter) {
        connector
            .set("row.filter.tables", &accounts)
            .set(&format!("row.filter.tables.{accounts}"), UNEVEN.sql);
    }
    if plan.has_targets {
        let rich = match plan.planted_bug {
            Some(PlantedBug::NarrowTarget) => "AMOUNT >= 6000",
            _ => RICH.sql,
        };
        connector
            .set("targets", "rich,branch")
            .set("targets.rich.table.include.list", &accounts)
            .set("targets.rich.row.filter", rich)
            .set("targets.branch.table.include.list", &accounts)
            .set("targets.branch.row.filter", BRANCH.sql)
            .set(
                "targets.branch.column.exclude.list",
                format!("{accounts}.MEMO"),
            );
    }
}
