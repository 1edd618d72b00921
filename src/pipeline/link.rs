//! One target at work, for the length of a command or of the daemon's life.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, NaiveDate, Utc};

use super::compare::Mend;
use super::distinct::NewValues;
use super::order::Order;
use super::parking::ParkedKeys;
use super::plan::Plan;
use super::report::{Counts, Notice};
use super::state::{Phase, TableRecord};
use super::store::Store;
use super::{InitOptions, Pipeline, Scope};
use crate::config::TargetSettings;
use crate::model::{Cut, Error, Result, Snapshot};
use crate::source::{Catalog, Drift, Fingerprint, Holds};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(10);

/// What a link is there for.
#[derive(Clone, Default)]
pub struct Mode {
    pub scope: Scope,
    /// How to initialise new tables; `None` refuses them.
    pub init: Option<InitOptions>,
    /// Tables that are live get their changes. `init` leaves them alone.
    pub moves_changes: bool,
    /// Only repairs are made.
    pub mends_only: bool,
    pub daemon: bool,
    pub today: Option<NaiveDate>,
}

/// A table that is ready to be loaded.
pub struct Tracked {
    pub plan: Arc<Plan>,
    /// The table as `plan` has it, and what lies between that and the stored print and is left to a request.
    pub fingerprint: Fingerprint,
    pub drift: Drift,
    pub parked: Option<ParkedKeys>,
    pub mend: Option<Mend>,
    pub values: Option<NewValues>,
}

/// What a link remembers of a table, also while it is not tracked.
#[derive(Default)]
pub struct Progress {
    pub counts: Counts,
    /// The rows of its first load so far.
    pub loaded: u64,
    /// That load has read its last row, and ends once the table has its key.
    pub filled: bool,
    /// When a delta other than trigger was last loaded to its end, and whether a load is half done.
    pub loaded_at: Option<Instant>,
    pub continuing: bool,
    /// A command has moved all that it owes, after this many catch-ups in packages.
    pub done: bool,
    pub catch_ups: u32,
    pub unordered: u64,
    /// The start of the last request that staged its rows. It tells whether a commit whose reply was lost went through.
    pub attempted_at: Option<DateTime<Utc>>,
    /// That request took keys for new, and such a guess has been wrong during this catch-up.
    pub guessed: bool,
    pub guessed_wrong: bool,
}

pub struct Trouble {
    pub error: Error,
    /// `None` while it is being tried again.
    pub retry_at: Option<Instant>,
    pause: Duration,
}

pub struct Link {
    pub pipeline: Pipeline,
    pub target: TargetSettings,
    pub mode: Mode,
    pub store: Store,
    pub catalog: Catalog,
    pub tables: BTreeMap<String, Tracked>,
    pub order: Order,
    pub progress: BTreeMap<String, Progress>,
    pub trouble: BTreeMap<String, Trouble>,
    /// Repairs that a request has found to be needed, with their reasons, for the next survey.
    pub repairs: BTreeMap<String, String>,
    pub warnings: Vec<Notice>,
    /// The tables must be surveyed before the next request.
    pub stale: bool,
    pub surveys: u64,
    pub survey_took: Duration,
    /// How many tables the last check found selected.
    pub selected: usize,
    /// The tables that had changes last time, and likely have some now.
    pub recent: BTreeSet<String>,
    /// A snapshot in which no change was waiting.
    pub quiet: Option<Snapshot>,
    /// A command takes one requested cut.
    pub may_take_cut: bool,
    acknowledged: Option<Holds>,
    /// Whether the config gives each recorded table to this target.
    given: BTreeMap<String, bool>,
}

impl Link {
    pub fn new(pipeline: &Pipeline, target: &TargetSettings, mode: Mode) -> Result<Self> {
        Ok(Self {
            store: Store::new(&pipeline.config().name, target)?,
            pipeline: pipeline.clone(),
            target: target.clone(),
            may_take_cut: mode.moves_changes,
            mode,
            catalog: Catalog::default(),
            tables: BTreeMap::new(),
            order: Order::default(),
            progress: BTreeMap::new(),
            trouble: BTreeMap::new(),
            repairs: BTreeMap::new(),
            warnings: Vec::new(),
            stale: true,
            surveys: 0,
            survey_took: Duration::ZERO,
            selected: 0,
            recent: BTreeSet::new(),
            quiet: None,
            acknowledged: None,
            given: BTreeMap::new(),
        })
    }

    /// Reads the target's state, and forgets all that was worked out from an earlier one.
    pub async fn open(&mut self) -> Result<()> {
        self.tables.clear();
        self.store.forget_descriptions();
        (self.stale, self.quiet, self.acknowledged) = (true, None, None);
        self.store.load().await
    }

    /// Catches up with other processes' commits. Says whether there were any.
    pub async fn reload(&mut self) -> Result<bool> {
        let (stamp, before) = (self.store.stamp().map(str::to_owned), self.store.state.records.clone());
        if self.store.reload().await? {
            let records = &self.store.state.records;
            let reshaped = |name: &str| {
                before.get(name).map(|old| &old.definition) != records.get(name).map(|new| &new.definition)
            };
            // A first load may be that of a table which was made anew, and has no key yet.
            let reloading = |(name, new): (&String, &Arc<TableRecord>)| {
                matches!(new.phase, Phase::Loading { .. }) && before.get(name) != Some(new)
            };
            let altered = records.keys().any(|name| reshaped(name)) || records.iter().any(reloading);
            self.tables.retain(|name, tracked| {
                let unchanged = before.get(name) == records.get(name);
                unchanged || (!reshaped(name) && tracked.mend.as_ref().is_some_and(|mend| mend.asked_for))
            });
            if altered {
                self.store.forget_descriptions();
            }
            self.stale = true;
        }
        let moved = stamp.as_deref() != self.store.stamp();
        if moved {
            (self.quiet, self.acknowledged) = (None, None);
            for tracked in self.tables.values_mut() {
                tracked.parked = None;
                tracked.mend.iter_mut().for_each(|mend| mend.outdated = true);
            }
        }
        Ok(moved)
    }

    pub fn record(&self, name: &str) -> Result<&Arc<TableRecord>> {
        self.store.state.records.get(name).ok_or_else(Error::overtaken)
    }

    /// Reports something once.
    pub fn warn(&mut self, warning: Error) {
        let notice = Notice::new(warning.clone(), Some(&self.target.name));
        if !self.warnings.contains(&notice) {
            if self.mode.daemon {
                tracing::warn!(target = self.target.name, "{}", warning.sentence());
                self.warnings.retain(|older| (&older.table, &older.help) != (&notice.table, &notice.help));
            }
            self.warnings.push(notice);
        }
    }

    /// Sets a table aside at its position, so that the others go on. The daemon tries it again after a while.
    pub async fn stop(&mut self, name: &str, error: Error) -> Result<()> {
        self.tables.remove(name);
        self.pipeline.0.observer.finished(&self.target.name, name);
        let earlier = self.trouble.remove(name);
        let (sentence, record) = (
            error.sentence(),
            self.store.state.records.get(name).filter(|record| record.phase != Phase::Uninstalled).cloned(),
        );
        if earlier.as_ref().is_none_or(|earlier| earlier.error.message != error.message)
            && (self.mode.daemon || record.is_some())
        {
            tracing::error!(target = self.target.name, table = name, "the table is stopped: {sentence}");
        }
        let pause = earlier.map_or(FIRST_RETRY, |earlier| (earlier.pause * 2).min(LAST_RETRY));
        self.trouble.insert(
            name.to_owned(),
            Trouble { error: error.in_table(name), retry_at: Some(Instant::now() + pause), pause },
        );
        let Some(record) = record else { return Ok(()) };
        let pin = record.position(&self.store.state.head);
        self.store.save_record(name, TableRecord { stopped: Some(sentence), pin, ..(*record).clone() }).await
    }

    pub fn is_set_aside(&self, name: &str) -> bool {
        let waits = |at: Instant| !self.mode.daemon || at > Instant::now();
        self.trouble.get(name).is_some_and(|trouble| trouble.retry_at.is_some_and(waits))
    }

    /// Tells the source what it must keep for this target: from each table's position, and for `newcomers` from now.
    pub async fn acknowledge(&mut self, newcomers: &[crate::source::CaptureId]) -> Result<()> {
        let state = &self.store.state;
        if state.head.witness.is_none() && newcomers.is_empty() {
            return Ok(());
        }
        let mut holds = Holds {
            address: self.store.dialect.address(),
            by_request: self.target.by_request,
            witness: state.head.witness.as_ref().map(|witness| witness.cut),
            cut: state.head.cut.as_ref().map(|cut| cut.number),
            positions: Vec::new(),
        };
        for (name, record) in &state.records {
            let given = *self.given.entry(name.clone()).or_insert_with(|| self.pipeline.gives(name, &self.target.name));
            if let (Some(position), Some(capture), true) =
                (record.position(&state.head), record.fingerprint.capture, given)
            {
                holds.hold(&position.cut, capture);
            }
        }
        if !newcomers.is_empty() {
            let now = Cut { number: 0, snapshot: self.pipeline.source().snapshot().await?, at: Utc::now() };
            newcomers.iter().for_each(|&capture| holds.hold(&now, capture));
        }
        if self.acknowledged.as_ref() != Some(&holds) {
            self.pipeline.source().acknowledge(&self.target.name, &holds).await?;
            self.acknowledged = Some(holds);
        }
        Ok(())
    }
}
