//! `db2stream offsets show|set|reset`.

use db2stream_config::Purpose;
use db2stream_worker::{open_store, set_offset};

use crate::arguments::OffsetsCommand;
use crate::commands::{Outcome, load_one, print};
use crate::signals::shutdown_on_signal;

pub fn execute(command: OffsetsCommand) -> Outcome {
    let shutdown = shutdown_on_signal()?;
    match command {
        OffsetsCommand::Show(files) => {
            let settings = load_one(&files, Purpose::Run)?;
            print(
                open_store(&settings, &shutdown)?
                    .stored_text()?
                    .as_deref()
                    .unwrap_or("null"),
            )
        }
        OffsetsCommand::Set {
            files,
            to,
            accept_gaps,
        } => {
            let settings = load_one(&files, Purpose::Run)?;
            let position = set_offset(&settings, to, accept_gaps, &shutdown)?;
            print(format_args!(
                "Connector {} will continue from {position}.",
                settings.name
            ))
        }
        OffsetsCommand::Reset(files) => {
            let settings = load_one(&files, Purpose::Run)?;
            let store = open_store(&settings, &shutdown)?;
            // Shown so that a reset by mistake can be undone.
            let before = store.stored_text()?.unwrap_or_else(|| "null".into());
            store.replace(None)?;
            print(format_args!(
                "Connector {} will start as if for the first time. Its offset was {before}",
                settings.name
            ))
        }
    }
}
