//! A table read chunk by chunk while changes keep flowing.
//!
//! The caller reads chunks by a [`ChunkPlan`], puts their rows into [`HeldRows`], and shows that every
//! change of the table. Once Capture has passed the moment of a read, all that the read saw has come
//! through as well, so each of its rows is either current or superseded. The reading goes on meanwhile.

mod held;
mod plan;
mod spill;
mod window;

pub use held::HeldRows;
pub use plan::{ChunkEnd, ChunkPlan};
pub use window::Window;
