//! DuckDB's vectors, which hold one column of some rows.

use std::marker::PhantomData;

use super::library::{Api, Handle};

/// `duckdb_string_t` is a length, then either the whole text or its first four bytes and a pointer.
const STRING_BYTES: usize = 16;
const INLINE_BYTES: usize = 12;

/// How the values of a vector lie in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Fixed(usize),
    Strings,
}

impl Shape {
    /// # Safety
    /// `vector` is one of a live chunk.
    unsafe fn of(api: &Api, vector: Handle) -> Self {
        const DECIMAL: u32 = 19;
        let id = unsafe {
            let mut ty = (api.vector_get_column_type)(vector);
            let id = (api.get_type_id)(ty);
            let id = if id == DECIMAL { (api.decimal_internal_type)(ty) } else { id };
            (api.destroy_logical_type)(&mut ty);
            id
        };
        // The numbers are those of `duckdb_type`.
        match id {
            1 => Self::Fixed(1),                     // BOOLEAN
            3 => Self::Fixed(2),                     // SMALLINT
            4 | 10 | 13 => Self::Fixed(4),           // INTEGER, FLOAT, DATE
            5 | 11 | 12 | 14 | 31 => Self::Fixed(8), // BIGINT, DOUBLE, TIMESTAMP, TIME, TIMESTAMPTZ
            16 | 27 => Self::Fixed(16),              // HUGEINT, UUID
            17 | 18 => Self::Strings,                // VARCHAR, BLOB
            _ => Self::Fixed(0),
        }
    }

    fn width(self) -> usize {
        match self {
            Self::Fixed(width) => width,
            Self::Strings => STRING_BYTES,
        }
    }
}

/// A column that is being read.
pub struct Output<'a> {
    shape: Shape,
    data: *const u8,
    /// A bit for each row that is not NULL; null if none is.
    valid: *const u64,
    rows: usize,
    _chunk: PhantomData<&'a ()>,
}

impl<'a> Output<'a> {
    /// # Safety
    /// `vector` is flat, has so many rows, and lives for `'a`.
    pub unsafe fn new(api: &Api, vector: Handle, rows: usize) -> Self {
        unsafe {
            let (data, valid) = ((api.vector_get_data)(vector), (api.vector_get_validity)(vector));
            Self { shape: Shape::of(api, vector), data, valid, rows, _chunk: PhantomData }
        }
    }

    /// A string's bytes, or a number's in the machine's order. `None` is NULL.
    #[inline]
    pub fn get(&self, row: usize) -> Option<&'a [u8]> {
        let width = self.shape.width();
        // SAFETY: the row is within the vector, and the slot of a value that is not NULL is filled.
        unsafe {
            if row >= self.rows || width == 0 {
                return None;
            }
            if !self.valid.is_null() && *self.valid.add(row / 64) & (1 << (row % 64)) == 0 {
                return None;
            }
            let slot = self.data.add(row * width);
            let (start, length) = match self.shape {
                Shape::Fixed(_) => (slot, width),
                Shape::Strings => match slot.cast::<u32>().read() as usize {
                    length if length <= INLINE_BYTES => (slot.add(4), length),
                    length => (slot.add(8).cast::<*const u8>().read(), length),
                },
            };
            Some(std::slice::from_raw_parts(start, length))
        }
    }
}

/// A column that is being filled. Each call gives `None` if the column is of another type, or has no room.
pub struct Input<'v> {
    api: &'static Api,
    vector: Handle,
    shape: Shape,
    data: *mut u8,
    room: usize,
    _strings: PhantomData<&'v [u8]>,
}

impl<'v> Input<'v> {
    /// # Safety
    /// `vector` is one of a chunk that has just been reset, and outlives this.
    pub unsafe fn new(api: &'static Api, vector: Handle) -> Self {
        unsafe {
            let (shape, data, room) = (Shape::of(api, vector), (api.vector_get_data)(vector), (api.vector_size)());
            Self { api, vector, shape, data, room: room as usize, _strings: PhantomData }
        }
    }

    /// Takes numbers of this width.
    pub fn copy(&mut self, width: usize, numbers: &[u8]) -> Option<()> {
        let fits = self.shape == Shape::Fixed(width) && numbers.len() <= self.room * width;
        // SAFETY: the vector has room for them.
        fits.then(|| unsafe { self.data.copy_from_nonoverlapping(numbers.as_ptr(), numbers.len()) })
    }

    /// Takes strings, of which the longer stay where they are.
    pub fn point_to(&mut self, strings: impl Iterator<Item = Option<&'v [u8]>>) -> Option<()> {
        for (row, bytes) in strings.enumerate() {
            let bytes = bytes.filter(|_| self.shape == Shape::Strings && row < self.room)?;
            // SAFETY: the vector has room for this slot, which holds bytes once it is zeroed.
            let slot = unsafe {
                let slot = self.data.cast::<[u8; STRING_BYTES]>().add(row);
                slot.write([0; STRING_BYTES]);
                &mut *slot
            };
            slot[..4].copy_from_slice(&u32::try_from(bytes.len()).ok()?.to_ne_bytes());
            if bytes.len() <= INLINE_BYTES {
                slot[4..4 + bytes.len()].copy_from_slice(bytes);
            } else {
                slot[4..8].copy_from_slice(&bytes[..4]);
                slot[8..8 + size_of::<usize>()].copy_from_slice(&bytes.as_ptr().expose_provenance().to_ne_bytes());
            }
        }
        Some(())
    }

    /// Makes the rows NULL whose bit is not set.
    pub fn keep_only(&mut self, bits: &[u8]) -> Option<()> {
        // SAFETY: the vector's mask has a bit for each row that it has room for.
        (bits.len() * 8 <= self.room).then(|| unsafe {
            (self.api.vector_ensure_validity_writable)(self.vector);
            let mask = (self.api.vector_get_validity)(self.vector);
            for (index, bits) in bits.chunks(8).enumerate() {
                let mut word = [u8::MAX; 8];
                word[..bits.len()].copy_from_slice(bits);
                mask.add(index).write(u64::from_le_bytes(word));
            }
        })
    }
}
