//! Rows and hashes that may outgrow memory, kept in unnamed temporary files.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::model::{Batch, BatchSender, Error, Result, Row, RowBuilder};

/// A file that is made at the first write.
#[derive(Default)]
struct Scratch {
    file: Option<File>,
    length: u64,
}

/// Where some bytes are in a scratch file.
#[derive(Clone, Copy)]
pub struct Extent {
    offset: u64,
    length: usize,
}

fn scratch_error(error: std::io::Error) -> Error {
    Error::rejected(format!("cannot use a temporary file in {}: {error}", std::env::temp_dir().display()))
        .help("make room there, or set TMPDIR to another folder")
}

impl Scratch {
    fn append(&mut self, bytes: &[u8]) -> Result<Extent> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile().map_err(scratch_error)?),
        };
        file.write_all_at(bytes, self.length).map_err(scratch_error)?;
        let extent = Extent { offset: self.length, length: bytes.len() };
        self.length += bytes.len() as u64;
        Ok(extent)
    }

    fn read_onto(&self, extent: Extent, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        out.resize(start + extent.length, 0);
        self.read(extent.offset, &mut out[start..])
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.file.iter().try_for_each(|file| file.read_exact_at(out, offset)).map_err(scratch_error)
    }
}

/// Below this, the bytes of a [`ByteFile`] wait in memory.
const TAIL_BYTES: usize = 128 * 1024;

/// Runs of bytes, each of which can be read any number of times.
#[derive(Default)]
pub struct ByteFile {
    scratch: Scratch,
    tail: Vec<u8>,
}

impl ByteFile {
    /// Keeps what `write` adds to the vector.
    pub fn append<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<T>) -> Result<(Extent, T)> {
        let start = self.tail.len();
        let value = write(&mut self.tail)?;
        let extent = Extent { offset: self.scratch.length + start as u64, length: self.tail.len() - start };
        if self.tail.len() >= TAIL_BYTES {
            self.scratch.append(&self.tail)?;
            self.tail.clear();
            self.tail.shrink_to(8 * TAIL_BYTES);
        }
        Ok((extent, value))
    }

    pub fn read<'a>(&'a self, extent: Extent, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        if let Some(start) = extent.offset.checked_sub(self.scratch.length) {
            return Ok(&self.tail[start as usize..][..extent.length]);
        }
        buffer.resize(extent.length, 0);
        self.scratch.read(extent.offset, buffer).map(|()| &buffer[..])
    }
}

/// Rows in the order of their arrival, which can be read any number of times.
#[derive(Default)]
pub struct RowFile {
    scratch: Scratch,
    batches: Vec<Extent>,
    tail: RowBuilder,
}

/// A place between two rows of a [`RowFile`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    batch: usize,
    byte: usize,
}

impl RowFile {
    /// Where the next row is built.
    pub fn builder(&mut self) -> Result<&mut RowBuilder> {
        if self.tail.is_full() {
            self.batches.push(self.scratch.append(&self.tail.take().bytes)?);
        }
        Ok(&mut self.tail)
    }

    pub fn append(&mut self, other: Self) -> Result<()> {
        if self.is_empty() {
            *self = other;
            return Ok(());
        }
        other.take_from(Cursor::default(), |row| self.builder().map(|own| own.push_row(row)).map(|()| true)).map(drop)
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty() && self.tail.is_empty()
    }

    pub fn batch(&self, index: usize) -> Result<Option<Batch>> {
        let Some(&extent) = self.batches.get(index) else {
            return Ok((index == self.batches.len()).then(|| self.tail.to_batch()));
        };
        let mut bytes = Vec::new();
        self.scratch.read_onto(extent, &mut bytes)?;
        Ok(Some(Batch { bytes: bytes.into(), fresh: false }))
    }

    pub async fn send(&self, to: &BatchSender) -> Result<()> {
        for index in 0..=self.batches.len() {
            to.send(self.batch(index)?.unwrap_or_default()).await?;
        }
        Ok(())
    }

    /// Offers the rows from `cursor` on until `take` declines one. Returns where that one is, or `None` at the end.
    pub fn take_from(
        &self,
        mut cursor: Cursor,
        mut take: impl FnMut(Row<'_>) -> Result<bool>,
    ) -> Result<Option<Cursor>> {
        while let Some(batch) = self.batch(cursor.batch)? {
            for row in (Batch { bytes: batch.bytes.slice(cursor.byte..), ..batch }).rows() {
                if !take(row)? {
                    return Ok(Some(cursor));
                }
                cursor.byte += row.as_bytes().len();
            }
            cursor = Cursor { batch: cursor.batch + 1, byte: 0 };
        }
        Ok(None)
    }
}

const BUCKETS: usize = 256;
const BLOCK_BYTES: usize = 16 * 1024;
/// A larger bucket is spread again instead of being sorted in memory.
const SORT_BYTES: usize = 8 * 1024 * 1024;
/// By then a large bucket holds one hash, which no spreading parts.
const DEEPEST: u32 = 3;
const HEADER_BYTES: usize = 20;

/// The entries of one hash.
pub type Group<'a> = [(u128, &'a [u8])];

/// Entries that are to be grouped by their hash.
pub struct Spill {
    scratch: Scratch,
    buckets: Vec<Bucket>,
    depth: u32,
}

#[derive(Clone, Default)]
struct Bucket {
    blocks: Vec<Extent>,
    tail: Vec<u8>,
}

impl Default for Spill {
    fn default() -> Self {
        Self { scratch: Scratch::default(), buckets: vec![Bucket::default(); BUCKETS], depth: 0 }
    }
}

fn entries(mut bytes: &[u8]) -> impl Iterator<Item = (u128, &[u8])> {
    std::iter::from_fn(move || {
        let (hash, rest) = bytes.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let entry;
        (entry, bytes) = rest.split_at_checked(u32::from_ne_bytes(*length) as usize)?;
        Some((u128::from_ne_bytes(*hash), entry))
    })
}

impl Spill {
    pub fn push(&mut self, hash: u128, entry: &[u8]) -> Result<()> {
        let bucket = &mut self.buckets[(hash >> (8 * self.depth)) as usize % BUCKETS];
        if bucket.tail.len() + HEADER_BYTES + entry.len() > BLOCK_BYTES && !bucket.tail.is_empty() {
            bucket.blocks.push(self.scratch.append(&bucket.tail)?);
            bucket.tail.clear();
            bucket.tail.shrink_to(BLOCK_BYTES);
        }
        bucket.tail.extend_from_slice(&hash.to_ne_bytes());
        bucket.tail.extend_from_slice(&(entry.len() as u32).to_ne_bytes());
        bucket.tail.extend_from_slice(entry);
        Ok(())
    }

    /// Visits the entries of each hash together. It lets the runtime's other work go on between buckets.
    pub async fn each_group(self, visit: &mut (dyn FnMut(&Group<'_>) -> Result<()> + Send)) -> Result<()> {
        let mut bytes = Vec::new();
        for bucket in self.buckets {
            bytes.clear();
            if bucket.blocks.len() * BLOCK_BYTES > SORT_BYTES && self.depth < DEEPEST {
                let mut spread = Self { depth: self.depth + 1, ..Self::default() };
                for &block in &bucket.blocks {
                    self.scratch.read_onto(block, &mut bytes)?;
                    entries(&bytes).try_for_each(|(hash, entry)| spread.push(hash, entry))?;
                    bytes.clear();
                }
                entries(&bucket.tail).try_for_each(|(hash, entry)| spread.push(hash, entry))?;
                Box::pin(spread.each_group(visit)).await?;
                continue;
            }
            bucket.blocks.iter().try_for_each(|&block| self.scratch.read_onto(block, &mut bytes))?;
            bytes.extend_from_slice(&bucket.tail);
            let mut sorted: Vec<(u128, &[u8])> = entries(&bytes).collect();
            sorted.sort_unstable_by_key(|(hash, _)| *hash);
            sorted.chunk_by(|a, b| a.0 == b.0).try_for_each(&mut *visit)?;
            if !bucket.blocks.is_empty() {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_overfull_bucket_is_spread_and_keeps_its_groups() {
        let mut spill = Spill::default();
        for round in 0..2u8 {
            for key in 0..50_000u128 {
                spill.push(key << 8, &[round; 100]).unwrap();
            }
        }
        let mut groups = 0;
        let mut visit = |group: &Group<'_>| {
            assert_eq!(group.iter().map(|(_, entry)| u32::from(entry[0]) + 1).sum::<u32>(), 3);
            groups += 1;
            Ok(())
        };
        spill.each_group(&mut visit).await.unwrap();
        assert_eq!(groups, 50_000);
    }
}
