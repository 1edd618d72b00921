//! Finding out what waits in the shadows, without reading it.

use std::collections::BTreeSet;

use minijinja::context;

use super::capture::shadow;
use super::read::Access;
use super::{CaptureId, Read, first, span};
use crate::model::{Error, Page, Result, Snapshot, Span};
use crate::template;

/// Each shadow that a statement names takes two places in the server's lock table, which the application needs too.
const SHADOWS_PER_PROBE: usize = 250;
/// The fewest bytes that a change takes in a shadow.
const CHANGE_BYTES: u64 = 52;
/// The changes that tell the shape of a backlog.
const SAMPLE: i64 = 4000;

/// What the first changes of a backlog look like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Backlog {
    Small,
    /// Its keys have changed at least twice on average. Without `inserts`, it is not worth looking for new keys.
    Repetitive {
        inserts: bool,
    },
    Wide,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    Truncated,
    /// A write found the key changed, and recorded nothing.
    Repair,
}

impl Read {
    /// Those of `captures` that have a change or a marker after `from`. One prepared statement asks many shadows.
    pub async fn changed(&self, captures: &[CaptureId], from: &Snapshot) -> Result<BTreeSet<CaptureId>> {
        let mut tests = vec![("txid >= $1::text::xid8", from.next.to_string())];
        let ended = span::ended(from, &self.snapshot);
        if !ended.is_empty() {
            tests.push(("txid = ANY ($1::text::xid8[])", span::id_array(ended)));
        }
        let mut changed = BTreeSet::new();
        for chunk in captures.chunks(SHADOWS_PER_PROBE) {
            for (test, parameter) in &tests {
                let mut sql = format!("SELECT DISTINCT capture FROM shadowmerge.marker WHERE {test}");
                for id in chunk {
                    sql += &format!(" UNION ALL (SELECT {id} FROM {} WHERE {test} LIMIT 1)", shadow(*id));
                }
                let rows = self.connection.query(&sql, &[parameter]).await?;
                changed.extend(rows.iter().map(|row| row.get::<_, CaptureId>(0)).filter(|id| chunk.contains(id)));
            }
            self.connection.batch("ROLLBACK TO locked").await?;
        }
        Ok(changed)
    }

    pub async fn markers(&self, from: &Snapshot, to: &Snapshot) -> Result<Vec<(CaptureId, Marker)>> {
        let condition = span::condition(&Span::between(from, to));
        let sql = format!("SELECT DISTINCT capture, reason = 'TRUNCATE' FROM shadowmerge.marker WHERE {condition}");
        let marker =
            |row: &tokio_postgres::Row| (row.get(0), if row.get(1) { Marker::Truncated } else { Marker::Repair });
        Ok(self.connection.query_once(&sql).await?.iter().map(marker).collect())
    }

    /// The most changes that these shadows can hold, by their size.
    pub async fn capacity(&self, captures: &[CaptureId]) -> Result<u64> {
        let sql = "SELECT coalesce(sum(pg_catalog.pg_relation_size(('shadowmerge.shadow_' || id)::regclass)), 0)::bigint \
                   FROM unnest($1::integer[]) AS id";
        Ok(first(&self.connection.query(sql, &[&captures]).await?)?.get::<_, i64>(0).unsigned_abs() / CHANGE_BYTES)
    }

    async fn first_changes(&self, sql: &str) -> Result<Vec<tokio_postgres::Row>> {
        Ok(tokio::try_join!(biased; self.steer(Access::IndexInOrder), self.connection.query_once(sql))?.1)
    }

    pub(super) async fn sample(&self, capture: CaptureId, key_parts: usize, span: &Span) -> Result<Backlog> {
        let keys = (1..=key_parts).map(|number| format!("key_{number}")).collect::<Vec<_>>().join(", ");
        let context = context! { shadow => shadow(capture), ranges => span::ranges(span), keys, limit => SAMPLE };
        let rows = self.first_changes(&template::render("source/sample", context)?).await?;
        let row = first(&rows)?;
        let (changes, keys): (i64, i64) = (row.get(0), row.get(1));
        Ok(match changes {
            ..SAMPLE => Backlog::Small,
            _ if keys * 2 <= changes => Backlog::Repetitive { inserts: row.get(2) },
            _ => Backlog::Wide,
        })
    }

    /// How many changes a package of at most `limit` takes from the span, and its last one if more wait behind it.
    pub async fn page(&self, capture: CaptureId, span: &Span, limit: u64) -> Result<(u64, Option<Page>)> {
        let context = context! { shadow => shadow(capture), ranges => span::ranges(span), limit };
        let rows = self.first_changes(&template::render("source/page", context)?).await?;
        let row = first(&rows)?;
        let Some(txid) = row.get::<_, Option<&str>>(1) else { return Ok((row.get::<_, i64>(0).unsigned_abs(), None)) };
        let txid = txid.parse().map_err(|_| Error::internal("the source sent a malformed transaction id"))?;
        Ok((limit, Some(Page { txid, seq: row.get(2) })))
    }

    /// The changes and markers in the span.
    pub async fn count(&self, capture: CaptureId, span: &Span) -> Result<u64> {
        let markers = span::condition(&Span::between(&span.from, &span.to));
        let sql = format!(
            "SELECT (SELECT count(*) FROM {} WHERE {}) + \
             (SELECT count(*) FROM shadowmerge.marker WHERE capture = {capture} AND {markers})",
            shadow(capture),
            span::condition(span)
        );
        let count = first(&self.connection.query_once(&sql).await?)?.get::<_, i64>(0).unsigned_abs();
        self.connection.batch("ROLLBACK TO locked").await?;
        Ok(count)
    }
}
