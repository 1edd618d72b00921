//! `check`: every problem that `init` or `load` would meet, at once, without changing anything.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{join_all, try_join_all};

use crate::discovery::{Discovery, check_target, idle_patterns};
use crate::model::{Error, Result};
use crate::pipeline::{Assignment, Pipeline};
use crate::plan::{Purpose, Scope};
use crate::report::{CheckReport, Notice};
use crate::state::StateStore;

/// A target, and all that a check learns of it.
pub(super) struct Examinee {
    pub assignment: Arc<Assignment>,
    pub store: StateStore,
    pub discovery: Discovery,
}

pub(super) fn examinees(pipeline: &Pipeline, scope: &Scope, purpose: Purpose) -> Result<Vec<Examinee>> {
    let examinee = |assignment: Arc<Assignment>| {
        Ok(Examinee { store: assignment.store()?, discovery: Discovery::new(assignment.clone()), assignment })
    };
    pipeline.assignments(scope, purpose)?.into_iter().map(examinee).collect()
}

pub async fn check(pipeline: &Pipeline, scope: &Scope) -> Result<CheckReport> {
    let mut targets = examinees(pipeline, scope, Purpose::Run)?;
    let checked = async {
        pipeline.check_scope(scope).await?;
        check_targets(pipeline, &mut targets).await
    };
    let error = match checked.await {
        Ok(report) => return Ok(report),
        Err(error) => error,
    };
    // Without the source, the targets' connections can still be tried.
    let mut errors = vec![Notice::new(error, None)];
    for Examinee { assignment, store, .. } in &mut targets {
        store.abort().await;
        errors.extend(store.load().await.err().map(|error| Notice::new(error, Some(&assignment.target.name))));
    }
    Ok(CheckReport { errors, ..CheckReport::default() })
}

/// Reads the targets' states, and examines their tables. It fails only if the source does not answer.
pub(super) async fn check_targets(pipeline: &Pipeline, targets: &mut [Examinee]) -> Result<CheckReport> {
    let (stores, discoveries): (Vec<_>, Vec<_>) =
        targets.iter_mut().map(|it| (&mut it.store, &mut it.discovery)).unzip();
    // A target may take long to open, so the source is looked over meanwhile.
    let source_seen = async {
        let identity = pipeline.source().identity_as_found().await?;
        try_join_all(discoveries.into_iter().map(Discovery::describe_source)).await.map(|_| identity)
    };
    let (identity, loads) = tokio::try_join!(source_seen, join_all(stores.into_iter().map(StateStore::load)).map(Ok))?;

    let mut report = CheckReport::default();
    if !targets.iter().any(|target| target.assignment.purpose.takes_over()) {
        report.errors.extend(pipeline.check_claim(&identity).err().map(|error| Notice::new(error, None)));
    }
    let checks = targets
        .iter_mut()
        .zip(loads)
        .map(|(it, loaded)| check_target(&it.assignment, &mut it.store, loaded, &mut it.discovery, &identity));
    let mut selects_any = false;
    for checked in join_all(checks).await {
        let (found, selects) = checked?;
        selects_any |= selects;
        report.tables.extend(found.tables);
        report.ddl.extend(found.ddl);
        Notice::add_distinct(&mut report.errors, found.errors);
        Notice::add_distinct(&mut report.warnings, found.warnings);
    }
    let mut idle = idle_patterns(pipeline).await?;
    if report.errors.is_empty() && !selects_any {
        let nothing =
            Error::usage("the config selects no table that can be loaded").help("correct its [[table]] entries");
        report.errors.push(Notice::new(idle.pop().unwrap_or(nothing), None));
    }
    report.warnings.extend(idle.into_iter().map(|warning| Notice::new(warning, None)));
    Ok(report)
}
