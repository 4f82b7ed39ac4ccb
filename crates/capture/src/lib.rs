//! Turns CD tables into one ordered stream of changes.
//!
//! - The bound is read first; each CD table is then paged up to it with closed cursors, so memory
//!   and handles stay bounded whatever the backlog, transaction size or table count.
//! - Changes leave in (COMMITSEQ, INTENTSEQ) order across all tables.
//! - A checkpoint follows a whole change, and is handed on only after a check, made after the
//!   reading, that nothing past the previous one has vanished.
//! - The position moves only when a checkpoint is handed on, so after any error the same
//!   [`Capture`] goes on with a new connection, and neither repeats nor skips.

mod assembly;
mod capture;
mod commit_times;
mod evidence;
mod examination;
mod gap;
mod guard;
mod holdback;
mod idle;
mod key_shifts;
mod large_objects;
mod merge;
mod pairing;
mod parking;
mod progress;
mod retention;
mod roster;
mod spill_map;
mod watch;
mod window;
mod witnesses;

pub use capture::Capture;
pub use examination::{Examined, Gaps};
pub use parking::Hold;
pub use retention::Loss;
pub use watch::OnGap;
