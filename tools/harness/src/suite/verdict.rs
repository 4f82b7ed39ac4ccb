//! Holds each test's outcome against the list of those that cannot apply.

use anyhow::{Result, anyhow, bail, ensure};
use clap::ValueEnum;

use super::Side;
use super::shard::{Outcome, Report};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    NotApplicable,
    Skipped,
    Failed,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Passed => "ok",
            Self::NotApplicable => "n/a",
            Self::Skipped => "skipped",
            Self::Failed => "FAILED",
        }
    }
}

struct Entry {
    side: Side,
    test: String,
    /// A part of the stack trace, so that the test's earlier checks still count. Several have `|` between.
    fails_at: String,
    reason: String,
}

impl Entry {
    fn explains(&self, trace: &str) -> bool {
        self.fails_at.split('|').any(|part| trace.contains(part))
    }
}

pub struct NotApplicable(Vec<Entry>);

impl NotApplicable {
    pub fn parse(text: &str, tests: &[String]) -> Result<Self> {
        let entry = |line: &str| {
            let fields: Vec<_> = line.split('\t').filter(|it| !it.is_empty()).collect();
            let [side, test, fails_at, reason] = fields[..] else {
                bail!("{line:?} needs a side, a test, where it fails and why, with tabs between");
            };
            ensure!(tests.iter().any(|it| it == test), "there is no test {test}");
            Ok(Entry {
                side: Side::from_str(side, false).map_err(|error| anyhow!(error))?,
                test: test.into(),
                fails_at: fails_at.into(),
                reason: reason.into(),
            })
        };
        let is_entry = |line: &&str| !line.is_empty() && !line.starts_with('#');
        let entries = text.lines().filter(is_entry).map(entry);
        Ok(Self(entries.collect::<Result<_>>()?))
    }

    /// The verdict, and what to say of it.
    pub fn judge(&self, side: Side, report: &Report) -> (Verdict, String) {
        let mut entries = self.0.iter();
        let entry = entries.find(|entry| entry.side == side && entry.test == report.name);
        let first_line = report.detail.lines().next().unwrap_or_default();
        match (report.outcome, entry) {
            (Outcome::Passed, None) => (Verdict::Passed, String::new()),
            (Outcome::Skipped, None) => (Verdict::Skipped, first_line.into()),
            (Outcome::Failed, None) => (Verdict::Failed, excerpt(&report.detail)),
            (Outcome::Failed, Some(entry)) if entry.explains(&report.detail) => {
                (Verdict::NotApplicable, entry.reason.clone())
            }
            (Outcome::Failed, Some(Entry { fails_at, .. })) => {
                let excerpt = excerpt(&report.detail);
                let why = format!("It is listed as failing at {fails_at}, but:\n{excerpt}");
                (Verdict::Failed, why)
            }
            (Outcome::Passed | Outcome::Skipped, Some(_)) => {
                let why = "It is listed as not applicable, and no longer fails.";
                (Verdict::Failed, why.into())
            }
        }
    }
}

/// A stack trace's messages, and its frames in Debezium's tests.
fn excerpt(trace: &str) -> String {
    let matters = |line: &&str| {
        let is_frame = line.starts_with("at ") || line.starts_with("... ");
        !line.is_empty() && (!is_frame || line.starts_with("at io.debezium."))
    };
    let lines = trace.lines().map(str::trim).filter(matters).take(16);
    let lines: Vec<_> = lines.map(|line| format!("{line:.220}")).collect();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = "# A comment.\n\ndb2stream\tA.listed\tA.java:5)|A.java:7)\tIt reads JMX.\n";

    fn parse(text: &str) -> Result<NotApplicable> {
        NotApplicable::parse(text, &["A.listed".into(), "A.other".into()])
    }

    #[test]
    fn only_a_listed_test_that_fails_where_the_list_says_is_excused() -> Result<()> {
        use Outcome::{Failed, Passed, Skipped};
        use Side::{Db2stream, Debezium};
        let list = parse(LIST)?;
        for (side, name, outcome, line, expected) in [
            (Db2stream, "A.listed", Failed, 7, Verdict::NotApplicable),
            (Db2stream, "A.listed", Failed, 70, Verdict::Failed),
            (Db2stream, "A.listed", Passed, 7, Verdict::Failed),
            (Db2stream, "A.listed", Skipped, 7, Verdict::Failed),
            (Debezium, "A.listed", Failed, 7, Verdict::Failed),
            (Debezium, "A.listed", Passed, 7, Verdict::Passed),
            (Db2stream, "A.other", Failed, 7, Verdict::Failed),
            (Db2stream, "A.other", Passed, 7, Verdict::Passed),
            (Db2stream, "A.other", Skipped, 7, Verdict::Skipped),
        ] {
            let report = Report {
                name: name.into(),
                outcome,
                detail: format!("AssertionError\n\tat io.debezium.A.test(A.java:{line})\n"),
                seconds: 0,
            };
            assert_eq!(list.judge(side, &report).0, expected, "{side} {name}");
        }
        Ok(())
    }

    #[test]
    fn an_entry_needs_a_known_side_and_test_and_a_reason() {
        for (right, wrong) in [("db2stream", "x"), ("listed", "x"), ("It reads JMX.", "")] {
            assert!(parse(&LIST.replace(right, wrong)).is_err(), "{right}");
        }
    }

    #[test]
    fn the_docs_name_each_listed_test() {
        let docs = include_str!("../../../../docs/internals/suite.md");
        let list = include_str!("../../../../scripts/suite/not-applicable.tsv");
        let entries = list.lines().filter(|line| !line.starts_with('#'));
        let tests = entries.filter_map(|line| line.split('\t').nth(1)?.split_once('.'));
        let methods: Vec<_> = tests.map(|(_, method)| format!("`{method}`")).collect();
        assert!(!methods.is_empty());
        for method in methods {
            assert!(
                docs.contains(&method),
                "docs/internals/suite.md lacks {method}"
            );
        }
    }
}
