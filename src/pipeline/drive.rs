//! Sees a request through: what to do about each kind of failure, and what a success changes.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::job::{Feed, Job};
use super::link::Link;
use super::staging::Staged;
use super::state::{Phase, RequestEntry};
use crate::model::{Error, ErrorKind, Result};
use crate::source::Drift;
use crate::write::Care;

/// How long a locked table holds back the others before it is set aside.
const PATIENCE: Duration = Duration::from_secs(15);
const DAEMON_PATIENCE: Duration = Duration::from_secs(3);
/// How long a request goes on trying in all.
const GIVE_UP: Duration = Duration::from_secs(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const RETRIES: u32 = 3;
pub const LOCKED_HELP: &str = "another session holds a lock on it; it rejoins once that has ended";

/// What the failed attempts at one request have taught.
#[derive(Default)]
pub struct Effort {
    care: Care,
    /// The tables that have had a conflict. With none named, any table may be the cause.
    conflicted: BTreeSet<String>,
    /// The tables that have failed once, and are stopped the next time.
    suspects: BTreeSet<String>,
    waited: Duration,
    retries: u32,
}

impl Effort {
    pub fn care_for(&self, table: &str, related: bool) -> Care {
        if related || self.conflicted.is_empty() || self.conflicted.contains(table) { self.care } else { Care::Usual }
    }

    async fn pause(&mut self) {
        let pause = (self.waited / 2).clamp(Duration::from_millis(5), LONGEST_PAUSE);
        self.waited += pause;
        tokio::time::sleep(pause).await;
    }
}

impl Link {
    /// Makes at most one request, and says whether another is needed at once.
    pub async fn advance(&mut self) -> Result<bool> {
        self.persist(true).await
    }

    pub async fn survey_patiently(&mut self) -> Result<()> {
        self.stale = true;
        self.persist(false).await.map(drop)
    }

    async fn persist(&mut self, request: bool) -> Result<bool> {
        let mut effort = Effort::default();
        loop {
            let attempt = async {
                if self.stale || !self.repairs.is_empty() {
                    Box::pin(self.survey()).await?;
                }
                if request { Box::pin(self.request(&effort)).await } else { Ok(false) }
            };
            let mut error = match attempt.await {
                Ok(more) => return Ok(more),
                Err(error) => error,
            };
            tracing::debug!(target = self.target.name, "an attempt failed ({:?}): {error}", error.kind);
            self.store.abort().await;
            self.recent.clear();
            error.table.take_if(|table| table.is_empty());
            match self.recover(error, &mut effort).await {
                Err(error) if error.kind == ErrorKind::Overtaken && effort.waited < GIVE_UP => {
                    _ = self.reload().await?
                }
                outcome => outcome?,
            }
        }
    }

    async fn recover(&mut self, error: Error, effort: &mut Effort) -> Result<()> {
        match (error.kind, error.table.clone()) {
            (ErrorKind::Overtaken, _) => {
                effort.pause().await;
                Err(error)
            }
            (ErrorKind::Busy, table) => {
                let patience = if self.mode.daemon { DAEMON_PATIENCE } else { PATIENCE };
                self.stale = true;
                match table {
                    Some(table) if effort.waited > patience || self.trouble.contains_key(&table) => {
                        effort.waited = Duration::ZERO;
                        self.stop(&table, error.help(LOCKED_HELP)).await
                    }
                    _ if effort.waited > GIVE_UP => Err(error),
                    _ => {
                        effort.pause().await;
                        Ok(())
                    }
                }
            }
            // The commit may have gone through, so the state is read again. The daemon has a backoff of its own.
            (ErrorKind::Unavailable, _) if !self.mode.daemon && effort.retries < RETRIES => {
                effort.retries += 1;
                tokio::time::sleep(Duration::from_millis(200) * effort.retries).await;
                self.stale = true;
                self.reload()
                    .await
                    .map(drop)
                    .or_else(|again| if again.kind == ErrorKind::Unavailable { Ok(()) } else { Err(again) })
            }
            (ErrorKind::Conflict | ErrorKind::Rejected | ErrorKind::History, _) if self.reload().await? => Ok(()),
            (ErrorKind::Conflict, Some(table)) if self.progress.get(&table).is_some_and(|so_far| so_far.guessed) => {
                let so_far = self.progress.entry(table).or_default();
                (so_far.guessed, so_far.guessed_wrong) = (false, true);
                Ok(())
            }
            (ErrorKind::Conflict, table)
                if effort.care < Care::DeletionsFirst
                    || table.as_ref().is_some_and(|t| !effort.conflicted.contains(t)) =>
            {
                if table.is_none_or(|table| !effort.conflicted.insert(table)) || effort.care == Care::Usual {
                    effort.care = if effort.care == Care::Usual { Care::Whole } else { Care::DeletionsFirst };
                }
                // A new child may need its parent's newest rows.
                if self.mode.init.is_some() && self.mode.scope.tables.is_empty() && !self.mode.moves_changes {
                    (self.mode.moves_changes, self.stale) = (true, true);
                }
                Ok(())
            }
            (ErrorKind::Conflict | ErrorKind::Rejected | ErrorKind::Usage, Some(table)) => {
                // Either side may have been altered since we looked.
                if error.kind != ErrorKind::Conflict
                    && !self.trouble.contains_key(&table)
                    && effort.suspects.insert(table.clone())
                {
                    self.look_again(&table);
                    return Ok(());
                }
                (effort.care, effort.conflicted) = Default::default();
                let help =
                    error.help.clone().unwrap_or_else(|| "remove the cause; the table then rejoins by itself".into());
                let error = if error.message.contains(&table) {
                    error
                } else {
                    error.context(format_args!("cannot load {table}"))
                };
                self.look_again(&table);
                self.stop(&table, error.help(help)).await
            }
            (ErrorKind::Rejected, None) if effort.retries < RETRIES => {
                effort.retries += 1;
                effort.pause().await;
                self.open().await
            }
            _ => Err(error),
        }
    }

    /// Has a table described anew in source and target.
    pub fn look_again(&mut self, name: &str) {
        if let Some(tracked) = self.tables.remove(name) {
            self.catalog.forget(tracked.plan.reading.table.oid);
        }
        self.stale = true;
        if let Some(record) = self.store.state.records.get(name).cloned() {
            self.store.forget_description(&record.definition.target);
        }
    }

    pub fn announce(&self, number: i64, entry: &RequestEntry) {
        let request = entry.report(number, &self.target.name);
        let mut total = super::report::Counts::default();
        request.tables.iter().for_each(|table| total += table.counts);
        let tables = match &request.tables[..] {
            [only] => only.table.clone(),
            tables => format!("{} tables", tables.len()),
        };
        let (upserted, deleted, parked) = (total.upserted, total.deleted, total.parked);
        tracing::info!(
            target = self.target.name,
            request = number,
            upserted,
            deleted,
            parked,
            seconds = entry.duration_seconds,
            "loaded {tables}"
        );
        self.pipeline.0.observer.request(&request);
    }

    /// Takes note of a job that has committed. Says whether its table keeps this link busy.
    pub fn account(&mut self, job: Job, staged: Option<Staged>) -> bool {
        let name = &job.plan.name;
        let Some(tracked) = self.tables.get_mut(name) else { return false };
        let progress = self.progress.entry(name.clone()).or_default();
        if job.record.fingerprint == tracked.fingerprint {
            tracked.drift = Drift::Nothing;
        }
        progress.guessed_wrong &= job.more;
        progress.filled = job.filled;
        let rest = staged.as_ref().and_then(|staged| staged.rest);
        match (&job.feed, rest) {
            (Feed::Mend(_), Some(_)) => tracked.mend.iter_mut().for_each(|mend| mend.cursor = rest),
            (Feed::Values(_), Some(cursor)) => tracked.values.iter_mut().for_each(|values| values.cursor = cursor),
            _ => (tracked.mend, tracked.values) = (None, None),
        }
        let mut cascades = false;
        if let Some(Staged { counts, rows_read, parking, parked_example, landing, .. }) = staged {
            progress.counts += counts;
            progress.loaded += rows_read;
            tracked.parked.iter_mut().zip([parking]).for_each(|(keys, change)| change.apply(keys));
            if let Some(example) = parked_example {
                tracing::warn!(
                    target = self.target.name,
                    table = name,
                    rows = counts.parked,
                    "parked rows, first for {example}; see `shadowmerge parked`"
                );
            }
            cascades =
                landing.related && (landing.early_deletions || (landing.deletions && job.care == Care::DeletionsFirst));
        }
        if !matches!(job.record.phase, Phase::Loading { .. }) {
            progress.loaded = 0;
            self.pipeline.0.observer.finished(&self.target.name, name);
        }
        if !matches!(job.feed, Feed::Mend(_)) {
            progress.continuing = job.more && !matches!(job.record.phase, Phase::Repairing { .. });
            progress.loaded_at = Some(Instant::now());
        }

        // Writers that outrun us must not keep a command going for ever: two catch-ups cover all that it owes.
        let in_packages = job.record.pin.as_ref().is_some_and(|pin| pin.partial.is_some());
        progress.catch_ups += u32::from(
            matches!(job.feed, Feed::Select(crate::model::Selection::Keys(_))) && !in_packages && !job.record.refetch,
        );
        progress.done |= progress.catch_ups >= 2 || (progress.catch_ups == 1 && !job.more);
        let more = job.more && (self.mode.daemon || !progress.done || job.record.phase != Phase::Live);
        for child in if cascades { self.order.descendants(name) } else { BTreeSet::new() } {
            if self.tables.get(child).is_some_and(|tracked| tracked.plan.is_captured()) {
                self.repairs
                    .insert(child.to_owned(), format!("a deletion from {name} may have cascaded in the target"));
            }
        }
        more
    }
}
