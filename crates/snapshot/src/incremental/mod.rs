//! A table read chunk by chunk while changes keep flowing.
//!
//! The caller reads a [`Chunk`], then commits a watermark, and shows the chunk's [`Window`] every
//! change of the table until that watermark has come through Capture. Whatever the chunk saw was
//! committed before the watermark, so by then each of its rows is either current or superseded.

mod plan;
mod window;

pub use plan::{Chunk, ChunkPlan};
pub use window::Window;
