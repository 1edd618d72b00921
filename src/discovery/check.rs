//! Every problem that a load would meet in one target, at once.

use super::assess::Discovery;
use super::computed::bind_columns;
use super::lineage::lineage;
use crate::config::TableEntry;
use crate::model::{Error, ErrorKind, Result};
use crate::pipeline::{Assignment, Pipeline};
use crate::plan::{self, Binding, BoundTable, Desired, Migration, is_table_fault};
use crate::report::{CheckReport, CheckedTable, Notice, PendingDdl};
use crate::source::SourceIdentity;
use crate::state::StateStore;

/// Examines a target's tables, once `store` has been `loaded`. It fails only if the source does not answer.
///
/// Also says whether the config selects any table for this target.
pub async fn check_target(
    assignment: &Assignment,
    store: &mut StateStore,
    loaded: Result<()>,
    discovery: &mut Discovery,
    identity: &SourceIdentity,
) -> Result<(CheckReport, bool)> {
    let Assignment { target, purpose, .. } = assignment;
    let opened = match loaded {
        Ok(()) => lineage(assignment.source(), identity, &target.name, store.head()).await.map(drop),
        failed => failed,
    };
    let is_reached = opened.is_ok();
    let mut errors: Vec<Error> = opened.err().into_iter().collect();

    let (bindings, options) = (discovery.bind(store).await?, purpose.init().unwrap_or_default());
    // `init` is not kept from new tables by one that is stopped.
    let counts = |name: &str| purpose.loads_live_tables() || options.again || !store.records().contains_key(name);
    let refused = bindings.refused.iter().filter(|(name, _)| counts(name));
    errors.extend(refused.map(|(name, error)| error.clone().in_table(name)));
    errors.extend(bindings.config_errors.iter().cloned());
    let (mut report, mut warnings, mut layouts) = (CheckReport::default(), bindings.warnings.clone(), Vec::new());
    if assignment.scope.tables.is_empty() {
        warnings.extend(plan::idle_default_types(target, &bindings.tables));
    }
    let mut captured = Vec::new();
    for binding in &bindings.tables {
        let record = binding.stored_as.as_ref().and_then(|name| store.records().get(name));
        if record.is_some_and(|record| record.is_paused()) {
            warnings.push(Error::usage(format!("{} is paused", binding.name)).in_table(&binding.name));
            continue;
        }
        if !purpose.loads_live_tables()
            && !options.again
            && !options.take_over
            && record.is_some_and(|record| record.is_live())
        {
            continue;
        }
        let awaits_first_load = record.is_none_or(|record| record.is_in_first_load());
        let examined = match is_reached {
            true => discovery
                .examine(store, binding, identity, options)
                .await
                .map(|(assessment, _)| (assessment.bound, assessment.desired, Some(assessment.migration))),
            false => without_target(assignment, store, binding, identity).await,
        };
        match examined {
            Ok((bound, desired, migration)) => {
                warnings.extend(plan::advice(&bound));
                if let Some(migration) = migration {
                    warnings.extend(plan::unloaded_columns(&bound.name, &migration.dropped));
                    warnings.extend(plan::unjoinable_columns(&**store.dialect(), &bound, &desired, &migration));
                    report.ddl.extend(pending_ddl(assignment, store, &bound, &migration)?);
                }
                if awaits_first_load && !bound.settings.initial_none {
                    let rows = bound.reading.table.estimated_rows();
                    warnings.extend(store.dialect().first_load_warning(&desired.main, rows));
                }
                captured.extend(bound.policy.is_captured().then(|| bound.reading.clone()));
                layouts.extend(desired.tables().cloned());
                report.tables.push(checked(assignment, bound, &desired));
            }
            Err(error) if is_table_fault(&error) => {
                errors.push(error.with_kind(ErrorKind::Usage).in_table(&binding.name))
            }
            Err(error) => {
                errors.push(error);
                break;
            }
        }
    }
    let specs: Vec<_> = captured.iter().filter_map(|reading| reading.capture_spec()).collect();
    let findings = assignment.source().check_capture(identity, &specs).await?;
    errors.extend(findings.errors);
    warnings.extend(findings.warnings);
    if is_reached && !layouts.is_empty() {
        warnings.extend(store.connection().cautions(&layouts).await.unwrap_or_else(|error| vec![error]));
        layouts.extend(store.tables().all().iter().cloned());
        errors.extend(store.connection().preflight(&layouts).await.unwrap_or_else(|error| vec![error]));
    }
    if is_reached && purpose.is_daemon() {
        warnings.extend(store.connection().cost_warning(target.interval).await.unwrap_or_else(Some));
    }
    let notices = |found: Vec<Error>| found.into_iter().map(|error| Notice::new(error, Some(&target.name))).collect();
    (report.errors, report.warnings) = (notices(errors), notices(warnings));
    Ok((report, !bindings.tables.is_empty() || !bindings.held.is_empty()))
}

async fn without_target(
    assignment: &Assignment,
    store: &StateStore,
    binding: &Binding,
    identity: &SourceIdentity,
) -> Result<(BoundTable, Desired, Option<Migration>)> {
    let bound = bind_columns(assignment.source(), binding, &identity.facts).await?;
    let desired = plan::desired(&**store.dialect(), &assignment.target, &bound)?;
    Ok((bound, desired, None))
}

fn pending_ddl(
    assignment: &Assignment,
    store: &StateStore,
    bound: &BoundTable,
    migration: &Migration,
) -> Result<Option<PendingDdl>> {
    let ddl = migration.ddl();
    if ddl.is_empty() {
        return Ok(None);
    }
    let (table, target) = (bound.name.clone(), assignment.target.name.clone());
    Ok(Some(PendingDdl { table, target, sql: store.dialect().ddl_script(&ddl)? }))
}

fn checked(assignment: &Assignment, bound: BoundTable, desired: &Desired) -> CheckedTable {
    let definition = &desired.definition;
    CheckedTable {
        table: bound.name,
        target: assignment.target.name.clone(),
        target_table: desired.main.name.to_string(),
        delta: definition.delta,
        write: definition.write,
        key: definition.key.iter().map(|&position| definition.columns[position].source.clone()).collect(),
    }
}

/// A warning for each pattern that matches no table of the source.
pub async fn idle_patterns(pipeline: &Pipeline) -> Result<Vec<Error>> {
    let listed = pipeline.source().list_tables().await?;
    let is_idle = |entry: &&TableEntry| {
        entry.pattern.exact().is_none()
            && !listed.iter().any(|table| table.ordinary && entry.pattern.matches(&table.name))
    };
    let warning = |entry: &TableEntry| {
        Error::usage(format!("the pattern {} matches no table", entry.pattern))
            .help(format!("correct it, or create one ({})", entry.place))
    };
    Ok(pipeline.config().tables.iter().filter(is_idle).map(warning).collect())
}
