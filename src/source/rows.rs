//! The rows of a selection as they arrive, masked.

use futures_util::future::BoxFuture;

use super::masking::Masker;
use super::read::Read;
use super::reading::Reading;
use crate::model::{Error, ErrorKind, Result, Row, Selection};
use crate::pg::CopyOut;

pub struct Rows<'a> {
    query: Query<'a>,
    copy: CopyOut<'a>,
    padding: Padding,
    masker: Option<Masker<'a>>,
}

/// Gives a row that has come without a mark the usual one.
struct Padding {
    /// The fields that a row has besides its mark.
    width: usize,
    row: Vec<u8>,
}

impl Padding {
    #[inline]
    fn pad<'r>(&'r mut self, row: Row<'r>) -> Row<'r> {
        row.with_mark(self.width, &mut self.row)
    }
}

#[derive(Clone, Copy)]
struct Query<'a> {
    read: &'a Read,
    reading: &'a Reading,
    selection: &'a Selection,
}

impl Read {
    /// Starts to read the selection. The rows must be read to their end before the next call.
    pub async fn rows<'a>(&'a self, reading: &'a Reading, selection: &'a Selection) -> Result<Rows<'a>> {
        let query = Query { read: self, reading, selection };
        match self.copy(reading, selection).await {
            Ok(copy) => {
                let padding = Padding { width: reading.columns.len() + usize::from(reading.is_timed), row: Vec::new() };
                Ok(Rows { query, copy, padding, masker: Masker::new(reading) })
            }
            Err(error) => Err(query.explain(error).await),
        }
    }
}

impl Rows<'_> {
    #[inline]
    pub async fn next(&mut self) -> Result<Option<Row<'_>>> {
        match (self.copy.next().await, &mut self.masker) {
            (Ok(Some(row)), Some(masker)) => masker.mask(self.padding.pad(row)).map(Some),
            (Ok(row), _) => Ok(row.map(|row| self.padding.pad(row))),
            (Err(error), _) => Err(self.query.explain(error).await),
        }
    }

    /// As [`CopyOut::offer_arrived`]. The rows may lack their mark. Those that are yet to be masked are not offered.
    #[inline]
    pub fn offer_arrived(&mut self, take: impl FnMut(&[u8]) -> Option<&[u8]>) {
        if self.masker.is_none() {
            self.copy.offer_arrived(take);
        }
    }

    pub async fn each(mut self, mut visit: impl FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        while let Some(row) = self.next().await? {
            visit(row)?;
            self.copy.forget_last();
        }
        Ok(())
    }

    /// The row that came last.
    pub fn last(&mut self) -> Option<Row<'_>> {
        self.masker.as_ref().map_or_else(|| Some(self.padding.pad(self.copy.last()?)), Masker::last)
    }
}

impl<'a> Query<'a> {
    /// Inlined, its 50 kB would be part of the stack frame that is entered for each row.
    #[inline(never)]
    fn explain(self, error: Error) -> BoxFuture<'a, Error> {
        Box::pin(self.name_failed_column(error))
    }

    /// The server does not say which expression has failed, so the selection is read again with one at a time.
    async fn name_failed_column(self, error: Error) -> Error {
        let Reading { table, columns, key, .. } = self.reading;
        let mut computed = columns.iter().copied().filter(|&index| table.columns[index].is_computed()).peekable();
        let key: Vec<usize> = key.iter().flat_map(|key| key.columns()).filter(|part| columns.contains(part)).collect();
        if error.kind != ErrorKind::Rejected || computed.peek().is_none() || self.fails_with(&key).await {
            return error;
        }
        for index in computed {
            if self.fails_with(&[&key[..], &[index]].concat()).await {
                let column = &table.columns[index].name;
                return error
                    .context(format_args!("cannot compute column {column} for a row of {}", table.name))
                    .help("correct the row, or guard the expression with CASE or NULLIF; the table then rejoins");
            }
        }
        error
    }

    async fn fails_with(self, columns: &[usize]) -> bool {
        let reading = Reading { columns: columns.to_vec(), ..self.reading.clone() };
        let tried = async {
            let read = self.read.source.read(&[&reading]).await?;
            let outcome = async { read.copy(&reading, self.selection).await?.each(|_| Ok(())).await }.await;
            read.end_with(outcome).await
        };
        !columns.is_empty() && tried.await.is_err_and(|error| error.kind == ErrorKind::Rejected)
    }
}
