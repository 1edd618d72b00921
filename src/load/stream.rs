//! Streams one table's slice to its stage: upserts as they come, and deletions after them.

use super::parking::Parking;
use super::screening::Screening;
use crate::model::{self, Batch, BatchSender, Flag, KeyText, Range, Result, Row, RowBuilder, Selection};
use crate::plan::{Fresh, Removal, TablePlan};
use crate::reconcile::Diff;
use crate::report::Counts;
use crate::source::{Mark, Read, Rows};
use crate::spill::RowFile;
use crate::state::Entries;
use crate::targets::Refusal;
use crate::transform::{Converter, Outcome};

/// Up to this many rows, a request keeps the order of its changes. Beyond, speed counts for more.
const ORDERED_ROWS: u64 = 2000;

pub struct RowStream<'a> {
    plan: &'a TablePlan,
    converter: Converter<'a>,
    pub parking: Parking<'a>,
    /// The keys that the source has, where absent or repeated ones are to be found.
    pub keys: Option<Diff<'a>>,
    /// Set where the target is to judge each row first.
    pub screening: Option<Screening<'a>>,
    pub counts: Counts,
    pub early_deletions: u64,
    /// The rows that the source has sent, and the key of the last.
    pub rows_read: u64,
    last_key: Vec<u8>,
    /// Rows lie beyond a range's limit.
    pub has_rest: bool,
    fresh: Fresh,
    upserts: RowBuilder,
    inserts: RowBuilder,
    /// Rows as the source sent them. They are converted later, so that `sm_row` counts them last.
    deletions: RowFile,
}

impl<'a> RowStream<'a> {
    pub fn new(
        plan: &'a TablePlan,
        converter: Converter<'a>,
        parking: Parking<'a>,
        keys: Option<Diff<'a>>,
        fresh: Fresh,
    ) -> Self {
        let (counts, upserts, inserts, deletions, last_key) = Default::default();
        Self {
            plan,
            converter,
            parking,
            keys,
            screening: None,
            counts,
            early_deletions: 0,
            rows_read: 0,
            last_key,
            has_rest: false,
            fresh,
            upserts,
            inserts,
            deletions,
        }
    }

    pub fn latest_version(&self) -> Option<i64> {
        self.converter.latest_version
    }

    /// Where a range has ended, unless it was empty.
    pub fn last_key(&self) -> Result<Option<KeyText>> {
        let read = !self.last_key.is_empty();
        read.then(|| model::texts(self.plan.source_key_kinds(), model::fields(&self.last_key))).transpose()
    }

    pub async fn read(
        &mut self,
        read: &Read,
        selection: &Selection,
        out: &BatchSender,
        entries: &mut Entries,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<()> {
        // One row more tells whether the table goes on, which else would take an empty package to find out.
        let (longer, limit) = match selection {
            Selection::Range(range) => (
                Some(Selection::Range(Range { limit: range.limit.map(|rows| rows + 1), ..range.clone() })),
                range.limit,
            ),
            _ => (None, None),
        };
        let mut rows = read.rows(&self.plan.reading, longer.as_ref().unwrap_or(selection)).await?;
        let mut unscreened = RowBuilder::default();
        let is_watched = self.screening.is_some() || self.keys.is_some() || self.parking.may_free();
        let copies = self.converter.may_copy() && !is_watched;
        while Some(self.rows_read) != limit
            && let Some(row) = rows.next().await?
        {
            self.rows_read += 1;
            if self.screening.is_none() {
                self.take(row, entries)?;
            } else {
                unscreened.push_row(row);
                if unscreened.is_full() {
                    self.take_screened(&unscreened.take(), entries).await?;
                }
            }
            if copies {
                self.copy_arrived(&mut rows, limit.unwrap_or(u64::MAX));
            }
            if self.upserts.is_full() || self.inserts.is_full() {
                self.flush(out, false).await?;
                progress(self.rows_read);
            }
        }
        if !unscreened.is_empty() {
            self.take_screened(&unscreened.take(), entries).await?;
        }
        if let (Selection::Range(_), Some(row)) = (selection, rows.last()) {
            self.plan.key_fields(row.fields()).for_each(|field| model::encode_field(field, &mut self.last_key));
        }
        while rows.next().await?.is_some() {
            self.has_rest = true;
        }
        Ok(())
    }

    /// Does what [`Self::take`] would, in half its time, for a run of upserts that land as they are.
    fn copy_arrived(&mut self, rows: &mut Rows<'_>, limit: u64) {
        let out = if self.is_fresh(false) { &mut self.inserts } else { &mut self.upserts };
        let (room, mut copied) = (limit - self.rows_read, 0);
        rows.offer_arrived(|bytes| {
            let has_room = copied < room && !out.is_full();
            has_room.then(|| self.converter.copy(bytes, out))?.inspect(|_| copied += 1)
        });
        self.rows_read += copied;
        self.counts.upserted += copied;
    }

    async fn take_screened(&mut self, rows: &Batch, entries: &mut Entries) -> Result<()> {
        let Some(screening) = &mut self.screening else { return Ok(()) };
        let refusals = screening.refusals(rows).await?;
        rows.rows().enumerate().try_for_each(|(place, row)| match (refusals.get(&place), Mark::of(row)) {
            (None, _) => self.take(row, entries),
            // That key never got to the target.
            (Some(_), Mark::Flagged(Flag::Delete | Flag::DeleteEarly)) => self.parking.free(row),
            (Some(refusal), _) => self.park(row, refusal, entries),
        })
    }

    #[inline]
    fn take(&mut self, row: Row<'_>, entries: &mut Entries) -> Result<()> {
        let inserted = match Mark::of(row) {
            Mark::Flagged(Flag::Upsert) => false,
            Mark::Inserted => true,
            Mark::Flagged(Flag::DeleteEarly) => return self.delete(row),
            Mark::Flagged(Flag::Delete) => return self.deletions.builder().map(|deletions| deletions.push_row(row)),
            Mark::Oversized(column) => {
                return self.park(
                    row,
                    &Refusal { column, reason: "the value is larger than max_value_size".into() },
                    entries,
                );
            }
        };
        let out = if self.is_fresh(inserted) { &mut self.inserts } else { &mut self.upserts };
        match self.converter.convert(row, Flag::Upsert, out)? {
            Outcome::Refused(refusal) => self.park(row, &refusal, entries),
            Outcome::Landed { nearest } => {
                self.counts.upserted += 1;
                self.counts.nearest += u64::from(nearest);
                if let Some(keys) = &mut self.keys {
                    keys.add_landed(row, out.open_body())?;
                }
                self.parking.free(row)
            }
        }
    }

    /// Whether the next upsert goes with those whose keys the target should not have yet.
    #[inline]
    fn is_fresh(&self, inserted: bool) -> bool {
        self.fresh == Fresh::All || (self.fresh == Fresh::Inserted && inserted && self.rows_read > ORDERED_ROWS)
    }

    fn park(&mut self, row: Row<'_>, refusal: &Refusal, entries: &mut Entries) -> Result<()> {
        self.counts.parked += 1;
        self.keys.as_mut().map_or(Ok(()), |keys| keys.add_parked(row))?;
        self.parking.park(row, refusal, entries)
    }

    fn delete(&mut self, row: Row<'_>) -> Result<()> {
        self.parking.free(row)?;
        let early = row.flag() == Flag::DeleteEarly;
        // A key that the target cannot hold never got there. A respelled row is no deleted one, so it is not kept.
        if (early || self.plan.policy.on_delete == Removal::Follow)
            && let Outcome::Landed { .. } = self.converter.convert(row, row.flag(), &mut self.upserts)?
        {
            self.counts.deleted += 1;
            self.early_deletions += u64::from(early);
        }
        Ok(())
    }

    async fn flush(&mut self, out: &BatchSender, all: bool) -> Result<()> {
        if all || self.upserts.is_full() {
            out.send(self.upserts.take()).await?;
        }
        if all || self.inserts.is_full() {
            out.send(Batch { fresh: true, ..self.inserts.take() }).await?;
        }
        Ok(())
    }

    /// Sends what is left, and the deletions.
    pub async fn finish(&mut self, out: &BatchSender) -> Result<()> {
        if !self.inserts.is_empty() {
            self.flush(out, true).await?;
        }
        let deletions = std::mem::take(&mut self.deletions);
        let mut index = 0;
        while let Some(batch) = deletions.batch(index)? {
            batch.rows().try_for_each(|row| self.delete(row))?;
            self.flush(out, false).await?;
            index += 1;
        }
        self.flush(out, true).await
    }

    /// Deletes keys that were found in the target. Each row of `keys` has the flag to stage, and the key's fields.
    pub async fn delete_found(&mut self, keys: &RowFile, out: &BatchSender) -> Result<()> {
        let mut index = 0;
        while let Some(batch) = keys.batch(index)? {
            for key in batch.rows() {
                self.converter.deletion(key.body(), key.flag(), &mut self.upserts)?;
                self.counts.deleted += 1;
                self.early_deletions += u64::from(key.flag() == Flag::DeleteEarly);
            }
            self.flush(out, true).await?;
            index += 1;
        }
        Ok(())
    }
}
