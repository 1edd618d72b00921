//! `verify`: compares full contents beside live writes, and with `--repair` mends what differs.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;

use super::compare::Mend;
use super::diff::{Diff, Verdict};
use super::follow::is_table_fault;
use super::link::{Link, Mode};
use super::plan::Plan;
use super::report::{Notice, VerifiedTable, VerifyReport};
use super::select::Selected;
use super::state::{Phase, TableRecord};
use super::{Pipeline, Scope};
use crate::config::Delta;
use crate::model::{self, Condition, Error, ErrorKind, KeySet, KeyText, Kind, Position, Result, Selection, Span};
use crate::source::Marker;

/// How often a table is compared again after it was altered or locked under us.
const ATTEMPTS: u32 = 20;

impl Pipeline {
    /// `max_keys` bounds each list of keys in the report.
    pub async fn verify(&self, scope: &Scope, repair: bool, max_keys: usize) -> Result<VerifyReport> {
        self.check_scope(scope).await?;
        self.check_claim(&self.ground().await?)?;
        let mut report = VerifyReport::default();
        for target in self.targets(scope)? {
            let mut link = Link::new(self, target, Mode { scope: scope.clone(), mends_only: true, ..Mode::default() })?;
            let outcome = link.verify(repair, max_keys, &mut report).await;
            report.errors.extend(outcome.err().map(|error| Notice::new(error, Some(&target.name))));
        }
        Ok(report)
    }
}

impl Link {
    async fn verify(&mut self, repair: bool, max_keys: usize, report: &mut VerifyReport) -> Result<()> {
        self.open().await?;
        let (pipeline, target) = (self.pipeline.clone(), self.target.name.clone());
        let ground = pipeline.ground().await?;
        match pipeline.check_history(&ground, &target, &self.store.state).await {
            Err(error) if error.kind == ErrorKind::History && repair => self.accept_history(&ground).await?,
            outcome => outcome.map(drop)?,
        }
        if repair {
            self.survey_patiently().await?;
        }
        let selection = pipeline.select(&self.target, &self.store, &self.mode.scope, &mut self.catalog).await?;
        let mut errors: Vec<Error> = selection.refused.into_iter().map(|(name, error)| error.in_table(name)).collect();
        let (first, mut mends) = (report.tables.len(), Vec::new());
        for selected in &selection.tables {
            let mut attempt = 1;
            let outcome = loop {
                match self.verify_table(selected, max_keys, repair).await {
                    Err(error) if error.kind == ErrorKind::Busy && attempt < ATTEMPTS => {
                        tokio::time::sleep(Duration::from_millis(100) * attempt).await
                    }
                    outcome => break outcome,
                }
                attempt += 1;
            };
            match outcome {
                Ok((table, plan, mend)) => {
                    mends.extend((repair && table.missing + table.extra + table.different > 0).then_some((plan, mend)));
                    report.tables.push(table);
                }
                Err(error) if is_table_fault(&error) || error.kind == ErrorKind::Busy => {
                    errors.push(error.in_table(&selected.name))
                }
                Err(error) => return Err(error),
            }
        }
        if repair {
            let mended = self.mend(mends, &mut errors).await?;
            report.tables[first..].iter_mut().for_each(|table| table.repaired = mended.contains(&table.table));
        }
        report.errors.extend(errors.into_iter().map(|error| Notice::new(error, Some(&target))));
        Ok(())
    }

    /// Moves what was found to differ, and returns the tables that are mended.
    async fn mend(&mut self, mends: Vec<(Arc<Plan>, Mend)>, errors: &mut Vec<Error>) -> Result<Vec<String>> {
        self.survey_patiently().await?;
        let mut names = Vec::new();
        for (plan, mend) in mends {
            let (name, mut record) = (plan.name.clone(), TableRecord::clone(self.record(&plan.name)?));
            let same = |tracked: &&mut super::link::Tracked| tracked.plan.staged == plan.staged;
            match self.tables.get_mut(&name).filter(same) {
                _ if record.phase != Phase::Live => {}
                Some(tracked) if plan.is_mendable() => {
                    let outdated = mend.compared_at.as_deref() != self.store.stamp();
                    tracked.mend = Some(Mend { asked_for: true, outdated, ..mend });
                }
                Some(_) if plan.settings.delta == Delta::Full => {
                    record.phase = Phase::first_load(super::state::Start::Filled);
                    self.store.save_record(&name, record).await?;
                }
                Some(_) => {
                    errors.push(
                        Error::usage(format!("cannot repair {name}: it has no key"))
                            .help("name one with key, or run `shadowmerge init --again`"),
                    );
                    continue;
                }
                None => continue,
            }
            names.push(name);
        }
        self.drain().await?;
        names.retain(|name| self.tables.contains_key(name));
        let stopped = self.trouble.iter().filter(|(name, _)| self.store.state.records.contains_key(*name));
        errors.extend(stopped.map(|(_, trouble)| trouble.error.clone().with_kind(ErrorKind::Rejected)));
        Ok(names)
    }

    async fn verify_table(
        &mut self,
        selected: &Selected,
        max_keys: usize,
        repair: bool,
    ) -> Result<(VerifiedTable, Arc<Plan>, Mend)> {
        let (name, source, started_at) = (selected.name.as_str(), self.pipeline.source().clone(), Utc::now());
        // The changes after the position tell which rows may differ by right, so they must outlast the comparison.
        let hold = match self.store.state.head.witness {
            Some(_) => Some(source.hold_temporarily(&self.target.name).await?),
            None => None,
        };
        let compared = async {
            self.reload().await?;
            let (plan, record) = self.present_plan_of(selected).await?;
            if matches!(record.phase, Phase::Loading { .. } | Phase::Skipping) {
                return Err(Error::usage(format!("the first load of {name} has not ended"))
                    .help("run `shadowmerge load` first"));
            }
            let position = record.position(&self.store.state.head);
            let names = |positions: &mut dyn Iterator<Item = usize>| {
                positions.map(|position| plan.source_name(position).to_owned()).collect()
            };
            let mut table = VerifiedTable {
                table: name.to_owned(),
                target: self.target.name.clone(),
                target_table: plan.main().name.to_string(),
                cut: position.as_ref().map(|position| position.cut.number),
                pointer: record.pointer.clone(),
                started_at,
                key: names(&mut plan.key.iter().copied()),
                columns: names(&mut (0..plan.data().len())),
                filter: plan.settings.filter.clone(),
                ..VerifiedTable::default()
            };
            let mut mend = Mend { compared_at: self.store.stamp().map(str::to_owned), ..Mend::default() };
            let mut diff = self.compare(&plan, &record).await?;
            diff.add_postings(&mut self.store).await?;
            let truncated = self.add_pending(&plan, &record, &mut diff).await?;
            if self.is_purged(&plan, position.as_ref()).await? && self.reload().await? {
                return Err(Error::new(
                    ErrorKind::Busy,
                    format!("the changes of {name} were purged during the comparison"),
                ));
            }
            diff.judge(|verdict| {
                let verdict = if truncated { Verdict::Unchecked } else { verdict };
                tally(&mut table, &plan, &verdict, max_keys)?;
                if repair && plan.is_mendable() { mend.note(&plan, &verdict, true) } else { Ok(()) }
            })
            .await?;
            table.finished_at = Utc::now();
            Ok((table, Arc::new(plan), mend))
        };
        let outcome = compared.await;
        self.pipeline.0.observer.finished(&self.target.name, name);
        if let Some(hold) = hold {
            hold.release().await?;
        }
        outcome
    }

    async fn is_purged(&self, plan: &Plan, position: Option<&Position>) -> Result<bool> {
        let Some((id, position)) = plan.reading.capture.zip(position) else { return Ok(false) };
        Ok(self.pipeline.source().capture(id).await?.is_some_and(|capture| capture.purged > position.cut.snapshot))
    }

    /// Adds the rows that are still on their way. Says whether a TRUNCATE is, which leaves no row to rely on.
    async fn add_pending(&mut self, plan: &Plan, record: &TableRecord, diff: &mut Diff<'_>) -> Result<bool> {
        if plan.settings.delta == Delta::ValueDistinct {
            let new = self.new_values(plan, record).await?;
            let mut rest = Some(new.cursor).filter(|_| !new.is_empty());
            while let Some(cursor) = rest {
                let portion = new.portion(cursor, u64::MAX)?;
                let rows = Selection::Rows { condition: Condition::OneOf(portion.values), deletions: true };
                self.read_rows(plan, &rows, |row| diff.add_pending(row)).await?;
                rest = portion.rest;
            }
        }
        let (Some(capture), Some(position)) = (plan.reading.capture, record.position(&self.store.state.head)) else {
            return Ok(false);
        };
        let read = self.pipeline.source().read(&[&plan.reading]).await?;
        let changes = Span::between(&position.cut.snapshot, &read.snapshot);
        let truncated = read.markers(&changes.from, &changes.to).await?.contains(&(capture, Marker::Truncated));
        read.end().await?;
        let keys = Selection::Keys(KeySet { changes: Some(changes), ..KeySet::default() });
        self.read_rows(plan, &keys, |row| diff.add_pending(row)).await?;
        Ok(truncated && !plan.is_archive())
    }
}

fn tally(table: &mut VerifiedTable, plan: &Plan, verdict: &Verdict<'_>, max_keys: usize) -> Result<()> {
    let list = |keys: &mut Vec<KeyText>, kinds: &mut dyn Iterator<Item = Kind>, key: &[u8]| {
        if keys.len() < max_keys && !key.is_empty() {
            keys.push(model::texts(kinds, model::fields(key))?);
        }
        Ok(())
    };
    match *verdict {
        Verdict::Same => table.compared += 1,
        Verdict::Unchecked => table.unchecked += 1,
        Verdict::Parked(_) => table.parked += 1,
        Verdict::Missing(key) => {
            (table.compared, table.missing) = (table.compared + 1, table.missing + 1);
            return list(&mut table.missing_keys, &mut plan.source_key_kinds(), key);
        }
        Verdict::Different(key) => {
            (table.compared, table.different) = (table.compared + 1, table.different + 1);
            return list(&mut table.different_keys, &mut plan.source_key_kinds(), key);
        }
        Verdict::Extra(key) | Verdict::Repeated(key) => {
            table.extra += 1;
            return list(&mut table.extra_keys, &mut plan.target_key_kinds(), key);
        }
    }
    Ok(())
}
