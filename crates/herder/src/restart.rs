//! Whether and when a connector that has failed starts again by itself.

use std::time::Duration;

use db2stream_config::{ConnectorSettings, KeyMap, RestartSettings, Secret};
use db2stream_model::{Backoff, Error, Restart, Result, Shutdown};

const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// For a connector whose settings cannot be read.
const USUAL_FIRST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(900);
/// After a run of this length, restarts are counted and spaced as if there had been none.
pub(crate) const STABLE_RUN: Duration = LONGEST_WAIT;

/// The automatic restarts in a row that have led to a run.
#[derive(Clone, Default)]
pub(crate) struct Restarts(Option<Backoff>);

pub(crate) struct PendingRestart {
    /// With this one.
    pub restarts: Restarts,
    /// Whether a worker that has nothing else to do waits for it. Otherwise the process ends, and
    /// its supervisor starts it again.
    pub keeps_worker_up: bool,
    condition: Condition,
}

enum Condition {
    After(Duration),
    /// The secrets that were refused, and the time between two readings.
    SecretsOtherThan(Vec<Secret>, Duration),
}

/// What is known of a run that has failed.
pub(crate) struct Failure<'a> {
    pub error: &'a Error,
    pub lasted: Duration,
    pub keys: &'a KeyMap,
    /// `None` if reading them is what failed.
    pub settings: Option<&'a ConnectorSettings>,
    pub has_secret_files: bool,
}

impl Restarts {
    pub fn count(&self) -> u32 {
        self.0.as_ref().map_or(0, Backoff::failures)
    }

    /// `None` if the connector stays failed.
    pub fn after(self, failure: &Failure<'_>) -> Option<PendingRestart> {
        let (RestartSettings { enabled, limit }, first_wait) = failure.restart_settings();
        let (restart, is_enabled) = (failure.error.restart(), enabled == Some(true));
        let is_wanted = match restart {
            Restart::WithBackoff | Restart::WithNewSecrets => enabled != Some(false),
            Restart::IfEnabled => is_enabled,
            Restart::Never => false,
        };
        let earlier = self.0.filter(|_| failure.lasted < STABLE_RUN);
        let mut backoff =
            earlier.unwrap_or_else(|| Backoff::new(first_wait, LONGEST_WAIT).with_limit(limit));
        let wait = backoff.next_wait().filter(|_| is_wanted)?;
        let needs_secrets = restart == Restart::WithNewSecrets;
        Some(PendingRestart {
            restarts: Self(Some(backoff)),
            keeps_worker_up: is_enabled || needs_secrets && failure.has_secret_files,
            condition: match failure.settings.filter(|_| needs_secrets) {
                Some(settings) => Condition::SecretsOtherThan(settings.secrets(), first_wait),
                None => Condition::After(wait),
            },
        })
    }
}

impl Failure<'_> {
    /// Also the first wait.
    fn restart_settings(&self) -> (RestartSettings, Duration) {
        let Some(settings) = self.settings else {
            let key = |name| self.keys.get(name).map(|text| text.trim().to_lowercase());
            let written = RestartSettings {
                enabled: key("auto.restart.enabled").and_then(|text| text.parse().ok()),
                limit: key("auto.restart.max.restarts").and_then(|text| text.parse().ok()),
            };
            return (written, USUAL_FIRST_WAIT);
        };
        let mut restart = settings.controls.restart;
        // Whoever limits the retries wants a connector that gives up.
        if restart.enabled.is_none() {
            restart.limit = restart.limit.or(settings.retry.max_retries);
        }
        (restart, settings.retry.wait.max(SHORTEST_WAIT))
    }
}

impl PendingRestart {
    /// Returns when the restart is due. `read_secrets` gives `None` while they cannot be read.
    pub fn wait(
        &self,
        stop: &Shutdown,
        read_secrets: impl Fn() -> Option<Vec<Secret>>,
    ) -> Result<()> {
        match &self.condition {
            Condition::After(wait) => stop.sleep(*wait),
            Condition::SecretsOtherThan(refused, interval) => {
                stop.sleep(SHORTEST_WAIT)?;
                while read_secrets().is_none_or(|secrets| secrets == *refused) {
                    stop.sleep(*interval)?;
                }
                Ok(())
            }
        }
    }

    /// A sentence for the log and the status.
    pub fn announcement(&self) -> String {
        match self.condition {
            Condition::After(wait) => {
                format!("It starts again by itself after {} s.", wait.as_secs())
            }
            Condition::SecretsOtherThan(..) => "It starts again by itself when its secrets have \
                 changed. Until then no login is tried, so that no account gets locked."
                .into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use db2stream_model::Code;

    use super::*;

    /// The waits in seconds after up to nine failures in a row, with 0 for new secrets.
    fn waits(pairs: &[(&str, &str)], code: Code, lasted: Duration) -> Vec<u64> {
        let failure = Failure {
            error: &Error::new(code, "", ""),
            lasted,
            keys: &KeyMap::new(),
            settings: Some(&ConnectorSettings::from_pairs(pairs).unwrap()),
            has_secret_files: false,
        };
        let first = Restarts::default().after(&failure);
        let all = std::iter::successors(first, |last| last.restarts.clone().after(&failure));
        let seconds = |pending: PendingRestart| match pending.condition {
            Condition::After(wait) => wait.as_secs(),
            Condition::SecretsOtherThan(..) => 0,
        };
        all.take(9).map(seconds).collect()
    }

    #[test]
    fn the_error_and_the_settings_decide() {
        let (on, off) = (
            ("auto.restart.enabled", "true"),
            ("auto.restart.enabled", "false"),
        );
        let (twice, one_retry) = (
            ("auto.restart.max.restarts", "2"),
            ("errors.max.retries", "1"),
        );
        let endless = [10, 20, 40, 80, 160, 320, 640, 900, 900];
        let cases: [(&[_], _, &[u64]); 10] = [
            (&[], Code::NotGranted, &endless),
            (&[], Code::Gap, &[]),
            (&[one_retry], Code::RetriesExhausted, &[]),
            (&[one_retry], Code::Failed, &[10]),
            (&[on, one_retry], Code::RetriesExhausted, &endless),
            (&[on, twice], Code::Gap, &[10, 20]),
            (&[on], Code::Fenced, &[]),
            (&[on], Code::LoginRefused, &[0; 9]),
            (&[off], Code::LoginRefused, &[]),
            (&[off], Code::Failed, &[]),
        ];
        for (pairs, code, expected) in cases {
            assert_eq!(
                waits(pairs, code, Duration::ZERO),
                expected,
                "{pairs:?} {code:?}"
            );
        }
        assert_eq!(waits(&[twice], Code::Failed, STABLE_RUN), [10; 9]);
    }
}
