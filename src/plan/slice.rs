//! What one request reads of one table, and what that makes of the table's record.

use std::sync::Arc;

use super::policy::Extraction;
use super::table::TablePlan;
use super::write::{ApplyStrategy, Eager, Rows};
use crate::model::{Condition, Cut, KeyText, Position, Range, Selection, Window};
use crate::state::{Event, Extras, LoadedPart, Phase, Repair, Start, TableRecord};

pub enum Feed {
    Nothing,
    Select(Selection),
    /// About this many rows of the table's repair, or of its new values.
    Repair(u64),
    Values(u64),
}

/// Which upserts are of keys that the target should not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fresh {
    None,
    Inserted,
    All,
}

/// What becomes of the rows that the target has already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OldRows {
    Stay,
    /// All go first.
    Clear,
    /// Those whose key the slice does not have are deleted.
    Sweep,
}

/// The cuts of a request.
#[derive(Clone)]
pub struct Cuts {
    /// That of the read's snapshot.
    pub now: Cut,
    /// Where live tables go: `now`, or a requested cut.
    pub goal: Cut,
}

pub struct Slice {
    pub plan: Arc<TablePlan>,
    /// The record as it is once the request has committed.
    pub record: TableRecord,
    pub feed: Feed,
    /// It reads every row, or begins a load that does, so earlier parked rows are forgotten.
    pub starts_over: bool,
    pub old_rows: OldRows,
    pub fresh: Fresh,
    pub strategy: ApplyStrategy,
    /// A foreign key of the target leads from or to this table.
    pub related: bool,
    /// The entries of `sm_refetch` that it sees to.
    pub refetched: Vec<String>,
    pub windows: Vec<Window>,
    /// The table needs another request at once.
    pub more: bool,
    /// A first load has read its last row, and waits for the table's key.
    pub filled: bool,
}

/// How far a slice's rows went.
pub struct StreamEnd {
    /// Of a range that was not empty.
    pub last_key: Option<KeyText>,
    /// The range, the repair or the new values go on in another request.
    pub has_rest: bool,
}

impl Slice {
    pub fn new(plan: &Arc<TablePlan>, record: &TableRecord, strategy: ApplyStrategy, related: bool) -> Self {
        Self {
            plan: plan.clone(),
            record: record.after(Event::Rejoined),
            feed: Feed::Nothing,
            starts_over: false,
            old_rows: OldRows::Stay,
            fresh: Fresh::None,
            strategy,
            related,
            refetched: Vec::new(),
            windows: Vec::new(),
            more: false,
            filled: false,
        }
    }

    /// Whether the target's own constraints ask for all of a keyed table in one package.
    pub(super) fn must_be_whole(&self) -> bool {
        self.strategy > ApplyStrategy::Usual && self.plan.policy.mode.is_keyed()
    }

    /// A package reads its rows as they are now, so in a history table it would date later values back.
    pub fn may_take_part_of_backlog(&self) -> bool {
        let policy = self.plan.policy;
        self.strategy == ApplyStrategy::Usual && !policy.mode.keeps_versions() && !policy.is_keyless
    }

    /// Reads the whole table, which then stands at `now`.
    pub(super) fn read_whole(&mut self, now: Option<&Cut>, may_have_extras: bool) {
        self.feed = Feed::Select(Selection::Rows { condition: Condition::All, deletions: false });
        self.starts_over = true;
        if self.plan.policy.mode.rows == Rows::NewestCopy {
            self.old_rows = OldRows::Clear;
        } else if may_have_extras && self.plan.removes_extras() {
            self.old_rows = OldRows::Sweep;
        }
        self.record.transition(Event::LoadedWhole);
        self.record.pin = now.filter(|_| self.plan.is_captured()).cloned().map(Position::from);
    }

    /// Takes the next package of a repair that a comparison has worked out.
    pub fn read_repair(&mut self, now: Option<&Cut>, limit: u64) {
        let is_owed = self.record.due_repair().is_some();
        if is_owed && self.must_be_whole() && self.related && self.plan.is_captured() {
            self.read_whole(now, true);
        } else {
            self.feed = Feed::Repair(limit);
        }
    }

    /// Sets out on a package of a first load. Returns what that found in the target, and how far it has got.
    pub(super) fn continue_first_load(&mut self) -> Option<(Start, LoadedPart)> {
        let Phase::Loading { start, done } = self.record.phase().clone() else { return None };
        if done == LoadedPart::Nothing {
            self.starts_over = true;
            self.old_rows = if start == Start::Replace { OldRows::Clear } else { OldRows::Stay };
            (self.record.pointer, self.record.again) = (None, Vec::new());
        }
        if start != Start::Filled && self.plan.key_is_proven() && self.plan.policy.extraction != Extraction::NewValues {
            self.fresh = Fresh::All;
        }
        Some((start, done))
    }

    /// Ends a first load, with or without data, or notes that it goes on from `rest`.
    pub(super) fn end_package(&mut self, rest: Option<LoadedPart>) {
        match (self.record.phase().clone(), rest) {
            (Phase::Loading { .. }, Some(done)) => self.record.transition(Event::PackageLoaded(done)),
            (Phase::Loading { start, .. }, None) => {
                let has_strangers = start == Start::Filled && self.plan.removes_extras();
                let extras = if self.record.tracking.begun_again { Extras::RemoveUnselected } else { Extras::Remove };
                self.record.transition(Event::FirstLoadEnded(has_strangers.then_some(Repair::Compare(extras))));
            }
            (Phase::Skipping, _) => self.record.transition(Event::FirstLoadEnded(None)),
            (Phase::Live | Phase::Dropped | Phase::Uninstalled, _) => return,
        }
        self.more |= !self.record.is_live();
    }

    /// Moves the record on, by how far the rows went.
    pub fn finish(&mut self, end: StreamEnd) {
        self.more |= end.has_rest || self.plan.awaits_key;
        match &self.feed {
            Feed::Select(Selection::Range(Range { through: Some(last), .. })) => {
                self.end_package(Some(LoadedPart::ThroughKey(last.clone())));
            }
            Feed::Select(Selection::Range(Range { after, .. })) if end.has_rest || self.plan.awaits_key => {
                self.filled = !end.has_rest;
                let last = end.last_key.or_else(|| after.clone());
                self.end_package(Some(last.map_or(LoadedPart::Nothing, LoadedPart::ThroughKey)));
            }
            Feed::Select(Selection::Range(Range { after, .. })) => {
                // The changes since its first package are still to come.
                self.more = after.is_some() && self.plan.is_captured();
                self.end_package(None);
            }
            Feed::Repair(_) if !end.has_rest && self.record.due_repair().is_some() => {
                self.record.transition(Event::Repaired);
                self.more = true;
            }
            Feed::Values(_) => self.end_package(end.has_rest.then_some(LoadedPart::ThroughPointer)),
            Feed::Nothing | Feed::Select(_) | Feed::Repair(_) => {}
        }
    }

    /// Whether two of its deletions may be one key to the target.
    pub fn deletions_may_repeat(&self) -> bool {
        self.plan.reading.can_be_respelled() || matches!(self.feed, Feed::Repair(_))
    }

    /// Whether its keys must be held against the target's, or against each other.
    pub fn needs_its_keys(&self) -> bool {
        self.old_rows == OldRows::Sweep || (self.plan.policy.mode.is_keyed() && !self.plan.key_is_proven())
    }

    /// See [`crate::targets::Stage::eager`].
    pub fn is_eager(&self) -> bool {
        let stands_alone = self.strategy == ApplyStrategy::Usual && self.old_rows == OldRows::Stay && !self.related;
        let mode_allows = match self.plan.policy.mode.eager {
            Eager::Never => false,
            Eager::UnlessKeysRepeat => !self.deletions_may_repeat(),
            Eager::Always => true,
        };
        stands_alone && mode_allows && !self.needs_its_keys()
    }

    /// The upserts that the target may insert without a look, since a unique index would catch a wrong guess.
    pub fn insertable(&self) -> Fresh {
        if self.is_eager() && self.plan.staged.key_is_unique { self.fresh } else { Fresh::None }
    }

    /// Whether it is a package of a first load into a table that gets its key afterwards.
    pub fn precedes_key(&self) -> bool {
        let is_range = matches!(self.feed, Feed::Select(Selection::Range(_)));
        self.plan.awaits_key && is_range && self.fresh == Fresh::All && self.is_eager()
    }
}
