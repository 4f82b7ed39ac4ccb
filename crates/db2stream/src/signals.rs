//! SIGTERM and SIGINT: the first asks for an orderly stop, the second ends the process.

use std::time::{Duration, Instant};

use db2stream_model::{Error, Result, Shutdown};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Signals this close together are one request: `timeout` signals the process and then its group.
const ONE_REQUEST: Duration = Duration::from_millis(500);

pub fn shutdown_on_signal() -> Result<Shutdown> {
    let consequence = "What was sent since the last stored offset will be sent again.";
    shutdown_on(&[SIGTERM, SIGINT], consequence)
}

/// For `selftest`, which must also clean up when its terminal is gone.
pub fn clean_up_on_signal() -> Result<Shutdown> {
    let consequence = "Run this command again with --clean, to remove what is left in Db2.";
    match ignores_hangup() {
        true => shutdown_on(&[SIGTERM, SIGINT], consequence),
        false => shutdown_on(&[SIGTERM, SIGINT, SIGHUP], consequence),
    }
}

/// As under `nohup`, which a handler would undo.
fn ignores_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|it| it.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|it| u64::from_str_radix(it.trim(), 16).ok());
    mask.is_some_and(|it| it & (1 << (SIGHUP - 1)) != 0)
}

fn shutdown_on(signals: &[i32], consequence: &'static str) -> Result<Shutdown> {
    let shutdown = Shutdown::default();
    let requester = shutdown.clone();
    let listen = || {
        let mut signals = Signals::new(signals)?;
        std::thread::Builder::new()
            .name("signals".into())
            .spawn(move || {
                let mut first = None;
                for signal in &mut signals {
                    // A session that ends can send SIGHUP twice, and SIGTERM with it.
                    if signal != SIGHUP
                        && first.get_or_insert_with(Instant::now).elapsed() > ONE_REQUEST
                    {
                        tracing::warn!("Ending at once. {consequence}");
                        signal_hook::low_level::exit(128 + signal);
                    }
                    if !requester.is_requested() {
                        tracing::info!("Stopping.");
                    }
                    requester.request();
                }
            })
    };
    listen().map_err(|error| {
        Error::permanent(
            format!("cannot listen for signals: {error}"),
            "Raise the limit on processes or open files.",
        )
    })?;
    Ok(shutdown)
}
