//! One target at work, for the length of a command or of the daemon's life.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use chrono::Utc;

use super::freshness::{Freshness, Moment};
use super::holds::Holder;
use super::preparation::{Preparation, accept_history};
use super::troubles::Troubles;
use crate::discovery::{Discovery, Lineage, check_target, idle_patterns, lineage};
use crate::load::{self, Allowance, Tasks, blame};
use crate::migrate::{build_key, renew_hashes};
use crate::model::{Error, ErrorKind, Result, Snapshot};
use crate::pipeline::Assignment;
use crate::plan::request::rest;
use crate::plan::{Attempts, Circumstances, Recovery, TablePlan, is_table_fault, recovery};
use crate::reconcile::RepairKeys;
use crate::report::{LoadReport, LoadedTable, Notice};
use crate::source::SourceIdentity;
use crate::state::{Event, Phase, StateStore, TableRecord};

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// No more of a first attempt counts as waiting, so that a long one is still made again.
const COUNTED_ATTEMPT: Duration = Duration::from_secs(2);
const OUTAGE_PAUSE: Duration = Duration::from_millis(400);

pub struct Replicator {
    assignment: Arc<Assignment>,
    store: StateStore,
    discovery: Discovery,
    tasks: Tasks,
    troubles: Troubles,
    holder: Holder,
    freshness: Freshness,
    /// The tables must be prepared before the next request.
    stale: bool,
    /// How long the last look over the source took; `None` before the first.
    look_took: Option<Duration>,
    /// A command takes one requested cut.
    may_take_cut: bool,
    /// The daemon counts the target's interval from its last request, whoever made that.
    rests_until: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    Prepare,
    Request,
}

impl Replicator {
    /// It has yet to be opened.
    pub fn new(assignment: Arc<Assignment>) -> Result<Self> {
        Ok(Self::resuming(assignment.clone(), assignment.store()?, Discovery::new(assignment)))
    }

    /// Goes on from a check, which has read the state.
    pub fn resuming(assignment: Arc<Assignment>, store: StateStore, discovery: Discovery) -> Self {
        let (troubles, may_take_cut) = (Troubles::new(assignment.clone()), assignment.purpose.loads_live_tables());
        let tasks = Tasks::new(assignment.target.interval);
        let (holder, freshness) = Default::default();
        Self {
            assignment,
            store,
            discovery,
            tasks,
            troubles,
            holder,
            freshness,
            stale: true,
            look_took: None,
            may_take_cut,
            rests_until: Instant::now(),
        }
    }

    pub fn target_name(&self) -> &str {
        &self.assignment.target.name
    }

    pub fn store(&self) -> &StateStore {
        &self.store
    }

    /// Reads the target's state, and forgets all that was worked out from an earlier one.
    pub async fn open(&mut self) -> Result<()> {
        self.store.abort().await;
        self.tasks.retain(|_| false);
        self.discovery.forget_target_tables();
        self.holder.forget();
        self.stale = true;
        self.store.load().await?;
        if self.assignment.purpose.is_daemon() {
            self.rests_until =
                Instant::now() + rest(self.store.head().request_at, self.assignment.target.interval, Utc::now());
        }
        Ok(())
    }

    /// When the live tables are next due, if the target is resting.
    pub fn rests_until(&self) -> Option<Instant> {
        Some(self.rests_until).filter(|until| *until > Instant::now())
    }

    /// The daemon's very first start refuses bad input as `init` does, after `open` and before anything is changed.
    pub async fn check_if_new(&mut self) -> Result<()> {
        if !self.store.records().is_empty() || self.look_took.is_some() {
            return Ok(());
        }
        let identity = self.assignment.source().identity_as_found().await?;
        let (report, _) =
            check_target(&self.assignment, &mut self.store, Ok(()), &mut self.discovery, &identity).await?;
        if let Some(error) = report.errors.into_iter().next() {
            return Err(error.into());
        }
        let warnings =
            report.warnings.into_iter().map(Error::from).chain(idle_patterns(&self.assignment.pipeline).await?);
        warnings.for_each(|warning| self.troubles.warn(warning));
        Ok(())
    }

    /// Catches up with other processes' commits. Says whether there were any.
    pub async fn reload(&mut self) -> Result<bool> {
        let (stamp, before) = (self.store.stamp().map(str::to_owned), self.store.state().clone());
        if self.store.reload().await? && !before.is_like(self.store.state()) {
            // A first load may be that of a table which was made anew, and has no key yet.
            let may_be_altered = |(name, now): (&String, &Arc<TableRecord>)| match before.records.get(name) {
                Some(old) => {
                    old.definition != now.definition
                        || (old != now && (now.is_in_first_load() || now.journal.is_some()))
                }
                None => true,
            };
            if self.store.records().iter().any(may_be_altered) {
                self.discovery.forget_target_tables();
            }
            self.stale = true;
        }
        let has_moved = stamp.as_deref() != self.store.stamp();
        if has_moved {
            self.tasks.overtake(&before, self.store.state());
            self.holder.forget();
        }
        Ok(has_moved)
    }

    /// Makes requests until none is needed.
    pub async fn drain(&mut self) -> Result<()> {
        let drained = async {
            let began = Moment::now(&self.assignment).await?;
            while self.advance().await? {}
            self.renew_freshness(began).await;
            self.acknowledge().await
        };
        let outcome = drained.await;
        let Assignment { pipeline, target, .. } = &*self.assignment;
        self.tasks.plans().for_each(|plan| pipeline.observer().finished(&target.name, &plan.name));
        outcome
    }

    /// Repairs every table, also a ledger's bookings and a history's current versions, and loads it up to the present.
    pub async fn resync(&mut self) -> Result<()> {
        self.may_take_cut = false;
        self.prepare().await?;
        let plans: Vec<Arc<TablePlan>> = self.tasks.plans().cloned().collect();
        plans.iter().try_for_each(|plan| plan.repair().map(drop).ok_or_else(|| cannot_repair(&plan.name)))?;
        self.tasks.order_resync();
        self.drain().await?;
        self.audit_ledgers(plans.iter().map(|plan| &**plan)).await
    }

    /// The repair that a record owes goes by a table's companion. This makes the table itself agree with that.
    pub async fn audit_ledgers<'p>(&mut self, plans: impl Iterator<Item = &'p TablePlan>) -> Result<()> {
        for plan in plans.filter(|plan| plan.separate_main.is_some()).collect::<Vec<_>>() {
            self.order_repair(plan, RepairKeys::default(), None).await?;
            self.drain().await?;
        }
        Ok(())
    }

    /// Makes at most one request, and says whether another is needed at once.
    pub async fn advance(&mut self) -> Result<bool> {
        self.persist(Goal::Request).await
    }

    /// Makes the tables ready, and moves no row.
    pub async fn prepare(&mut self) -> Result<()> {
        self.stale = true;
        self.persist(Goal::Prepare).await.map(drop)
    }

    /// Brings `sm_status` up to a moment, if there is one. No row waits for that: a failure is only a warning.
    pub(super) async fn renew_freshness(&mut self, moment: Option<Moment>) {
        let Some(moment) = moment else { return };
        match Box::pin(self.freshness.renew(&self.assignment, &mut self.store, &self.tasks, &moment)).await {
            // The next beat starts from the new state.
            Err(error) if error.kind == ErrorKind::Overtaken => _ = self.reload().await,
            Err(error) => self.troubles.warn(error.context("cannot renew sm_status")),
            Ok(()) => {}
        }
    }

    /// The tables that are set aside and have no record to say so.
    pub(super) fn refused_tables(&self) -> impl Iterator<Item = (&String, &Error)> {
        self.troubles.all().filter(|(_, stored_as, _)| stored_as.is_none()).map(|(name, _, error)| (name, error))
    }

    pub async fn acknowledge(&mut self) -> Result<()> {
        self.holder.acknowledge(&self.assignment, &self.store, &[]).await
    }

    async fn persist(&mut self, goal: Goal) -> Result<bool> {
        let (mut attempts, mut first_failure) = (Attempts::default(), None);
        let pauses = ExponentialBuilder::new().with_min_delay(SHORTEST_PAUSE).with_max_delay(LONGEST_PAUSE);
        let mut pauses = pauses.with_factor(1.5).without_max_times().build();
        let mut pause = || tokio::time::sleep(pauses.next().unwrap_or(LONGEST_PAUSE));
        loop {
            let started = Instant::now();
            let error = match self.attempt(goal, &attempts).await {
                Ok(more) => return Ok(more),
                Err(error) => error,
            };
            // The other tables have waited during the first attempt too.
            let waited =
                first_failure.get_or_insert_with(|| Instant::now() - started.elapsed().min(COUNTED_ATTEMPT)).elapsed();
            match self.respond(error, &mut attempts, waited).await? {
                Recovery::Retry => self.stale |= attempts.need_live_tables(),
                Recovery::Reload => {
                    pause().await;
                    self.reload().await?;
                }
                Recovery::Wait => {
                    pause().await;
                    self.stale = true;
                }
                Recovery::Reconnect => {
                    tokio::time::sleep(OUTAGE_PAUSE).await;
                    self.reconnect().await?;
                }
                Recovery::Reopen => {
                    pause().await;
                    self.open().await?;
                }
                Recovery::StopGuessing(table) => self.tasks.stop_guessing(table),
                Recovery::DescribeAgain(table) => self.describe_again(&table),
                Recovery::SetAside(table, error) => {
                    first_failure = None;
                    let error = self.name_awaited_parent(&table, error);
                    self.describe_again(&table);
                    match self.troubles.stop(&mut self.store, &mut self.tasks, &table, error).await {
                        Err(error) if error.kind == ErrorKind::Overtaken => _ = self.reload().await?,
                        outcome => outcome?,
                    }
                }
                Recovery::Fail(error) => return Err(error),
            }
        }
    }

    async fn respond(&mut self, mut error: Error, attempts: &mut Attempts, waited: Duration) -> Result<Recovery> {
        tracing::debug!(target = self.target_name(), "an attempt failed ({:?}): {error}", error.kind);
        self.store.abort().await;
        self.tasks.forget_recent();
        error.table.take_if(|table| table.is_empty());
        // Such a refusal may come only from working on an old state.
        let may_be_outdated = matches!(error.kind, ErrorKind::Conflict | ErrorKind::Rejected | ErrorKind::History);
        let (state_moved, is_daemon) = (may_be_outdated && self.reload().await?, self.assignment.purpose.is_daemon());
        let has_failed_before =
            |table: &String| self.troubles.has(table) || (is_daemon && self.tasks.keeps_failing_comparison(table));
        let circumstances = Circumstances {
            is_daemon,
            waited,
            state_moved,
            was_stopped: error.table.as_ref().is_some_and(has_failed_before),
            guessed_new_keys: error.table.as_ref().is_some_and(|table| self.tasks.has_guessed(table)),
        };
        Ok(recovery(error, attempts, circumstances))
    }

    /// A row that a foreign key refuses may only be waiting for its parent's.
    fn name_awaited_parent(&self, table: &str, error: Error) -> Error {
        let parents = self.tasks.plan(table).map(|plan| &plan.parents[..]).unwrap_or_default();
        let is_awaited = |record: &TableRecord| {
            parents.iter().any(|parent| self.store.dialect().same_table(parent, &record.definition.target))
                && (record.is_paused() || record.stopped().is_some() || !record.is_live())
        };
        match self.store.records().iter().find(|(name, record)| *name != table && is_awaited(record)) {
            Some((parent, _)) if error.kind == ErrorKind::Conflict => error
                .context(format_args!("{table} waits for {parent}, to which a foreign key of the target ties it"))
                .help("it rejoins once that table is live"),
            _ => error,
        }
    }

    async fn reconnect(&mut self) -> Result<()> {
        self.stale = true;
        self.describe_again_if(|plan, _| plan.definition.incarnation.is_some());
        match self.reload().await {
            Err(error) if error.kind != ErrorKind::Unavailable => Err(error),
            _ => Ok(()),
        }
    }

    async fn attempt(&mut self, goal: Goal, attempts: &Attempts) -> Result<bool> {
        while self.stale || !self.tasks.owed_repairs().is_empty() {
            Box::pin(self.make_ready(attempts)).await?;
            self.order_regular_repairs();
        }
        if goal == Goal::Prepare {
            return Ok(false);
        }
        if Box::pin(self.finish_migrations()).await? {
            return Ok(true);
        }
        let allowance = Allowance { may_take_cut: self.may_take_cut, rests: self.rests_until().is_some() };
        let request = load::request(&self.assignment, &mut self.store, &mut self.tasks, attempts, allowance);
        let outcome = Box::pin(request).await?;
        outcome.warnings.into_iter().for_each(|warning| self.troubles.warn(warning));
        self.troubles.note_rejoined(&self.store);
        self.may_take_cut &= self.assignment.purpose.is_daemon() || !outcome.took_cut;
        self.order_regular_repairs();
        Ok(outcome.more || (outcome.cuts_wait && self.may_take_cut) || !self.tasks.owed_repairs().is_empty())
    }

    async fn make_ready(&mut self, attempts: &Attempts) -> Result<()> {
        let identity = self.assignment.source().identity().await?;
        if !self.assignment.purpose.takes_over() {
            self.assignment.pipeline.check_claim(&identity)?;
        }
        if self.lineage(&identity).await? == Lineage::LetGo {
            // Our own state may only be out of date.
            if self.reload().await? {
                return Err(Error::overtaken());
            }
            let message = "the source no longer keeps this target's changes; repairing its tables";
            tracing::warn!(target = self.target_name(), "{message}");
            self.accept_history(&identity).await?;
        }
        let is_first = self.look_took.is_none();
        let Self { assignment, store, discovery, tasks, troubles, holder, .. } = self;
        let preparation =
            Preparation { assignment, attempts, is_first, identity, store, discovery, tasks, troubles, holder };
        let took = preparation.run().await?;
        // The first look describes every table, which later ones need not.
        (self.stale, self.look_took) = (false, Some(if is_first { Duration::ZERO } else { took }));
        self.acknowledge().await
    }

    pub async fn lineage(&self, identity: &SourceIdentity) -> Result<Lineage> {
        lineage(self.assignment.source(), identity, self.target_name(), self.store.head()).await
    }

    pub async fn accept_history(&mut self, identity: &SourceIdentity) -> Result<()> {
        self.tasks.retain(|_| false);
        self.stale = true;
        accept_history(&mut self.store, identity).await
    }

    /// Does what migrations have left for later. Says whether the tables must be prepared again.
    async fn finish_migrations(&mut self) -> Result<bool> {
        let is_stale = |plan: &&Arc<TablePlan>| self.store.record(&plan.name).is_ok_and(|record| record.stale_hashes);
        for plan in
            self.tasks.plans().filter(|plan| plan.separate_main.is_some()).filter(is_stale).cloned().collect::<Vec<_>>()
        {
            renew_hashes(&mut self.store, &plan).await.map_err(blame(&plan.name))?;
        }
        for plan in self.tasks.awaiting_keys(self.store.state()) {
            // Each further try would make the daemon's other tables wait for the lock too.
            let stops = |error: &Error| {
                is_table_fault(error) || (error.kind == ErrorKind::Busy && self.assignment.purpose.is_daemon())
            };
            match build_key(&mut self.store, &mut self.discovery, &plan.staged).await {
                Err(error) if stops(&error) => {
                    self.troubles.stop(&mut self.store, &mut self.tasks, &plan.name, error).await?
                }
                outcome => outcome.map_err(blame(&plan.name))?,
            }
            self.tasks.key_was_seen_to(&plan.name);
            self.stale = true;
        }
        Ok(self.stale)
    }

    fn order_regular_repairs(&mut self) {
        if self.rests_until().is_none() {
            self.tasks.order_regular_repairs(self.store.state(), self.assignment.purpose);
        }
    }

    /// Has a table described anew in source and target.
    fn describe_again(&mut self, name: &str) {
        if let Some(plan) = self.tasks.remove(name) {
            self.discovery.forget_source_table(plan.reading.table.oid);
        }
        match self.store.records().get(name) {
            Some(record) => self.discovery.forget_target_table(&**self.store.dialect(), &record.definition.target),
            None => self.discovery.forget_target_tables(),
        }
        self.stale = true;
    }

    /// Does that for the ready tables that pass a test, unless something is half done for them.
    pub fn describe_again_if(&mut self, test: impl Fn(&TablePlan, &TableRecord) -> bool) {
        let passes = |plan: &&Arc<TablePlan>| self.store.record(&plan.name).is_ok_and(|record| test(plan, record));
        let doubtful = self.tasks.plans().filter(passes).filter(|plan| self.tasks.is_idle(&plan.name));
        for name in doubtful.map(|plan| plan.name.clone()).collect::<Vec<_>>() {
            self.describe_again(&name);
        }
    }

    /// Takes up the tables that have been set aside for long enough.
    pub fn retry_stopped_tables(&mut self) {
        for name in self.troubles.due_for_retry().cloned().collect::<Vec<_>>() {
            self.describe_again(&name);
        }
    }

    /// Has the source looked over before the next request.
    pub fn look_again(&mut self) {
        self.stale = true;
    }

    pub fn look_took(&self) -> Duration {
        self.look_took.unwrap_or_default()
    }

    /// Whether `advance` could find anything to do while the source stands at `snapshot`.
    pub fn has_work(&mut self, snapshot: &Snapshot) -> bool {
        self.order_regular_repairs();
        self.stale
            || !self.tasks.owed_repairs().is_empty()
            || self.tasks.has_work(self.store.state(), self.assignment.purpose, snapshot)
    }

    /// Takes on a repair that `verify` has worked out with `plan`, when the target had the stamp `compared_at`.
    /// Says whether the next requests make the table right.
    pub async fn order_repair(
        &mut self,
        plan: &TablePlan,
        keys: RepairKeys,
        compared_at: Option<&str>,
    ) -> Result<bool> {
        let (name, record) = (&plan.name, self.store.record(&plan.name)?.clone());
        match plan.repair() {
            _ if self.tasks.plan(name).is_none_or(|ready| ready.staged != plan.staged) => return Ok(false),
            _ if !record.is_live() => {}
            Some(_) if plan.compares_by_key() => {
                self.tasks.hand_over(name, RepairKeys { outdated: compared_at != self.store.stamp(), ..keys });
            }
            Some(repair) => self.store.save_record(name, record.after(Event::RepairNeeded(repair))).await?,
            None => return Err(cannot_repair(name)),
        }
        Ok(true)
    }

    /// The tables that have a record and are set aside.
    pub fn stopped_tables(&self) -> impl Iterator<Item = (&String, &Error)> {
        self.troubles.all().filter(|(_, stored_as, _)| stored_as.is_some()).map(|(name, _, error)| (name, error))
    }

    pub fn report(&self, report: &mut LoadReport) {
        let (target, head) = (self.target_name(), self.store.head());
        let renamed = |stored: &String| self.troubles.all().find(|(_, stored_as, _)| *stored_as == Some(stored));
        for (stored_as, record) in self.store.records() {
            let name = record.stopped().and_then(|_| renamed(stored_as)).map_or(stored_as, |(name, ..)| name);
            let is_shown = record.is_active() || (record.stopped().is_some() && *record.phase() == Phase::Dropped);
            if is_shown && self.assignment.covers(name) {
                report.tables.push(LoadedTable {
                    table: name.clone(),
                    target: target.to_owned(),
                    counts: self.tasks.counts(name),
                    state: record.state(head),
                    parked_total: record.parked,
                    error: record.stopped().map(str::to_owned),
                });
            }
        }
        let is_stopped =
            |stored_as: &String| self.store.record(stored_as).is_ok_and(|record| record.stopped().is_some());
        let refused = self.troubles.all().filter(|(_, stored_as, _)| !stored_as.is_some_and(is_stopped));
        let errors = refused.map(|(.., error)| error).chain(self.troubles.config_errors());
        Notice::add_distinct(&mut report.errors, errors.map(|error| Notice::new(error.clone(), Some(target))));
        Notice::add_distinct(&mut report.warnings, self.troubles.warnings().iter().cloned());
    }
}

fn cannot_repair(table: &str) -> Error {
    Error::usage(format!("cannot repair {table}: it has no key"))
        .help("name one with key, or run `shadowmerge init --again`")
}
