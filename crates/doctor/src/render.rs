//! Reports as text for people, and as JSON for scripts.

use std::fmt;

use serde_json::{Map, Value, json};
use strum::VariantArray;

use crate::finding::{Check, Finding, Severity};
use crate::report::{Report, counted};

/// The text stays readable with thousands of tables. The JSON has everything.
const MOST_SUBJECTS: usize = 10;
const MOST_COMMANDS: usize = 30;
const MOST_FINDINGS: usize = 20;
/// A remedy with more SQL than this would hide the other findings.
const MOST_SQL_BYTES: usize = 400;

pub fn to_json(reports: &[Report]) -> Value {
    json!({
        "passed": reports.iter().all(Report::passed),
        "connectors": reports.iter().map(Report::to_json).collect::<Vec<_>>(),
    })
}

impl Report {
    fn status(&self, check: Check) -> String {
        match self.findings_of(check).first() {
            Some(worst) => worst.severity.to_string(),
            None if self.completed.contains_key(&check) => "ok".into(),
            None => "skipped".into(),
        }
    }

    fn to_json(&self) -> Value {
        let (mut checks, mut findings) = (Map::new(), Vec::new());
        for &check in Check::VARIANTS {
            let summary = json!({"status": self.status(check), "seen": self.completed.get(&check)});
            checks.insert(check.to_string(), summary);
            findings.extend(self.findings_of(check).into_iter().map(|finding| {
                let settings = finding.settings.iter();
                json!({
                    "check": check.to_string(),
                    "severity": finding.severity.to_string(),
                    "message": finding.message,
                    "subjects": finding.subjects,
                    "remedy": finding.remedy,
                    "sql": finding.sql,
                    "settings": Map::from_iter(settings.map(|(key, value)| (key.clone(), json!(value)))),
                    "commands": finding.commands,
                })
            }));
        }
        json!({"name": self.connector, "passed": self.passed(), "checks": checks, "findings": findings, "tables": self.tables})
    }
}

impl Report {
    /// For people. `has_all_sql` also shows every finding, since any may have SQL.
    pub fn text(&self, has_all_sql: bool) -> impl fmt::Display {
        fmt::from_fn(move |f| self.write(has_all_sql, f))
    }

    fn write(&self, has_all_sql: bool, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let most_findings = if has_all_sql {
            usize::MAX
        } else {
            MOST_FINDINGS
        };
        writeln!(f, "Connector {}", one_line(&self.connector))?;
        for &check in Check::VARIANTS {
            let seen = one_line(self.completed.get(&check).map_or("", String::as_str));
            let line = format!("  {:8} {check:14} {seen}", self.status(check));
            writeln!(f, "{}", line.trim_end())?;
        }
        for &check in Check::VARIANTS {
            let findings = self.findings_of(check);
            for finding in findings.iter().take(most_findings) {
                write!(f, "\n{} ({check}): ", finding.severity)?;
                write_finding(finding, has_all_sql, f)?;
            }
            write_rest(f, findings.len(), most_findings, "finding")?;
        }
        let errors = counted(self.count(Severity::Error), "error");
        write!(
            f,
            "\n{errors}, {}",
            counted(self.count(Severity::Warning), "warning")
        )
    }
}

fn write_finding(finding: &Finding, has_all_sql: bool, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    writeln!(f, "{}.", one_line(&finding.message))?;
    if !finding.subjects.is_empty() {
        let (shown, rest) = finding
            .subjects
            .split_at(finding.subjects.len().min(MOST_SUBJECTS));
        let more = (!rest.is_empty()).then(|| format!(" and {} more", rest.len()));
        writeln!(
            f,
            "  Concerns {}{}.",
            one_line(&shown.join(", ")),
            more.unwrap_or_default()
        )?;
    }
    writeln!(f, "  {}", one_line(&finding.remedy))?;
    // All or none, since a part of the statements would leave a table half set up.
    if has_all_sql || finding.sql.iter().map(String::len).sum::<usize>() <= MOST_SQL_BYTES {
        // Only the first line is indented: a line break may lie inside a name.
        for statement in &finding.sql {
            writeln!(f, "    {statement};")?;
        }
    } else {
        let statements = counted(finding.sql.len(), "SQL statement");
        writeln!(f, "    -- {statements}, which --sql prints")?;
    }
    for (key, value) in &finding.settings {
        writeln!(f, "    {key}={}", one_line(value))?;
    }
    for command in finding.commands.iter().take(MOST_COMMANDS) {
        writeln!(f, "    $ {command}")?;
    }
    write_rest(f, finding.commands.len(), MOST_COMMANDS, "command")
}

fn write_rest(f: &mut fmt::Formatter<'_>, all: usize, shown: usize, thing: &str) -> fmt::Result {
    match all.saturating_sub(shown) {
        0 => Ok(()),
        rest => writeln!(
            f,
            "    -- and {}, which --json lists",
            counted(rest, &format!("more {thing}"))
        ),
    }
}

/// Keeps a name from ending a line or a SQL comment, and from steering a terminal.
pub(crate) fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}') {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}
