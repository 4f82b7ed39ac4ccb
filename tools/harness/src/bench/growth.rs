//! How time and memory grow with the number of tables, for `make scale`.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::case::{Case, Load, Mode};
use super::cluster::Cluster;
use super::options::Connector;
use super::testbed::Testbed;
use super::workload::Backlog;

/// A run with so few tables shows what a process costs before any work.
const BASE_TABLES: usize = 5;
const STEP: usize = 10;
/// Equal runs differ by this factor, and short ones by the amounts below.
const SPREAD: f64 = 1.25;
const NOISE: Cost = [0.3, 0.1, 2.0];
const FIGURES: [&str; 3] = ["time", "CPU time", "memory"];
const PHASES: [(&str, Mode); 2] = [
    ("a backlog in", Mode::Streaming),
    ("a snapshot of", Mode::Snapshot),
];

/// Seconds, CPU seconds and peak MB.
type Cost = [f64; 3];

/// Measures a tenth of the tables and all of them. `report` gets each run's title, tables, records and cost.
pub fn run(
    tables: usize,
    changes_per_table: u64,
    mut report: impl FnMut(&str, usize, u64, Cost) -> Result<()>,
) -> Result<()> {
    let (cluster, options, mut costs) = (Cluster::near()?, Connector::default(), Vec::new());
    let sizes = [BASE_TABLES, tables / STEP, tables];
    ensure!(
        sizes[1] > BASE_TABLES,
        "a tenth of the tables must be more than {BASE_TABLES}"
    );
    for tables in sizes {
        let load = Load {
            tables,
            partitions: 1,
            events: tables as u64 * changes_per_table,
            rows_per_transaction: 10,
            ..Load::USUAL
        };
        let mut backlog = Backlog::load(&cluster, &load)?;
        let cases =
            PHASES.map(|(title, mode)| Case::json(&format!("{title} {tables} tables"), load, mode));
        let mut topics = None;
        for case in &cases {
            let mut testbed = Testbed::new(case, &cluster, &mut backlog, &options)?;
            testbed.topics = topics;
            let (run, _) = testbed.db2stream(Duration::MAX)?;
            topics = testbed.topics.take();
            let events = testbed.expected.events as f64;
            let cost = [
                events / run.events_per_second,
                run.cpu_seconds_per_million * events / 1e6,
                run.peak_rss_mb,
            ];
            report(&case.name, tables, testbed.expected.records, cost)?;
            costs.push(cost);
        }
    }
    let mut faster = Vec::new();
    for (at, (title, _)) in PHASES.iter().enumerate() {
        let costs = [0, 1, 2].map(|size| costs[size * PHASES.len() + at]);
        faster.extend(
            outgrowing(sizes, costs).map(|figure| format!("the {figure} of {title} many tables")),
        );
    }
    ensure!(
        faster.is_empty(),
        "these grow faster than the work: {}",
        faster.join("; ")
    );
    Ok(())
}

/// The figures of which a table beyond the base takes more among many tables than among few.
fn outgrowing(
    sizes: [usize; 3],
    [base, few, many]: [Cost; 3],
) -> impl Iterator<Item = &'static str> {
    let work = (sizes[2] - sizes[0]) as f64 / (sizes[1] - sizes[0]) as f64;
    let is_faster =
        move |&at: &usize| many[at] - base[at] > SPREAD * work * (few[at] - base[at] + NOISE[at]);
    (0..FIGURES.len()).filter(is_faster).map(|at| FIGURES[at])
}

#[cfg(test)]
mod tests {
    #[test]
    fn fixed_costs_hide_no_growth() {
        let costs = [[1.0, 1.0, 80.0], [3.0, 3.0, 100.0], [21.0, 41.0, 480.0]];
        let faster = Vec::from_iter(super::outgrowing([5, 1000, 10_000], costs));
        assert_eq!(faster, ["CPU time", "memory"]);
    }
}
