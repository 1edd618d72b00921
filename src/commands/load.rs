//! `init`, `load` and `resync`.

use chrono::NaiveDate;
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::task::JoinSet;

use super::check::{Examinee, check_targets, examinees};
use crate::model::{Error, ErrorKind, Result};
use crate::pipeline::Pipeline;
use crate::plan::{InitOptions, Purpose, Scope};
use crate::replicate::Replicator;
use crate::report::{LoadReport, Notice};
use crate::retention::Retention;

#[derive(Clone, Copy)]
enum Job {
    Load,
    Resync,
}

pub async fn init(pipeline: &Pipeline, scope: &Scope, options: InitOptions) -> Result<LoadReport> {
    pipeline.check_scope(scope).await?;
    let mut targets = examinees(pipeline, scope, Purpose::Init(options))?;

    // Bad input changes nothing, in any target.
    let checked = check_targets(pipeline, &mut targets).await?;
    let mut report = LoadReport { errors: checked.errors, warnings: checked.warnings, ..LoadReport::default() };
    if report.errors.iter().all(|error| matches!(error.kind, ErrorKind::Unavailable | ErrorKind::History)) {
        targets
            .retain(|it| report.errors.iter().all(|error| error.target.as_ref() != Some(&it.assignment.target.name)));
        let resume = |Examinee { assignment, store, discovery }| Replicator::resuming(assignment, store, discovery);
        drain(pipeline, targets.into_iter().map(resume).collect(), Job::Load, &mut report).await;
    }
    Ok(report)
}

/// With `init`, it also initialises the tables that are new.
pub async fn load(pipeline: &Pipeline, scope: &Scope, today: Option<NaiveDate>, init: bool) -> Result<LoadReport> {
    let (replicators, mut report) = open(pipeline, scope, Purpose::Load { today, init }).await?;
    drain(pipeline, replicators, Job::Load, &mut report).await;
    Ok(report)
}

pub async fn resync(pipeline: &Pipeline, scope: &Scope) -> Result<LoadReport> {
    let (replicators, mut report) = open(pipeline, scope, Purpose::Load { today: None, init: false }).await?;
    for replicator in &replicators {
        let mut records = replicator.store().records().iter();
        if let Some((name, _)) = records.find(|(name, record)| record.is_paused() && scope.has_name(name)) {
            let message = format!("{name} is paused in target {}", replicator.target_name());
            return Err(Error::usage(message).help(format!("run `shadowmerge resume {name}` first")));
        }
    }
    drain(pipeline, replicators, Job::Resync, &mut report).await;
    Ok(report)
}

/// The targets that answer, and a report with the errors of the others.
async fn open(pipeline: &Pipeline, scope: &Scope, purpose: Purpose) -> Result<(Vec<Replicator>, LoadReport)> {
    pipeline.check_scope(scope).await?;
    let assignments = pipeline.assignments(scope, purpose)?;
    let mut replicators: Vec<Replicator> = assignments.into_iter().map(Replicator::new).collect::<Result<_>>()?;
    let claimed = async { pipeline.check_claim(&pipeline.source().identity().await?) };
    let ((), opened) = tokio::try_join!(claimed, join_all(replicators.iter_mut().map(Replicator::open)).map(Ok))?;

    let (mut report, mut reached) = (LoadReport::default(), Vec::new());
    for (replicator, opened) in replicators.into_iter().zip(opened) {
        match opened {
            Ok(()) => reached.push(replicator),
            Err(error) => report.errors.push(Notice::new(error, Some(replicator.target_name()))),
        }
    }
    Ok((reached, report))
}

/// Runs each target to its end, at its own pace, and then purges what they have all got.
async fn drain(pipeline: &Pipeline, replicators: Vec<Replicator>, job: Job, report: &mut LoadReport) {
    let mut running = JoinSet::new();
    for (index, mut replicator) in replicators.into_iter().enumerate() {
        running.spawn(async move {
            let outcome = match job {
                Job::Load => replicator.drain().await,
                Job::Resync => replicator.resync().await,
            };
            (index, outcome, replicator)
        });
    }
    let (activity, source) = (pipeline.activity(), pipeline.source());
    let mut ended = tokio::select! {
        ended = running.join_all() => ended,
        never = activity.keep_telling(source) => match never {},
    };
    ended.sort_by_key(|(index, ..)| *index);
    let mut may_purge = false;
    for (_, outcome, replicator) in &ended {
        may_purge |= outcome.is_ok() && replicator.store().head().witness.is_some();
        activity.attempted(replicator.target_name(), outcome.as_ref().err());
        report.errors.extend(outcome.clone().err().map(|error| Notice::new(error, Some(replicator.target_name()))));
        replicator.report(report);
    }
    // An engine that runs in our process takes a while to close.
    let closed = tokio::task::spawn_blocking(move || drop(ended));
    activity.tell(source).await;
    let mut retention = Retention::new(pipeline.source().clone(), pipeline.config().source.max_shadow_size);
    if may_purge && let Err(error) = retention.purge_once().await {
        report.warnings.push(Notice::new(error.context("cannot purge the shadow tables"), None));
    }
    let _ = closed.await;
}
