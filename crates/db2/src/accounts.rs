//! Keeps the process from locking a Db2 account: its logins to one account take turns, and the
//! secrets that Db2 has refused are not sent again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use db2stream_config::{DatabaseSettings, Secret};
use db2stream_model::{Error, Result, Shutdown};
use parking_lot::Mutex;

const TURN_POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Host, port and user.
type Account = (String, u16, String);
/// Those since the last login that succeeded.
type Refusals = Arc<Mutex<Vec<Refusal>>>;

static ACCOUNTS: Mutex<BTreeMap<Account, Refusals>> = Mutex::new(BTreeMap::new());

struct Refusal {
    secrets: Vec<Secret>,
    error: Error,
    at: Instant,
}

/// Calls `connect`, unless the same secrets have been refused since the account's last login.
pub(crate) fn log_in<T>(
    settings: &DatabaseSettings,
    shutdown: &Shutdown,
    connect: impl FnOnce() -> Result<T>,
) -> Result<T> {
    in_turn(settings, shutdown, |refusals| {
        let secrets = settings.secrets();
        if let Some(refusal) = refusals.iter().find(|it| it.secrets == secrets) {
            return Err(refusal.error.clone());
        }
        let outcome = connect();
        match &outcome {
            Ok(_) => refusals.clear(),
            Err(error) if error.is_login_refused() => {
                let (error, at) = (error.clone(), Instant::now());
                refusals.push(Refusal { secrets, error, at });
            }
            Err(_) => {}
        }
        outcome
    })?
}

/// Allows one more try of a login that was refused before an operator `asked` for a start.
pub fn forget_refused_login(
    settings: &DatabaseSettings,
    asked: Instant,
    shutdown: &Shutdown,
) -> Result<()> {
    in_turn(settings, shutdown, |refusals| {
        refusals.retain(|refusal| refusal.at >= asked);
    })
}

fn in_turn<T>(
    settings: &DatabaseSettings,
    shutdown: &Shutdown,
    work: impl FnOnce(&mut Vec<Refusal>) -> T,
) -> Result<T> {
    let (host, user) = (settings.host.to_lowercase(), settings.user.to_uppercase());
    let mut accounts = ACCOUNTS.lock();
    let account = Arc::clone(accounts.entry((host, settings.port, user)).or_default());
    drop(accounts);
    loop {
        // A stop must not wait for the logins of other connectors.
        if let Some(mut refusals) = account.try_lock() {
            return Ok(work(&mut refusals));
        }
        shutdown.sleep(TURN_POLL_INTERVAL)?;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    use db2stream_config::ConnectorSettings;
    use db2stream_model::Code;

    use super::*;

    #[test]
    fn refused_secrets_are_sent_once_by_all_threads_until_an_operator_asks() {
        let (tries, shutdown) = (AtomicU32::new(0), Shutdown::default());
        let settings = |password| {
            let pairs = [("database.user", "once"), ("database.password", password)];
            ConnectorSettings::from_pairs(&pairs).unwrap().database
        };
        let is_let_in = |password| {
            let connect = || {
                tries.fetch_add(1, SeqCst);
                (password == "new")
                    .then_some(())
                    .ok_or_else(|| Error::new(Code::LoginRefused, "", ""))
            };
            log_in(&settings(password), &shutdown, connect).is_ok()
        };
        let before = Instant::now();
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert!(!is_let_in("old")));
            }
        });
        forget_refused_login(&settings("old"), before, &shutdown).unwrap();
        assert_eq!((is_let_in("old"), tries.load(SeqCst)), (false, 1));
        forget_refused_login(&settings("old"), Instant::now(), &shutdown).unwrap();
        assert_eq!((is_let_in("old"), tries.load(SeqCst)), (false, 2));
        assert!(!is_let_in("older") && !is_let_in("old"));
        assert_eq!((is_let_in("new"), tries.load(SeqCst)), (true, 4));
        // A later rotation may bring an earlier password back.
        assert_eq!((is_let_in("old"), tries.load(SeqCst)), (false, 5));
    }
}
