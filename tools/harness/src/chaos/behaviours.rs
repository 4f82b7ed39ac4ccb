//! How a seed's Db2 answers the questions that docs/internals/simulator.md lists as switches.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::plan::pick;

/// The first value is the simulator's under `--strict`. One that is listed twice is twice as likely.
const SWITCHES: [(&str, &[&str]); 11] = [
    ("unchanged-lob", &["value", "null", "null"]),
    (
        "cd-new-synchpoint",
        &["follows", "follows", "follows", "null", "frozen", "reinit"],
    ),
    ("repeated-capstart", &["ignored", "sets-old-synchpoint"]),
    ("prune-order", &["oldest-first", "any"]),
    ("warm-start-synchpoint", &["kept", "dips"]),
    ("registration", &["at-reinit", "at-reinit", "at-once"]),
    ("uow-rows", &["all", "some"]),
    ("capture-error", &["stops-table", "stops-capture"]),
    ("long-columns", &["captured", "need-clause"]),
    (
        "position-parameters",
        &["any", "any", "any", "any", "bit-data-only"],
    ),
    ("boolean-columns", &["captured", "not-captured"]),
];

#[derive(Clone, Debug, Default)]
pub struct Behaviours {
    /// The switches that have another value than their first.
    pub changed: BTreeMap<&'static str, &'static str>,
    /// With 0, Capture commits each transaction at once.
    pub commit_interval_ms: u32,
}

impl Behaviours {
    pub fn draw(random: &mut Rng) -> Self {
        let draw = |(name, values): (&'static str, &[&'static str])| {
            let value = pick(random, values);
            (value != values[0]).then_some((name, value))
        };
        Self {
            changed: SWITCHES.into_iter().filter_map(draw).collect(),
            commit_interval_ms: pick(random, &[0, 0, 0, 2000]),
        }
    }

    pub fn value(&self, name: &str) -> Option<&'static str> {
        self.changed.get(name).copied()
    }

    /// Whether a commit may still be uncaptured when it returns, with no lag set.
    pub fn delay_capture(&self) -> bool {
        self.commit_interval_ms > 0 || self.value("warm-start-synchpoint").is_some()
    }

    /// Only there is it in doubt whether a position can be bound as VARBINARY.
    pub fn is_zos(&self) -> bool {
        self.value("position-parameters").is_some()
    }

    pub fn flags(&self) -> impl Iterator<Item = String> {
        let switches =
            (self.changed.iter()).map(|(name, value)| format!("--behaviour={name}={value}"));
        switches.chain(self.is_zos().then(|| "--catalog=zos".into()))
    }
}
