//! Some staged rows, by column, in a form that is quick to put into DuckDB's vectors.
//!
//! A chunk starts with a byte for each row's flag. A column is its length, a bit for each row that is not NULL, and
//! its values as [`values::write`] lays them out.

use std::ops::RangeInclusive;

use super::values::{self, Field};
use super::vector::{Input, Shape};
use crate::model::{Flag, Kind, Row, split_field};

/// As many as DuckDB's vectors hold.
pub const CHUNK_ROWS: usize = 2048;
const LENGTH_BYTES: usize = size_of::<u32>();

/// The flags and the fields of some rows, by column.
pub struct Fields<'a> {
    flags: Vec<u8>,
    columns: Vec<(Kind, Vec<Field<'a>>)>,
}

impl<'a> Fields<'a> {
    /// Takes at most `limit` rows off the start of `bytes`.
    pub fn split(bytes: &mut &'a [u8], kinds: &[Kind], limit: usize) -> Option<Self> {
        let most = limit.min(bytes.len() / (size_of::<i32>() * (kinds.len() + 1)));
        let mut columns: Vec<_> = kinds.iter().map(|&kind| (kind, Vec::with_capacity(most))).collect();
        let (mut flags, mut rest) = (Vec::with_capacity(most), *bytes);
        while flags.len() < limit && !rest.is_empty() {
            let (Some(&[flag @ ..0x80]), body) = Row::split_mark(rest, kinds.len())? else { return None };
            flags.push(flag);
            rest = body;
            for (_, fields) in &mut columns {
                let field;
                (field, rest) = split_field(rest)?;
                fields.push(field);
            }
        }
        *bytes = rest;
        Some(Self { flags, columns })
    }

    pub fn rows(&self) -> usize {
        self.flags.len()
    }

    pub fn has_deletions(&self) -> bool {
        self.flags.chunks(1).any(|flag| flag != Flag::Upsert.as_str().as_bytes())
    }

    /// Appends them as a chunk. `None` if a value is not of its column's kind.
    pub fn write(&self, out: &mut Vec<u8>) -> Option<()> {
        out.extend_from_slice(&self.flags);
        for (kind, fields) in &self.columns {
            let start = out.len();
            out.extend_from_slice(&[0; LENGTH_BYTES]);
            let (whole, rest) = fields.as_chunks::<8>();
            out.extend(whole.iter().map(|eight| filled_bits(eight)));
            out.extend((!rest.is_empty()).then(|| filled_bits(rest)));
            values::write(out, *kind, fields)?;
            let length = u32::try_from(out.len() - start - LENGTH_BYTES).ok()?;
            out[start..][..LENGTH_BYTES].copy_from_slice(&length.to_ne_bytes());
        }
        Some(())
    }
}

/// A bit for each of up to eight fields, which is clear for a NULL.
#[inline]
fn filled_bits(fields: &[Field<'_>]) -> u8 {
    !fields.iter().rfold(0, |nulls, field| nulls << 1 | u8::from(field.is_none()))
}

/// Fills each vector with its column of a chunk that has so many rows. Number 0 is that of the flags.
pub fn fill<'a>(chunk: &'a [u8], kinds: &[Kind], rows: usize, vectors: &mut [(usize, Input<'a>)]) -> Option<()> {
    let columns: Vec<_> = columns(chunk, kinds, rows).collect();
    vectors.iter_mut().try_for_each(|(number, vector)| match number.checked_sub(1) {
        Some(index) => columns.get(index)?.fill(vector),
        None => vector.point_to(chunk.get(..rows)?.chunks(1).map(Some)),
    })
}

/// One column of a chunk.
pub struct Column<'a> {
    kind: Kind,
    rows: usize,
    filled: &'a [u8],
    values: &'a [u8],
}

/// The columns of a chunk that has so many rows.
pub fn columns<'a>(chunk: &'a [u8], kinds: &[Kind], rows: usize) -> impl Iterator<Item = Column<'a>> {
    let mut chunk = chunk.get(rows..).unwrap_or_default();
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
    fn fill(&self, vector: &mut Input<'a>) -> Option<()> {
        match values::shape(self.kind) {
            Shape::Fixed(width) => vector.copy(width, self.values),
            Shape::Strings => vector.point_to(values::strings(self.values, self.rows)?),
        }?;
        if self.has_nulls() { vector.keep_only(self.filled) } else { Some(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{RowBuilder, Value};

    #[test]
    fn only_a_null_clears_its_bit_and_only_a_flag_makes_a_deletion() {
        for (flag, null_row, expected) in
            [(Flag::Upsert, 1, [0b1111_1101, 0xFF]), (Flag::Delete, 9, [0xFF, 0b1111_1101])]
        {
            let mut rows = RowBuilder::default();
            for row in 0..10 {
                rows.start(if row == 5 { flag } else { Flag::Upsert }, 1);
                rows.push(Kind::Int32, if row == null_row { Value::Null } else { Value::Int(row) });
            }
            let (batch, mut chunk) = (rows.take(), Vec::new());
            let fields = Fields::split(&mut &batch.bytes[..], &[Kind::Int32], CHUNK_ROWS).unwrap();
            fields.write(&mut chunk).unwrap();
            assert_eq!(columns(&chunk, &[Kind::Int32], 10).next().unwrap().filled, expected);
            assert_eq!(fields.has_deletions(), flag == Flag::Delete);
        }
    }
}
