//! SIGTERM and SIGINT: the first asks for an orderly stop, the second ends the process.

use db2stream_model::{Error, Result, Shutdown};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub fn shutdown_on_signal() -> Result<Shutdown> {
    let shutdown = Shutdown::default();
    let requester = shutdown.clone();
    let listen = || {
        let mut signals = Signals::new([SIGTERM, SIGINT])?;
        std::thread::Builder::new().name("signals".into()).spawn(move || {
            for signal in &mut signals {
                if requester.is_requested() {
                    tracing::warn!("Ending at once. What was sent since the last stored offset will be sent again.");
                    signal_hook::low_level::exit(128 + signal);
                }
                tracing::info!("Stopping.");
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
