//! Takes one slice from the source's read into the target's stage.

use std::sync::Arc;
use std::time::Instant;

use chrono::{DateTime, Utc};

use super::feed::Feeder;
use super::parking::{Parking, ParkingChange};
use super::screening::Screening;
use super::stream::RowStream;
use super::tasks::TableTask;
use crate::model::Result;
use crate::plan::write::{APPEND, Landing};
use crate::plan::{Feed, OldRows, Slice, StreamEnd, TablePlan};
use crate::reconcile::{Diff, Verdict, ledger_corrections, push_key, version_corrections};
use crate::report::Counts;
use crate::source::Read;
use crate::spill::{Cursor, RowFile};
use crate::state::{Entries, StateTable, TableRecord, TargetConnection};
use crate::targets::{Layout, Stage};
use crate::transform::Converter;

/// What a request will be known by, if it moves anything.
#[derive(Clone, Copy)]
pub(super) struct Label {
    pub number: i64,
    pub started: Instant,
    pub started_at: DateTime<Utc>,
}

/// What all slices of a request share.
pub(super) struct Staging<'a> {
    pub target: &'a mut TargetConnection,
    pub read: &'a Read,
    pub entries: &'a mut Entries,
    pub label: Label,
    /// The target has refused a value of the table.
    pub screens: bool,
    pub progress: &'a (dyn Fn(u64) + Sync),
}

pub(super) struct Staged {
    pub landing: Landing,
    pub counts: Counts,
    pub rows_read: u64,
    pub parking: ParkingChange,
    pub parked_example: Option<String>,
    /// Where the table's repair or new values go on.
    pub rest: Option<Cursor>,
}

impl Staging<'_> {
    pub async fn run(mut self, slice: &mut Slice, task: &TableTask) -> Result<Staged> {
        let (plan, id) = (&*task.plan, slice.record.id.clone());
        let Label { number, started_at, .. } = self.label;
        let repair = task.repair.as_ref().filter(|_| matches!(slice.feed, Feed::Repair(_)));
        let starting_repair = repair.filter(|keys| keys.cursor.is_none());
        // An owed repair lists every row that is parked now, so its first package starts that list afresh.
        let starts_over = slice.starts_over || starting_repair.is_some_and(|keys| !keys.asked_for);
        let parking = Parking::new(plan, &id, task.parked.as_ref().filter(|_| !starts_over));
        let keys = slice.needs_its_keys().then(|| Diff::new(plan, false));
        let converter = Converter::new(plan, number, started_at).after(slice.record.latest_version);
        let mut stream = RowStream::new(plan, converter, parking, keys, slice.insertable());
        if self.screens {
            stream.screening = self.target.screen(&plan.staged).await?.map(|screen| Screening::new(plan, screen));
        }

        let corrections = match starting_repair {
            Some(keys) if keys.asked_for => self.stage_corrections(plan, &slice.record).await?,
            _ => None,
        };
        let precedes_key = slice.precedes_key();
        let keyless = precedes_key.then(|| Arc::new(Layout { key: Vec::new(), ..Layout::clone(&plan.staged) }));
        let stage = self.target.new_stage(keyless.as_ref().unwrap_or(&plan.staged), &plan.name, slice.is_eager());
        let (feed, record, rows) = (&slice.feed, &mut slice.record, &mut stream);
        let (read, entries, progress) = (self.read, &mut *self.entries, self.progress);
        let produce = |out| async move {
            let mut feeder = Feeder { stream: rows, read, entries, progress, out };
            let rest = match (feed, repair, &task.values) {
                (Feed::Select(selection), ..) => feeder.select(selection).await.map(|()| None),
                (Feed::Repair(limit), Some(keys), _) => feeder.repair(plan, keys, *limit).await,
                (Feed::Values(limit), _, Some(values)) => feeder.values(values, *limit, record, number).await,
                _ => Ok(None),
            }?;
            feeder.stream.finish(&feeder.out).await.map(|()| rest)
        };
        let rest = self.target.stage(&stage, produce).await?;
        self.judge_keys(slice, &stage, &mut stream).await?;

        slice.finish(StreamEnd { last_key: stream.last_key()?, has_rest: rest.is_some() || stream.has_rest });
        slice.refetched.iter().try_for_each(|item| self.entries.remove(StateTable::Refetch, &id, item))?;
        slice.record.latest_version = stream.latest_version();
        let RowStream { parking, counts, early_deletions, rows_read, .. } = stream;
        let landing = Landing {
            mode: if precedes_key { &APPEND } else { plan.policy.mode },
            corrections,
            clear: slice.old_rows == OldRows::Clear,
            upserts: counts.upserted > 0,
            deletions: counts.deleted > early_deletions,
            early_deletions: early_deletions > 0,
            deletions_may_repeat: slice.deletions_may_repeat(),
            related: slice.related,
            strategy: slice.strategy,
            ..plan.landing(stage, number, started_at)
        };
        let parked_example = parking.example.clone();
        let parking = parking.finish(&mut slice.record, self.entries)?;
        Ok(Staged { landing, counts, rows_read, parked_example, parking, rest })
    }

    async fn stage_corrections(&mut self, plan: &TablePlan, record: &TableRecord) -> Result<Option<Stage>> {
        let Some(main) = &plan.separate_main else { return Ok(None) };
        let rows = match plan.policy.mode.keeps_versions() {
            true => version_corrections(self.target, plan, main, record.latest_version.unwrap_or(i64::MIN)).await?,
            false => ledger_corrections(self.target, plan, main, self.label.number, self.label.started_at).await?,
        };
        let stage = self.target.new_stage(main, &plan.name, false);
        self.target.stage_file(&stage, &rows).await?;
        Ok(Some(stage))
    }

    /// Refuses a key that came twice, and for a sweep stages the deletion of those that did not come.
    async fn judge_keys(&mut self, slice: &Slice, stage: &Stage, stream: &mut RowStream<'_>) -> Result<()> {
        let Some(mut keys) = stream.keys.take() else { return Ok(()) };
        if slice.old_rows == OldRows::Sweep {
            keys.add_target(self.target, &slice.record).await?;
        }
        let (mut absent, flag) = (RowFile::default(), slice.plan.flag_for_extra());
        let note = |verdict: Verdict<'_>| match verdict {
            Verdict::Extra(key) => push_key(&mut absent, flag, key),
            _ => Ok(()),
        };
        keys.judge(note).await?;
        if absent.is_empty() {
            return Ok(());
        }
        let absent = &absent;
        self.target.stage(stage, |out| async move { stream.delete_found(absent, &out).await }).await
    }
}
