//! The memory that one fetch fills: an array of values and one of lengths for each column.

use std::ffi::c_void;

use super::codes::{self, CType};

const WORD: usize = size_of::<u64>();

/// Room for a block of rows. It is laid out once and never moves while a statement is bound to it.
#[derive(Default)]
pub(crate) struct Block {
    // Words, so that every array is aligned for the widest type.
    pub(super) memory: Vec<u64>,
    pub(super) arrays: Vec<Option<Arrays>>,
    pub(super) capacity: usize,
    pub(super) rows: usize,
}

/// Where one column's arrays start, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Arrays {
    pub c_type: CType,
    pub stride: usize,
    pub values: usize,
    pub lengths: usize,
}

impl Block {
    /// The driver writes the number of rows fetched into the first word.
    const HEADER: usize = WORD;

    /// Lays out `capacity` rows. A column is its type and its longest value, or `None` if unbound.
    pub(super) fn new(
        mut memory: Vec<u64>,
        columns: &[Option<(CType, usize)>],
        capacity: usize,
    ) -> Self {
        let mut size = Self::HEADER;
        let mut reserve = |bytes: usize| {
            let start = size;
            size += bytes.next_multiple_of(WORD);
            start
        };
        let mut lay_out = |(c_type, longest): (CType, usize)| {
            let stride = Self::stride(c_type, longest);
            let values = reserve(stride * capacity);
            Arrays {
                c_type,
                stride,
                values,
                lengths: reserve(size_of::<i32>() * capacity),
            }
        };
        let arrays = columns
            .iter()
            .map(|column| column.map(&mut lay_out))
            .collect();
        if memory.len() < size / WORD {
            memory = vec![0; size / WORD];
        }
        Self {
            memory,
            arrays,
            capacity,
            rows: 0,
        }
    }

    /// The room that one value takes in its array.
    pub(crate) fn stride(c_type: CType, longest: usize) -> usize {
        match c_type.fixed_size() {
            0 => longest.max(1) + c_type.terminator_size(),
            fixed => fixed,
        }
    }

    /// A pointer for the driver. `as_mut_ptr` makes no reference, so earlier ones stay valid.
    pub(super) fn pointer(&mut self, offset: usize) -> *mut c_void {
        self.memory.as_mut_ptr().wrapping_byte_add(offset).cast()
    }

    /// Takes note of how many rows the fetch that just returned has written.
    pub(super) fn count_rows(&mut self) {
        let written = self
            .bytes()
            .first_chunk()
            .map_or(0, |count| u32::from_ne_bytes(*count));
        self.rows = (written as usize).min(self.capacity);
    }

    /// The number of rows that the last fetch wrote.
    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    /// `None` for a column that is not bound.
    #[inline(always)]
    pub(crate) fn column(&self, column: usize) -> Option<BlockColumn<'_>> {
        let arrays = self.arrays.get(column)?.as_ref()?;
        Some(BlockColumn {
            memory: self.bytes(),
            arrays,
        })
    }

    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        // SAFETY: the words are initialised and any bytes are valid. The driver writes to them only
        // during a fetch, which borrows the statement, and so this block, mutably.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.memory.len() * WORD) }
    }
}

/// One column of a fetched block.
#[derive(Clone, Copy)]
pub(crate) struct BlockColumn<'a> {
    memory: &'a [u8],
    arrays: &'a Arrays,
}

impl<'a> BlockColumn<'a> {
    /// The bytes of a value, or `None` for NULL. A value that did not fit is an error with the
    /// length that the driver gave, since its warning does not say which row it means.
    #[inline(always)]
    pub(crate) fn value(self, row: usize) -> Result<Option<&'a [u8]>, i32> {
        let &Arrays {
            c_type,
            stride,
            values,
            lengths,
        } = self.arrays;
        let length = self
            .memory
            .get(lengths + row * size_of::<i32>()..)
            .and_then(<[u8]>::first_chunk);
        let length = length.map_or(codes::NO_TOTAL, |bytes| i32::from_ne_bytes(*bytes));
        if length == codes::NULL_DATA {
            return Ok(None);
        }
        let size = match c_type.fixed_size() {
            0 => usize::try_from(length)
                .ok()
                .filter(|size| size + c_type.terminator_size() <= stride),
            fixed => Some(fixed),
        };
        let start = values + row * stride;
        size.and_then(|size| self.memory.get(start..start + size))
            .map(Some)
            .ok_or(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_beyond_the_buffer_is_an_error_and_not_a_shorter_value() {
        let mut block = Block::new(Vec::new(), &[Some((CType::Utf8, 7))], 4);
        let lengths = block.arrays[0].unwrap().lengths / WORD;
        let pair =
            |first: i32, second: i32| u64::from(first as u32) | u64::from(second as u32) << 32;
        block.memory[lengths] = pair(7, 8);
        block.memory[lengths + 1] = pair(codes::NULL_DATA, codes::NO_TOTAL);
        let column = block.column(0).unwrap();
        assert_eq!(column.value(0), Ok(Some(&[0; 7][..])));
        assert_eq!(column.value(1), Err(8));
        assert_eq!(column.value(2), Ok(None));
        assert_eq!(column.value(3), Err(codes::NO_TOTAL));
    }
}
