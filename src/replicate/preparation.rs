//! Makes tables ready to be loaded: takes on new ones, puts capture in order, migrates, and stores what is owed.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::holds::Holder;
use super::troubles::Troubles;
use crate::discovery::{Assessment, Discovery};
use crate::load::{Cause, Tasks, open_sessions};
use crate::migrate::{create_ahead, migrate};
use crate::model::{Error, ErrorKind, Result};
use crate::pipeline::Assignment;
use crate::plan::{
    self, Attempts, Binding, Bindings, Desired, Enrolment, InitOptions, TablePlan, is_table_fault, not_initialised,
};
use crate::source::{Capture, CaptureId, SourceIdentity};
use crate::state::{Event, Extras, Outsiders, Phase, Repair, StateStore, TableRecord, amend_pauses, disown};

/// How long installing capture tries for a lock. The daemon has other tables to see to, and comes back.
const PATIENCE: Duration = Duration::from_secs(20);
const DAEMON_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Preparation<'a> {
    pub assignment: &'a Assignment,
    pub attempts: &'a Attempts,
    /// No preparation of this process has come to its end yet.
    pub is_first: bool,
    pub identity: SourceIdentity,
    pub store: &'a mut StateStore,
    pub discovery: &'a mut Discovery,
    pub tasks: &'a mut Tasks,
    pub troubles: &'a mut Troubles,
    pub holder: &'a mut Holder,
}

/// The records that are to be stored, and why some of them now owe a repair.
#[derive(Default)]
struct Findings {
    records: BTreeMap<String, TableRecord>,
    reasons: BTreeMap<String, String>,
    /// The tables that go to a target table for the first time.
    claims: Vec<Desired>,
}

impl Preparation<'_> {
    /// Returns how long it took to look over the source, without the work on tables that had changed.
    pub async fn run(mut self) -> Result<Duration> {
        let started = Instant::now();
        let (mut bindings, mut captures) = (self.discovery.bind(self.store).await?, self.captures().await?);
        let took = started.elapsed();
        let mut unsettled = self.examine(&bindings, &captures).await?;
        if self.install(&unsettled, &captures).await? {
            (bindings, captures) = (self.discovery.bind_again(self.store).await?, self.captures().await?);
            unsettled = self.examine(&bindings, &captures).await?;
        }

        while self.shape_shared_tables(&mut unsettled).await? {
            unsettled = self.examine(&bindings, &captures).await?;
        }
        // A plan counts only once its record is stored: else the repair that the record owes would be lost.
        let mut unconfirmed: HashSet<String> =
            unsettled.iter().map(|assessment| assessment.bound.name.clone()).collect();
        let mut findings = Findings::default();
        let concluded = async {
            self.enrol_all(unsettled, &captures, &mut findings).await?;
            self.note_gaps(&captures, &mut findings)?;
            unconfirmed.extend(findings.records.keys().cloned());
            self.note_absences(&bindings, &mut findings).await?;
            self.settle(findings, bindings.outsiders).await
        };
        let concluded = Box::pin(concluded).await;
        match concluded {
            Ok(()) => self.tasks.confirm(&**self.store.dialect()),
            Err(_) => self.tasks.retain(|name| !unconfirmed.contains(name)),
        }
        concluded.map(|()| took)
    }

    async fn captures(&self) -> Result<Vec<Capture>> {
        if self.identity.is_installed() { self.assignment.source().captures().await } else { Ok(Vec::new()) }
    }

    async fn stop(&mut self, name: &str, stored_as: Option<&str>, error: Error) -> Result<()> {
        self.troubles.stop_as(self.store, self.tasks, (name, stored_as.unwrap_or(name)), error).await
    }

    /// How a table is to be initialised, or `None` if this command leaves it alone. Fails for one that it must refuse.
    fn options_for(&self, binding: &Binding) -> Result<Option<InitOptions>> {
        let (init, has_begun) = (self.assignment.purpose.init(), self.tasks.has_begun(&binding.name));
        let options =
            init.map(|options| InitOptions { again: options.again && !has_begun, ..options }).unwrap_or_default();
        let takes = match binding.stored_as.as_ref().and_then(|name| self.store.records().get(name)) {
            Some(record) if *record.phase() != Phase::Uninstalled => {
                let loads_live_tables = self.assignment.purpose_after(self.attempts).loads_live_tables();
                !record.is_live()
                    || init.is_none()
                    || loads_live_tables
                    || options.again
                    || options.take_over
                    || has_begun
            }
            _ if init.is_none() => return Err(not_initialised(&binding.name)),
            // Somebody has uninstalled it beside us, which holds until the daemon starts again.
            Some(_) => self.is_first,
            None => true,
        };
        Ok(takes.then_some(options))
    }

    /// The tables that are new, or no longer as their plans have them.
    async fn examine(&mut self, bindings: &Bindings, captures: &[Capture]) -> Result<Vec<Assessment>> {
        let records = self.store.records();
        let is_paused = |name: &&String| records.get(*name).is_some_and(|record| record.is_paused());
        let paused = bindings.tables.iter().filter(|binding| binding.stored_as.as_ref().filter(is_paused).is_some());
        let paused: HashSet<&str> = paused.map(|binding| binding.name.as_str()).collect();
        self.tasks.retain(|name| bindings.get(name).is_some() && !paused.contains(name));
        self.troubles.retain(|name| !paused.contains(name));
        let mut unsettled = Vec::new();
        for binding in bindings.tables.iter().filter(|binding| !paused.contains(binding.name.as_str())) {
            let is_settled = self.tasks.plan(&binding.name).is_some_and(|plan| {
                plan.reading.table.is_from(&binding.table)
                    && plan.reading.capture.is_none_or(|id| find(captures, id).is_some_and(Capture::is_sound))
            });
            if is_settled || self.troubles.is_set_aside(&binding.name) {
                continue;
            }
            match self.assess(binding, bindings.tables.len() > 1).await {
                Ok(Some(assessment)) => unsettled.push(assessment),
                Ok(None) => {
                    self.tasks.remove(&binding.name);
                    self.troubles.retain(|name| name != binding.name);
                }
                Err(error) if is_table_fault(&error) => {
                    self.discovery.forget_source_table(binding.table.oid);
                    self.stop(&binding.name, binding.stored_as.as_deref(), error).await?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(unsettled)
    }

    async fn assess(&mut self, binding: &Binding, has_neighbours: bool) -> Result<Option<Assessment>> {
        let Some(options) = self.options_for(binding)? else { return Ok(None) };
        let options = InitOptions { key_at_once: has_neighbours && self.assignment.purpose.is_daemon(), ..options };
        let (assessment, former_owners) = self.discovery.examine(self.store, binding, &self.identity, options).await?;
        for owner in &former_owners {
            disown(owner, &self.assignment.target).await?;
            self.discovery.forget_owners();
            tracing::warn!(
                "took over {} from target {} of pipeline {}",
                owner.target_table,
                owner.target,
                owner.pipeline
            );
        }
        Ok(Some(assessment))
    }

    /// Installs capture where it is missing or out of order, while the target gets its new tables.
    /// Says whether the catalog must be read again.
    async fn install(&mut self, unsettled: &[Assessment], captures: &[Capture]) -> Result<bool> {
        let Assignment { pipeline, purpose, .. } = self.assignment;
        let captured = unsettled.iter().filter(|assessment| assessment.bound.policy.is_captured());
        let lacking: Vec<_> = (captured
            .filter_map(|assessment| Some((assessment, assessment.bound.reading.capture_spec()?))))
        .filter(|(_, spec)| !captures.iter().any(|capture| spec.is_met_by(capture)))
        .collect();
        // `uninstall` tells the target before it removes capture, so this sees it in time.
        if !lacking.is_empty() && self.store.has_moved().await? {
            return Err(Error::overtaken());
        }
        let is_ours = |origin: &str| purpose.init().is_some() || origin == pipeline.config().origin;
        let may_be_edited = self.is_first && self.identity.claim.as_ref().is_some_and(|claim| is_ours(&claim.origin));
        let patience = if purpose.is_daemon() { DAEMON_PATIENCE } else { PATIENCE };
        let install = async {
            if !lacking.is_empty() || may_be_edited {
                pipeline.register(&mut self.identity).await?;
            }
            let mut faults = Vec::new();
            for (assessment, spec) in &lacking {
                match pipeline.source().install(*spec, patience).await {
                    Err(error) if is_table_fault(&error) || error.kind == ErrorKind::Busy => {
                        faults.push((assessment, error))
                    }
                    outcome => outcome?,
                }
            }
            Ok::<_, Error>(faults)
        };
        let (faults, created) = tokio::join!(install, create_ahead(self.store, self.discovery, unsettled));
        for (Assessment { bound, stored_as, .. }, error) in faults? {
            self.stop(&bound.name, stored_as.as_deref(), error).await?;
        }
        created?;
        Ok(!lacking.is_empty())
    }

    /// A change to a target table outdates the plans of all that share it. So this makes one table's changes to each,
    /// and says whether the tables must be examined again.
    async fn shape_shared_tables(&mut self, unsettled: &mut Vec<Assessment>) -> Result<bool> {
        let mut changed = HashSet::new();
        let is_first = |it: &mut Assessment| {
            it.desired.definition.origin.is_some()
                && !it.migration.ddl().is_empty()
                && changed.insert(it.desired.main.name.clone())
        };
        for assessment in unsettled.extract_if(.., is_first).collect::<Vec<_>>() {
            let (name, stored_as) = (assessment.bound.name.clone(), assessment.stored_as.clone());
            let shares = |plan: &&Arc<TablePlan>| plan.definition.shares_target_with(&assessment.desired.definition);
            let sharers: HashSet<String> = self.tasks.plans().filter(shares).map(|plan| plan.name.clone()).collect();
            self.tasks.retain(|name| !sharers.contains(name));
            let migrated = migrate(self.store, self.discovery, assessment).await.map(drop);
            self.stop_if_at_fault(&name, stored_as.as_deref(), migrated).await?;
        }
        Ok(!changed.is_empty())
    }

    async fn stop_if_at_fault(&mut self, name: &str, stored_as: Option<&str>, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if is_table_fault(&error) => self.stop(name, stored_as, error).await,
            // A lock on one target table must not hold up the others for ever.
            Err(error) if error.kind == ErrorKind::Busy => Err(error.in_table(name)),
            outcome => outcome,
        }
    }

    async fn enrol_all(
        &mut self,
        unsettled: Vec<Assessment>,
        captures: &[Capture],
        findings: &mut Findings,
    ) -> Result<()> {
        for assessment in unsettled {
            let (name, stored_as) = (assessment.bound.name.clone(), assessment.stored_as.clone());
            let enrolled = self.enrol(assessment, captures, findings).await;
            self.stop_if_at_fault(&name, stored_as.as_deref(), enrolled).await?;
        }
        Ok(())
    }

    /// Shapes the target tables, makes the plan, and works out what the table's record must say.
    async fn enrol(&mut self, mut assessment: Assessment, captures: &[Capture], findings: &mut Findings) -> Result<()> {
        let name = assessment.bound.name.clone();
        if let Some(spec) = assessment.bound.reading.capture_spec().filter(|_| assessment.bound.policy.is_captured()) {
            let capture = captures.iter().find(|capture| spec.is_met_by(capture));
            let altered = || Error::new(ErrorKind::Busy, format!("{name} is being altered"));
            assessment.bound.reading.capture = Some(capture.ok_or_else(altered)?.id);
        }
        let (assessment, plan) = migrate(self.store, self.discovery, assessment).await?;
        let stored = assessment.stored_as.as_deref().map(|stored_as| self.store.record(stored_as)).transpose()?;
        if let Some(former) = assessment.stored_as.as_ref().filter(|former| **former != name) {
            tracing::info!(target = self.assignment.target.name, "{former} is now {name}");
        }
        if stored.is_none() && self.store.head().identity.is_some() {
            tracing::info!(target = self.assignment.target.name, "{name} is new, and goes to {}", plan.main().name);
        }
        let Enrolment { record, fingerprint, drift, repair_reason, warning } =
            plan::enrol(stored.map(|record| &**record), &plan, &assessment.migration, self.store.head());
        let warnings = warning.into_iter().chain(plan::unloaded_columns(&name, &plan.definition.dropped));
        warnings.for_each(|warning| self.troubles.warn(warning));
        findings.reasons.extend(repair_reason.map(|reason| (name.clone(), reason)));
        findings.claims.extend((!assessment.is_known).then_some(assessment.desired));
        self.troubles.note_retry(&name);
        findings.records.insert(name, record);
        self.tasks.insert(plan, fingerprint, drift);
        Ok(())
    }

    /// Orders a repair of the tables whose changes have been purged, or for which a request has found the need.
    fn note_gaps(&mut self, captures: &[Capture], findings: &mut Findings) -> Result<()> {
        for plan in self.tasks.plans().cloned().collect::<Vec<_>>() {
            let name = &plan.name;
            let record = match findings.records.get(name) {
                Some(found) => found,
                None => self.store.record(name)?,
            };
            let capture = plan.reading.capture.and_then(|id| find(captures, id));
            let is_purged = (capture.zip(record.position(self.store.head())))
                .is_some_and(|(capture, position)| capture.purged > position.cut.snapshot);
            let cause = match self.tasks.owed_repairs().get(name) {
                Some(Cause::Resync) => Cause::Resync,
                _ if is_purged => Cause::Found("the source no longer keeps its changes".into()),
                Some(cause) => cause.clone(),
                None => continue,
            };
            let Some((repair, fingerprint)) = plan.repair().zip(self.tasks.start_over(name)) else { continue };
            let mut record = record.after(Event::RepairNeeded(repair));
            record.fingerprint = fingerprint;
            if cause == Cause::Resync {
                (record.tracking.skipped, record.tracking.intact) = (None, Vec::new());
            }
            findings.records.insert(name.clone(), record);
            if let Cause::Found(reason) = cause {
                findings.reasons.insert(name.clone(), reason);
            }
        }
        Ok(())
    }

    async fn note_absences(&mut self, bindings: &Bindings, findings: &mut Findings) -> Result<()> {
        bindings.warnings.iter().for_each(|warning| self.troubles.warn(warning.clone()));
        let is_there = |name: &str| bindings.present.contains(name) || bindings.refused.contains_key(name);
        let renamed: HashSet<&String> =
            bindings.tables.iter().filter_map(|binding| binding.stored_as.as_ref()).collect();
        for (name, record) in self.store.records() {
            if !is_there(name) && !renamed.contains(name) && record.is_active() && self.assignment.covers(name) {
                let message = format!("the source no longer has {name}; its target table stays as it is");
                self.troubles.warn(Error::usage(message).in_table(name));
                findings.records.insert(name.clone(), record.after(Event::SourceDropped));
            }
        }
        self.troubles.retain(is_there);
        self.troubles.set_config_errors(&bindings.config_errors);
        for (name, error) in &bindings.refused {
            if !self.troubles.is_set_aside(name) && !self.store.record(name).is_ok_and(|record| record.is_paused()) {
                self.stop(name, None, error.clone()).await?;
            }
        }
        Ok(())
    }

    /// Stores what has been found.
    async fn settle(&mut self, findings: Findings, outsiders: Outsiders) -> Result<()> {
        let Findings { mut records, reasons, claims } = findings;
        records.retain(|name, record| self.store.differs(name, record) || record.lacks_cut());
        // A busy daemon commits more often than we could look at the tables again.
        let mut pauses = amend_pauses();
        while let Err(error) = self.store_records(records.clone(), &outsiders).await {
            let Some(pause) = pauses.next().filter(|_| error.kind == ErrorKind::Overtaken) else { return Err(error) };
            tokio::time::sleep(pause).await;
            self.follow_head(&mut records).await?;
        }
        for (name, reason) in reasons {
            tracing::warn!(target = self.assignment.target.name, table = name, "repairing the table: {reason}");
        }
        self.confirm_claims(claims).await
    }

    /// Catches up with another process. Fails if that has done more than to load live tables.
    async fn follow_head(&mut self, records: &mut BTreeMap<String, TableRecord>) -> Result<()> {
        let before = self.store.state().clone();
        self.store.reload().await?;
        self.tasks.overtake(&before, self.store.state());
        self.holder.forget();
        if !before.is_like(self.store.state()) {
            self.discovery.forget_target_tables();
            return Err(Error::overtaken());
        }
        for stored in self.store.records().values().filter(|stored| stored.latest_version.is_some()) {
            let found = records.values_mut().filter(|record| record.id == stored.id);
            found.for_each(|record| record.latest_version = stored.latest_version);
        }
        Ok(())
    }

    async fn store_records(&mut self, mut records: BTreeMap<String, TableRecord>, outsiders: &Outsiders) -> Result<()> {
        let mut change = self.store.change();
        let newcomers: Vec<CaptureId> = records
            .values()
            .filter(|record| record.lacks_cut())
            .filter_map(|record| record.fingerprint.capture)
            .collect();
        if !newcomers.is_empty() {
            self.holder.acknowledge(self.assignment, self.store, &newcomers).await?;
            let (source, target) = (self.assignment.source(), &self.assignment.target.name);
            let snapshot = source.snapshot().await?;
            let certificate = source.certify(target, &snapshot, change.head.witness.as_ref(), &snapshot).await?;
            if !certificate.continuous {
                return Err(Error::new(ErrorKind::Busy, "the source has changed under us"));
            }
            plan::positions::give_cut(&mut change.head, records.values_mut(), &certificate.cut);
            change.head.witness = Some(certificate.witness);
        }
        let has_state = self.store.stamp().is_some() || !records.is_empty();
        change.outsiders = (has_state && *outsiders != self.store.state().outsiders).then(|| outsiders.clone());
        if !records.is_empty() || change.outsiders.is_some() {
            change.head.identity = Some(self.identity.facts.identity.clone());
            let unstarted = records.iter().filter(|(_, record)| record.is_unstarted());
            let plans = unstarted.filter_map(|(name, _)| self.tasks.plan(name));
            let rows = plans.map(|plan| plan.reading.table.estimated_rows()).sum();
            change.records = records;
            let (saved, ()) = tokio::join!(self.store.save(change), open_sessions(self.assignment, self.tasks, rows));
            saved?;
        }
        Ok(())
    }

    /// Two pipelines may have found a table free at the same moment. Now that our record is stored, at least one of
    /// them sees the other, and no row has moved yet.
    async fn confirm_claims(&mut self, claims: Vec<Desired>) -> Result<()> {
        self.discovery.forget_owners();
        for desired in claims {
            match self.discovery.owners_to_replace(self.store, &desired, &self.identity).await {
                Err(error) if is_table_fault(&error) => self.stop(&desired.definition.source, None, error).await?,
                outcome => outcome.map(drop)?,
            }
        }
        Ok(())
    }
}

/// `captures` are in the order of their ids.
fn find(captures: &[Capture], id: CaptureId) -> Option<&Capture> {
    captures.binary_search_by_key(&id, |capture| capture.id).ok().map(|index| &captures[index])
}

/// Goes on with the source as it is now: no position holds any more, so every trigger table is repaired.
pub(super) async fn accept_history(store: &mut StateStore, identity: &SourceIdentity) -> Result<()> {
    let mut change = store.change();
    let has_moved = change.head.identity.as_ref() != Some(&identity.facts.identity);
    (change.head.identity, change.head.cut, change.head.witness) = (Some(identity.facts.identity.clone()), None, None);
    for (name, record) in store.records() {
        let mut record = TableRecord::clone(record);
        if record.is_captured() {
            record.transition(Event::RepairNeeded(Repair::Compare(Extras::Remove)));
        }
        // In another database the table may have its old id by chance, and its columns other numbers.
        if has_moved {
            record.fingerprint.oid = 0;
        }
        change.records.insert(name.clone(), record);
    }
    change.outsiders = has_moved.then(Outsiders::new);
    store.save(change).await
}
