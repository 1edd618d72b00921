//! Finds the values over `max_value_size` in the source, so that they never travel.

use tokio_postgres::types::Type;

use super::catalog::SourceColumn;
use super::handle::fixed;
use super::probe::Backlog;
use super::read::Read;
use super::reading::Reading;
use crate::model::{Kind, Result, Selection};

/// No stored value grows by more than this when it is decompressed and written as text.
const MAX_EXPANSION: u64 = 1024;
/// The tests of a smaller table cost less than a round trip.
const MANY_ROWS: u64 = 25_000;

pub(super) struct SizeLimit {
    bytes: u64,
    /// No value that the table stores can be over it.
    is_out_of_reach: bool,
}

impl Read {
    /// The tests take a sixth of the source's time for short rows, so a large read first asks whether it needs them.
    pub(super) async fn size_limit(
        &self,
        reading: &Reading,
        selection: &Selection,
        backlog: Backlog,
    ) -> Result<SizeLimit> {
        let limit = SizeLimit { bytes: self.source.max_value_size, is_out_of_reach: false };
        let is_large = matches!(selection, Selection::Range(range) if range.limit.is_none_or(|rows| rows >= MANY_ROWS));
        if !(is_large || backlog == Backlog::Dense) || reading.table.estimated_rows() < MANY_ROWS {
            return Ok(limit);
        }
        // A size from any time after the snapshot covers all that it shows.
        let rows = self.connection.query(&fixed("largest_stored")?, &[&reading.table.oid]).await?;
        let largest = rows.first().map(|row| row.get::<_, i64>(0).unsigned_abs());
        Ok(SizeLimit { is_out_of_reach: largest.is_some_and(|bytes| bytes <= limit.bytes / MAX_EXPANSION), ..limit })
    }
}

impl SizeLimit {
    /// The condition that a value is over the limit, unless none can be. It is `stored`, and travels as `value`.
    pub fn test(&self, column: &SourceColumn, stored: &str, value: &str) -> Option<String> {
        let bytes = self.bytes;
        match column.kind() {
            _ if column.base_oid == Type::NAME.oid() || (self.is_out_of_reach && !column.is_computed()) => None,
            Kind::Text { max_chars: Some(chars), .. } if u64::from(chars) * 4 <= bytes => None,
            Kind::Text { .. } | Kind::Bytes => Some(format!("pg_catalog.octet_length({stored}) > {bytes}")),
            // The stored size is free to ask, and spares all but huge values a second trip through their text.
            Kind::Json | Kind::Other => Some(format!(
                "CASE WHEN pg_catalog.pg_column_size({stored}) > {bytes} THEN true \
                 WHEN pg_catalog.pg_column_size({stored}) > {} THEN pg_catalog.octet_length({value}) > {bytes} END",
                bytes / MAX_EXPANSION
            )),
            _ => None,
        }
    }
}
