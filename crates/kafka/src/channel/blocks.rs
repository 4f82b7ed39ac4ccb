//! A queue of bytes in blocks of one size.
//!
//! With an allocation for each waiting record, thousands of topics scatter the heap, and every
//! allocation of librdkafka's then misses the cache.

use std::collections::VecDeque;

const BLOCK_BYTES: usize = 4 << 10;

#[derive(Default)]
pub(super) struct Blocks {
    blocks: VecDeque<Vec<u8>>,
    /// Of the first block.
    taken: usize,
}

impl Blocks {
    pub fn push(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            match self.blocks.back_mut().filter(|it| it.len() < BLOCK_BYTES) {
                Some(last) => {
                    let fitting;
                    (fitting, bytes) = bytes.split_at(bytes.len().min(BLOCK_BYTES - last.len()));
                    last.extend_from_slice(fitting);
                }
                None => self.blocks.push_back(Vec::with_capacity(BLOCK_BYTES)),
            }
        }
    }

    /// Moves the first `length` bytes to the end of `into`.
    pub fn take(&mut self, mut length: usize, into: &mut Vec<u8>) {
        into.reserve(length);
        while length > 0
            && let Some(first) = self.blocks.front()
        {
            let part = &first[self.taken..first.len().min(self.taken + length)];
            into.extend_from_slice(part);
            length -= part.len();
            self.taken += part.len();
            if self.taken == first.len() {
                self.blocks.pop_front();
                self.taken = 0;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_come_back_in_order_whatever_the_lengths() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut blocks, mut pushed, mut taken) = (Blocks::default(), Vec::new(), Vec::new());
            for _ in 0..40 {
                let length =
                    [0, 1, BLOCK_BYTES, random.usize(..3 * BLOCK_BYTES)][random.usize(..4)];
                if random.bool() {
                    let mut bytes = vec![0; length];
                    random.fill(&mut bytes);
                    blocks.push(&bytes);
                    pushed.extend(bytes);
                } else {
                    let end = pushed.len().min(taken.len() + length);
                    blocks.take(end - taken.len(), &mut taken);
                    assert!(taken == pushed[..end], "seed {seed}");
                }
            }
            blocks.take(pushed.len() - taken.len(), &mut taken);
            assert!(taken == pushed && blocks.blocks.is_empty(), "seed {seed}");
        }
    }
}
