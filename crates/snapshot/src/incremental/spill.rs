//! Blocks of bytes in a temporary file, whose space is used again.
//!
//! Rows are masked only when they are sent, so they are encrypted here, with a key that stays in memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use openssl::symm::{Cipher, decrypt_aead, encrypt_aead};

const PAGE_BYTES: usize = 64 << 10;

pub(super) struct Spill {
    /// It has no name, so not even a killed process leaves it behind.
    file: File,
    key: [u8; 32],
    blocks_written: u64,
    length: u64,
    /// Where pages begin that no block has.
    free_pages: Vec<u64>,
}

pub(super) struct Block {
    pages: Vec<u64>,
    length: usize,
    nonce: [u8; 12],
    tag: [u8; 16],
}

impl Spill {
    pub(super) fn create() -> io::Result<Self> {
        let mut key = [0; 32];
        openssl::rand::rand_bytes(&mut key)?;
        Ok(Self {
            file: tempfile::tempfile()?,
            key,
            blocks_written: 0,
            length: 0,
            free_pages: Vec::new(),
        })
    }

    pub(super) fn put(&mut self, bytes: &[u8]) -> io::Result<Block> {
        self.blocks_written += 1;
        let (mut nonce, mut tag) = ([0; 12], [0; 16]);
        nonce[..8].copy_from_slice(&self.blocks_written.to_le_bytes());
        let cipher = Cipher::aes_256_gcm();
        let encrypted = encrypt_aead(cipher, &self.key, Some(&nonce), &[], bytes, &mut tag)?;
        let mut pages = Vec::new();
        for page in encrypted.chunks(PAGE_BYTES) {
            let start = self.free_pages.pop().unwrap_or(self.length);
            self.length = self.length.max(start + PAGE_BYTES as u64);
            self.file.write_all_at(page, start)?;
            pages.push(start);
        }
        Ok(Block {
            pages,
            length: encrypted.len(),
            nonce,
            tag,
        })
    }

    pub(super) fn take(&mut self, block: Block) -> io::Result<Vec<u8>> {
        let mut encrypted = vec![0; block.length];
        for (page, &start) in encrypted.chunks_mut(PAGE_BYTES).zip(&block.pages) {
            self.file.read_exact_at(page, start)?;
        }
        self.free_pages.extend(block.pages.iter().rev());
        let (cipher, nonce) = (Cipher::aes_256_gcm(), Some(&block.nonce[..]));
        Ok(decrypt_aead(
            cipher,
            &self.key,
            nonce,
            &[],
            &encrypted,
            &block.tag,
        )?)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn blocks_come_back_reuse_their_pages_and_are_not_on_disk_in_clear() {
        let mut spill = Spill::create().unwrap();
        let text = |round: usize| format!("secret-{round} ").repeat(10_000).into_bytes();
        let mut older = spill.put(&text(0)).unwrap();
        for round in 1..10 {
            let newer = spill.put(&text(round)).unwrap();
            let taken = spill.take(std::mem::replace(&mut older, newer));
            assert!(taken.unwrap() == text(round - 1));
        }
        let mut on_disk = Vec::new();
        spill.file.read_to_end(&mut on_disk).unwrap();
        assert_eq!(on_disk.len().div_ceil(PAGE_BYTES), 4);
        assert!(!on_disk.windows(6).any(|it| it == b"secret"));

        spill.file.write_all_at(b"damaged", older.pages[0]).unwrap();
        assert!(spill.take(older).is_err());
    }
}
