//! Finding out what waits in the shadows, without reading it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use chrono::{DateTime, Datelike, Utc};
use futures_util::future::join_all;
use minijinja::context;

use super::capture::CaptureId;
use super::catalog::SourceColumn;
use super::handle::{first, render};
use super::key::{Key, KeyPart};
use super::read::{Access, Read};
use super::reading::Reading;
use super::span;
use crate::model::{Error, Page, Result, Snapshot, Span};
use crate::pg::quote_literal;

/// The fewest bytes that a change takes in a shadow.
const CHANGE_BYTES: u64 = 52;
/// With fewer captures, even an empty shadow is not worth a scan in place of a search for each.
const MANY_CAPTURES: usize = 50;
/// The changes that tell the shape of a backlog.
const SAMPLE: i64 = 4000;
/// With so many changes for each page of a table, the pass costs at most what the searches would, even for tiny rows.
const DENSE_CHANGES_PER_PAGE: u64 = 20;
const PAGES: &str = "SELECT pg_catalog.pg_relation_size($1::oid) / current_setting('block_size')::bigint";
const SIZES: &str = "SELECT shadow, pg_catalog.pg_relation_size(shadow::regclass) FROM unnest($1::text[]) AS shadow";
/// A change that format 1 recorded has a number in place of its time, which reads as a time long before this.
const EARLIEST_YEAR: i32 = 2000;

/// What the first changes of a backlog look like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Backlog {
    Small,
    /// Its keys have changed at least twice on average. Without `inserts`, it is not worth looking for new keys.
    Repetitive {
        inserts: bool,
    },
    Wide,
    /// Wide, and so large beside its table that one pass through the key's index is cheaper than a search for each key.
    Dense,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    Truncated,
    /// A write was not recorded, because the key or the trigger's rights had changed.
    Repair,
}

/// The changes and markers in a span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waiting {
    pub changes: u64,
    /// When the oldest was made, by the source's clock. Unknown for one that format 1 recorded.
    pub since: Option<DateTime<Utc>>,
}

/// Whether the table's index has the order of the shadow's keys, and rows that have not changed cost nothing else.
fn suits_one_pass(reading: &Reading, key: &Key) -> bool {
    let is_plain = |part: &KeyPart| !part.spelled && part.collation.is_none() && part.operator_schema == "pg_catalog";
    let computes = reading.filter.is_some() || reading.table.columns.iter().any(SourceColumn::is_computed);
    key.proven && key.parts.iter().all(is_plain) && reading.table.relkind == 'r' && !computes
}

impl Read {
    /// Those of `captures` that have a change or a marker after `from`. It takes one round trip.
    pub async fn changed(&self, captures: &[CaptureId], from: &Snapshot) -> Result<BTreeSet<CaptureId>> {
        if captures.is_empty() {
            return Ok(BTreeSet::new());
        }
        let (next, ended) = (from.next.to_string(), span::id_array(span::ended(from, &self.snapshot)));
        let mut probes = Vec::new();
        for (shadow, captures) in self.by_shadow(captures).await? {
            let file = if captures.len() < MANY_CAPTURES { "probe" } else { "probe_many" };
            probes.push((render(file, context! { shadow, shadow_literal => quote_literal(shadow) })?, captures));
        }
        let markers = "SELECT DISTINCT capture FROM shadowmerge.marker \
                       WHERE txid >= $1::text::xid8 OR txid = ANY ($2::text::xid8[])";
        // A statement that was still to be prepared would be overtaken by the rollback, and keep its locks.
        for sql in probes.iter().map(|(sql, _)| sql.as_str()).chain([markers]) {
            self.connection.keep_prepared(sql).await?;
        }
        let (next, ended) = (&next, &ended);
        let asked = join_all(
            probes
                .iter()
                .map(|(sql, captures)| async move { self.connection.query(sql, &[captures, next, ended]).await }),
        );
        let marked = async { self.connection.query(markers, &[next, ended]).await };
        let measured = self.measure(self.locked_shadows.values().map(|shadow| &**shadow).collect());
        let (found, marked, measured, released) =
            tokio::join!(biased; asked, marked, measured, self.connection.batch("ROLLBACK TO locked"));
        let (found, marked) = (found.into_iter().collect::<Result<Vec<_>>>()?, marked?);
        measured.and(released)?;
        if marked.is_empty() {
            self.known().unmarked_since.insert(from.clone());
        }
        let changed: BTreeSet<CaptureId> = found.iter().flatten().chain(&marked).map(|row| row.get(0)).collect();
        Ok(captures.iter().copied().filter(|capture| changed.contains(capture)).collect())
    }

    /// The bytes of these shadows together. A size from any time after the snapshot covers all that it shows.
    async fn measure(&self, shadows: BTreeSet<&str>) -> Result<u64> {
        let mut unknown: Vec<&str> = shadows.iter().copied().collect();
        unknown.retain(|shadow| !self.known().shadow_bytes.contains_key(*shadow));
        let rows = if unknown.is_empty() { Vec::new() } else { self.connection.query(SIZES, &[&unknown]).await? };
        let bytes = &mut self.known().shadow_bytes;
        bytes.extend(rows.iter().map(|row| (row.get(0), row.get::<_, Option<i64>>(1).unwrap_or(0).unsigned_abs())));
        Ok(shadows.iter().filter_map(|shadow| bytes.get(*shadow)).sum())
    }

    async fn by_shadow(&self, captures: &[CaptureId]) -> Result<BTreeMap<&str, Vec<CaptureId>>> {
        let mut groups: BTreeMap<&str, Vec<CaptureId>> = BTreeMap::new();
        for &capture in captures {
            groups.entry(self.shadow(capture).await?).or_default().push(capture);
        }
        Ok(groups)
    }

    pub async fn markers(&self, from: &Snapshot, to: &Snapshot) -> Result<Vec<(CaptureId, Marker)>> {
        if self.known().unmarked_since.contains(from) {
            return Ok(Vec::new());
        }
        let condition = span::condition(&Span::between(from, to));
        let sql = format!("SELECT DISTINCT capture, reason = 'TRUNCATE' FROM shadowmerge.marker WHERE {condition}");
        let marker =
            |row: &tokio_postgres::Row| (row.get(0), if row.get(1) { Marker::Truncated } else { Marker::Repair });
        Ok(self.connection.query_once(&sql).await?.iter().map(marker).collect())
    }

    /// The most changes that the shadows of these captures can hold, by their size.
    pub async fn capacity(&self, captures: &[CaptureId]) -> Result<u64> {
        Ok(self.measure(self.by_shadow(captures).await?.into_keys().collect()).await? / CHANGE_BYTES)
    }

    pub(super) async fn first_changes(&self, sql: &str) -> Result<Vec<tokio_postgres::Row>> {
        Ok(tokio::try_join!(biased; self.steer(Access::IndexInOrder), self.connection.query_once(sql))?.1)
    }

    pub(super) async fn sample(&self, reading: &Reading, span: &Span) -> Result<Backlog> {
        let Some((capture, key)) = reading.capture.zip(reading.key.as_ref()) else { return Ok(Backlog::Small) };
        let keys = (1..=key.parts.len()).map(|number| format!("key_{number}")).collect::<Vec<_>>().join(", ");
        let shadow = self.shadow(capture).await?;
        let sql = render("sample", context! { shadow, capture, ranges => span::ranges(span), keys, limit => SAMPLE })?;
        let rows = self.first_changes(&sql).await?;
        let row = first(&rows)?;
        let (changes, keys): (i64, i64) = (row.get(0), row.get(1));
        Ok(match changes {
            ..SAMPLE => Backlog::Small,
            _ if keys * 2 <= changes => Backlog::Repetitive { inserts: row.get(2) },
            _ if suits_one_pass(reading, key) && self.is_dense(reading, capture, span).await? => Backlog::Dense,
            _ => Backlog::Wide,
        })
    }

    /// It goes by the table's size, since its statistics may be of any age.
    async fn is_dense(&self, reading: &Reading, capture: CaptureId, span: &Span) -> Result<bool> {
        let pages: Option<i64> = first(&self.connection.query(PAGES, &[&reading.table.oid]).await?)?.get(0);
        let least = pages.map_or(u64::MAX, |pages| pages.unsigned_abs() * DENSE_CHANGES_PER_PAGE);
        Ok(self.capacity(&[capture]).await? >= least && self.page(capture, span, least.max(1)).await?.0 >= least)
    }

    /// How many changes a package of at most `limit` takes from the span, and its last one if more wait behind it.
    pub async fn page(&self, capture: CaptureId, span: &Span, limit: u64) -> Result<(u64, Option<Page>)> {
        let shadow = self.shadow(capture).await?;
        let sql = render("page", context! { shadow, capture, ranges => span::ranges(span), limit })?;
        let rows = self.first_changes(&sql).await?;
        let row = first(&rows)?;
        let Some(txid) = row.get::<_, Option<&str>>(1) else { return Ok((row.get::<_, i64>(0).unsigned_abs(), None)) };
        let txid = txid.parse().map_err(|_| Error::internal("the source sent a malformed transaction id"))?;
        let seq = DateTime::<Utc>::from(row.get::<_, SystemTime>(2)).timestamp_micros();
        Ok((limit, Some(Page { txid, seq })))
    }

    /// The changes and markers in the span.
    pub async fn count(&self, capture: CaptureId, span: &Span) -> Result<u64> {
        Ok(self.waiting(capture, span).await?.changes)
    }

    pub async fn waiting(&self, capture: CaptureId, span: &Span) -> Result<Waiting> {
        let (shadow, markers) = (self.shadow(capture).await?, span::condition(&Span::between(&span.from, &span.to)));
        let sql = render("waiting", context! { shadow, capture, markers, ranges => span::ranges(span) })?;
        let rows = self.connection.query_once(&sql).await?;
        self.connection.batch("ROLLBACK TO locked").await?;
        let row = first(&rows)?;
        let since = row.get::<_, Option<SystemTime>>(1).map(DateTime::<Utc>::from);
        Ok(Waiting {
            changes: row.get::<_, i64>(0).unsigned_abs(),
            since: since.filter(|since| since.year() >= EARLIEST_YEAR),
        })
    }
}
