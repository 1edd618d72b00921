//! Rows on their way. They keep the tuple format of PostgreSQL's binary `COPY`, with the flag as the first field,
//! so that no value is copied or parsed unless a target needs it in another form.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::{Error, Kind, Result, Value, text};

/// A batch is sent once it has this size.
const BATCH_BYTES: usize = 256 * 1024;
/// What a channel holds before its sender waits. One larger batch may pass alone.
const CHANNEL_BYTES: usize = 2 * 1024 * 1024;
/// From this size on, rows travel one at a time: none is read while another is on its way.
const LARGE_BYTES: usize = 4 * 1024 * 1024;

/// What a staged row asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    /// A space: update or insert the row.
    Upsert,
    /// `D`: the key is gone. Only key fields are filled.
    Delete,
    /// `E`: as `D`, but before the upserts, because the key may live on in another spelling.
    DeleteEarly,
}

impl Flag {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Upsert => " ",
            Self::Delete => "D",
            Self::DeleteEarly => "E",
        }
    }
}

/// One row: a flag, then a field for each column.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a>(&'a [u8]);

impl<'a> Row<'a> {
    /// Splits the first row off `bytes`; `None` unless a whole row is there.
    #[inline]
    pub fn split(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let count = i16::from_be_bytes(*bytes.first_chunk()?);
        let mut rest = bytes.get(2..).filter(|_| count > 0)?;
        for _ in 0..count {
            rest = split_field(rest)?.1;
        }
        Some((Self(&bytes[..bytes.len() - rest.len()]), rest))
    }

    /// The mark of the first row in `bytes` and all that follows it, if that row has so many columns. A loop that looks
    /// at each field anyway finds the row's end by [`split_field`].
    #[inline]
    pub fn split_mark(bytes: &'a [u8], columns: usize) -> Option<(Option<&'a [u8]>, &'a [u8])> {
        split_field(bytes.strip_prefix(&(columns as i16 + 1).to_be_bytes())?)
    }

    /// What follows the start of the first row in `bytes`, if that has so many columns and a mark that is NULL or left out.
    #[inline]
    pub fn split_unmarked(bytes: &'a [u8], columns: usize) -> Option<&'a [u8]> {
        match Self::split_mark(bytes, columns) {
            Some((mark, rest)) => mark.is_none().then_some(rest),
            None => bytes.strip_prefix(&(columns as i16).to_be_bytes()),
        }
    }

    /// Itself; or, if it has only so many columns and no mark, a copy in `buffer` whose mark is NULL.
    #[inline]
    pub fn with_mark(self, columns: usize, buffer: &'a mut Vec<u8>) -> Self {
        let Some(body) = self.0.strip_prefix(&(columns as i16).to_be_bytes()) else { return self };
        buffer.clear();
        buffer.extend_from_slice(&(columns as i16 + 1).to_be_bytes());
        encode_field(None, buffer);
        buffer.extend_from_slice(body);
        Self(buffer)
    }

    /// The first field as it is. A source read puts more in it than a [`Flag`].
    #[inline]
    pub fn mark(self) -> &'a [u8] {
        split_field(&self.0[2..]).and_then(|(field, _)| field).unwrap_or_default()
    }

    #[inline]
    pub fn flag(self) -> Flag {
        match self.mark() {
            b"D" => Flag::Delete,
            b"E" => Flag::DeleteEarly,
            _ => Flag::Upsert,
        }
    }

    /// The encoded fields after the flag.
    #[inline]
    pub fn body(self) -> &'a [u8] {
        split_field(&self.0[2..]).map_or(&[], |(_, rest)| rest)
    }

    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// The fields after the flag, for [`Value::decode`]. `None` is NULL.
    #[inline]
    pub fn fields(self) -> impl Iterator<Item = Option<&'a [u8]>> + Clone + use<'a> {
        fields(self.body())
    }
}

/// Splits encoded fields, such as a [`Row::body`].
#[inline]
pub fn fields(mut rest: &[u8]) -> impl Iterator<Item = Option<&[u8]>> + Clone {
    std::iter::from_fn(move || {
        let field;
        (field, rest) = split_field(rest)?;
        Some(field)
    })
}

/// Appends a field in the form that [`fields`] splits.
#[inline]
pub fn encode_field(field: Option<&[u8]>, out: &mut Vec<u8>) {
    out.extend_from_slice(&field.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
    out.extend_from_slice(field.unwrap_or_default());
}

/// The first of some encoded fields, and what follows it.
#[inline]
pub fn split_field(bytes: &[u8]) -> Option<(Option<&[u8]>, &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    match usize::try_from(i32::from_be_bytes(*length)) {
        Ok(length) => rest.split_at_checked(length).map(|(field, rest)| (Some(field), rest)),
        Err(_) => Some((None, rest)),
    }
}

/// Whole rows, back to back.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub bytes: Bytes,
    /// Every row is an upsert of a key that the target should not have yet. It is a hint: an insert that trusts it
    /// must be guarded by a unique key, and report a [`super::ErrorKind::Conflict`].
    pub fresh: bool,
}

impl Batch {
    pub fn is_large(&self) -> bool {
        self.bytes.len() >= LARGE_BYTES
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || {
            let row;
            (row, rest) = Row::split(rest)?;
            Some(row)
        })
    }
}

/// Builds batches a row at a time: `start`, then one push for each column.
#[derive(Debug, Default)]
pub struct RowBuilder {
    bytes: Vec<u8>,
    row_start: usize,
}

impl RowBuilder {
    #[inline]
    pub fn start(&mut self, flag: Flag, columns: usize) {
        self.row_start = self.bytes.len();
        self.bytes.extend_from_slice(&(columns as i16 + 1).to_be_bytes());
        self.push_field(Some(flag.as_str().as_bytes()));
    }

    #[inline]
    pub fn push_field(&mut self, field: Option<&[u8]>) {
        encode_field(field, &mut self.bytes);
    }

    /// Pushes fields that are already encoded, such as a [`Row::body`].
    #[inline]
    pub fn push_encoded(&mut self, fields: &[u8]) {
        self.bytes.extend_from_slice(fields);
    }

    /// Pushes a value, which must be of `kind`.
    #[inline]
    pub fn push(&mut self, kind: Kind, value: Value<'_>) {
        if matches!(value, Value::Null) {
            return self.push_field(None);
        }
        self.push_with(|out| {
            value.encode(kind, out);
            Some(())
        });
    }

    /// Pushes the value of `kind` that `text` spells: as [`Value::write_text`] writes it, or in ISO 8601, with an
    /// exponent, or as plain hex. Pushes nothing and returns false if it spells none.
    #[must_use]
    pub fn push_text(&mut self, kind: Kind, text: &str) -> bool {
        self.push_with(|out| text::encode_text(kind, text, out))
    }

    #[inline]
    fn push_with(&mut self, encode: impl FnOnce(&mut Vec<u8>) -> Option<()>) -> bool {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&[0; 4]);
        if encode(&mut self.bytes).is_none() {
            self.bytes.truncate(start);
            return false;
        }
        let length = (self.bytes.len() - start - 4) as i32;
        self.bytes[start..start + 4].copy_from_slice(&length.to_be_bytes());
        true
    }

    /// Adds a whole row.
    #[inline]
    pub fn push_row(&mut self, row: Row<'_>) {
        self.row_start = self.bytes.len();
        self.bytes.extend_from_slice(row.0);
    }

    /// The newest row, once all its columns are pushed.
    pub fn last_row(&self) -> Option<Row<'_>> {
        (self.row_start < self.bytes.len()).then(|| Row(&self.bytes[self.row_start..]))
    }

    /// The encoded fields that the newest row has so far, after its flag.
    pub fn open_body(&self) -> &[u8] {
        Row(&self.bytes[self.row_start..]).body()
    }

    /// Drops the newest row, whole or not.
    pub fn discard_row(&mut self) {
        self.bytes.truncate(self.row_start);
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= BATCH_BYTES
    }

    /// A copy of the rows so far.
    pub fn to_batch(&self) -> Batch {
        Batch { bytes: Bytes::copy_from_slice(&self.bytes), fresh: false }
    }

    pub fn take(&mut self) -> Batch {
        self.row_start = 0;
        // The channel counts a batch by its length. To trim a little would leave holes that no later batch fits.
        if self.bytes.capacity() > (2 * BATCH_BYTES).max(self.bytes.len() + self.bytes.len() / 4) {
            self.bytes.shrink_to_fit();
        }
        let capacity = if self.is_full() { BATCH_BYTES + BATCH_BYTES / 16 } else { 0 };
        Batch { bytes: std::mem::replace(&mut self.bytes, Vec::with_capacity(capacity)).into(), fresh: false }
    }
}

/// A stream of batches that is bounded in bytes.
pub fn channel() -> (BatchSender, Batches) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (BatchSender { sender, room: Arc::new(Semaphore::new(CHANNEL_BYTES)) }, Batches { receiver, in_use: None })
}

pub struct BatchSender {
    sender: mpsc::UnboundedSender<(Batch, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
}

impl BatchSender {
    /// Waits for room, and after a large batch until the receiver is done with it. Fails when the receiver is gone,
    /// whose own error then tells why.
    pub async fn send(&self, batch: Batch) -> Result<()> {
        if batch.bytes.is_empty() {
            return Ok(());
        }
        let gone = || Error::internal("the receiver of these rows has stopped");
        let (size, is_large) = (batch.bytes.len().min(CHANNEL_BYTES) as u32, batch.is_large());
        let permit = self.room.clone().acquire_many_owned(size).await.map_err(|_| gone())?;
        self.sender.send((batch, permit)).map_err(|_| gone())?;
        if is_large {
            drop(self.room.acquire().await);
        }
        Ok(())
    }
}

pub struct Batches {
    receiver: mpsc::UnboundedReceiver<(Batch, OwnedSemaphorePermit)>,
    /// A large batch keeps its room until the next is asked for.
    in_use: Option<OwnedSemaphorePermit>,
}

impl Batches {
    /// The next batch, never an empty one; `None` at the end.
    pub async fn next(&mut self) -> Option<Batch> {
        self.in_use = None;
        let (batch, room) = self.receiver.recv().await?;
        self.in_use = batch.is_large().then_some(room);
        Some(batch)
    }
}
