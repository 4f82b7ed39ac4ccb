//! All that was found out about one connector.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

use db2stream_config::ConnectorSettings;
use db2stream_model::Result;
use serde_json::Value;

use crate::finding::{Check, Finding, Severity};

pub struct Report {
    pub(crate) connector: String,
    has_quarantine: bool,
    /// What each check that was completed has seen.
    pub(crate) completed: BTreeMap<Check, String>,
    pub(crate) findings: Vec<Finding>,
    /// The stored state of each table, as JSON.
    pub(crate) tables: Vec<Value>,
    by_text: HashMap<(Check, Severity, String, String), usize>,
}

impl Report {
    pub(crate) fn new(settings: &ConnectorSettings) -> Self {
        Self {
            connector: settings.name.clone(),
            has_quarantine: settings.controls.quarantine.is_some(),
            completed: BTreeMap::new(),
            findings: Vec::new(),
            tables: Vec::new(),
            by_text: HashMap::new(),
        }
    }

    /// Whether nothing would stop the connector.
    pub fn passed(&self) -> bool {
        self.count(Severity::Error) == 0
    }

    pub fn add(&mut self, mut finding: Finding) {
        if self.has_quarantine && finding.can_be_quarantined && finding.severity == Severity::Error
        {
            finding.severity = Severity::Warning;
            finding.message += "; what is affected would go into quarantine";
        }
        let (message, remedy) = (finding.message.clone(), finding.remedy.clone());
        let text = (finding.check, finding.severity, message, remedy);
        let at = *self.by_text.entry(text).or_insert(self.findings.len());
        let Some(same) = self.findings.get_mut(at) else {
            return self.findings.push(finding);
        };
        same.subjects.extend(finding.subjects);
        same.sql.extend(finding.sql);
        same.settings.extend(finding.settings);
        same.commands.extend(finding.commands);
    }

    /// Runs a check, which says what it has seen. An error that ends it early is its last finding.
    pub(crate) fn run(&mut self, check: Check, run: impl FnOnce(&mut Self) -> Result<String>) {
        match run(self) {
            Ok(seen) => self.complete(check, seen),
            Err(error) => self.add(Finding::of(check, &error)),
        }
    }

    /// The value that further checks need, or else its error as a finding.
    pub(crate) fn require<T>(&mut self, check: Check, outcome: Result<T>) -> Option<T> {
        (outcome.map_err(|error| self.add(Finding::of(check, &error)))).ok()
    }

    pub(crate) fn complete(&mut self, check: Check, seen: impl Into<String>) {
        self.completed.insert(check, seen.into());
    }

    /// Drops what merged findings have said twice.
    pub(crate) fn deduplicate(&mut self) {
        for finding in &mut self.findings {
            keep_first(&mut finding.subjects);
            keep_first(&mut finding.sql);
            keep_first(&mut finding.settings);
            keep_first(&mut finding.commands);
        }
    }

    pub(crate) fn count(&self, severity: Severity) -> usize {
        let findings = self.findings.iter();
        findings
            .filter(|finding| finding.severity == severity)
            .count()
    }

    /// The errors of a check, then its warnings.
    pub(crate) fn findings_of(&self, check: Check) -> Vec<&Finding> {
        let findings = self.findings.iter();
        let mut findings: Vec<_> = findings.filter(|finding| finding.check == check).collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        findings
    }
}

pub(crate) fn keep_first<T: Clone + Eq + Hash>(items: &mut Vec<T>) {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
}

/// Such as `1 table` and `2 tables`.
pub(crate) fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}
