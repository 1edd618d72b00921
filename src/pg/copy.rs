//! Binary `COPY` in both directions.

use std::ops::Range;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;

use bytes::{Buf, Bytes};
use futures_util::{FutureExt, SinkExt, TryStreamExt};
use tokio_postgres::{CopyInSink, CopyOutStream};

use super::Connection;
use crate::model::{Error, Result, Row};

/// The signature, no flags, and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = b"\xff\xff";
/// The driver copies what it sends, so it gets a large row in pieces.
const PIECE_BYTES: usize = 1024 * 1024;
/// A session keeps the buffer of its largest row for as long as it lives.
const LARGEST_KEPT_BUFFER: usize = 16 * 1024 * 1024;

impl Connection {
    /// Starts a `COPY … TO STDOUT (FORMAT binary)`.
    pub async fn copy_out(&self, sql: &str) -> Result<CopyOut<'_>> {
        Ok(CopyOut::new(self, self.call(self.client().copy_out(sql)).await?))
    }

    /// As [`Self::copy_out`], for a statement that is likely to come again. It then takes one round trip and not two.
    pub async fn copy_out_prepared(&self, sql: &str) -> Result<CopyOut<'_>> {
        let statement = self.prepared(sql).await?;
        Ok(CopyOut::new(self, self.call(self.client().copy_out(&statement)).await?))
    }

    /// Starts a `COPY … FROM STDIN (FORMAT binary)`.
    pub async fn copy_in(&self, sql: &str) -> Result<CopyIn<'_>> {
        let statement = self.prepared(sql).await?;
        let sink = Box::pin(self.call(self.client().copy_in(&statement)).await?);
        self.unfinished.fetch_add(1, Relaxed);
        let mut copy = CopyIn { connection: self, sink };
        copy.send(Bytes::from_static(HEADER)).await?;
        Ok(copy)
    }
}

pub struct CopyOut<'a> {
    connection: &'a Connection,
    /// `None` after the end.
    stream: Option<Pin<Box<CopyOutStream>>>,
    /// Whole rows, and where the one that came last lies in them.
    message: Bytes,
    last: Range<usize>,
    started: bool,
}

impl<'a> CopyOut<'a> {
    pub(super) fn new(connection: &'a Connection, stream: CopyOutStream) -> Self {
        connection.unfinished.fetch_add(1, Relaxed);
        Self { connection, stream: Some(Box::pin(stream)), message: Bytes::new(), last: 0..0, started: false }
    }

    #[inline]
    pub async fn next(&mut self) -> Result<Option<Row<'_>>> {
        if self.last.end == self.message.len() || self.message[self.last.end..] == *TRAILER {
            let Some(message) = self.next_message().await? else { return Ok(None) };
            (self.message, self.last) = (message, 0..0);
        }
        let (row, rest) = Row::split(&self.message[self.last.end..]).ok_or_else(malformed)?;
        self.last = self.last.end..self.message.len() - rest.len();
        Ok(Some(row))
    }

    /// Offers the rows that are here already, until `take` declines. It gets the bytes from a row on, and gives those
    /// after that row. They may also be none, or the trailer.
    #[inline]
    pub fn offer_arrived(&mut self, mut take: impl FnMut(&[u8]) -> Option<&[u8]>) {
        let mut unread = &self.message[self.last.end..];
        while let Some(rest) = take(unread) {
            (self.last, unread) = (self.last.end..self.message.len() - rest.len(), rest);
        }
    }

    /// The next that holds a row.
    async fn next_message(&mut self) -> Result<Option<Bytes>> {
        while let Some(stream) = &mut self.stream {
            let message = match stream.try_next().now_or_never() {
                Some(Ok(message)) => Ok(message),
                Some(failure) => Box::pin(self.connection.call(async { failure })).await,
                None => Box::pin(self.connection.call(stream.try_next())).await,
            };
            let Ok(Some(mut message)) = message else {
                self.stream = None;
                self.connection.unfinished.fetch_sub(1, Relaxed);
                return message;
            };
            if message.len() > LARGEST_KEPT_BUFFER {
                self.connection.close_after_use();
            }
            if !std::mem::replace(&mut self.started, true) {
                if !message.starts_with(HEADER) {
                    return Err(malformed());
                }
                message.advance(HEADER.len());
            }
            if !message.is_empty() && message != TRAILER {
                return Ok(Some(message));
            }
        }
        Ok(None)
    }

    pub async fn each(mut self, mut visit: impl FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        while let Some(row) = self.next().await? {
            visit(row)?;
            self.forget_last();
        }
        Ok(())
    }

    /// Frees the row that came last, so that a large one is not held while the next arrives.
    pub fn forget_last(&mut self) {
        if self.last.end == self.message.len() {
            (self.message, self.last) = (Bytes::new(), 0..0);
        }
    }

    /// The row that came last.
    pub fn last(&self) -> Option<Row<'_>> {
        Some(Row::split(&self.message[self.last.clone()])?.0)
    }
}

#[cold]
fn malformed() -> Error {
    Error::internal("the server's COPY data is not in the binary format")
}

pub struct CopyIn<'a> {
    connection: &'a Connection,
    sink: Pin<Box<CopyInSink<Bytes>>>,
}

impl CopyIn<'_> {
    /// Sends whole tuples.
    pub async fn send(&mut self, mut tuples: Bytes) -> Result<()> {
        while tuples.len() > PIECE_BYTES {
            self.connection.call(self.sink.feed(tuples.split_to(PIECE_BYTES))).await?;
        }
        self.connection.call(self.sink.feed(tuples)).await
    }

    pub async fn finish(mut self) -> Result<()> {
        self.send(Bytes::from_static(TRAILER)).await?;
        let outcome = self.connection.call(self.sink.as_mut().finish()).await;
        self.connection.unfinished.fetch_sub(1, Relaxed);
        outcome.map(drop)
    }
}
