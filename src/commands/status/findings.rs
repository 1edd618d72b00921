//! The facts that a target is judged by.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::lines::{Answer, Line, Overview};
use crate::discovery::{Discovery, check_target};
use crate::model::{Error, ErrorKind, Result};
use crate::pipeline::Assignment;
use crate::plan::{self, TableFacts, TargetFacts};
use crate::report::{Cause, TableState, TableStatus, TargetStatus, lag_of};
use crate::source::Note;
use crate::state::StateStore;

const EXAMINE_WITHIN: Duration = Duration::from_secs(30);
/// A watch examines the tables so seldom that it takes at most this share of the time.
const EXAMINE_SHARE: u32 = 20;
const BLOCKERS_WITHIN: Duration = Duration::from_secs(2);
/// When a change is this late, its target is asked who holds its locks.
const SUSPICIOUS_DELAY: Duration = Duration::from_secs(2);

/// Asks the planners of `load` what they would refuse.
pub(super) struct Examiner {
    assignment: Arc<Assignment>,
    pub discovery: Discovery,
    /// The last answer, and until when it stands.
    last: Option<(Vec<Error>, Instant)>,
}

impl Examiner {
    pub fn new(assignment: Arc<Assignment>) -> Self {
        Self { discovery: Discovery::new(assignment.clone()), assignment, last: None }
    }

    pub async fn refusals(&mut self, store: &mut StateStore, overview: &Overview) -> Result<Vec<Error>> {
        let started = Instant::now();
        if let Some((refusals, _)) = self.last.as_ref().filter(|(_, until)| started < *until) {
            return Ok(refusals.clone());
        }
        self.discovery.forget_target_tables();
        let check = Box::pin(async {
            let loaded = store.load().await;
            check_target(&self.assignment, store, loaded, &mut self.discovery, &overview.identity).await
        });
        let checked = tokio::time::timeout(EXAMINE_WITHIN, check).await;
        let (report, _) =
            checked.map_err(|_| Error::unavailable("it took too long").help("run `shadowmerge check`"))??;
        let mut refusals: Vec<Error> =
            report.errors.into_iter().map(Error::from).filter(plan::is_table_fault).collect();
        if overview.led_since.is_none() {
            refusals.extend(self.assignment.pipeline.check_claim(&overview.identity).err());
        }
        self.last = Some((refusals.clone(), Instant::now() + started.elapsed() * EXAMINE_SHARE));
        Ok(refusals)
    }
}

pub(super) struct Findings {
    assignment: Arc<Assignment>,
    answer: Answer,
    summary: TargetStatus,
    pub lines: Vec<Line>,
    /// What the next load would refuse of the whole target.
    refusal: Option<Error>,
    last_error: Option<Error>,
    has_progress: bool,
    blockers: Vec<String>,
}

impl Findings {
    pub fn new(
        assignment: Arc<Assignment>,
        answer: Answer,
        summary: TargetStatus,
        mut lines: Vec<Line>,
        note: &Note,
        refusals: Vec<Error>,
    ) -> Self {
        for Line { status, refusal, .. } in &mut lines {
            let planned = refusals.iter().find(|error| error.table.as_ref() == Some(&status.table)).cloned();
            *refusal = refusal.take().or(planned).or_else(|| note.refusals.get(&status.table).map(Error::from));
            status.error = status.error.take().or_else(|| refusal.as_ref().map(Error::sentence));
            status.progress = note.progress.get(&status.table).copied();
        }
        let is_of_a_table =
            |error: &&Error| refusals.iter().any(|other| other.table.is_some() && other.message == error.message);
        let refusal = refusals.iter().find(|error| !is_of_a_table(error)).cloned();
        let (last_error, has_progress) = (note.error.as_ref().map(Error::from), !note.progress.is_empty());
        Self { assignment, answer, summary, lines, refusal, last_error, has_progress, blockers: Vec::new() }
    }

    /// Only where rows are waiting. A target that does not tell is judged without.
    pub async fn ask_for_blockers(&mut self) {
        let usual_lag = (self.assignment.target.interval + SUSPICIOUS_DELAY).as_secs_f64();
        let is_held_up = |Line { status, .. }: &Line| match status.state {
            TableState::New | TableState::Loading | TableState::Repairing => true,
            TableState::Live | TableState::CatchingUp => lag_of(status).is_some_and(|lag| lag > usual_lag),
            TableState::Paused
            | TableState::Held
            | TableState::Stopped
            | TableState::Unreachable
            | TableState::Orphaned => false,
        };
        if self.answer.failure.is_none() && self.lines.iter().any(is_held_up) {
            let asked = tokio::time::timeout(BLOCKERS_WITHIN, self.answer.store.connection().blockers()).await;
            self.blockers = asked.ok().and_then(Result::ok).unwrap_or_default();
        }
    }

    pub fn judge(self, overview: &Overview, max_lag: Option<Duration>) -> (TargetStatus, Vec<TableStatus>) {
        let target = &self.assignment.target;
        let age = |since: DateTime<Utc>| (overview.now - since).as_seconds_f64();
        let last_sign = if self.has_progress { Some(overview.now) } else { self.summary.last_request_at };
        let cut_age = self.summary.waiting_cuts.first().map(|cut| age(cut.at));
        let max_lag = max_lag.map(|limit| (limit, "--max-lag")).or(target.max_lag.map(|limit| (limit, "max_lag")));
        let outage = self.answer.failure.as_ref().map(|error| (cause_of(error, overview), error));
        let facts = TargetFacts {
            name: &target.name,
            outage: outage.or(self.refusal.as_ref().map(|error| (Cause::Refused, error))),
            last_error: self.last_error.as_ref(),
            blockers: &self.blockers,
            daemon_silent_for: overview.led_since.map(|since| age(last_sign.map_or(since, |sign| sign.max(since)))),
            interval: target.interval,
            awaits_cut: target.by_request && cut_age.is_none(),
            cut_age,
            max_lag,
        };
        let tables: Vec<TableFacts<'_>> = self.lines.iter().map(facts_of).collect();
        let (verdict, verdicts) = plan::judge(&facts, &tables);
        let max_lag_seconds = max_lag.map(|(limit, _)| limit.as_secs_f64());
        let judged = self.lines.into_iter().zip(verdicts).map(|(line, verdict)| TableStatus { verdict, ..line.status });
        (TargetStatus { verdict, max_lag_seconds, ..self.summary }, judged.collect())
    }
}

fn facts_of(line: &Line) -> TableFacts<'_> {
    let Line { status, refusal, uninstalled, waits_for, .. } = line;
    TableFacts { status, refusal: refusal.as_ref(), uninstalled: *uninstalled, waits_for: waits_for.as_deref() }
}

fn cause_of(failure: &Error, overview: &Overview) -> Cause {
    let obstacle = overview.identity.facts.obstacle.as_ref();
    match failure.kind {
        _ if obstacle.is_some_and(|obstacle| obstacle.message == failure.message) => Cause::Source,
        ErrorKind::History => Cause::History,
        ErrorKind::Unavailable | ErrorKind::Usage => Cause::Unreachable,
        _ => Cause::Failing,
    }
}
