//! What a comparison has found, for people and as JSON.

use std::fmt;

use serde_json::{Value as Json, json};

use crate::compare::{Findings, Kind, Topic, Totals};

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Stale => "stale",
            Self::Extra | Self::OldKey => "extra",
            Self::Unsettled => "unsettled",
            Self::Ambiguous => "ambiguous",
            Self::Unreadable => "unreadable",
            Self::Unwritable => "unwritable",
        }
    }

    /// Why such a key cannot be judged.
    fn doubt(self) -> Option<&'static str> {
        Some(match self {
            Self::Missing | Self::Stale | Self::Extra | Self::OldKey => return None,
            Self::Unsettled => "it kept changing, and never to the row that was read",
            Self::Ambiguous => "several rows have it",
            Self::Unreadable => "its last record is not in the converter's format",
            Self::Unwritable => "its row has a value that cannot be written",
        })
    }
}

impl Findings {
    fn to_json(&self) -> Json {
        let of = |kind: Kind| {
            let keys = self.listed.get(&kind).cloned().unwrap_or_default();
            (
                kind.name().into(),
                json!({"count": self.count(kind), "keys": keys}),
            )
        };
        // The command compares keys by their content, and so finds no old ones.
        let kinds = Kind::ALL.into_iter().filter(|&kind| kind != Kind::OldKey);
        Json::Object(kinds.map(of).collect())
    }

    fn summary(&self) -> String {
        let counts = self.counts.iter();
        let counts = counts.map(|(kind, count)| format!("{count} {}", kind.name()));
        counts.collect::<Vec<_>>().join(", ")
    }

    fn write_keys(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (&kind, keys) in &self.listed {
            let doubt = kind.doubt().map(|doubt| format!(" (not judged: {doubt})"));
            let (name, doubt) = (kind.name(), doubt.unwrap_or_default());
            for key in keys {
                writeln!(f, "  {name:<10} {key}{doubt}")?;
            }
            if let more @ 1.. = self.count(kind) - keys.len() as u64 {
                writeln!(f, "  {name:<10} {more} more{doubt}")?;
            }
        }
        Ok(())
    }
}

/// One topic, or a table for which none could be compared.
#[derive(Default)]
pub(crate) struct TopicReport {
    pub topic: Option<String>,
    pub tables: Vec<String>,
    pub totals: Totals,
    pub found: Findings,
    pub repairs_sent: u64,
    pub after_repair: Option<Findings>,
    /// Why the topic, or a part of it, cannot be judged.
    pub doubts: Vec<String>,
    /// What explains the findings.
    pub notes: Vec<String>,
}

impl TopicReport {
    /// Takes in what is known once the last round is over.
    pub(super) fn set_totals(&mut self, topic: &Topic) {
        self.totals = topic.totals;
        let failure = topic.failure.as_ref();
        (self.doubts).extend(failure.map(|error| format!("The topic cannot be compared: {error}")));
        if let count @ 1.. =
            self.totals.records_without_key + self.totals.records_with_unreadable_key
        {
            (self.doubts).push(format!("{count} records have no key that can be read."));
        }
    }

    fn verdict(&self) -> &'static str {
        let last = self.after_repair.as_ref().unwrap_or(&self.found);
        if last.counts.keys().any(|kind| kind.doubt().is_none()) {
            "differs"
        } else if last.total() > 0 || !self.doubts.is_empty() {
            "not judged"
        } else if self.found.total() > 0 {
            "repaired"
        } else {
            "clean"
        }
    }

    fn is_clean(&self) -> bool {
        matches!(self.verdict(), "clean" | "repaired")
    }
}

/// The outcome for one connector.
pub struct Report {
    pub(crate) connector: String,
    pub(crate) topics: Vec<TopicReport>,
}

impl Report {
    /// Whether every key was judged, and is right now.
    pub fn is_clean(&self) -> bool {
        self.topics.iter().all(TopicReport::is_clean)
    }

    pub fn to_json(&self) -> Json {
        let topics = self.topics.iter().map(|topic| {
            json!({
                "topic": topic.topic,
                "tables": topic.tables,
                "verdict": topic.verdict(),
                "rows": topic.totals.rows,
                "records": topic.totals.records,
                "in_flight": topic.totals.in_flight,
                "found": topic.found.to_json(),
                "repairs_sent": topic.repairs_sent,
                "after_repair": topic.after_repair.as_ref().map(Findings::to_json),
                "not_judged": topic.doubts,
                "notes": topic.notes,
            })
        });
        json!({"connector": self.connector, "clean": self.is_clean(), "topics": Json::from_iter(topics)})
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for topic in &self.topics {
            write!(f, "{}", topic.tables.join(", "))?;
            if let Some(name) = &topic.topic {
                let Totals {
                    rows,
                    records,
                    in_flight,
                    ..
                } = topic.totals;
                write!(
                    f,
                    " -> {name} ({rows} rows, {records} records, {in_flight} keys in flight)"
                )?;
            }
            writeln!(f, ": {}", topic.verdict())?;
            topic.found.write_keys(f)?;
            if let Some(after) = &topic.after_repair {
                let left = if after.total() == 0 {
                    "nothing".into()
                } else {
                    after.summary()
                };
                writeln!(
                    f,
                    "  {} keys were sent for repair. Left: {left}.",
                    topic.repairs_sent
                )?;
                after.write_keys(f)?;
            }
            for remark in topic.doubts.iter().chain(&topic.notes) {
                writeln!(f, "  {remark}")?;
            }
        }
        let clean = self.topics.iter().filter(|topic| topic.is_clean()).count();
        let (name, all) = (&self.connector, self.topics.len());
        writeln!(
            f,
            "Connector {name}: {clean} of {all} topics agree with their tables."
        )
    }
}
