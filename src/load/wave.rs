//! Loads a package of first loads for each worker, side by side. [`crate::plan::wave`] has the rules.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use chrono::Utc;
use futures_util::future::try_join_all;
use tokio::task::JoinSet;

use super::account::account;
use super::agenda::blame;
use super::cut::certify;
use super::job::{Job, Share};
use super::log::announce;
use super::staging::Label;
use super::tasks::Tasks;
use crate::model::{Condition, Cut, Error, ErrorKind, Position, Range, Result, Selection, Witness};
use crate::pipeline::Assignment;
use crate::plan::delta::full;
use crate::plan::write::ApplyStrategy;
use crate::plan::{Attempts, Feed, Fresh, Purpose, Slice, positions, wave};
use crate::source::Read;
use crate::state::{StateStore, TargetConnection};

pub(super) struct Wave<'a> {
    pub assignment: &'a Arc<Assignment>,
    pub store: &'a mut StateStore,
    pub tasks: &'a mut Tasks,
    /// Live tables wait for its end.
    pub hurries: bool,
}

/// The workers that a wave may have.
fn workers(assignment: &Assignment, tasks: &Tasks) -> usize {
    assignment.target.writers() >> tasks.workers.halvings
}

/// Whether the source has sessions for their reads and for the lead's. A read whose watch got no connection would give
/// way to nobody.
async fn has_sessions(assignment: &Assignment, workers: usize) -> bool {
    assignment.source().has_room_for(workers + 1).await
}

/// Has the source's sessions ready for first loads of so many rows, which are about to begin.
pub async fn open_sessions(assignment: &Assignment, tasks: &Tasks, rows: u64) {
    let workers = workers(assignment, tasks);
    if wave::package_rows(&assignment.target, workers, rows, u64::MAX).is_some() {
        has_sessions(assignment, workers).await;
    }
}

impl Wave<'_> {
    /// Returns those of the `due` tables that it has seen to. After a failed attempt, all go one by one.
    pub async fn run(mut self, due: &[String], attempts: &Attempts) -> Result<BTreeSet<String>> {
        let target = &self.assignment.target;
        let (workers, limit) = (workers(self.assignment, self.tasks), self.limit());
        let names: Vec<&String> = due.iter().filter(|name| self.can_join(name)).collect();
        let rows = names.iter().map(|name| self.rows_left(name)).sum();
        let Some(rows) = wave::package_rows(target, workers, rows, limit).filter(|_| !attempts.has_failed()) else {
            self.tasks.workers.idle.clear();
            return Ok(BTreeSet::new());
        };
        if !has_sessions(self.assignment, workers).await {
            self.tasks.workers.halvings += 1;
            return Ok(BTreeSet::new());
        }
        let is_untried = self.tasks.workers.one_is_fast.is_none() && rows >= wave::TRIAL_ROWS;
        let tried = names.iter().copied().find(|name| is_untried && self.prefers_key_order(name));
        let (names, workers, rows) = tried.map_or((names, workers, rows), |name| (vec![name], 1, wave::TRIAL_ROWS));
        let started = Instant::now();
        let loaded = self.load(&names, workers, rows).await;
        match &loaded {
            // The likeliest cause is a limit on connections.
            Err(error) if error.kind == ErrorKind::Unavailable => self.tasks.workers.halvings += 1,
            Err(_) => {}
            Ok(_) => {
                self.tasks.package.learn(rows, started.elapsed());
                if tried.is_some() {
                    self.tasks.workers.one_is_fast = Some(started.elapsed() <= wave::FAST_TRIAL);
                }
            }
        }
        loaded
    }

    /// The most rows of a package.
    fn limit(&self) -> u64 {
        self.assignment.target.max_package_rows.min(if self.hurries { self.tasks.package.rows() } else { u64::MAX })
    }

    fn prefers_key_order(&self, name: &str) -> bool {
        let awaits_key = self.tasks.plan(name).is_some_and(|plan| plan.awaits_key);
        let keeps_index = self.store.dialect().loads_faster_without_key() && !awaits_key;
        wave::prefers_key_order(&self.assignment.target, keeps_index, self.rows_left(name))
    }

    fn can_join(&self, name: &str) -> bool {
        let Some((plan, record)) = self.tasks.plan(name).zip(self.store.records().get(name)) else { return false };
        // `load` owes a full delta every row anew, and only a whole read gives that.
        let has_begun_here = self.tasks.progress.get(name).is_some_and(|progress| progress.compared_at.is_some());
        let is_outdated = matches!(self.assignment.purpose, Purpose::Load { .. })
            && !(plan.is_captured() || record.is_unstarted() || has_begun_here);
        let goes_alone = self.tasks.order.is_related(name)
            || (self.tasks.workers.one_is_fast == Some(true) && self.prefers_key_order(name));
        wave::can_join(plan, record, self.assignment.target.max_package_rows) && !is_outdated && !goes_alone
    }

    fn loaded(&self, name: &str) -> u64 {
        self.tasks.progress.get(name).map_or(0, |progress| progress.loaded)
    }

    /// A table that has outgrown its estimate is taken to be half done.
    fn rows_left(&self, name: &str) -> u64 {
        let (estimate, loaded) =
            (self.tasks.plan(name).map_or(0, |plan| plan.reading.table.estimated_rows()), self.loaded(name));
        estimate.checked_sub(loaded).unwrap_or(loaded)
    }

    async fn load(&mut self, names: &[&String], workers: usize, rows: u64) -> Result<BTreeSet<String>> {
        let source = self.assignment.source();
        let plans: Vec<_> = names.iter().filter_map(|name| self.tasks.plan(name)).cloned().collect();
        let lead = source.read(&plans.iter().map(|plan| &plan.reading).collect::<Vec<_>>()).await?;
        let opened = async {
            let packages = self.share_out(&lead, names, workers, rows).await?;
            let open = async |package: &Vec<Share>| {
                source.read(&package.iter().map(|(slice, _)| &slice.plan.reading).collect::<Vec<_>>()).await
            };
            let reads = try_join_all(packages.iter().map(open)).await?;
            // The cut lies before every worker's snapshot, and is made after them, so it vouches for them all.
            let cut = match plans.iter().any(|plan| plan.is_captured()) {
                true => Some(certify(self.assignment, self.store.state(), self.tasks, &lead).await?),
                false => None,
            };
            Ok::<_, Error>((packages, reads, cut))
        };
        let opened = opened.await;
        lead.end_with(opened.as_ref().map(drop).map_err(Error::clone)).await?;
        let (packages, reads, cut) = opened?;
        let is_at_cut = cut.as_ref().is_some_and(|(cut, _)| reads.iter().all(|read| read.snapshot == cut.snapshot));

        let (jobs, mut running, mut loaded) = (self.new_jobs(packages.len()).await?, JoinSet::new(), BTreeSet::new());
        for ((mut package, read), job) in packages.into_iter().zip(reads).zip(jobs) {
            for (slice, _) in &mut package {
                self.set_out(slice, cut.as_ref().map(|(cut, _)| cut))?;
                loaded.insert(slice.plan.name.clone());
            }
            running.spawn(job.stage(read, package));
        }
        let (mut staged, mut next) = (BTreeMap::new(), self.store.head().request + 1);
        let (mut ready, joins) = (Vec::new(), self.store.dialect().joins_attempts());
        while let Some(job) = running.join_next().await {
            let job = job.unwrap_or_else(|panic| Err(Error::internal(format!("a worker failed: {panic}"))))?;
            staged.insert(job.label.number, job);
            while let Some(job) = staged.remove(&next) {
                ready.push(job);
                next += 1;
                if !joins || (running.is_empty() && staged.is_empty()) {
                    self.commit(take(&mut ready), cut.as_ref(), is_at_cut).await?;
                }
            }
        }
        Ok(loaded)
    }

    /// At most a package for each worker, of about `rows` each.
    async fn share_out(&self, lead: &Read, names: &[&String], workers: usize, rows: u64) -> Result<Vec<Vec<Share>>> {
        let (mut packages, mut room): (Vec<Vec<Share>>, u64) = (Vec::new(), 0);
        for &name in names {
            let (plan, record) = (&self.tasks.task(name)?.plan, self.store.record(name)?);
            let (rows_left, counter) = (self.rows_left(name).max(1), Arc::new(AtomicU64::new(self.loaded(name))));
            let package_of = |range: Option<Range>, is_first: bool| {
                let mut slice = Slice::new(plan, record, ApplyStrategy::Usual, false);
                full::plan(&mut slice, None, rows, false);
                slice.starts_over &= is_first;
                if let Some(range) = range {
                    slice.feed = Feed::Select(Selection::Range(range));
                }
                (slice, counter.clone())
            };
            let whole = package_of(None, true);
            match (packages.len(), packages.last_mut()) {
                (_, Some(last)) if rows_left <= room && last.len() < self.store.dialect().max_tables() / 2 => {
                    last.push(whole);
                    room -= rows_left;
                }
                (taken, _) if taken == workers => {}
                _ if rows_left <= rows => {
                    packages.push(vec![whole]);
                    room = rows - rows_left;
                }
                (taken, _) => {
                    let after = match whole.0.feed {
                        Feed::Select(Selection::Range(range)) => range.after,
                        _ => None,
                    };
                    let rest = Range::next(Condition::All, after, rows);
                    let mut ranges = lead.divide(&plan.reading, &rest, workers - taken).await.map_err(blame(name))?;
                    if let [_, .., last] = &mut ranges[..] {
                        last.limit = Some(wave::last_package_rows(rows, self.limit()));
                    }
                    packages.extend((0..).zip(ranges).map(|(index, range)| vec![package_of(Some(range), index == 0)]));
                    room = 0;
                }
            }
        }
        Ok(packages)
    }

    /// Gives a slice the position that its table's catch-up will start from, and notes what it guesses.
    fn set_out(&mut self, slice: &mut Slice, cut: Option<&Cut>) -> Result<()> {
        let stored = self.store.record(&slice.plan.name)?;
        let starts = stored.is_unstarted() && slice.plan.is_captured();
        slice.record.pin = if starts { cut.cloned().map(Position::from) } else { stored.pin.clone() };
        let progress = self.tasks.progress.entry(slice.plan.name.clone()).or_default();
        if progress.guessed_wrong {
            slice.fresh = Fresh::None;
        }
        progress.guessed = slice.fresh != Fresh::None;
        Ok(())
    }

    /// Begins so many attempts at once, which take the next request numbers.
    async fn new_jobs(&mut self, count: usize) -> Result<Vec<Job>> {
        let (assignment, store) = (self.assignment, &*self.store);
        let begin = |number| {
            let idle = self.tasks.workers.idle.pop();
            async move {
                let mut target = idle.map_or_else(|| TargetConnection::new(&assignment.target), Ok)?;
                store.begin_beside(&mut target).await?;
                let label = Label { number, started: Instant::now(), started_at: Utc::now() };
                let entries = store.tables().entries();
                Ok(Job { assignment: assignment.clone(), target, entries, label, slices: Vec::new() })
            }
        };
        try_join_all((store.head().request + 1..).take(count).map(begin)).await
    }

    /// One transaction, on the connection of the first job. Each job is a request of its own. With `is_at_cut`, all
    /// have read the source as it was at the cut.
    async fn commit(&mut self, mut jobs: Vec<Job>, cut: Option<&(Cut, Witness)>, is_at_cut: bool) -> Result<()> {
        let [first, others @ ..] = &mut jobs[..] else { return Ok(()) };
        others.iter_mut().try_for_each(|other| first.absorb(other))?;
        let mut change = self.store.change();
        change.head.witness = cut.map(|(_, witness)| witness.clone()).or(change.head.witness);
        let add = |job: &mut Job| job.add_to(&mut change, self.store, cut.map(|(cut, _)| cut.number));
        let requests = jobs.iter_mut().map(add).collect::<Result<Vec<_>>>()?;
        if let Some((cut, _)) = cut.filter(|_| is_at_cut && !self.assignment.target.by_request) {
            positions::take_free_head(self.store.state(), cut, &mut change.head, &mut change.records);
        }
        self.store.commit_beside(&mut jobs[0].target, change).await?;
        for (Job { mut target, label, slices, .. }, request) in jobs.into_iter().zip(requests) {
            if let Some(request) = request {
                announce(self.assignment, &mut target, request);
            }
            self.tasks.workers.idle.push(target);
            for (slice, staged) in slices {
                let progress = self.tasks.progress.entry(slice.plan.name.clone()).or_default();
                progress.attempted_at = Some(label.started_at);
                progress.read_whole_at = Some(label.started_at).filter(|_| !slice.more).or(progress.read_whole_at);
                account(self.assignment, self.tasks, slice, staged);
            }
        }
        Ok(())
    }
}
