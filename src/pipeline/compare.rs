//! Reads both sides of a table for a comparison, and keeps what a repair must move.

use super::diff::{Diff, Verdict, flag_for_extra, push_key};
use super::link::Link;
use super::plan::Plan;
use super::spill::{Cursor, RowFile};
use super::state::TableRecord;
use crate::model::{self, Condition, ErrorKind, Flag, KeyText, Result, Row, Selection};

/// A comparison reads the source in ranges of this many rows, so that it holds no long snapshot.
const RANGE_ROWS: u64 = 200_000;

/// The keys that a repair moves.
#[derive(Default)]
pub struct Mend {
    /// To be read again, in the source's kinds, and how far that has got.
    pub listed: RowFile,
    pub cursor: Option<Cursor>,
    /// To be deleted, in the target's kinds: those that the source lacks, and those that the target has twice.
    pub extra: RowFile,
    pub repeated: RowFile,
    /// The target has moved on since the comparison, so an extra key may be a real one by now.
    pub outdated: bool,
    /// The target's stamp at the comparison.
    pub compared_at: Option<String>,
    /// `verify --repair` asked for it, and the table's record does not know of it.
    pub asked_for: bool,
}

impl Mend {
    pub fn note(&mut self, plan: &Plan, verdict: &Verdict<'_>, deletes: bool) -> Result<()> {
        match *verdict {
            Verdict::Missing(key) | Verdict::Different(key) | Verdict::Parked(key) => {
                push_key(&mut self.listed, Flag::Upsert, key)
            }
            Verdict::Extra(key) if deletes => push_key(&mut self.extra, flag_for_extra(plan), key),
            Verdict::Repeated(key) => push_key(&mut self.repeated, Flag::DeleteEarly, key),
            _ => Ok(()),
        }
    }
}

impl Link {
    /// Reads the selection in a read of its own.
    pub async fn read_rows(
        &self,
        plan: &Plan,
        selection: &Selection,
        visit: impl FnMut(Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let read = self.pipeline.source().read(&[&plan.reading]).await?;
        let outcome = async { read.rows(&plan.reading, selection).await?.each(visit).await }.await;
        read.end_with(outcome).await
    }

    /// Hashes the rows that the target should have, and those that it has.
    pub async fn compare<'p>(&mut self, plan: &'p Plan, record: &TableRecord) -> Result<Diff<'p>> {
        let mut diff = Diff::new(plan, true);
        let watermark = plan.settings.delta.is_watermark();
        let condition = if watermark { Condition::Behind(record.pointer.clone()) } else { Condition::All };
        let (observer, estimate) = (self.pipeline.0.observer.clone(), plan.reading.table.estimated_rows());
        let (mut after, mut total): (Option<KeyText>, u64) = (None, 0);
        loop {
            let selection = match plan.key_is_proven() {
                true => Selection::Range { condition: condition.clone(), after: after.take(), limit: RANGE_ROWS },
                false => Selection::Rows { condition: condition.clone(), deletions: false },
            };
            let mut count = 0;
            self.read_rows(plan, &selection, |row| {
                count += 1;
                if count == RANGE_ROWS && plan.key_is_proven() {
                    after = Some(model::texts(plan.source_key_kinds(), plan.key_fields(row.fields()))?);
                }
                diff.add_source(row)
            })
            .await?;
            total += count;
            observer.progress(&self.target.name, &plan.name, total, estimate);
            if after.is_none() {
                break;
            }
        }
        diff.add_target(&mut self.store, record).await?;
        if watermark {
            let ahead = Selection::Rows { condition: Condition::Ahead(record.pointer.clone()), deletions: true };
            self.read_rows(plan, &ahead, |row| diff.add_pending(row)).await?;
        }
        observer.finished(&self.target.name, &plan.name);
        Ok(diff)
    }

    /// Works out the repair that a table's record asks for.
    pub async fn find_mend(&mut self, plan: &Plan, record: &TableRecord, deletes: bool) -> Result<Mend> {
        let mut mend = Mend::default();
        let compared =
            async { self.compare(plan, record).await?.judge(|verdict| mend.note(plan, &verdict, deletes)).await };
        compared
            .await
            .map_err(|error| if error.kind == ErrorKind::Rejected { error.in_table(&plan.name) } else { error })?;
        Ok(mend)
    }
}
