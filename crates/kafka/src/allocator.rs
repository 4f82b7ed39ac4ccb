//! Keeps glibc from returning each batch's buffers to the kernel, only to page them in again.

use std::hint::black_box;

/// More than librdkafka takes to build and compress one batch of the default size.
const KEPT_BYTES: usize = 4 << 20;

/// Once a mapped block has been freed, glibc maps only larger ones and trims only beyond twice its
/// size; see "dynamic mmap threshold" in mallopt(3). The block is never touched.
pub fn keep_batch_buffers() {
    drop(black_box(Vec::<u8>::with_capacity(KEPT_BYTES)));
}
