//! Some staged rows, by column, in a form that is quick to put into DuckDB's vectors.
//!
//! A column is its length, a bit for each row that is not NULL, and its values as [`values::write`] lays them out.

use std::ops::RangeInclusive;

use super::values;
use super::vector::{Input, Shape};
use crate::model::{Kind, Row};

/// As many as DuckDB's vectors hold.
pub const CHUNK_ROWS: usize = 2048;

type Field<'a> = Option<&'a [u8]>;

/// The fields of some rows, one row after the other. The first of each is its flag.
pub struct Fields<'a> {
    all: Vec<Field<'a>>,
    kinds: &'a [Kind],
}

impl<'a> Fields<'a> {
    /// Takes at most `limit` rows off the start of `bytes`.
    pub fn split(bytes: &mut &'a [u8], kinds: &'a [Kind], limit: usize) -> Option<Self> {
        let mut all = Vec::with_capacity((limit * kinds.len()).min(bytes.len() / 4));
        while all.len() < limit * kinds.len() && !bytes.is_empty() {
            *bytes = Row::split_fields(bytes, kinds.len(), |field| all.push(field))?;
        }
        Some(Self { all, kinds })
    }

    pub fn rows(&self) -> usize {
        self.all.len() / self.kinds.len()
    }

    pub fn column(&self, index: usize) -> impl ExactSizeIterator<Item = Field<'a>> + Clone {
        self.all.chunks_exact(self.kinds.len()).map(move |row| row[index])
    }

    /// Appends them as a chunk. `None` if a value is not of its column's kind.
    pub fn write(&self, out: &mut Vec<u8>) -> Option<()> {
        for (index, &kind) in self.kinds.iter().enumerate() {
            let (start, bits) = (out.len(), out.len() + 4);
            out.resize(bits + self.rows().div_ceil(8), u8::MAX);
            for (row, _) in self.column(index).enumerate().filter(|(_, field)| field.is_none()) {
                out[bits + row / 8] &= !(1 << (row % 8));
            }
            values::write(out, kind, self.column(index))?;
            let length = u32::try_from(out.len() - bits).ok()?;
            out[start..bits].copy_from_slice(&length.to_ne_bytes());
        }
        Some(())
    }
}

/// One column of a chunk.
pub struct Column<'a> {
    kind: Kind,
    rows: usize,
    filled: &'a [u8],
    values: &'a [u8],
}

/// The columns of a chunk that has so many rows.
pub fn columns<'a>(mut chunk: &'a [u8], kinds: &[Kind], rows: usize) -> impl Iterator<Item = Column<'a>> {
    kinds.iter().map_while(move |&kind| {
        let (length, rest) = chunk.split_first_chunk()?;
        let column;
        (column, chunk) = rest.split_at_checked(u32::from_ne_bytes(*length) as usize)?;
        let (filled, values) = column.split_at_checked(rows.div_ceil(8))?;
        Some(Column { kind, rows, filled, values })
    })
}

impl<'a> Column<'a> {
    fn has_nulls(&self) -> bool {
        self.filled.iter().any(|bits| *bits != u8::MAX)
    }

    /// From its lowest value to its highest, as numbers that sort as DuckDB sorts them. `None` with a NULL, and for a
    /// kind that no such number stands for.
    pub fn extent(&self) -> Option<RangeInclusive<i128>> {
        let width = values::sortable_width(self.kind).filter(|_| !self.has_nulls())?;
        let mut numbers = self.values.chunks_exact(width).filter_map(values::read_integer);
        let first = numbers.next()?;
        let (lowest, highest) = numbers.fold((first, first), |(low, high), number| (low.min(number), high.max(number)));
        Some(lowest..=highest)
    }

    /// `None` if the vector is of another type, or too small.
    pub fn fill(&self, vector: &mut Input<'a>) -> Option<()> {
        match values::shape(self.kind) {
            Shape::Fixed(width) => vector.copy(width, self.values),
            Shape::Strings => vector.point_to(values::strings(self.values, self.rows)?),
        }?;
        if self.has_nulls() { vector.keep_only(self.filled) } else { Some(()) }
    }
}
