//! Brings one table's plan and record in line with its settings and with the source.

use std::sync::Arc;

use super::evolve::{self, Need};
use super::link::{Link, Tracked};
use super::mapping::{self, Wanted};
use super::plan::Plan;
use super::resolve::Resolved;
use super::select::Selection;
use super::state::{Definition, Phase, Start, TableRecord};
use super::survey::Findings;
use crate::config::{Delta, Existing, WriteMode};
use crate::model::{Error, ErrorKind, Result};
use crate::source::{Capture, Drift, Fingerprint};

/// Whether an error that arose while we saw to one table is that table's alone.
pub fn is_table_fault(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Usage | ErrorKind::Rejected | ErrorKind::Conflict)
}

impl Link {
    /// Whether this is the first load of a table in a target table: what that holds is then not ours.
    fn is_first(resolved: &Resolved, record: Option<&TableRecord>, wanted: &Wanted) -> bool {
        record.is_none_or(|record| {
            record.definition.target != wanted.definition.target && !record.is_being_renamed(&resolved.name)
        })
    }

    fn starts_again(&self, name: &str) -> bool {
        self.mode.init.as_ref().is_some_and(|init| init.again) && !self.progress.contains_key(name)
    }

    fn without_data(&self, resolved: &Resolved) -> bool {
        resolved.settings.initial_none || self.mode.init.as_ref().is_some_and(|init| init.without_data)
    }

    /// Fails if the table cannot go to this target as it is set up. It changes nothing.
    pub async fn vet(&mut self, resolved: &Resolved, record: Option<&TableRecord>) -> Result<Wanted> {
        let dialect = self.store.dialect.clone();
        let wanted = mapping::wanted(&*dialect, &self.target, resolved)?;
        let found = evolve::look(&mut self.store, &wanted).await?;
        if Self::is_first(resolved, record, &wanted) {
            Plan::new(&*dialect, resolved, &wanted, &found, 0)?;
            self.start(resolved, &wanted).await?;
        } else if let Some(record) = record.filter(|_| found.main.is_some()) {
            self.check_settings(resolved, record, &wanted.definition)?;
        }
        Ok(wanted)
    }

    /// What a first load does with the rows that it finds.
    async fn start(&mut self, resolved: &Resolved, wanted: &Wanted) -> Result<Start> {
        let found = evolve::look(&mut self.store, wanted).await?;
        if !evolve::is_filled(&mut self.store, wanted, &found).await? {
            return Ok(if found.companion.is_some() { Start::Replace } else { Start::Empty });
        }
        let holds = format!("{} in target {} holds rows that we did not write", wanted.main.name, self.target.name);
        match self.target.existing {
            _ if self.without_data(resolved) => Ok(Start::Filled),
            Existing::Replace => Ok(Start::Replace),
            Existing::Adopt if wanted.companion.is_none() || found.companion.is_some() => Ok(Start::Filled),
            Existing::Adopt => Err(Error::usage(format!("{holds}, and a ledger cannot adopt them"))
                .help(format!("set existing = \"replace\", or name another target_table ({})", self.target.place))),
            Existing::Refuse => Err(Error::usage(format!("cannot load {}: {holds}", resolved.name)).help(format!(
                "set existing = \"adopt\" to make it equal, or existing = \"replace\" to empty it first ({})",
                self.target.place
            ))),
        }
    }

    /// Refuses the changes of settings that no repair can follow.
    fn check_settings(&self, resolved: &Resolved, record: &TableRecord, new: &Definition) -> Result<()> {
        let (old, Resolved { name, settings, .. }) = (&record.definition, resolved);
        let by_key = |write| matches!(write, WriteMode::Merge | WriteMode::Flag);
        let same_table = record.fingerprint.oid == resolved.reading.table.oid;
        let measures = |definition: &Definition| {
            let measures = definition.measures.iter().filter_map(|&position| definition.columns.get(position));
            let known = |column: &&super::state::ColumnDefinition| record.fingerprint.has_column(column.number);
            measures.filter(known).map(|column| column.number).collect::<std::collections::BTreeSet<_>>()
        };
        let remade = "drop the target table or name another target_table, and it is loaded again";
        let (setting, help) = if old.write != new.write && !(by_key(old.write) && by_key(new.write)) {
            ("write", remade)
        } else if same_table && !measures(new).is_subset(&measures(old)) {
            ("measures", remade)
        } else if self.starts_again(name) {
            return Ok(());
        } else if old.delta != new.delta {
            ("delta", "run `shadowmerge init --again` for it")
        } else if same_table && old.field != new.field {
            ("field", "run `shadowmerge init --again` for it")
        } else {
            return Ok(());
        };
        let message = format!("{name} was initialised with another setting for {setting}");
        Err(Error::usage(message).help(format!("change it back ({}), or {help}", settings.place(setting))))
    }

    /// Shapes the target tables, makes the plan, and works out what the table's record must say.
    pub async fn follow(
        &mut self,
        mut resolved: Resolved,
        selection: &Selection,
        captures: &[Capture],
        findings: &mut Findings,
    ) -> Result<()> {
        let (name, dialect) = (resolved.name.clone(), self.store.dialect.clone());
        if let (Delta::Trigger, Some(spec)) = (resolved.settings.delta, resolved.reading.capture_spec()) {
            let capture = captures.iter().find(|capture| spec.is_met_by(capture));
            resolved.reading.capture =
                Some(capture.ok_or_else(|| Error::new(ErrorKind::Busy, format!("{name} is being altered")))?.id);
        }
        let mut wanted = mapping::wanted(&*dialect, &self.target, &resolved)?;
        let mut stored = self.record_of(&name, resolved.reading.table.oid, selection);
        if let Some(record) = stored.as_ref().filter(|record| record.is_being_renamed(&name)) {
            evolve::rename_tables(&mut self.store, &name, record, &wanted).await?;
            tracing::info!(target = self.target.name, "{} is now {name}", record.definition.source);
            stored = Some(self.record(&name)?.clone());
        }
        let known = stored.as_deref().filter(|_| !Self::is_first(&resolved, stored.as_deref(), &wanted));
        let start = if known.is_none() { Some(self.start(&resolved, &wanted).await?) } else { None };

        self.store.ensure_books().await?;
        let with_data = known.is_some() || !self.without_data(&resolved);
        let (found, need) = evolve::evolve(&mut self.store, &resolved, &mut wanted, known, with_data).await?;
        let plan = Plan::new(&*dialect, &resolved, &wanted, &found, self.pipeline.config().source.max_value_size)?;
        let fingerprint = Fingerprint::of(&plan.reading.table, plan.reading.capture);
        let mut record = match &stored {
            Some(stored) => TableRecord { definition: plan.definition.clone(), alteration: None, ..(**stored).clone() },
            None => TableRecord::new(Phase::Live, plan.definition.clone(), fingerprint.clone()),
        };

        let again = self.starts_again(&name);
        let (mut drift, mut reason) = (Drift::Nothing, None);
        match known {
            Some(old) if need != Need::FirstLoad && !again => {
                drift = old.fingerprint.drift(&plan.reading.table, plan.reading.capture);
                reason = repair_reason(old, &plan, need, &drift);
            }
            _ => {
                let skips = if known.is_some() {
                    again && self.mode.init.as_ref().is_some_and(|init| init.without_data)
                } else {
                    self.without_data(&resolved)
                };
                let start = start.unwrap_or(if need == Need::FirstLoad { Start::Empty } else { Start::Filled });
                (record.phase, record.pin) = (if skips { Phase::Skipping } else { Phase::first_load(start) }, None);
            }
        }
        if let Some(reason) = reason {
            if matches!(record.phase, Phase::Dropped | Phase::Uninstalled) {
                record.phase = Phase::Live;
            }
            if plan.settings.delta == Delta::Full {
                record.last_request = None;
            } else if plan.is_mendable() && (plan.is_captured() || record.phase == Phase::Live) {
                record.start_repair(plan.is_captured());
                findings.reasons.insert(name.clone(), reason);
            }
        }
        if matches!(record.phase, Phase::Repairing { .. }) && !plan.is_mendable() {
            record.phase = Phase::Live;
        }
        if !plan.is_captured() || record.position(&self.store.state.head).is_none() || drift == Drift::Nothing {
            (record.fingerprint, drift) = (fingerprint.clone(), Drift::Nothing);
        }
        findings.records.insert(name.clone(), record);
        self.trouble.get_mut(&name).into_iter().for_each(|trouble| trouble.retry_at = None);
        let tracked = Tracked { plan: Arc::new(plan), fingerprint, drift, parked: None, mend: None, values: None };
        self.tables.insert(name, tracked);
        Ok(())
    }
}

fn repair_reason(old: &TableRecord, plan: &Plan, need: Need, drift: &Drift) -> Option<String> {
    let (before, now) = (&old.definition, &plan.definition);
    match (need, drift) {
        (_, Drift::Unknown(reason)) => Some(reason.clone()),
        (Need::Repair(reason), _) => Some(reason),
        _ if matches!(old.phase, Phase::Dropped | Phase::Uninstalled) => Some("it is back".into()),
        _ if (&before.selection, before.write) != (&now.selection, now.write) => {
            Some("its settings have changed".into())
        }
        _ if before.fit != now.fit && (old.parked > 0 || plan.settings.nearest) => Some("its rows may fit now".into()),
        _ => None,
    }
}
