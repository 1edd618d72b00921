//! A request while it is filled: which tables get a job in it, and how they share its room.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use chrono::{DateTime, Utc};

use super::drive::Effort;
use super::job::{Cuts, Feed, Job};
use super::link::Link;
use super::parking;
use super::pump::Fresh;
use super::staging::{Staged, Staging};
use super::state::Phase;
use super::store::Change;
use crate::config::{Delta, WriteMode};
use crate::failpoint;
use crate::model::{Error, ErrorKind, Result};
use crate::source::{CaptureId, Read};
use crate::write::Care;

/// With room for more changes than this in the shadows, keyed tables may get their rows in key order, which is faster.
const MANY_CHANGES: u64 = 20_000;

pub struct Draft {
    pub number: i64,
    pub started: Instant,
    pub started_at: DateTime<Utc>,
    pub cuts: Option<Cuts>,
    pub change: Change,
    pub jobs: Vec<(Job, Option<Staged>)>,
    pub begun: bool,
    /// Room for rows, and for tables.
    pub rows_left: u64,
    pub tables_left: usize,
    /// A table had to wait for the next request.
    pub crowded: bool,
}

/// Blames a table for an error that it may be the cause of.
pub fn blame(name: &str) -> impl Fn(Error) -> Error {
    move |error| if error.kind == ErrorKind::Unavailable { error } else { error.in_table(name) }
}

impl Link {
    fn new_job(&self, draft: &mut Draft, name: &str, effort: &Effort) -> Result<Option<Job>> {
        let plan = &self.tracked(name)?.plan;
        let Some(left) = draft.tables_left.checked_sub(1 + usize::from(plan.ledger.is_some())) else {
            draft.crowded = true;
            return Ok(None);
        };
        draft.tables_left = left;
        Ok(Some(Job::new(plan, self.record(name)?, effort.care_for(name, self.order.is_related(name)))))
    }

    pub async fn add_changes(
        &mut self,
        draft: &mut Draft,
        read: &Read,
        changed: &BTreeSet<String>,
        effort: &Effort,
    ) -> Result<()> {
        let Some(cuts) = draft.cuts.clone().filter(|_| !changed.is_empty()) else { return Ok(()) };
        // Those that had to wait last time come first.
        let mut names: Vec<&String> = changed.iter().collect();
        names.sort_by_key(|name| self.record(name).is_ok_and(|record| record.pin.is_none()));
        let mut jobs = Vec::new();
        for name in names {
            if let Some(job) = self.new_job(draft, name, effort)? {
                let span = self.span_of(&job.record, &cuts.goal, job.care);
                jobs.push((0, job, span));
            }
        }

        let limit = self.target.max_package_rows;
        let captures: Vec<CaptureId> = jobs.iter().filter_map(|(_, job, _)| job.plan.reading.capture).collect();
        let capacity = read.capacity(&captures).await?;
        if !self.target.by_request && capacity > limit {
            for (count, job, span) in jobs.iter_mut().filter(|(_, job, _)| job.care == Care::Usual) {
                if let (Some(capture), Some((span, _))) = (job.plan.reading.capture, span) {
                    (*count, span.through) = read.page(capture, span, limit).await?;
                    *count += u64::from(span.through.is_some());
                }
            }
            // Small backlogs go whole, and the large ones share the rest.
            jobs.sort_by_key(|(count, ..)| *count);
            let (mut left, mut sharers) = (limit, jobs.len() as u64);
            for (count, job, span) in &mut jobs {
                let share = (left / sharers).max(1);
                let shrinks = *count > share && share < limit;
                if let (Some(capture), Some((span, _)), true) = (job.plan.reading.capture, span, shrinks) {
                    span.through = read.page(capture, span, share).await?.1;
                }
                (left, sharers) = (left.saturating_sub(share.min(*count)), sharers - 1);
            }
        }

        let mut markers = BTreeMap::new();
        jobs.sort_by_key(|(_, job, _)| self.order.rank(&job.plan.name));
        for (_, mut job, span) in jobs {
            let name = job.plan.name.clone();
            let mut own = Vec::new();
            if let Some((span, _)) = &span {
                if !markers.contains_key(&span.from) {
                    markers.insert(span.from.clone(), read.markers(&span.from, &cuts.goal.snapshot).await?);
                }
                own.extend(
                    markers[&span.from]
                        .iter()
                        .filter(|(id, _)| Some(*id) == job.plan.reading.capture)
                        .map(|(_, marker)| *marker),
                );
            }
            let by_key = capacity > MANY_CHANGES && job.plan.settings.write != WriteMode::Append;
            self.plan_changes(&mut job, &cuts, span, &own, by_key).await?;
            self.run_job(draft, read, job).await.map_err(blame(&name))?;
        }
        Ok(())
    }

    pub async fn add_whole(&mut self, draft: &mut Draft, read: &Read, name: &str, effort: &Effort) -> Result<()> {
        let Some(mut job) = self.new_job(draft, name, effort)? else { return Ok(()) };
        let limit = if job.care == Care::Usual { draft.rows_left } else { u64::MAX >> 2 };
        if limit == 0 {
            draft.crowded = true;
            return Ok(());
        }
        let (tracked, delta) = (self.tracked(name)?, job.plan.settings.delta);
        match &tracked.mend {
            Some(mend) if mend.asked_for || !job.plan.is_captured() => job.feed = Feed::Mend(limit),
            _ if delta.is_watermark() => {
                let today = match self.mode.today {
                    None if delta == Delta::Date => Some(self.pipeline.source().today().await?),
                    given => given,
                };
                self.plan_watermark(&mut job, read, limit, today).await?;
            }
            _ if delta == Delta::ValueDistinct => {
                let idle = |values: &super::distinct::NewValues| {
                    values.is_empty() && job.record.values_seen.as_ref() == Some(&values.seen)
                };
                if job.record.phase != Phase::Live || !tracked.values.as_ref().is_some_and(idle) {
                    job.plan_values(limit);
                }
            }
            _ => job.plan_whole(draft.cuts.as_ref().map(|cuts| &cuts.now), limit, self.order.is_related(name)),
        }
        self.run_job(draft, read, job).await
    }

    async fn run_job(&mut self, draft: &mut Draft, read: &Read, mut job: Job) -> Result<()> {
        if matches!(job.feed, Feed::Nothing) {
            draft.jobs.push((job, None));
            return Ok(());
        }
        let name = job.plan.name.clone();
        let loading = matches!(self.record(&name)?.phase, Phase::Loading { .. });
        let tracked = self.tables.get_mut(&name).ok_or_else(Error::overtaken)?;
        if tracked.parked.is_none() {
            tracked.parked = Some(parking::load_keys(&mut self.store, &job.record).await?);
        }
        if !std::mem::replace(&mut draft.begun, true) {
            self.store.begin().await?;
        }
        let (observer, target) = (&self.pipeline.0.observer, &self.target.name);
        let so_far = self.progress.entry(name.clone()).or_default();
        if so_far.guessed_wrong {
            job.fresh = Fresh::None;
        }
        (so_far.attempted_at, so_far.guessed) = (Some(draft.started_at), job.fresh != Fresh::None);
        let (before, estimate) = (so_far.loaded, job.plan.reading.table.estimated_rows());
        let progress = |rows: u64| {
            if loading {
                observer.progress(target, &name, before + rows, estimate);
            }
        };
        let entries = &mut draft.change.entries;
        let staging = Staging {
            store: &mut self.store,
            read,
            entries,
            request: draft.number,
            loaded_at: draft.started_at,
            progress: &progress,
        };
        let staged = staging.run(&mut job, tracked, self.order.is_related(&name)).await?;
        progress(staged.rows_read);
        failpoint::pass("after-stage");
        draft.rows_left = draft.rows_left.saturating_sub(staged.rows_read);
        draft.jobs.push((job, Some(staged)));
        Ok(())
    }
}
