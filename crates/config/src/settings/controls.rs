use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use db2stream_model::Lsn;
use jiff::Timestamp;

#[derive(Clone, Debug, Default)]
pub struct ControlSettings {
    /// `start.position`; with `None` the snapshot mode decides.
    pub start: Option<StartPosition>,
    /// `None` lets any permanent error stop the connector.
    pub quarantine: Option<QuarantineSettings>,
    pub restart: RestartSettings,
    /// `metrics.change.tables.interval.ms`; `None` never measures them.
    pub change_tables_interval: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RestartSettings {
    /// `auto.restart.enabled`; with `None` the error decides.
    pub enabled: Option<bool>,
    /// `auto.restart.max.restarts`.
    pub limit: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct QuarantineSettings {
    pub retry_interval: Option<Duration>,
}

/// Where reading begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartPosition {
    /// A snapshot, then changes.
    Full,
    /// New changes only.
    Tail,
    /// The oldest change that the CD tables hold.
    Head,
    /// The commit after this one.
    After(Lsn),
    /// The first commit made at this time or later.
    Since(Timestamp),
}

impl FromStr for StartPosition {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let commit = Lsn::parse(text).filter(|commit| matches!(commit.as_bytes().len(), 10 | 16));
        match text.to_ascii_lowercase().as_str() {
            "full" => Ok(Self::Full),
            "tail" => Ok(Self::Tail),
            "head" => Ok(Self::Head),
            _ => (commit.map(Self::After))
                .or_else(|| text.parse().ok().map(Self::Since))
                .ok_or(
                    "write full, tail, head, an LSN of 20 or 32 hex digits with or without colons, \
                     or a time with its zone, such as 2026-03-01T08:00:00Z or 2026-03-01T09:00:00+01:00",
                ),
        }
    }
}

impl fmt::Display for StartPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => f.write_str("full"),
            Self::Tail => f.write_str("tail"),
            Self::Head => f.write_str("head"),
            Self::After(commit) => commit.fmt(f),
            Self::Since(time) => time.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_needs_its_zone_and_an_lsn_its_whole_width() {
        let parse = |text: &str| text.parse::<StartPosition>();
        assert_eq!(
            parse("2026-03-01 09:00:00+01:00"),
            parse("2026-03-01T08:00:00Z")
        );
        assert_eq!(
            parse("00000000:00000000:00ff"),
            Ok(StartPosition::After(Lsn::new(255)))
        );
        assert_eq!(parse("HEAD"), Ok(StartPosition::Head));
        for text in [
            "2026-03-01T08:00:00",
            "2026-03-01",
            "1772352000000",
            "ff",
            "",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
